#include "worker/daemon.h"

#include <unistd.h>

#include <cstdlib>

#include <absl/random/random.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include "common/companion.h"
#include "common/listening.h"
#include "common/loop.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "worker/allocation.h"
#include "worker/core/core.h"
#include "worker/core/environment.h"
#include "worker/link/head_link.h"
#include "worker/memory_guard.h"
#include "worker/offer.h"
#include "worker/runtime_shell.h"

namespace covey::worker {
namespace {

constexpr Duration kFirstRetry = std::chrono::milliseconds(20);
constexpr Duration kSlowestRetry = std::chrono::milliseconds(500);
constexpr Duration kLaunchTimeToJoin = std::chrono::minutes(1);
constexpr Duration kTimeToFinishHttp = std::chrono::seconds(30);
constexpr Duration kHttpCheckInterval = std::chrono::milliseconds(20);
constexpr double kStoreShareOfMemory = 0.3;

std::vector<std::string> PresetThreadVariables() {
  std::vector<std::string> names;
  for (const char* name : kThreadVariables) {
    if (std::getenv(name)) names.emplace_back(name);
  }
  return names;
}

// Empty if connections to `address` may leave loopback. To connect to, a wildcard means loopback.
std::string LoopbackIn(const Address& address) {
  if (address.IsWildcard()) return "127.0.0.1";
  return address.IsLoopback() ? address.host : "";
}

// Passes events from the link and the runner to the core, and its actions and messages back.
class WorkerDaemon final : public Daemon, Runner::Listener, HeadLink::Peer {
 public:
  WorkerDaemon(DaemonOptions options, internal::NodeInfo node, std::unique_ptr<Runner> runner)
      : options_(std::move(options)), node_(std::move(node)), runner_(std::move(runner)) {
    runner_->Attach(*this, *link_);
    fibers_.Spawn([this] { End(StayJoined()); });
    if (options_.head_timeout) fibers_.Spawn([this] { End(AwaitHeadTimeout()); });
  }

  ~WorkerDaemon() override {
    End(absl::OkStatus());
    link_->Close();
    fibers_.Join();
    memory_.reset();
    if (runtime_) runtime_->Close();
    runner_.reset();
    runtime_.reset();
  }

  void Drain() override {
    if (!core_) return End(absl::OkStatus());
    Change().Drain(Clock::now());
  }

  NodeId id() const override { return NodeId{node_.id()}; }
  const std::string& socket_name() const override { return socket_name_; }

  absl::StatusOr<std::string> WaitUntilJoined(Instant deadline) override {
    while (!outcome_ && !joined() && Clock::now() < deadline) news_.Wait(deadline);
    if (outcome_) return outcome_->ok() ? absl::CancelledError("the worker has ended") : *outcome_;
    if (joined()) return head_address_;
    return absl::UnavailableError(WhyNotJoined());
  }

  absl::Status Wait() override {
    while (!outcome_) news_.Wait();
    return *outcome_;
  }

 private:
  bool joined() const { return core_ && !core_->name().empty(); }

  std::string WhyNotJoined() const {
    return complaint_.empty() ? "nothing answers at " + head_address_ : complaint_;
  }

  // Nothing that a trial saves could reach the head, so there is no use in a grace period.
  absl::Status AwaitHeadTimeout() {
    while (!outcome_) {
      Duration limit = *options_.head_timeout;
      if (!has_joined_ && !options_.launch.empty()) limit = std::min(limit, kLaunchTimeToJoin);
      const Instant deadline = joined() ? kNever : alone_since_ + limit;
      if (Clock::now() >= deadline) {
        return absl::UnavailableError(absl::StrCat("this worker has had no head for ",
                                                   FormatDuration(limit), ": ", WhyNotJoined()));
      }
      news_.Wait(deadline);
    }
    return absl::OkStatus();
  }

  // Returns only when there is no use in trying again.
  absl::Status StayJoined() {
    for (Duration pause = kFirstRetry; !outcome_; pause = std::min(2 * pause, kSlowestRetry)) {
      const absl::StatusOr<HeadContact> head = lookup_.Run(options_.find_head);
      // A token that is missing may come with the head. One that is malformed will not mend.
      if (absl::IsInvalidArgument(head.status()) && !core_) return head.status();
      std::string complaint(head.status().message());
      if (head.ok() && !outcome_) {
        head_address_ = head->address;
        if (!core_) COVEY_RETURN_IF_ERROR(Open(*head));
        const absl::Status status = link_->Join(head->address, head->token, *this);
        if (!core_->name().empty()) {
          pause = kFirstRetry;
          complaint_.clear();
          has_joined_ = true;
          alone_since_ = Clock::now();
          news_.NotifyAll();
        }
        Change().OnDisconnected();
        if (const absl::Status refusal = AsRefusal(head->address, status); !refusal.ok()) {
          // The token's file may have changed meanwhile.
          const absl::StatusOr<HeadContact> now = lookup_.Run(options_.find_head);
          if (!now.ok() || now->token == head->token) return refusal;
        }
        complaint =
            absl::IsPermissionDenied(status) || absl::StartsWith(status.message(), kDaemonIsFull)
                ? std::string(status.message())
                : absl::StrCat("nothing answers at ", head->address);
      }
      if (outcome_) break;
      if (complaint != std::exchange(complaint_, complaint)) {
        spdlog::info("waiting for the head: {}", complaint);
      }
      news_.Wait(Clock::now() + pause);
    }
    return absl::OkStatus();
  }

