#include "sdk/cpp/client/objects.h"

#include <algorithm>
#include <deque>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "common/protocol.h"

namespace covey::client {
namespace {

constexpr size_t kMostOpensInFlight = 16;
constexpr int kWantsInAMessage = 4096;

// A deadline bounds the wait for objects to be made. What the worker can answer by itself gets this
// long even if the deadline has passed.
constexpr Duration kGrace = std::chrono::milliseconds(500);
constexpr Duration kGraceForEachObject = std::chrono::microseconds(20);

Patience WithGrace(const Patience& patience, size_t objects) {
  const Instant soonest = Clock::now() + kGrace + kGraceForEachObject * objects;
  return {std::max(patience.deadline, soonest), patience.interrupted};
}

bool AreReady(absl::Span<const Ref> refs, size_t needed) {
  for (const Ref& ref : refs) {
    if (needed > 0 && ref.state()->ready) --needed;
  }
  return needed == 0;
}

bool IsInline(const Ref::State& state) { return state.ready && !state.value.has_blob(); }

Contents InlineContents(Ref::State& state) {
  return {&state.value, state.value.data(), state.shared_from_this()};
}

// What the keeper of an object that was opened is.
struct Opened {
  Contents contents;
  Ref object;
  internal::Value value;
  Pin pin;
  std::shared_ptr<const char> mapping;
};

Contents Share(std::shared_ptr<const Contents> opened) {
  return {opened->value, opened->bytes, std::move(opened)};
}

// A ref that is there twice counts twice towards `needed`, but the worker is told of it once, and
// must not take the wait for longer than it is.
void Describe(absl::Span<const Ref> refs, size_t needed, internal::FromProcess::Block& block) {
  absl::flat_hash_set<const Ref::State*> seen;
  for (const Ref& ref : refs) {
    if (!ref.state()->ready && seen.insert(ref.state()).second) {
      ref.id().WriteTo(block.add_objects());
    } else if (needed > 1) {
      --needed;
    }
  }
  block.set_needed(needed);
}

}  // namespace

size_t SizeOf(const Payload& payload) {
  size_t size = 0;
  for (const absl::string_view piece : payload.pieces) size += piece.size();
  return size;
}

void JoinPieces(const Payload& payload, std::string& bytes) {
  bytes.clear();
  bytes.reserve(SizeOf(payload));
  for (const absl::string_view piece : payload.pieces) bytes.append(piece.data(), piece.size());
}

absl::Status CheckCount(size_t count, absl::string_view what) {
  if (count <= kMostReferences) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(count, " ", what, " are over the limit of ",
                                                 kMostReferences, "; split them into groups"));
}

