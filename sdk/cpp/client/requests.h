#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "sdk/cpp/client/connection.h"

namespace covey::client {

// A request and its reply. It owns what the reply gives the process, so that nothing is left held
// or pinned if the caller has stopped waiting.
struct Exchange {
  internal::Reply reply;
  Pin pin;
  Ref actor;

  // The blob of an `allocate`.
  std::optional<BlobId> allocated;
  bool answered = false;
  Waiter waiter;
};

// The questions that the process has put to its worker. Any thread may use it.
class Requests {
 public:
  explicit Requests(Connection& connection) : connection_(connection) {}

  absl::StatusOr<std::shared_ptr<Exchange>> Start(internal::Request request);

  // A reply with a failure is an error.
  absl::Status Await(Exchange& exchange, const Patience& patience);

  // Both of those.
  absl::StatusOr<std::shared_ptr<Exchange>> Ask(internal::Request request,
                                                const Patience& patience);

  // The first of `count` new ids with consecutive serials.
  absl::StatusOr<ObjectId> NewIds(uint64_t count);

  void OnWelcome(const internal::ToProcess::Welcome& welcome);
  void OnReply(internal::Reply& reply, Errands& errands);
  void OnEnd(Errands& errands);

 private:
  Connection& connection_;

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Exchange>> unanswered_;
  uint64_t last_number_ = 0;
  ObjectId next_id_;
  uint64_t ids_left_ = 0;
};

}  // namespace covey::client
