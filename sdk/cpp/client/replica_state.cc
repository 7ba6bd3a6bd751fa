#include "sdk/cpp/client/replica_state.h"

#include <absl/strings/str_cat.h>

#include "common/protocol.h"
#include "common/text.h"

namespace covey::client {
namespace {

// A piece's body has a tag and a length before it.
constexpr size_t kBodyFramingBytes = 4;

}  // namespace

void ReplicaState::OnStart(Incoming& incoming) {
  if (!incoming.assignment->has_replica()) return;
  const ObjectId call = ObjectId::Of(incoming.call.id());
  if (!is_active_) {
    assignment_ = incoming.assignment;
    constructor_ = call;
    is_active_ = true;
    incoming.replica = this;
    return;
  }
  internal::FromProcess message;
  call.WriteTo(message.mutable_replica()->mutable_started());
  connection_.sender().Tell(message, Sender::Haste::kSilent);
  const std::lock_guard lock(mutex_);
  times_.Add(call);
}

void ReplicaState::OnYield(ObjectId call) {
  if (!is_active()) return;
  const std::lock_guard lock(mutex_);
  times_.OnProgress(call, Clock::now());
}

void ReplicaState::OnCancel(const internal::Cancel& cancel, Errands& errands) {
  if (!is_active() || cancel.only_if_waiting()) return;
  const ObjectId call = ObjectId::Of(cancel.object());
  const std::lock_guard lock(mutex_);
  times_.OnCancel(call, Clock::now());
  Release(call, errands);
}

void ReplicaState::OnFinish(ObjectId call) {
  if (!is_active()) return;
  Errands errands;
  const std::lock_guard lock(mutex_);
  if (call == constructor_) times_.ExcuseTurns(false, Clock::now());
  times_.Remove(call);
  if (streams_.empty()) return;
  Release(call, errands);
  streams_.erase(call);
}

void ReplicaState::Release(ObjectId call, Errands& errands) {
  const auto found = streams_.find(call);
  if (found == streams_.end()) return;
  for (auto& then : std::exchange(found->second.waiting, {})) errands.Add(std::move(then));
}

void ReplicaState::OnMessage(const internal::ToReplica& message, Errands& errands) {
  const std::lock_guard lock(mutex_);
  for (const internal::ToReplica::Credit& credit : message.credits()) {
    const auto found = streams_.find(ObjectId::Of(credit.call()));
    if (found == streams_.end()) continue;
    uint64_t& untaken = found->second.untaken_bytes;
    untaken -= std::min(untaken, credit.bytes());
    if (untaken < kResponseWindow) Release(found->first, errands);
  }
  if (message.probe()) {
    internal::FromProcess answer;
    answer.mutable_replica()->mutable_vitals()->set_longest_run_ms(
        std::chrono::floor<std::chrono::milliseconds>(times_.Longest(Clock::now())).count());
    connection_.TellLater(std::move(answer), errands);
  }
  if (message.check() && passes_checks_) {
    errands.Add([this] { EndChore(Chore::Kind::kCheck, ""); });
  } else if (message.check()) {
    ChoreOf(Chore::Kind::kCheck) = Chore{.kind = Chore::Kind::kCheck};
    chores_changed_.notify_all();
  }
  if (message.has_reconfigure()) {
    ChoreOf(Chore::Kind::kReconfigure) = Chore{Chore::Kind::kReconfigure, message.reconfigure()};
    chores_changed_.notify_all();
  }
}

void ReplicaState::Stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  chores_changed_.notify_all();
}

// The caller does not read the socket meanwhile, or every request would pass through its thread.
std::optional<Replica::Chore> ReplicaState::NextChore(Chore::Kind kind) {
  if (!is_active()) return std::nullopt;
  std::unique_lock lock(mutex_);
  chores_changed_.wait(lock, [&] { return stopped_ || ChoreOf(kind); });
  if (stopped_) return std::nullopt;
  if (kind == Chore::Kind::kReconfigure) times_.ExcuseTurns(true, Clock::now());
  return std::exchange(ChoreOf(kind), std::nullopt);
}

