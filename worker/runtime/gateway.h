#pragma once

#include <map>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "worker/runtime/router.h"

namespace covey::worker {

// This worker's side of HTTP, without its I/O: whether it listens, and which deployment gets each
// request. The methods for requests are those of HttpServer::Backend.
class Gateway {
 public:
  Gateway(CallTable& calls, Router& router, Mail& mail, Objects& objects, World& world)
      : calls_(calls), router_(router), mail_(mail), objects_(objects), world_(world) {}

  void OnOrder(const internal::ServingOrder::Gateway& order);

  // Answers World::Listen, perhaps more than once.
  void OnListening(uint64_t number, const absl::StatusOr<std::string>& address);

  std::optional<internal::HttpPiece> Screen(const internal::HttpRequest& request);

  // A large body is a sealed blob with the id that BodyId gives, which is now this class's to drop.
  void Submit(uint64_t ticket, internal::HttpRequest request, internal::Value body);
  BlobId BodyId(uint64_t ticket) const { return {mail_.self(), kFirstBodySerial + ticket}; }

  void Abandon(uint64_t ticket);
  void Credit(uint64_t ticket, uint64_t bytes);

 private:
  static constexpr uint64_t kFirstBodySerial = uint64_t{7} << 61;

  // The deployments by their prefixes.
  using Routes = std::map<std::string, std::string, std::less<>>;

  // That with the longest prefix of whole segments, or null.
  const Routes::value_type* Match(const std::string& path) const;
  internal::HttpPiece ListRoutes() const;

  CallTable& calls_;
  Router& router_;
  Mail& mail_;
  Objects& objects_;
  World& world_;
  v1::HttpOptions options_;
  Routes routes_;
  uint64_t number_ = 0;
};

}  // namespace covey::worker
