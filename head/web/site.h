#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/thread_pool.h"
#include "covey/internal/http.pb.h"
#include "head/web/api.h"
#include "head/web/passes.h"

namespace covey::head {

// The dashboard's routes, and who may use each: a whole request in, a whole response out. It sets
// no cookie, so no other site's page can make a browser act for its user. Used on one loop.
class Site {
 public:
  // Both must outlive this.
  Site(WebSource& source, const Keyring& keyring) : api_(source), passes_(keyring) {}

  // The response to a request that has no route or may not use it. It does not wait.
  std::optional<internal::HttpPiece> Screen(const internal::HttpRequest& request);

  // Only for a request that has passed Screen. It waits.
  internal::HttpPiece Answer(const internal::HttpRequest& request, std::string body);

  Passes& passes() { return passes_; }
  void Close() { api_.Close(); }

 private:
  struct Route;

  static const Route* FindRoute(const std::string& path);

  WebApi::Answer SignIn(const std::string& body);
  WebApi::Answer GiveTicket(const internal::HttpRequest& request);

  WebApi api_;
  Passes passes_;
  ThreadPool parser_{1};
};

}  // namespace covey::head
