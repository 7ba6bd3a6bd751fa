#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include "common/clock.h"
#include "common/object_id.h"
#include "sdk/cpp/client/client.h"

namespace covey {
class Condition;
class Loop;
}  // namespace covey

namespace covey::inline sdk {

// The call that the calling thread, or its current fiber, is running. Zero if there is none.
ObjectId& CurrentCall();

// Runs an actor's calls as fibers of the calling thread. They take turns whenever one waits.
class Turns final : client::Parker {
 public:
  // Null except on a thread that has one.
  static Turns* Current();

  explicit Turns(client::Client& client);
  ~Turns() override;

  // Gives each call from `next` to `run`, at most `limit` at a time. Returns when there are no more
  // and the last one is done.
  void Serve(uint32_t limit, absl::FunctionRef<std::optional<client::Incoming>()> next,
             absl::FunctionRef<void(const client::Incoming&)> run);

  // Lets other calls run until `condition` is notified, the deadline comes or the current call is
  // woken. It may also return for no reason.
  void Suspend(Condition& condition, Instant deadline);

  // Ends that call's Suspend. Any thread may call this.
  void Wake(ObjectId call);

  // No more calls will come, so a call that waits for one is to give up.
  bool is_closing() const { return is_closing_; }

 private:
  void Park(Instant deadline, absl::FunctionRef<void(std::function<void()>)> arm) override;
  void Resume(ObjectId call);

  client::Client& client_;
  Loop& loop_;
  absl::flat_hash_map<ObjectId, Condition*> suspended_;
  bool is_closing_ = false;
};

}  // namespace covey::inline sdk
