#include "sdk/cpp/covey/executor.h"

#include <functional>
#include <iostream>
#include <optional>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "covey/covey.h"
#include "sdk/cpp/client/replica.h"
#include "sdk/cpp/covey/registry.h"
#include "sdk/cpp/covey/replica_role.h"
#include "sdk/cpp/covey/running.h"
#include "sdk/cpp/covey/turns.h"

namespace covey::inline sdk {
namespace {

class Invocation final : public detail::Invocation {
 public:
  // `inputs` are from ReadInputs.
  Invocation(client::Client& client, ObjectId call, std::vector<client::Contents> inputs,
             std::shared_ptr<void>& actor)
      : client_(client), call_(call), inputs_(std::move(inputs)), actor_(actor) {}

  // Has `step` run once the function has returned. If it fails, so does the call.
  void BeforeReturning(std::function<absl::Status()> step) { last_step_ = std::move(step); }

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
    if (last_step_) COVEY_RETURN_IF_ERROR(last_step_());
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
  std::function<absl::Status()> last_step_;
};

class Executor {
 public:
  explicit Executor(Session& session) : session_(session), client_(session.client()) {}

  void Serve() {
    while (const std::optional<client::Incoming> incoming = Next()) {
      CurrentCall() = ObjectId::Of(incoming->call.id());
      Run(*incoming);
      CurrentCall() = ObjectId();
      if (actor_ && assignment_->max_concurrency() > 1) return ServeInTurns();
    }
  }

 private:
  std::optional<client::Incoming> Next() {
    return role_ ? role_->NextRequest() : client_.NextCall();
  }

  void ServeInTurns() {
    Turns turns(client_);
    ShareTurns(&turns);
    turns.Serve(
        assignment_->max_concurrency(), [this] { return Next(); },
        [this](const client::Incoming& incoming) { Run(incoming); });
    ShareTurns(nullptr);
    CurrentCall() = ObjectId();
  }

  void Run(const client::Incoming& incoming) {
    const internal::Call& call = incoming.call;
    const ObjectId id = ObjectId::Of(call.id());
    if (incoming.assignment != assignment_) {
      assignment_ = incoming.assignment;
      ShareAssignment(incoming);
    }
    if (call.has_code()) session_.programs().Inherit(ObjectId::Of(call.code()));
    if (incoming.replica) role_.emplace(client_, *incoming.replica);
    if (call.has_http()) return RunHttp(call);

    Reader options(call.options());
    const bool retry_errors = options.Read<bool>();
    const auto key = options.Read<uint64_t>();
    const auto twin = options.Read<uint16_t>();
    const bool is_from_cpp = options.Finish().ok();
    const detail::Entry* entry = is_from_cpp ? FindEntry(key, twin, actor_class_) : nullptr;
    const absl::Status status = entry ? Invoke(*entry, incoming) : Unknown();
    if (entry && actor_) actor_class_ = entry->actor_class;
    const bool cancelled = TakeCancelled(id);
    if (status.ok()) return;
    if (cancelled) return Fail(call, internal::Failure::CANCELLED, call.name() + " was cancelled");
    if (!is_from_cpp) return Fail(call, internal::Failure::INVALID, WrongLanguage());
    Raise(call, status, retry_errors);
  }

  // If it succeeds, the call has been finished.
  absl::Status Invoke(const detail::Entry& entry, const client::Incoming& incoming) {
    const ObjectId id = ObjectId::Of(incoming.call.id());
    COVEY_ASSIGN_OR_RETURN(std::vector<client::Contents> inputs, ReadInputs(incoming.call));
    Invocation invocation(client_, id, std::move(inputs), actor_);
    if (incoming.replica) {
      invocation.BeforeReturning([&] { return role_->Start(actor_.get(), *entry.actor_class); });
    } else if (role_) {
      role_->replica().Run(id);
    }
    return Guarded([&] { return entry.invoke(invocation); });
  }

