#include "sdk/cpp/client/calls.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "common/protocol.h"

namespace covey::client {
namespace {

// Once the results of one call have this many bytes in their message, the rest become blobs, unless
// naming a blob would take as many bytes.
constexpr size_t kMostInlineResultBytes = 8 << 20;
constexpr size_t kBlobNameBytes = 24;

template <typename Element>
void Truncate(google::protobuf::RepeatedPtrField<Element>& elements, int size) {
  while (elements.size() > size) elements.RemoveLast();
}

}  // namespace

absl::StatusOr<uint32_t> Calls::Define(const internal::Profile& profile) {
  COVEY_RETURN_IF_ERROR(connection_.status());
  internal::FromProcess message;
  message.mutable_define()->set_number(++last_profile_);
  *message.mutable_define()->mutable_profile() = profile;
  COVEY_RETURN_IF_ERROR(connection_.sender().Send(message, Sender::Haste::kNone));
  return message.define().number();
}

absl::StatusOr<Ref> Calls::Prepare(internal::Call& call, uint32_t ids, const Payload& arguments) {
  COVEY_RETURN_IF_ERROR(CheckCount(ids, "results of one call"));
  COVEY_RETURN_IF_ERROR(
      CheckCount(call.dependencies_size() + call.contained_size() + arguments.contained.size(),
                 "references in one call"));
  COVEY_RETURN_IF_ERROR(objects_.CheckUsable(arguments.contained));
  COVEY_ASSIGN_OR_RETURN(const ObjectId id, requests_.NewIds(ids));
  id.WriteTo(call.mutable_id());

  call.set_arguments_are_stored(SizeOf(arguments) > kLargestInlineValue);
  if (!call.arguments_are_stored()) {
    JoinPieces(arguments, *call.mutable_arguments());
    for (const Ref& ref : arguments.contained) ref.id().WriteTo(call.add_contained());
    return Ref();
  }
  COVEY_ASSIGN_OR_RETURN(Ref stored, objects_.Put(arguments, internal::Value::DATA));
  call.clear_arguments();
  stored.id().WriteTo(call.add_dependencies()->mutable_id());
  return stored;
}

absl::StatusOr<std::vector<Ref>> Calls::Submit(internal::Call& call, const Payload& arguments) {
  if (call.returns() == 0) return absl::InvalidArgumentError("a call needs at least one result");
  internal::FromProcess message;
  message.unsafe_arena_set_allocated_submit(&call);
  const absl::Cleanup give_back = [&, dependencies = call.dependencies_size(),
                                   contained = call.contained_size()] {
    message.unsafe_arena_release_submit();
    Truncate(*call.mutable_dependencies(), dependencies);
    Truncate(*call.mutable_contained(), contained);
  };
  COVEY_ASSIGN_OR_RETURN(const Ref stored, Prepare(call, call.returns(), arguments));
  if (inbox_ && CurrentCall::Get().id != ObjectId{}) {
    CurrentCall::Get().id.WriteTo(call.mutable_parent());
  } else {
    call.clear_parent();
  }

  // First, since another thread may read a result before Send has returned.
  std::vector<Ref> results;
  results.reserve(call.returns());
  for (uint32_t i = 0; i < call.returns(); ++i) {
    results.push_back(connection_.references()->Make(ObjectId::Of(call.id()).Plus(i), nullptr));
  }
  COVEY_RETURN_IF_ERROR(connection_.sender().Send(message, Sender::Haste::kBatched));
  return results;
}

absl::Status Calls::Cancel(const Ref& result, bool force, bool recursive) {
  COVEY_RETURN_IF_ERROR(objects_.CheckUsable({&result, 1}));
  internal::FromProcess message;
  result.id().WriteTo(message.mutable_cancel()->mutable_object());
  message.mutable_cancel()->set_force(force);
  message.mutable_cancel()->set_recursive(recursive);
  return connection_.sender().Send(message, Sender::Haste::kBatched);
}

absl::Status Calls::Yield(ObjectId call, const Payload& item) {
  internal::FromProcess message;
  call.WriteTo(message.mutable_yield()->mutable_call());
  COVEY_ASSIGN_OR_RETURN(Pin pin, objects_.Encode(item, kLargestInlineValue,
                                                  *message.mutable_yield()->mutable_item()));
  COVEY_RETURN_IF_ERROR(connection_.sender().Send(message, Sender::Haste::kBatched));
  pin.Dismiss();
  return absl::OkStatus();
}

absl::Status Calls::EncodeResults(absl::Span<const Payload> results, internal::Finish& finish,
                                  std::vector<Pin>& pins) {
  COVEY_RETURN_IF_ERROR(CheckCount(results.size(), "results of one call"));
  size_t inline_bytes = 0;
  for (const Payload& result : results) {
    internal::Value& value = *finish.add_results();
    const size_t largest_inline =
        inline_bytes < kMostInlineResultBytes ? kLargestInlineValue : kBlobNameBytes;
    COVEY_ASSIGN_OR_RETURN(Pin pin, objects_.Encode(result, largest_inline, value));
    if (value.has_blob()) pins.push_back(std::move(pin));
    inline_bytes += value.data().size();
  }
  return absl::OkStatus();
}

void Calls::Finish(ObjectId call, absl::Span<const Payload> results) {
  internal::FromProcess message;
  std::vector<Pin> pins;
  absl::Status encoded = EncodeResults(results, *message.mutable_finish(), pins);
  Conclude(call, message, std::move(encoded), absl::MakeSpan(pins));
}

void Calls::Fail(ObjectId call, const internal::Failure& failure, const Payload& exception,
                 bool retry) {
  internal::FromProcess message;
  internal::Finish& finish = *message.mutable_finish();
  finish.set_retry(retry);
  internal::Value& value = *finish.add_results();
  // A failure is copied to all that depends on it, so it has no blob. It goes without an exception
  // that is too large, or cannot be sent for another reason.
  if (SizeOf(exception) <= kMostInlineResultBytes) {
    objects_.Encode(exception, kMostInlineResultBytes, value).IgnoreError();
  }
  value.MergeFrom(FailedValue(failure.kind(), failure.message()));
  Conclude(call, message, absl::OkStatus(), {});
}

void Calls::Conclude(ObjectId call, internal::FromProcess& message, absl::Status encoded,
                     absl::Span<Pin> pins) {
  if (!inbox_ || !connection_.status().ok()) return;
  if (CurrentCall& current = CurrentCall::Get(); current.id == call) current = {};
  const Inbox::Run run = inbox_->Finish(call);
  internal::Finish& finish = *message.mutable_finish();
  call.WriteTo(finish.mutable_call());
  finish.set_micros(std::chrono::duration_cast<std::chrono::microseconds>(run.duration).count());

  // The thread that would have woken the worker as it went to wait may be waiting already.
  const Sender::Haste haste = run.was_last ? Sender::Haste::kNow : Sender::Haste::kBatched;
  if (encoded.ok()) encoded = connection_.sender().Send(message, haste);
  if (encoded.ok()) {
    for (Pin& pin : pins) pin.Dismiss();
    return;
  }
  finish.clear_results();
  *finish.add_results() =
      FailedValue(FailureOf(encoded).value_or(internal::Failure::INVALID),
                  absl::StrCat("cannot store the call's result: ", encoded.message()));
  connection_.sender().Tell(message, haste);
}

}  // namespace covey::client
