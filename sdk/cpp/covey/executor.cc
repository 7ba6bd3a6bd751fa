#include "sdk/cpp/covey/executor.h"

#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <optional>
#include <stdexcept>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/loop.h"
#include "common/text.h"
#include "covey/covey.h"
#include "sdk/cpp/covey/registry.h"
#include "sdk/cpp/covey/turns.h"

namespace covey::inline sdk {
namespace {

constexpr size_t kLongestMessage = 64 << 10;
constexpr absl::string_view kThrew = "threw ";

using Assignment = internal::ToProcess::Assignment;

// What other threads, and the code of a call, may ask of the process. Empty in a driver.
struct Shared {
  std::mutex mutex;
  std::shared_ptr<const Assignment> assignment;
  std::shared_ptr<client::Reporter> reporter;
  absl::flat_hash_set<ObjectId> cancelled;
  std::condition_variable more_cancelled;
  Turns* turns = nullptr;
};

Shared& TheShared() {
  static auto* const kShared = new Shared;
  return *kShared;
}

void NoteCancelled(ObjectId call) {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  shared.cancelled.insert(call);
  shared.more_cancelled.notify_all();
  if (shared.turns) shared.turns->Wake(call);
}

bool TakeCancelled(ObjectId call) {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return !shared.cancelled.empty() && shared.cancelled.erase(call) > 0;
}

// Null outside a process that runs calls.
std::shared_ptr<const Assignment> CurrentAssignment() {
  if (!Session::Current().ok()) return nullptr;
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return shared.assignment;
}

// Call while handling an exception.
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

class Invocation final : public detail::Invocation {
 public:
  // `inputs` are from ReadInputs.
  Invocation(client::Client& client, ObjectId call, std::vector<client::Contents> inputs,
             std::shared_ptr<void>& actor)
      : client_(client), call_(call), inputs_(std::move(inputs)), actor_(actor) {}

  // A dependency that was too large to come with the call may have been lost since.
  absl::Status CheckInputs() const {
    for (const client::Contents& input : inputs_) {
      if (input.value->has_failure()) return ErrorOf(input);
    }
    return absl::OkStatus();
  }

  Reader& NextArgument() override {
    FinishDependency();
    if (!arguments_.Read<bool>()) return arguments_;
    if (++used_ < inputs_.size()) return dependency_.emplace(ReaderOf(inputs_[used_]));
    arguments_.Fail("an argument is missing");
    return arguments_;
  }

  absl::Status CheckArguments() override {
    FinishDependency();
    status_.Update(arguments_.Finish());
    return status_;
  }

  std::shared_ptr<void>& actor() override { return actor_; }

  absl::Status Return(const Writer& result) override {
    if (CallIsCancelled()) return absl::CancelledError();
    COVEY_ASSIGN_OR_RETURN(const client::Payload payload, ToPayload(result));
    client_.Finish(call_, {&payload, 1});
    return absl::OkStatus();
  }

 private:
  Reader ReaderOf(const client::Contents& input) {
    return Reader(input.bytes, input.keeper, &client_);
  }

  void FinishDependency() {
    if (dependency_) status_.Update(dependency_->Finish());
    dependency_.reset();
  }

  client::Client& client_;
  const ObjectId call_;
  const std::vector<client::Contents> inputs_;
  std::shared_ptr<void>& actor_;
  Reader arguments_ = ReaderOf(inputs_.front());
  std::optional<Reader> dependency_;
  size_t used_ = 0;
  absl::Status status_;
};

class Executor {
 public:
  explicit Executor(Session& session) : session_(session), client_(session.client()) {}

  void Serve() {
    while (const std::optional<client::Incoming> incoming = client_.NextCall()) {
      CurrentCall() = ObjectId::Of(incoming->call.id());
      Run(*incoming);
      CurrentCall() = ObjectId();
      if (actor_ && assignment_->max_concurrency() > 1) return ServeInTurns();
    }
  }

 private:
  void ServeInTurns() {
    Turns turns(client_);
    const auto share = [](Turns* shared) {
      const std::lock_guard lock(TheShared().mutex);
      TheShared().turns = shared;
    };
    share(&turns);
    turns.Serve(assignment_->max_concurrency(),
                [this](const client::Incoming& incoming) { Run(incoming); });
    share(nullptr);
    CurrentCall() = ObjectId();
  }

  void Run(const client::Incoming& incoming) {
    const internal::Call& call = incoming.call;
    if (incoming.assignment != assignment_) {
      assignment_ = incoming.assignment;
      const std::lock_guard lock(TheShared().mutex);
      TheShared().assignment = assignment_;
      TheShared().reporter = incoming.reporter;
    }
    if (call.has_code()) session_.programs().Inherit(ObjectId::Of(call.code()));
    Reader options(call.options());
    const auto key = options.Read<uint64_t>();
    const auto twin = options.Read<uint16_t>();
    const bool retry_errors = options.Read<bool>();
    const detail::Entry* entry = FindEntry(key, twin, actor_class_);
    const absl::Status status = entry ? Invoke(*entry, call) : Unknown();
    if (entry && actor_) actor_class_ = entry->actor_class;
    const bool cancelled = TakeCancelled(ObjectId::Of(call.id()));
    if (!status.ok()) Fail(call, status, cancelled, retry_errors);
  }