  void RunHttp(const internal::Call& call) {
    const absl::StatusOr<std::vector<client::Contents>> inputs = ReadInputs(call);
    const absl::Status status =
        inputs.ok() ? role_->AnswerHttp(call, inputs->front().bytes) : inputs.status();
    const bool cancelled = TakeCancelled(ObjectId::Of(call.id()));
    if (status.ok()) return;
    if (cancelled) return Fail(call, internal::Failure::CANCELLED, "the request was cancelled");
    Fail(call, ReportHttpError(call.http(), status), MessageOf(status));
  }

  absl::StatusOr<std::vector<client::Contents>> ReadInputs(const internal::Call& call) {
    COVEY_ASSIGN_OR_RETURN(std::vector<client::Contents> inputs,
                           client_.ReadInputs(call, PatienceFor(absl::InfiniteDuration())));
    // A dependency that was too large to come with the call may have been lost since.
    for (const client::Contents& input : inputs) {
      if (input.value->has_failure()) return ErrorOf(input);
    }
    return inputs;
  }

  absl::Status Unknown() const {
    if (!actor_class_) {
      return absl::UnimplementedError(
          "the program does not have this function when it starts; link with the library that "
          "calls it, rather than loading that later");
    }
    if (!role_) {
      return absl::UnimplementedError(
          "the program that started this actor has no call to this method with these types; name "
          "it there in Actor::Export");
    }
    return absl::UnimplementedError(absl::StrCat(
        "the deployment \"", role_->replica().brief().deployment(), "\" is of class ",
        TypeName(actor_class_->name()),
        ", and has no such method with these types; use a handle of that class, or name the "
        "method in Handle::Export in the program that deploys it"));
  }

  std::string WrongLanguage() const {
    if (!role_) return "this actor is written in C++, and takes calls only from C++";
    return absl::StrCat("the deployment \"", role_->replica().brief().deployment(),
                        "\" is written in C++; call it through a C++ handle, or over HTTP");
  }

  // A trial's reads on from "trial 4 raised ".
  std::string Describe(const internal::Call& call, const absl::Status& error) const {
    const std::string text = MessageOf(error);
    absl::string_view message = text;
    if (!assignment_->has_trial()) return absl::StrCat(call.name(), ": ", message);
    if (absl::ConsumePrefix(&message, kThrew)) return std::string(message);
    return absl::StrCat(absl::StatusCodeToString(error.code()), ": ", message);
  }

  // The exception is the status code, in one byte.
  void Raise(const internal::Call& call, const absl::Status& error, bool retry) {
    const char code = static_cast<char>(error.code());
    Fail(call, internal::Failure::RAISED, Describe(call, error),
         {.pieces = {absl::string_view(&code, 1)}}, retry);
  }

  void Fail(const internal::Call& call, internal::Failure::Kind kind, std::string message,
            const client::Payload& exception = {}, bool retry = false) {
    internal::Failure failure;
    failure.set_kind(kind);
    failure.set_message(std::move(message));
    client_.Fail(ObjectId::Of(call.id()), failure, exception, retry);
  }

  Session& session_;
  client::Client& client_;
  std::shared_ptr<const internal::ToProcess::Assignment> assignment_;
  std::shared_ptr<void> actor_;
  const std::type_info* actor_class_ = nullptr;

  // If the actor is a replica. Its threads end before the actor does.
  std::optional<ReplicaRole> role_;
};

}  // namespace

std::string CallOptions(const detail::Entry& entry, bool retry_errors) {
  // No pickle starts with 0 or 1, so each language can tell a call that comes from the other.
  std::string bytes(1, static_cast<char>(retry_errors));
  bytes.append(reinterpret_cast<const char*>(&entry.key), sizeof(entry.key));
  bytes.append(reinterpret_cast<const char*>(&entry.twin), sizeof(entry.twin));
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

void RunCalls(Session& session) {
  // What it printed just before a crash is to be seen, even with sync_with_stdio(false).
  std::cout << std::unitbuf;
  WatchCalls(session.client());
  Executor(session).Serve();
}

}  // namespace covey::inline sdk