void ReplicaState::EndChore(Chore::Kind kind, const std::string& error) {
  if (!connection_.status().ok()) return;
  internal::FromProcess message;
  if (kind == Chore::Kind::kCheck) {
    message.mutable_replica()->set_checked(ToUtf8(error));
  } else {
    message.mutable_replica()->set_reconfigured(ToUtf8(error));
    const std::lock_guard lock(mutex_);
    times_.ExcuseTurns(false, Clock::now());
  }
  connection_.sender().Tell(message, Sender::Haste::kNow);
}

void ReplicaState::PassChecks() {
  std::unique_lock lock(mutex_);
  passes_checks_ = true;
  const bool is_due = std::exchange(ChoreOf(Chore::Kind::kCheck), std::nullopt).has_value();
  lock.unlock();
  if (is_due) EndChore(Chore::Kind::kCheck, "");
}

void ReplicaState::Run(ObjectId call) {
  if (!is_active()) return;
  const std::lock_guard lock(mutex_);
  times_.Run(call, Clock::now());
}

void ReplicaState::Pause(ObjectId call) {
  if (!is_active()) return;
  const std::lock_guard lock(mutex_);
  times_.Pause(call, Clock::now());
}

void ReplicaState::Turn(ObjectId call) {
  if (!is_active()) return;
  const std::lock_guard lock(mutex_);
  times_.Turn(call, Clock::now());
}

void ReplicaState::Rest() {
  if (!is_active()) return;
  const std::lock_guard lock(mutex_);
  times_.Rest(Clock::now());
}

absl::Status ReplicaState::Respond(ObjectId call, internal::HttpPiece head, absl::string_view body,
                                   bool is_last) {
  COVEY_RETURN_IF_ERROR(connection_.status());
  internal::HttpPiece piece = std::move(head);
  if (is_last && piece.status() != 0 && !piece.has_content_length()) {
    piece.set_content_length(body.size());
  }
  while (true) {
    const size_t taken = piece.ByteSizeLong() + kBodyFramingBytes;
    if (taken > kLargestInlineValue) {
      return absl::InvalidArgumentError(
          absl::StrCat("a response's headers of ", FormatBytes(taken), " are over the limit of ",
                       FormatBytes(kLargestInlineValue), "; send what is large in the body"));
    }
    const absl::string_view part = body.substr(0, kLargestInlineValue - taken);
    body.remove_prefix(part.size());
    piece.set_body(part.data(), part.size());
    if (body.empty()) break;
    COVEY_RETURN_IF_ERROR(YieldPiece(call, piece));
    piece.Clear();
  }
  if (!is_last) return piece.ByteSizeLong() == 0 ? absl::OkStatus() : YieldPiece(call, piece);
  const std::string bytes = piece.SerializeAsString();
  OnFinish(call);
  calls_.Finish(call, {Payload{.pieces = {bytes}}});
  return absl::OkStatus();
}

absl::Status ReplicaState::YieldPiece(ObjectId call, const internal::HttpPiece& piece) {
  {
    const std::lock_guard lock(mutex_);
    if (inbox_.StateOf(call) != Inbox::State::kRunning) return absl::OkStatus();
    streams_[call].untaken_bytes += piece.body().size();
    times_.OnProgress(call, Clock::now());
  }
  const std::string bytes = piece.SerializeAsString();
  return calls_.Yield(call, {.pieces = {bytes}});
}

bool ReplicaState::HasRoom(ObjectId call, std::function<void()> then) {
  if (!is_active()) return true;
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(call);
  if (found == streams_.end() || found->second.untaken_bytes < kResponseWindow ||
      inbox_.StateOf(call) != Inbox::State::kRunning) {
    return true;
  }
  found->second.waiting.push_back(std::move(then));
  return false;
}

}  // namespace covey::client