  // OK if another try may succeed. An impostor in its head's place does not end a worker.
  absl::Status AsRefusal(const std::string& address, const absl::Status& status) const {
    if (absl::IsPermissionDenied(status) && !has_joined_) {
      return absl::FailedPreconditionError(status.message());
    }
    if (!absl::IsUnauthenticated(status) && !absl::IsFailedPrecondition(status) &&
        !absl::IsInvalidArgument(status) && !absl::IsUnimplemented(status)) {
      return absl::OkStatus();
    }
    const char* advice =
        absl::IsUnauthenticated(status) ? "; set COVEY_TOKEN to the head's join string" : "";
    return absl::FailedPreconditionError(
        absl::StrCat("the head at ", address, " refused this worker: ", status.message(), advice));
  }

  // The port depends on where the head is, and the node's description needs the port.
  absl::Status Open(const HeadContact& head) {
    COVEY_ASSIGN_OR_RETURN(const Address head_address,
                           ParseAddress(head.address, kDefaultHeadPort));
    Address listen = options_.listen.value_or(Address{LoopbackIn(head_address)});
    COVEY_ASSIGN_OR_RETURN(listen.port, link_->Listen(listen, ReachOf(listen)));
    Address advertised = options_.advertise.value_or(listen);
    if (advertised.port == 0) advertised.port = listen.port;
    node_.set_address(advertised.ToString());
    COVEY_ASSIGN_OR_RETURN(std::unique_ptr<Store> store,
                           Store::Create(node_.store_bytes(), runner_->folder() / "spill", *link_));
    core_.emplace(node_, PresetThreadVariables());
    core_->DrainAt(options_.drain_at);
    core_->Tick(Clock::now());
    runtime_.emplace(*core_, std::move(store), runner_->executors(), *link_, changed_);
    COVEY_ASSIGN_OR_RETURN(socket_name_, runtime_->Listen());
    if (options_.memory_limit.is_guarded && !options_.for_driver) {
      memory_.emplace(options_.memory_limit.bytes, *core_, *runtime_, *runner_);
    }
    fibers_.Spawn([this] { RunEffects(); });
    return absl::OkStatus();
  }

  HeadLink::Reach ReachOf(const Address& listen) const {
    if (!listen.IsLoopback()) return HeadLink::Reach::kAnywhere;
    if (!options_.listen) return HeadLink::Reach::kLikeItsHead;
    return options_.advertise ? HeadLink::Reach::kAnywhere : HeadLink::Reach::kLoopback;
  }

  // Carries out what events and the time have led to. It runs once the other fibers wait, so all
  // that arrived together is answered together.
  void RunEffects() {
    while (!outcome_) {
      const Instant now = Clock::now();
      core_->SetDate(absl::Now(), now);
      core_->Tick(now);
      for (Action& action : runtime_->Flush()) Perform(action);
      runner_->OutputWanted();
      link_->Wake();
      if (memory_) memory_->Wake();
      const Instant next_check = core_->draining() ? FollowDrain(now) : kNever;
      changed_.Wait(std::min({core_->NextTick(), runtime_->NextFlush(), next_check}));
    }
  }

  // Ends the worker if it has drained. Returns when to look again, if nothing happens before.
  Instant FollowDrain(Instant now) {
    if (!drain_began_) {
      drain_began_ = now;
      spdlog::info("shutting down{}; running trials will start again elsewhere",
                   now >= options_.drain_at ? " ahead of the time limit" : "");
      if (options_.on_drain) options_.on_drain();
    }
    const bool http_is_over = runtime_->DrainHttp() || core_->drained_by_force() ||
                              now - *drain_began_ >= kTimeToFinishHttp;
    if (!http_is_over) return now + kHttpCheckInterval;
    if (core_->Drained()) End(absl::OkStatus());
    return kNever;
  }

