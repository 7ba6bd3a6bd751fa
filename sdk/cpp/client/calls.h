#pragma once

#include <atomic>
#include <vector>

#include "sdk/cpp/client/objects.h"

namespace covey::client {

// Makes the messages that start calls and that end them. Client says what these do. Any thread may
// use it.
class Calls {
 public:
  // `inbox` is null in a driver.
  Calls(Connection& connection, Requests& requests, Objects& objects, Inbox* inbox)
      : connection_(connection), requests_(requests), objects_(objects), inbox_(inbox) {}

  absl::StatusOr<uint32_t> Define(const internal::Profile& profile);
  absl::StatusOr<std::vector<Ref>> Submit(internal::Call& call, const Payload& arguments);
  absl::Status Cancel(const Ref& result, bool force, bool recursive);

  // Fills in the call's id, for `ids` results, and its arguments. If those are stored, the caller
  // must keep the result until it has sent the call.
  absl::StatusOr<Ref> Prepare(internal::Call& call, uint32_t ids, const Payload& arguments);

  absl::Status Yield(ObjectId call, const Payload& item);
  void Finish(ObjectId call, absl::Span<const Payload> results);
  void Fail(ObjectId call, const internal::Failure& failure, const Payload& exception, bool retry);

 private:
  // Fills in `finish.results`, and adds the pins of the blobs.
  absl::Status EncodeResults(absl::Span<const Payload> results, internal::Finish& finish,
                             std::vector<Pin>& pins);

  // Sends the `finish` in `message`. If that cannot be, or `encoded` is an error, the call fails.
  void Conclude(ObjectId call, internal::FromProcess& message, absl::Status encoded,
                absl::Span<Pin> pins);

  Connection& connection_;
  Requests& requests_;
  Objects& objects_;
  Inbox* const inbox_;
  std::atomic<uint32_t> last_profile_ = 0;
};

}  // namespace covey::client