  // If it succeeds, the call has been finished.
  absl::Status Invoke(const detail::Entry& entry, const internal::Call& call) {
    COVEY_ASSIGN_OR_RETURN(std::vector<client::Contents> inputs,
                           client_.ReadInputs(call, PatienceFor(absl::InfiniteDuration())));
    Invocation invocation(client_, ObjectId::Of(call.id()), std::move(inputs), actor_);
    COVEY_RETURN_IF_ERROR(invocation.CheckInputs());
    try {
      return entry.invoke(invocation);
    } catch (...) {
      return ThrownError();
    }
  }

  absl::Status Unknown() const {
    return absl::UnimplementedError(
        actor_class_
            ? "the program that started this actor has no call to this method with these types; "
              "name it there in Actor::Export"
            : "the program does not have this function when it starts; link with the library that "
              "calls it, rather than loading that later");
  }

  // A trial's reads on from "trial 4 raised ".
  std::string Describe(const internal::Call& call, const absl::Status& error) const {
    absl::string_view message = error.message().substr(0, kLongestMessage);
    if (!assignment_->has_trial()) return absl::StrCat(call.name(), ": ", message);
    if (absl::ConsumePrefix(&message, kThrew)) return std::string(message);
    return absl::StrCat(absl::StatusCodeToString(error.code()), ": ", message);
  }

  // The exception is the status code, in one byte.
  void Fail(const internal::Call& call, const absl::Status& error, bool cancelled, bool retry) {
    internal::Failure failure;
    if (cancelled) {
      failure.set_kind(internal::Failure::CANCELLED);
      failure.set_message(call.name() + " was cancelled");
      return client_.Fail(ObjectId::Of(call.id()), failure, {}, /*retry=*/false);
    }
    failure.set_kind(internal::Failure::RAISED);
    failure.set_message(ToUtf8(Describe(call, error)));
    const char code = static_cast<char>(error.code());
    client_.Fail(ObjectId::Of(call.id()), failure, {.pieces = {absl::string_view(&code, 1)}},
                 retry);
  }

  Session& session_;
  client::Client& client_;
  std::shared_ptr<const Assignment> assignment_;
  std::shared_ptr<void> actor_;
  const std::type_info* actor_class_ = nullptr;
};

}  // namespace

std::string CallOptions(const detail::Entry& entry, bool retry_errors) {
  std::string bytes(reinterpret_cast<const char*>(&entry.key), sizeof(entry.key));
  bytes.append(reinterpret_cast<const char*>(&entry.twin), sizeof(entry.twin));
  bytes.push_back(static_cast<char>(retry_errors));
  return bytes;
}

absl::Status ErrorOf(const client::Contents& contents) {
  const internal::Failure& failure = contents.value->failure();
  if (failure.kind() != internal::Failure::RAISED || contents.bytes.size() != 1 ||
      contents.bytes[0] == 0) {
    return client::ToStatus(failure);
  }
  return {static_cast<absl::StatusCode>(contents.bytes[0]), failure.message()};
}

std::shared_ptr<client::Reporter> CurrentReporter() {
  Shared& shared = TheShared();
  const std::lock_guard lock(shared.mutex);
  return shared.reporter;
}

void RunCalls(Session& session) {
  // What it printed just before a crash is to be seen, even with sync_with_stdio(false).
  std::cout << std::unitbuf;
  const auto unlock = [] { TheShared().mutex.unlock(); };
  pthread_atfork([] { TheShared().mutex.lock(); }, unlock, unlock);
  session.client().OnCancel(NoteCancelled);
  Executor(session).Serve();
}

std::vector<std::string> GpuIds() {
  const std::shared_ptr<const Assignment> assignment = CurrentAssignment();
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
  const std::shared_ptr<const Assignment> assignment = CurrentAssignment();
  if (!assignment || !assignment->has_actor()) {
    return absl::FailedPreconditionError("only an actor can call ExitActor");
  }
  session->client().Leave();
  return absl::OkStatus();
}

void Sleep(absl::Duration duration) {
  if (Turns* const turns = Turns::Current()) {
    // A shorter sleep might not let the loop look for new calls.
    const Instant deadline = DeadlineAfter(std::max(duration, absl::Milliseconds(1)));
    Condition never;
    while (Clock::now() < deadline && !CallIsCancelled()) turns->Suspend(never, deadline);
    return;
  }
  Shared& shared = TheShared();
  std::unique_lock lock(shared.mutex);
  shared.more_cancelled.wait_until(lock, DeadlineAfter(duration),
                                   [&] { return shared.cancelled.contains(CurrentCall()); });
}

}  // namespace covey::inline sdk