  void Perform(Action& action) {
    switch (action.kind) {
      case Action::Kind::kStart:
        if (action.launch.hosting().empty()) {
          action.launch.mutable_program()->add_env(
              absl::StrCat(kWorkerVariable, "=", head_address_, " ", socket_name_));
        }
        return runner_->Start(action.lease, std::move(action.launch));
      case Action::Kind::kTerminate:
        return runner_->Terminate(action.lease);
      case Action::Kind::kKill:
        return runner_->Kill(action.lease);
      case Action::Kind::kSave:
        return runner_->Save(action.lease, action.upload, std::move(action.path));
      case Action::Kind::kEnd:
        return runner_->End(action.lease, std::move(action.exit));
      case Action::Kind::kAnswer:
        return;  // The runtime has sent it.
    }
  }

  // The core, for one event.
  Core& Change() {
    changed_.Notify();
    return *core_;
  }

  // The first outcome stands.
  void End(absl::Status outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    news_.NotifyAll();
    changed_.Notify();
  }

  // HeadLink::Peer.
  void OnConnected() override { Change().OnConnected(); }
  void OnMessage(const internal::HeadMessage& message) override {
    const bool was_welcome = !core_->name().empty();
    runtime_->OnHeadMessage(message);
    if (!was_welcome && !core_->name().empty()) {
      news_.NotifyAll();
      spdlog::info("joined as {} with {}", core_->name(),
                   FormatResources(Resources::FromProto(node_.total()).ToMap()));
    }
  }
  std::optional<internal::WorkerMessage> TakeMessage() override {
    return runtime_->TakeHeadMessage();
  }

  // Runner::Listener.
  void OnStarted(LeaseId lease) override { Change().OnStarted(lease, Clock::now()); }
  void OnPrepared(LeaseId lease, const std::string& directory,
                  const std::string& checkpoint) override {
    runtime_->Change().trials().OnPrepared(lease, directory, checkpoint);
  }
  void OnOutput(LeaseId lease, absl::string_view bytes) override {
    Change().OnOutput(lease, bytes, Clock::now());
  }
  void OnMetrics(LeaseId lease, absl::string_view bytes) override {
    Change().OnMetrics(lease, bytes, Clock::now());
  }
  void OnWarning(LeaseId lease, absl::string_view text) override {
    runtime_->Change().OnWarning(lease, text);
  }
  void OnPacked(LeaseId lease, int upload, const absl::Status& status) override {
    Change().OnPacked(lease, upload, status, Clock::now());
  }
  void OnUploaded(LeaseId lease, int upload, const absl::Status& status) override {
    Change().OnUploaded(lease, upload, status, Clock::now());
  }
  bool WantsOutput(LeaseId lease) override { return core_->WantsOutput(lease); }
  int OnTreeGone(LeaseId lease, const internal::Exit& exit) override {
    return Change().OnTreeGone(lease, exit);
  }
  void OnExit(LeaseId lease, internal::Exit exit) override {
    runtime_->Change().OnExit(lease, std::move(exit));
  }
  void OnBroken(absl::Status why) override { End(std::move(why)); }

  const DaemonOptions options_;
  internal::NodeInfo node_;
  const std::unique_ptr<HeadLink> link_ = HeadLink::Create();
  std::unique_ptr<Runner> runner_;
  std::optional<Core> core_;
  ThreadPool lookup_{1};
  Event changed_;
  std::optional<RuntimeShell> runtime_;
  std::optional<MemoryGuard> memory_;
  std::string socket_name_;
  std::optional<Instant> drain_began_;

  // The head that it last tried, and why that failed.
  std::string head_address_;
  std::string complaint_;
  bool has_joined_ = false;
  Instant alone_since_ = Clock::now();

  std::optional<absl::Status> outcome_;
  Condition news_;
  FiberGroup fibers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(DaemonOptions options,
                                                      std::unique_ptr<Runner> runner) {
  Machine machine = WithinAllocation(FindMachine());
  if (const int64_t limit = options.memory_limit.bytes; limit > 0) {
    machine.memory_bytes = std::min(machine.memory_bytes, limit);
  }
  COVEY_ASSIGN_OR_RETURN(internal::NodeInfo node,
                         MakeOffer(options.for_driver ? Machine() : machine, options.resources));
  node.set_store_bytes(options.store_bytes > 0 ? options.store_bytes
                                               : machine.memory_bytes * kStoreShareOfMemory);
  node.set_for_driver(options.for_driver);
  node.set_launch(ToUtf8(options.launch));
  node.set_id(absl::Uniform<uint64_t>(absl::BitGen()) | 1);
  node.set_host(HostName());
  node.set_pid(getpid());
  return std::make_unique<WorkerDaemon>(std::move(options), std::move(node), std::move(runner));
}

}  // namespace covey::worker
