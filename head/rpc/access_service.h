#pragma once

#include <memory>
#include <optional>
#include <set>

#include "common/rpc/server.h"
#include "covey/v1/access.grpc.pb.h"
#include "head/rpc/keys.h"
#include "head/rpc/shell.h"

namespace covey::head {

// covey.v1.Access, and the credentials that workers get over their links.
//
// A rotation has three steps, and every worker confirms each before the next: accept the new token,
// send it, refuse the old one. So no call between two workers is ever refused.
class AccessService : public v1::Access::AsyncService {
 public:
  // One worker's link, for as long as it is open.
  class Holder {
   public:
    Holder(AccessService& service, Outlet& outlet)
        : service_(service), outlet_(outlet), rotations_(service.rotations_) {}
    Holder(const Holder&) = delete;
    Holder& operator=(const Holder&) = delete;
    ~Holder();

    // What to send before `message`. Only a worker that is welcome, and so shows in the cluster's
    // status, gets credentials.
    std::optional<internal::HeadMessage> Before(const internal::HeadMessage& message);

    // Whether `message` was for this alone.
    bool Take(const internal::WorkerMessage& message);

   private:
    friend class AccessService;

    AccessService& service_;
    Outlet& outlet_;
    const uint64_t rotations_;
    uint64_t confirmed_ = 0;
    bool welcome_ = false;
  };

  explicit AccessService(const Shell& shell) : shell_(shell) {}

  // Call once, before all else. Blocks.
  absl::Status Open(const DaemonOptions& options);

  const std::shared_ptr<Keyring>& keyring() const { return keyring_; }

  void HandleOn(Server& server);

 private:
  absl::StatusOr<v1::RotateTokenResponse> OnRotate();

  // Returns how many workers have not confirmed in time.
  int Announce(Keyring::Tokens tokens);
  int CountLate() const;
  internal::HeadMessage TokensMessage() const;

  const Shell& shell_;
  const std::shared_ptr<Keyring> keyring_ = std::make_shared<Keyring>();
  std::optional<Keys> keys_;
  std::set<Holder*> holders_;
  uint64_t serial_ = 1;
  uint64_t rotations_ = 0;
  bool rotating_ = false;
  Event confirmed_;
};

}  // namespace covey::head
