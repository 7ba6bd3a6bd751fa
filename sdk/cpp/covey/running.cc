#include "sdk/cpp/covey/running.h"

#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <stdexcept>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "common/loop.h"
#include "common/text.h"
#include "covey/covey.h"
#include "sdk/cpp/client/replica.h"
#include "sdk/cpp/covey/registry.h"
#include "sdk/cpp/covey/session.h"
#include "sdk/cpp/covey/turns.h"

namespace covey::inline sdk {
namespace {

constexpr size_t kLongestMessage = 64 << 10;

struct Shared {
  std::mutex mutex;
  std::shared_ptr<const internal::ToProcess::Assignment> assignment;
  std::shared_ptr<client::Reporter> reporter;
  absl::flat_hash_set<ObjectId> cancelled;
  std::condition_variable woken;
  Turns* turns = nullptr;

  // It needs no lock.
  std::atomic<client::Replica*> replica = nullptr;
};

Shared& TheShared() {
  static auto* const kShared = new Shared;
  return *kShared;
}

void NoteCancelled(ObjectId call) {
  {
    const std::lock_guard lock(TheShared().mutex);
    TheShared().cancelled.insert(call);
  }
  WakeCall(call);
}

// Null outside a process that runs calls.
std::shared_ptr<const internal::ToProcess::Assignment> CurrentAssignment() {
  if (!Session::Current().ok()) return nullptr;
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return shared.assignment;
}

}  // namespace

void WatchCalls(client::Client& client) {
  pthread_atfork([] { TheShared().mutex.lock(); }, [] { TheShared().mutex.unlock(); },
                 [] {
                   TheShared().replica = nullptr;
                   TheShared().mutex.unlock();
                 });
  client.OnCancel(NoteCancelled);
}

void ShareAssignment(const client::Incoming& incoming) {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  shared.assignment = incoming.assignment;
  shared.reporter = incoming.reporter;
  shared.replica = incoming.replica;
}

void ShareTurns(Turns* turns) {
  const std::lock_guard lock(TheShared().mutex);
  TheShared().turns = turns;
}

bool TakeCancelled(ObjectId call) {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return !shared.cancelled.empty() && shared.cancelled.erase(call) > 0;
}

std::shared_ptr<client::Reporter> CurrentReporter() {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return shared.reporter;
}

void WaitInCall(absl::FunctionRef<bool()> done, Instant deadline) {
  if (Turns* const turns = Turns::Current()) {
    Condition never;
    while (!done() && Clock::now() < deadline && !CallIsCancelled()) {
      turns->Suspend(never, deadline);
    }
    return;
  }
  const Waiting waiting;
  Shared& shared = TheShared();
  std::unique_lock lock(shared.mutex);
  shared.woken.wait_until(lock, deadline,
                          [&] { return done() || shared.cancelled.contains(CurrentCall()); });
}

void WakeCall(ObjectId call) {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  shared.woken.notify_all();
  if (shared.turns) shared.turns->Wake(call);
}

Waiting::Waiting()
    : replica_(CurrentCall() == ObjectId() ? nullptr : TheShared().replica.load()),
      call_(CurrentCall()) {
  if (replica_) replica_->Pause(call_);
}

Waiting::~Waiting() {
  if (replica_) replica_->Run(call_);
}

std::string MessageOf(const absl::Status& error) {
  return ToUtf8(error.message().substr(0, kLongestMessage));
}

absl::Status ThrownError() {
  const auto thrown = [](absl::StatusCode code, absl::string_view what) {
    const std::string type = TypeName(abi::__cxa_current_exception_type()->name());
    return absl::Status(code, absl::StrCat(kThrew, type, what.empty() ? "" : ": ", what));
  };
  try {
    throw;
  } catch (const absl::BadStatusOrAccess& error) {
    return error.status();
  } catch (const std::invalid_argument& error) {
    return thrown(absl::StatusCode::kInvalidArgument, error.what());
  } catch (const std::out_of_range& error) {
    return thrown(absl::StatusCode::kOutOfRange, error.what());
  } catch (const std::bad_alloc&) {
    return thrown(absl::StatusCode::kResourceExhausted, "");
  } catch (const std::exception& error) {
    return thrown(absl::StatusCode::kUnknown, error.what());
  } catch (...) {
    return thrown(absl::StatusCode::kUnknown, "");
  }
}

std::vector<std::string> GpuIds() {
  const auto assignment = CurrentAssignment();
  if (!assignment) return {};
  return {assignment->gpus().begin(), assignment->gpus().end()};
}

bool CallIsCancelled() {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return !shared.cancelled.empty() && shared.cancelled.contains(CurrentCall());
}

absl::Status ExitActor() {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  const auto assignment = CurrentAssignment();
  if (!assignment || !assignment->has_actor()) {
    return absl::FailedPreconditionError("only an actor can call ExitActor");
  }
  session->client().Leave();
  return absl::OkStatus();
}

void Sleep(absl::Duration duration) {
  // A shorter sleep might not let the loop look for new calls.
  if (Turns::Current()) duration = std::max(duration, absl::Milliseconds(1));
  WaitInCall([] { return false; }, DeadlineAfter(duration));
}

}  // namespace covey::inline sdk