absl::Status Objects::CheckUsable(absl::Span<const Ref> refs) const {
  COVEY_RETURN_IF_ERROR(connection_.status());
  for (const Ref& ref : refs) {
    if (!ref) return absl::InvalidArgumentError("a reference is empty");
    if (ref.state()->owner.get() != &references_) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the reference to ", ref.id().Hex(),
          " is from another connection to Covey, and cannot be used in this one; make it again"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Pin> Objects::Encode(const Payload& payload, size_t largest_inline,
                                    internal::Value& value) {
  COVEY_RETURN_IF_ERROR(CheckCount(payload.contained.size(), "references in one value"));
  COVEY_RETURN_IF_ERROR(CheckUsable(payload.contained));
  for (const Ref& ref : payload.contained) ref.id().WriteTo(value.add_contained());
  const size_t size = SizeOf(payload);
  if (size <= largest_inline) {
    JoinPieces(payload, *value.mutable_data());
    return Pin();
  }

  COVEY_ASSIGN_OR_RETURN(const BlobId blob, requests_.NewIds(1));
  blob.WriteTo(value.mutable_blob()->mutable_id());
  value.mutable_blob()->set_size(size);
  internal::Request request;
  *request.mutable_allocate() = value.blob();
  COVEY_ASSIGN_OR_RETURN(const auto exchange, requests_.Ask(std::move(request), {}));
  COVEY_RETURN_IF_ERROR(memory_.Write(exchange->reply.offset(), size, payload.pieces));
  return std::move(exchange->pin);
}

absl::StatusOr<Ref> Objects::Put(const Payload& payload, internal::Value::Form form) {
  internal::FromProcess message;
  internal::Value& value = *message.mutable_put()->mutable_value();
  value.set_form(form);
  COVEY_ASSIGN_OR_RETURN(Pin pin, Encode(payload, kLargestInlineValue, value));
  COVEY_ASSIGN_OR_RETURN(const ObjectId id, requests_.NewIds(1));
  id.WriteTo(message.mutable_put()->mutable_id());
  COVEY_RETURN_IF_ERROR(connection_.sender().Send(message, Sender::Haste::kNone));
  pin.Dismiss();
  return references_.Make(id, &value);
}

bool Objects::Want(absl::Span<const Ref> refs) {
  internal::FromProcess message;
  bool any = false;
  for (const Ref& ref : refs) {
    Ref::State& state = *ref.state();
    if (state.wanted || state.ready || state.wanted.exchange(true)) continue;
    any = true;
    state.id.WriteTo(message.mutable_want()->add_ids());
    if (message.want().ids_size() == kWantsInAMessage) {
      connection_.sender().Tell(message, Sender::Haste::kBatched);
      message.Clear();
    }
  }
  if (message.has_want()) connection_.sender().Tell(message, Sender::Haste::kBatched);
  return any;
}

absl::Status Objects::Wait(absl::Span<const Ref> refs, size_t needed, const Patience& patience) {
  COVEY_RETURN_IF_ERROR(CheckUsable(refs));
  if (needed > refs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot wait for ", needed, " of ", refs.size(), " objects"));
  }
  // An object that is ready at the worker must cause neither a timeout nor a loan of CPUs. The
  // answer to an empty request comes after such values.
  if (Want(refs) && !AreReady(refs, needed) && (inbox_ || patience.deadline != kNever)) {
    COVEY_RETURN_IF_ERROR(requests_.Ask({}, WithGrace(patience, refs.size())).status());
  }
  if (AreReady(refs, needed)) return absl::OkStatus();
  if (patience.deadline != kNever && Clock::now() >= patience.deadline) {
    connection_.sender().Pause();
    return Check({.deadline = patience.deadline});
  }
  return Block(refs, needed, patience);
}

absl::Status Objects::Block(absl::Span<const Ref> refs, size_t needed, const Patience& patience) {
  Watch watch(references_, refs, needed);
  const auto wait = [&] {
    const absl::Status waited = connection_.Await(watch.waiter(), patience);
    COVEY_RETURN_IF_ERROR(connection_.status());
    return waited.ok() ? watch.failure() : waited;
  };
  internal::FromProcess::Block block;
  if (inbox_ && !watch.waiter().woken()) Describe(refs, needed, block);
  if (block.objects().empty() || watch.waiter().woken()) return wait();
  COVEY_RETURN_IF_ERROR(CheckCount(block.objects_size(), "objects in one wait of a call"));
  block.set_wait(watch.number());
  block.set_has_timeout(patience.deadline != kNever);
  return Announce(std::move(block), wait);
}

absl::Status Objects::LendDuring(absl::FunctionRef<absl::Status()> wait) {
  if (!inbox_) return wait();
  const Watch numbered(references_, {}, 1);
  COVEY_RETURN_IF_ERROR(connection_.status());
  internal::FromProcess::Block block;
  block.set_wait(numbered.number());
  block.set_has_timeout(true);
  return Announce(std::move(block), wait);
}

absl::Status Objects::Announce(internal::FromProcess::Block block,
                               absl::FunctionRef<absl::Status()> wait) {
  const uint64_t number = block.wait();
  block.set_slots(CurrentCall::Get().slots);
  {
    Errands before_the_block;
    inbox_->GiveBack(Inbox::Occasion::kBlock, before_the_block);
  }
  internal::FromProcess message;
  *message.mutable_block() = std::move(block);
  connection_.sender().Tell(message, Sender::Haste::kBatched);
  absl::Status waited = wait();
  COVEY_RETURN_IF_ERROR(connection_.status());
  message.set_unblock(number);
  connection_.sender().Tell(message, Sender::Haste::kNone);
  return waited;
}

bool Objects::IsReady(const Ref& ref) {
  if (!CheckUsable({&ref, 1}).ok()) return false;
  if (ref.state()->ready) return true;
  if (!ref.state()->wanted) Want({&ref, 1});
  return false;
}

std::optional<Contents> Objects::Peek(const Ref& ref) const {
  if (!CheckUsable({&ref, 1}).ok() || !IsInline(*ref.state())) return std::nullopt;
  return InlineContents(*ref.state());
}

void Objects::WhenReady(const Ref& ref, absl::AnyInvocable<void()> then) {
  if (!CheckUsable({&ref, 1}).ok() || ref.state()->ready) return then();
  Want({&ref, 1});
  // The caller goes on to wait in its own way, such as in an event loop.
  connection_.sender().Pause();
  references_.WhenReady(ref, std::move(then));
}

absl::StatusOr<std::vector<Contents>> Objects::Read(absl::Span<const Ref> refs,
                                                    const Patience& patience) {
  COVEY_RETURN_IF_ERROR(Wait(refs, refs.size(), patience));
  return Fetch(refs, patience);
}

absl::StatusOr<std::vector<Contents>> Objects::Fetch(absl::Span<const Ref> refs,
                                                     const Patience& patience) {
  std::vector<Contents> contents(refs.size());
  std::vector<size_t> to_open;
  for (size_t i = 0; i < refs.size(); ++i) {
    if (IsInline(*refs[i].state())) {
      contents[i] = InlineContents(*refs[i].state());
    } else if (std::shared_ptr<const Contents> opened = references_.FindOpened(refs[i])) {
      contents[i] = Share(std::move(opened));
    } else {
      to_open.push_back(i);
    }
  }
  if (to_open.empty()) return contents;

  const Patience longer = WithGrace(patience, to_open.size());
  std::deque<std::shared_ptr<Exchange>> in_flight;
  size_t started = 0;
  for (const size_t i : to_open) {
    for (; started < to_open.size() && in_flight.size() < kMostOpensInFlight; ++started) {
      internal::Request request;
      refs[to_open[started]].id().WriteTo(request.mutable_open());
      COVEY_ASSIGN_OR_RETURN(in_flight.emplace_back(), requests_.Start(std::move(request)));
    }
    COVEY_ASSIGN_OR_RETURN(contents[i], FinishOpening(refs[i], *in_flight.front(), longer));
    in_flight.pop_front();
  }
  return contents;
}

// The reply's value counts, and not the one that was sent as ready: since then the object may have
// been lost, or computed again.
absl::StatusOr<Contents> Objects::FinishOpening(const Ref& ref, Exchange& exchange,
                                                const Patience& patience) {
  COVEY_RETURN_IF_ERROR(requests_.Await(exchange, patience));
  const auto opened = std::make_shared<Opened>();
  opened->object = ref;
  opened->value.Swap(exchange.reply.mutable_value());
  opened->pin = std::move(exchange.pin);
  opened->contents = {&opened->value, opened->value.data()};
  if (opened->value.has_blob()) {
    const uint64_t size = opened->value.blob().size();
    COVEY_ASSIGN_OR_RETURN(opened->mapping, memory_.View(exchange.reply.offset(), size));
    opened->contents.bytes = {opened->mapping.get(), size};
  }
  std::shared_ptr<const Contents> contents(opened, &opened->contents);
  references_.SetOpened(ref, contents);
  return Share(std::move(contents));
}

Contents Objects::InlineArguments(const internal::Call& call) {
  if (call.contained().empty()) return {&internal::Value::default_instance(), call.arguments()};
  struct Arguments {
    internal::Value value;
    std::vector<Ref> contained;
  };
  const auto arguments = std::make_shared<Arguments>();
  arguments->value.set_data(call.arguments());
  *arguments->value.mutable_contained() = call.contained();
  for (const internal::Id& id : call.contained()) {
    arguments->contained.push_back(references_.Hold(ObjectId::Of(id)));
  }
  return {&arguments->value, arguments->value.data(), arguments};
}

absl::StatusOr<std::vector<Contents>> Objects::ReadInputs(const internal::Call& call,
                                                          const Patience& patience) {
  COVEY_RETURN_IF_ERROR(connection_.status());
  std::vector<Contents> inputs;
  inputs.reserve(1 + call.dependencies_size());
  if (!call.arguments_are_stored()) inputs.push_back(InlineArguments(call));

  std::vector<Ref> absent;
  for (const internal::Call::Dependency& dependency : call.dependencies()) {
    if (dependency.has_value() && !dependency.value().has_blob()) {
      inputs.push_back({&dependency.value(), dependency.value().data()});
    } else {
      inputs.emplace_back();
      absent.push_back(references_.Hold(ObjectId::Of(dependency.id())));
    }
  }
  if (!absent.empty()) {
    // A call starts only once these are ready, so there is nothing to lend CPUs to.
    COVEY_ASSIGN_OR_RETURN(std::vector<Contents> fetched, Fetch(absent, patience));
    auto next = fetched.begin();
    for (Contents& input : inputs) {
      if (!input.value) input = std::move(*next++);
    }
  }
  if (call.arguments_are_stored()) {
    if (inputs.empty()) return absl::InternalError("the call's stored arguments are missing");
    std::rotate(inputs.begin(), inputs.end() - 1, inputs.end());
  }
  return inputs;
}

}  // namespace covey::client
