#include "sdk/cpp/client/client.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "common/protocol.h"
#include "sdk/cpp/client/calls.h"
#include "sdk/cpp/client/output_queue.h"
#include "sdk/cpp/client/poller.h"
#include "sdk/cpp/client/replica_state.h"
#include "sdk/cpp/client/reporter.h"

namespace covey::client {
namespace {

constexpr Duration kGoodbyeTimeout = std::chrono::seconds(2);

class Session;

// The sessions that a fork must abandon. Being listed keeps one from ever being destroyed there,
// where its locks may be held and its thread is gone.
struct Registry {
  static Registry& Get();

  std::mutex mutex;
  std::vector<std::shared_ptr<Session>> sessions;
};

// Puts the parts together, and hands each message from the worker to the parts that it concerns.
class Session final : public Client, public Connection::Handler {
 public:
  // `access` and `job` are null except in a driver.
  static absl::StatusOr<std::shared_ptr<Client>> Open(Fd socket,
                                                      std::unique_ptr<ClusterAccess> access,
                                                      const internal::Job* job,
                                                      const Patience& patience) {
    COVEY_ASSIGN_OR_RETURN(auto connection, Connection::Open(std::move(socket), patience));
    const auto session = std::make_shared<Session>(std::move(connection), std::move(access));
    {
      Registry& registry = Registry::Get();
      const std::lock_guard lock(registry.mutex);
      registry.sessions.push_back(session);
    }
    // Users count their own references, since the background thread and the registry have some too.
    std::shared_ptr<Client> client(session.get(), [session](Client* last) { last->Close(); });

    internal::FromProcess message;
    message.mutable_hello()->set_protocol_version(kProtocolVersion);
    message.mutable_hello()->set_release(COVEY_VERSION);
    message.mutable_hello()->set_pid(getpid());
    if (job) *message.mutable_hello()->mutable_job() = *job;
    COVEY_RETURN_IF_ERROR(session->connection_->Start(session));
    COVEY_RETURN_IF_ERROR(session->connection_->sender().Send(message, Sender::Haste::kNow));
    COVEY_RETURN_IF_ERROR(session->connection_->Await(session->welcomed_, patience));
    COVEY_RETURN_IF_ERROR(session->connection_->status());
    return client;
  }

  Session(std::unique_ptr<Connection> connection, std::unique_ptr<ClusterAccess> access)
      : is_driver_(access != nullptr),
        access_(std::move(access)),
        connection_(std::move(connection)) {}

  // In the child of a fork, with the registry's lock.
  void Abandon() {
    if (connection_->is_abandoned()) return;
    connection_->Abandon();
    if (access_) access_->Abandon();
  }

  void Close() override {
    if (connection_->is_abandoned() || closing_.exchange(true)) return;
    if (is_driver_ && welcomed_.woken()) {
      internal::Request goodbye;
      goodbye.set_goodbye(true);
      requests_.Ask(std::move(goodbye), {Clock::now() + kGoodbyeTimeout}).IgnoreError();
    }
    connection_->End(absl::UnavailableError("this process's connection to Covey has been closed"));

    // The worker kills a process that runs calls if it hangs up, so that one leaves it to its exit.
    if (!is_driver_) return;
    connection_->HangUp();
    std::unique_ptr<ClusterAccess> access;
    Registry& registry = Registry::Get();
    const std::lock_guard lock(registry.mutex);
    access.swap(access_);
    std::erase_if(registry.sessions, [this](const auto& session) { return session.get() == this; });
  }

  const internal::ToProcess::Welcome& welcome() const override { return welcome_; }
  const ClusterAccess* access() const override { return closing_ ? nullptr : access_.get(); }

  Ref Hold(ObjectId id) override { return connection_->references()->Hold(id); }

  absl::StatusOr<Ref> NewRef() override {
    COVEY_RETURN_IF_ERROR(connection_->status());
    COVEY_ASSIGN_OR_RETURN(const ObjectId id, requests_.NewIds(1));
    return Hold(id);
  }

  absl::StatusOr<Ref> Put(const Payload& payload, internal::Value::Form form) override {
    return objects_.Put(payload, form);
  }

  absl::Status Wait(absl::Span<const Ref> refs, size_t needed, const Patience& patience) override {
    return objects_.Wait(refs, needed, patience);
  }

