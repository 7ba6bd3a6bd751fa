#pragma once

#include <optional>
#include <vector>

#include "sdk/cpp/client/connection.h"
#include "sdk/cpp/client/inbox.h"
#include "sdk/cpp/client/requests.h"
#include "sdk/cpp/client/shared_memory.h"

namespace covey::client {

// How many bytes the pieces have.
size_t SizeOf(const Payload& payload);
void JoinPieces(const Payload& payload, std::string& bytes);

// INVALID_ARGUMENT if one message cannot have `count` of `what`.
absl::Status CheckCount(size_t count, absl::string_view what);

// Writes values, waits for them and reads them. Client says what most of these do. Any thread may
// use it.
class Objects {
 public:
  // `inbox` is null in a driver.
  Objects(Connection& connection, Requests& requests, Inbox* inbox)
      : connection_(connection),
        references_(*connection.references()),
        requests_(requests),
        inbox_(inbox),
        memory_(connection.store()) {}

  // Whether the session is open, and these are holds in it.
  absl::Status CheckUsable(absl::Span<const Ref> refs) const;

  // Fills in the bytes of `value`, or its blob, and what it contains. Dismiss the pin once the
  // value has been sent.
  absl::StatusOr<Pin> Encode(const Payload& payload, size_t largest_inline, internal::Value& value);

  absl::StatusOr<Ref> Put(const Payload& payload, internal::Value::Form form);
  absl::Status Wait(absl::Span<const Ref> refs, size_t needed, const Patience& patience);
  bool IsReady(const Ref& ref);
  std::optional<Contents> Peek(const Ref& ref) const;
  void WhenReady(const Ref& ref, absl::AnyInvocable<void()> then);
  absl::StatusOr<std::vector<Contents>> Read(absl::Span<const Ref> refs, const Patience& patience);
  absl::StatusOr<std::vector<Contents>> ReadInputs(const internal::Call& call,
                                                   const Patience& patience);

  // Runs `wait`, which is for no object and ends by itself. A process that runs calls lends its
  // CPUs meanwhile.
  absl::Status LendDuring(absl::FunctionRef<absl::Status()> wait);

 private:
  // Asks for the values that nobody has asked for, and says whether there were any.
  bool Want(absl::Span<const Ref> refs);

  absl::Status Block(absl::Span<const Ref> refs, size_t needed, const Patience& patience);

  // Tells the worker of `block`, runs `wait`, and tells it of the end.
  absl::Status Announce(internal::FromProcess::Block block, absl::FunctionRef<absl::Status()> wait);

  // The contents of objects that are ready at the worker, though perhaps not here.
  absl::StatusOr<std::vector<Contents>> Fetch(absl::Span<const Ref> refs, const Patience& patience);
  absl::StatusOr<Contents> FinishOpening(const Ref& ref, Exchange& exchange,
                                         const Patience& patience);

  Contents InlineArguments(const internal::Call& call);

  Connection& connection_;
  References& references_;
  Requests& requests_;
  Inbox* const inbox_;
  SharedMemory memory_;
};

}  // namespace covey::client
