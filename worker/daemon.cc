#include "worker/daemon.h"

#include <unistd.h>

#include <cstdlib>

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/core/core.h"
#include "worker/core/environment.h"
#include "worker/link/head_link.h"
#include "worker/offer.h"

namespace covey::worker {
namespace {

constexpr Duration kFirstRetry = std::chrono::milliseconds(20);
constexpr Duration kSlowestRetry = std::chrono::milliseconds(500);

std::vector<std::string> PresetThreadVariables() {
  std::vector<std::string> names;
  for (const char* name : kThreadVariables) {
    if (std::getenv(name)) names.emplace_back(name);
  }
  return names;
}

// Passes events from the link and the runner to the core, and its actions and messages back.
class WorkerDaemon final : public Daemon, Runner::Listener, HeadLink::Peer {
 public:
  WorkerDaemon(DaemonOptions options, internal::NodeInfo node, std::unique_ptr<Runner> runner)
      : options_(std::move(options)), node_(std::move(node)), runner_(std::move(runner)) {
    runner_->Attach(*this, *link_);
    fibers_.Spawn([this] { End(StayJoined()); });
  }

  ~WorkerDaemon() override {
    End(absl::OkStatus());
    link_->Close();
    fibers_.Join();
    runner_.reset();
  }

  void Drain() override {
    if (!core_) return End(absl::OkStatus());
    spdlog::info("shutting down; running trials will start again elsewhere");
    core_->Drain(Clock::now());
    Settle();
  }

  absl::Status Wait() override {
    while (!outcome_) ended_.Wait();
    return *outcome_;
  }

 private:
  // Returns only when there is no use in trying again.
  absl::Status StayJoined() {
    std::string last_complaint;
    for (Duration pause = kFirstRetry; !outcome_; pause = std::min(2 * pause, kSlowestRetry)) {
      const absl::StatusOr<HeadContact> head = lookup_.Run(options_.find_head);
      std::string complaint(head.status().message());
      if (head.ok() && !outcome_) {
        if (!core_) COVEY_RETURN_IF_ERROR(Open(*head));
        const absl::Status status = link_->Join(head->address, head->token, *this);
        if (!core_->name().empty()) {
          pause = kFirstRetry;
          last_complaint.clear();
        }
        core_->OnDisconnected();
        Settle();
        if (absl::IsUnauthenticated(status) || absl::IsFailedPrecondition(status) ||
            absl::IsInvalidArgument(status) || absl::IsUnimplemented(status)) {
          return Refused(head->address, status);
        }
        complaint = absl::StrCat("nothing answers at ", head->address);
      }
      if (outcome_) break;
      if (complaint != std::exchange(last_complaint, complaint)) {
        spdlog::info("waiting for the head: {}", complaint);
      }
      ended_.Wait(Clock::now() + pause);
    }
    return absl::OkStatus();
  }

  static absl::Status Refused(const std::string& address, const absl::Status& status) {
    const char* advice =
        absl::IsUnauthenticated(status) ? "; set COVEY_TOKEN to the head's token" : "";
    return absl::FailedPreconditionError(
        absl::StrCat("the head at ", address, " refused this worker: ", status.message(), advice));
  }

  // The port needs the token, and the node's description needs the port.
  absl::Status Open(const HeadContact& head) {
    COVEY_ASSIGN_OR_RETURN(const Address head_address,
                           ParseAddress(head.address, kDefaultHeadPort));
    Address listen =
        options_.listen.value_or(Address{head_address.IsLoopback() ? head_address.host : ""});
    COVEY_ASSIGN_OR_RETURN(listen.port, link_->Listen(listen, head.token));
    Address advertised = options_.advertise.value_or(listen);
    if (advertised.port == 0) advertised.port = listen.port;
    node_.set_address(advertised.ToString());
    core_.emplace(node_, PresetThreadVariables());
    fibers_.Spawn([this] { RunTicks(); });
    return absl::OkStatus();
  }

  void RunTicks() {
    while (!outcome_) {
      core_->Tick(Clock::now());
      next_tick_ = core_->NextTick();
      Settle();
      tick_sooner_.Wait(next_tick_);
    }
  }

  // Carries out what the last event led to.
  void Settle() {
    for (Action& action : core_->TakeActions()) {
      switch (action.kind) {
        case Action::Kind::kStart:
          runner_->Start(action.lease, std::move(action.launch));
          break;
        case Action::Kind::kTerminate:
          runner_->Terminate(action.lease);
          break;
        case Action::Kind::kKill:
          runner_->Kill(action.lease);
          break;
      }
    }
    runner_->OutputWanted();
    link_->Wake();
    if (core_->NextTick() < next_tick_) tick_sooner_.Notify();
    if (core_->Drained()) End(absl::OkStatus());
  }

  // The first outcome stands.
  void End(absl::Status outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    ended_.NotifyAll();
    tick_sooner_.Notify();
  }

  // HeadLink::Peer.
  void OnConnected() override {
    core_->OnConnected();
    Settle();
  }
  void OnMessage(const internal::HeadMessage& message) override {
    const bool was_welcome = !core_->name().empty();
    core_->OnMessage(message, Clock::now());
    if (!was_welcome && !core_->name().empty()) {
      spdlog::info("joined as {} with {}", core_->name(),
                   FormatResources(Resources::FromProto(node_.total()).ToMap()));
    }
    Settle();
  }
  std::optional<internal::WorkerMessage> TakeMessage() override { return core_->TakeMessage(); }

  // Runner::Listener.
  void OnStarted(LeaseId lease) override {
    core_->OnStarted(lease, Clock::now());
    Settle();
  }
  void OnOutput(LeaseId lease, absl::string_view bytes) override {
    core_->OnOutput(lease, bytes, Clock::now());
    Settle();
  }
  bool WantsOutput(LeaseId lease) override { return core_->WantsOutput(lease); }
  void OnTreeGone(LeaseId lease) override { core_->OnTreeGone(lease); }
  void OnExit(LeaseId lease, internal::Exit exit) override {
    core_->OnExit(lease, std::move(exit));
    Settle();
  }
  void OnBroken(absl::Status why) override { End(std::move(why)); }

  const DaemonOptions options_;
  internal::NodeInfo node_;
  const std::unique_ptr<HeadLink> link_ = HeadLink::Create();
  std::unique_ptr<Runner> runner_;
  std::optional<Core> core_;
  ThreadPool lookup_{1};
  Instant next_tick_ = kNever;
  Event tick_sooner_;
  std::optional<absl::Status> outcome_;
  Condition ended_;
  FiberGroup fibers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(DaemonOptions options,
                                                      std::unique_ptr<Runner> runner) {
  COVEY_ASSIGN_OR_RETURN(internal::NodeInfo node, MakeOffer(FindMachine(), options.resources));
  node.set_id(absl::Uniform<uint64_t>(absl::BitGen()) | 1);
  node.set_host(HostName());
  node.set_pid(getpid());
  return std::make_unique<WorkerDaemon>(std::move(options), std::move(node), std::move(runner));
}

}  // namespace covey::worker