  bool IsReady(const Ref& ref) override { return objects_.IsReady(ref); }
  std::optional<Contents> Peek(const Ref& ref) override { return objects_.Peek(ref); }

  absl::StatusOr<std::vector<Contents>> Read(absl::Span<const Ref> refs,
                                             const Patience& patience) override {
    return objects_.Read(refs, patience);
  }

  void WhenReady(const Ref& ref, absl::AnyInvocable<void()> then) override {
    objects_.WhenReady(ref, std::move(then));
  }

  absl::StatusOr<uint32_t> Define(const internal::Profile& profile) override {
    return calls_.Define(profile);
  }

  absl::StatusOr<std::vector<Ref>> Submit(internal::Call& call, const Payload& arguments) override {
    return calls_.Submit(call, arguments);
  }

  absl::StatusOr<Answer> CreateActor(internal::Control::CreateActor request,
                                     const Payload& arguments, const Patience& patience) override {
    internal::Call& constructor = *request.mutable_spec()->mutable_constructor();
    COVEY_ASSIGN_OR_RETURN(const Ref stored, calls_.Prepare(constructor, 1, arguments));
    internal::Control control;
    *control.mutable_create_actor() = std::move(request);
    return Ask(control, patience);
  }

  absl::Status Cancel(const Ref& result, bool force, bool recursive) override {
    return calls_.Cancel(result, force, recursive);
  }

  absl::StatusOr<Answer> Ask(const internal::Control& request, const Patience& patience) override {
    internal::Request outer;
    *outer.mutable_control() = request;
    COVEY_ASSIGN_OR_RETURN(const auto exchange, requests_.Ask(std::move(outer), patience));
    return Answer{std::move(*exchange->reply.mutable_control()), std::move(exchange->actor)};
  }

  absl::StatusOr<internal::ExperimentAnswer> CallExperiments(internal::ExperimentCall call,
                                                             Patience patience) override {
    COVEY_RETURN_IF_ERROR(connection_->status());
    if (call.has_submit() && call.submit().idempotency_key().empty()) {
      COVEY_ASSIGN_OR_RETURN(const ObjectId unique, requests_.NewIds(1));
      call.mutable_submit()->set_idempotency_key(unique.Hex());
    }
    const bool follows = call.has_follow();
    internal::Request request;
    *request.mutable_experiment() = std::move(call);
    COVEY_ASSIGN_OR_RETURN(const auto exchange, requests_.Start(std::move(request)));
    patience.may_spin = false;
    const auto wait = [&] { return requests_.Await(*exchange, patience); };
    COVEY_RETURN_IF_ERROR(follows ? objects_.LendDuring(wait) : wait());
    internal::ExperimentAnswer& answer = *exchange->reply.mutable_experiment();
    if (answer.code() == 0) return std::move(answer);
    return absl::Status(static_cast<absl::StatusCode>(answer.code()), answer.error());
  }

  std::vector<internal::Output> TakeOutput() override {
    if (connection_->is_abandoned()) return {};
    return output_.Take();
  }

  std::optional<Incoming> NextCall(const Patience& patience) override {
    if (!connection_->status().ok()) return std::nullopt;
    std::optional<Incoming> next = inbox_.Next(patience);
    if (next) Start(*next);
    return next;
  }

  absl::StatusOr<Poller*> StartPolling(int descriptor) override {
    COVEY_RETURN_IF_ERROR(connection_->status());
    if (poller_) return absl::FailedPreconditionError("this process has an event loop already");
    const auto start = [this](Incoming& incoming) { Start(incoming); };
    COVEY_ASSIGN_OR_RETURN(poller_, Poller::Open(*connection_, inbox_, descriptor, start));
    return poller_.get();
  }

  void SetCurrentCall(ObjectId call, uint32_t slots) override {
    CurrentCall::Get() = {call, slots};
  }

  absl::StatusOr<std::vector<Contents>> ReadInputs(const internal::Call& call,
                                                   const Patience& patience) override {
    return objects_.ReadInputs(call, patience);
  }

  absl::Status Yield(ObjectId call, const Payload& item) override {
    replica_.OnYield(call);
    return calls_.Yield(call, item);
  }

  void Finish(ObjectId call, absl::Span<const Payload> results) override {
    replica_.OnFinish(call);
    calls_.Finish(call, results);
  }

