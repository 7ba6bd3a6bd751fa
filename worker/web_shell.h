#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/http/http_server.h"
#include "common/loop.h"
#include "worker/runtime/gateway.h"
#include "worker/store/store.h"

namespace covey::worker {

// Joins the runtime's gateway to its HTTP server. Used on one loop.
class WebShell final : HttpServer::Backend {
 public:
  // `change` gives the gateway for one event. `store` must outlive this.
  WebShell(std::function<Gateway&()> change, Store& store);

  // Call after the store's Close.
  ~WebShell() override;

  // As in World.
  void Listen(uint64_t number, const v1::HttpOptions* options);
  HttpServer& server() { return *server_; }

  // From now on it does not listen, whatever it is asked. True once it has no connection left.
  bool Drain();

 private:
  void KeepListening();
  absl::StatusOr<internal::Value> StoreBody(BlobId blob, const std::string& body);

  // HttpServer::Backend.
  std::optional<internal::HttpPiece> Screen(const internal::HttpRequest& request) override {
    return change_().Screen(request);
  }
  void Submit(uint64_t ticket, internal::HttpRequest request, std::string body) override;
  void Abandon(uint64_t ticket) override;
  void Credit(uint64_t ticket, uint64_t bytes) override { change_().Credit(ticket, bytes); }

  const std::function<Gateway&()> change_;
  Store& store_;

  // What the gateway last asked for.
  uint64_t number_ = 0;
  std::optional<v1::HttpOptions> options_;
  Event asked_;

  bool draining_ = false;
  bool closing_ = false;
  const std::unique_ptr<HttpServer> server_;
  FiberGroup fibers_;
};

}  // namespace covey::worker