  void Fail(ObjectId call, const internal::Failure& failure, const Payload& exception,
            bool retry) override {
    replica_.OnFinish(call);
    calls_.Fail(call, failure, exception, retry);
  }

  void OnCancel(std::function<void(ObjectId)> interrupt) override {
    if (!connection_->is_abandoned()) inbox_.SetInterrupt(std::move(interrupt));
  }

  void Leave() override {
    if (!connection_->status().ok()) return;
    internal::FromProcess message;
    message.set_leaving(true);
    connection_->sender().Tell(message, Sender::Haste::kNow);
    Errands errands;
    Stop(errands);
  }

 private:
  void Start(Incoming& incoming) {
    SetCurrentCall(ObjectId::Of(incoming.call.id()), 1);
    if (incoming.assignment->has_trial()) {
      incoming.reporter = std::make_shared<Reporter>(incoming, *connection_, requests_, inbox_);
    }
    replica_.OnStart(incoming);
  }

  void Stop(Errands& errands) {
    inbox_.Stop(errands);
    replica_.Stop();
  }

  void OnMessage(internal::ToProcess& message, Errands& errands) override {
    if (message.has_welcome() && !welcomed_.woken()) {
      welcome_ = message.welcome();
      requests_.OnWelcome(welcome_);
      welcomed_.Wake(errands);
    }
    if (message.has_assignment() || !message.calls().empty()) inbox_.OnCalls(message, errands);
    References& references = *connection_->references();
    if (!message.ready().empty()) references.OnReady(*message.mutable_ready(), errands);
    if (!message.outputs().empty()) output_.Add(*message.mutable_outputs());
    for (internal::Reply& reply : *message.mutable_replies()) requests_.OnReply(reply, errands);
    for (const internal::Cancel& cancel : message.cancels()) {
      inbox_.OnCancel(cancel, errands);
      replica_.OnCancel(cancel, errands);
    }
    if (message.recall()) inbox_.GiveBack(Inbox::Occasion::kRecall, errands);
    for (const auto& failed : message.failed_waits()) references.OnFailedWait(failed, errands);
    if (message.quit()) Stop(errands);
    if (message.has_replica()) replica_.OnMessage(message.replica(), errands);
  }

  void OnEnd(Errands& errands) override {
    welcomed_.Wake(errands);
    requests_.OnEnd(errands);
    Stop(errands);
    output_.Close();
  }

  void OnWorkerGone() override {
    if (!is_driver_) _exit(EXIT_FAILURE);
  }

  const bool is_driver_;
  std::unique_ptr<ClusterAccess> access_;
  const std::unique_ptr<Connection> connection_;
  std::atomic<bool> closing_ = false;

  Waiter welcomed_;
  internal::ToProcess::Welcome welcome_;

  Requests requests_{*connection_};
  Inbox inbox_{*connection_};
  Objects objects_{*connection_, requests_, is_driver_ ? nullptr : &inbox_};
  Calls calls_{*connection_, requests_, objects_, is_driver_ ? nullptr : &inbox_};
  ReplicaState replica_{*connection_, inbox_, calls_};
  std::unique_ptr<Poller> poller_;
  OutputQueue output_;
};

// It is never destroyed, since threads may use it while the process exits.
Registry& Registry::Get() {
  static Registry* const registry = [] {
    pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                   [] {
                     for (const auto& session : Get().sessions) session->Abandon();
                     Get().mutex.unlock();
                   });
    return new Registry;
  }();
  return *registry;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Client>> Client::Join(const ClusterChoice& choice,
                                                     const internal::Job& job,
                                                     const Patience& patience) {
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<ClusterAccess> access, ClusterAccess::Open(choice));
  return Join(std::move(access), job, patience);
}

absl::StatusOr<std::shared_ptr<Client>> Client::Join(std::unique_ptr<ClusterAccess> access,
                                                     const internal::Job& job,
                                                     const Patience& patience) {
  Fd socket = access->TakeSocket();
  return Session::Open(std::move(socket), std::move(access), &job, patience);
}

absl::StatusOr<std::shared_ptr<Client>> Client::Adopt(Fd socket) {
  return Session::Open(std::move(socket), nullptr, nullptr, {});
}

}  // namespace covey::client
