// Stand-ins for workers, thousands in one process: bench_stand_ins HEAD COUNT CPUS
//
// Each is a worker's real core and runtime, with a connection of its own to a real head. Only its
// processes are pretence: a command ends at once, and an actor is constructed at once and takes no
// calls. They store no large value, and reach no other worker. The token is in COVEY_TOKEN.
//
// Whenever the numbers change, it prints "JOINED ACTORS": how many stand-ins the head has welcomed,
// and how many actors they host. It runs until it is killed.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>

#include <absl/container/flat_hash_set.h>
#include <absl/random/random.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/file.h"
#include "common/protocol.h"
#include "common/resources.h"
#include "common/rpc/server.h"
#include "covey/internal/link_service.grpc.pb.h"
#include "worker/runtime/runtime.h"

namespace covey::worker {
namespace {

constexpr Duration kRetryPause = std::chrono::milliseconds(500);
constexpr Duration kPrintInterval = std::chrono::milliseconds(5);

// What all stand-ins share.
struct Crowd {
  std::string head;
  std::string token;
  Queue& queue;
  int joined = 0;
  int actors = 0;
};

class StandIn final : World {
 public:
  StandIn(Crowd& crowd, const internal::NodeInfo& node)
      : crowd_(crowd), core_(node, {}), runtime_(core_, *this, Clock::now(), node.id()) {}

  [[noreturn]] void StayJoined() {
    while (true) {
      Join();
      Event().Wait(Clock::now() + kRetryPause);
    }
  }

 private:
  using Stream = grpc::ClientAsyncReaderWriter<internal::WorkerMessage, internal::HeadMessage>;

  void Join() {
    const auto stub = internal::Link::NewStub(OpenChannel(crowd_.head, {}));
    grpc::ClientContext context;
    Authorize(context, crowd_.token);
    const auto stream = stub->PrepareAsyncJoin(&context, crowd_.queue.get());
    if (crowd_.queue.Await([&](void* tag) { stream->StartCall(tag); })) {
      core_.OnConnected();
      connected_ = true;
      FiberGroup writer;
      writer.Spawn([&] { Write(*stream); });
      Read(*stream);
      connected_ = false;
      changed_.Notify();
    }
    crowd_.joined -= is_welcome();
    core_.OnDisconnected();
    grpc::Status status;
    crowd_.queue.Await([&](void* tag) { stream->Finish(&status, tag); });
  }

  void Read(Stream& stream) {
    internal::HeadMessage message;
    while (crowd_.queue.Await([&](void* tag) { stream.Read(&message, tag); })) {
      if (message.has_credentials()) continue;
      const bool was_welcome = is_welcome();
      runtime_.SetTime(Clock::now());
      runtime_.OnHeadMessage(message);
      crowd_.joined += is_welcome() - was_welcome;
      changed_.Notify();
    }
  }

  void Write(Stream& stream) {
    while (connected_) {
      Step();
      const std::optional<internal::WorkerMessage> message = runtime_.TakeHeadMessage();
      if (!message) {
        changed_.Wait(std::min(core_.NextTick(), runtime_.NextFlush()));
      } else if (!crowd_.queue.Await([&](void* tag) { stream.Write(*message, tag); })) {
        return;
      }
    }
  }

  // Carries out what events and the time have led to, and what comes of that.
  void Step() {
    const Instant now = Clock::now();
    runtime_.SetTime(now);
    core_.Tick(now);
    do {
      for (auto& event : std::exchange(events_, {})) event();
      for (const Action& action : runtime_.Flush()) {
        if (action.kind == Action::Kind::kStart) Later([this, id = action.lease] { Run(id); });
      }
    } while (!events_.empty());
  }

  void Later(absl::AnyInvocable<void()> event) { events_.push_back(std::move(event)); }
  bool is_welcome() const { return !core_.name().empty(); }

  void Run(LeaseId command) {
    core_.OnStarted(command, Clock::now());
    core_.OnTreeGone(command, {});
    runtime_.OnExit(command, {});
  }

  void Say(ProcessId process, internal::FromProcess message) {
    Later([this, process, message = std::move(message)]() mutable {
      COVEY_CHECK(runtime_.processes().OnMessage(process, message).ok());
    });
  }

  // World.
  void Start(ProcessId process, JobId /*job*/,
             const internal::Environment& /*environment*/) override {
    alive_.insert(process);
    ++crowd_.actors;
    internal::FromProcess hello;
    hello.mutable_hello()->set_protocol_version(kProtocolVersion);
    Say(process, std::move(hello));
  }

  void Send(ProcessId process, const internal::ToProcess& message) override {
    for (const internal::Call& constructor : message.calls()) {
      internal::FromProcess done;
      *done.mutable_finish()->mutable_call() = constructor.id();
      done.mutable_finish()->add_results();
      Say(process, std::move(done));
    }
    if (message.quit()) Kill(process);
  }

  void Kill(ProcessId process) override {
    if (alive_.erase(process) == 0) return;
    --crowd_.actors;
    Later([this, process] {
      internal::Exit exit;
      exit.set_cause(internal::Exit::STOPPED);
      runtime_.processes().OnExit(process, std::move(exit));
    });
  }

  void Listen(uint64_t number, const v1::HttpOptions* /*options*/) override {
    Later([this, number] { runtime_.gateway().OnListening(number, std::string()); });
  }

  bool IsBackedUp(ProcessId) const override { return false; }
  bool HasChildren(ProcessId) override { return false; }
  void DrainOutput(ProcessId) override {}
  void EndJob(JobId) override {}
  void Allocate(uint64_t, BlobId, uint64_t) override {}
  void Open(uint64_t, const internal::Blob&) override {}
  void Seal(BlobId) override {}
  void Unpin(BlobId) override {}
  void Drop(BlobId) override {}
  void Ask(uint64_t, internal::ExperimentCall) override {}
  void CancelAsk(uint64_t) override {}
  void Respond(uint64_t, internal::HttpPiece, bool) override {}
  void BreakResponse(uint64_t) override {}
  void Upload(ObjectId, BlobId) override {}
  void Log(internal::Output) override {}
  void WakePeer(const internal::Peer&) override {}
  void ForgetPeer(NodeId) override {}

  Crowd& crowd_;
  Core core_;
  Runtime runtime_;
  absl::flat_hash_set<ProcessId> alive_;

  // The runtime must not be called from within its own calls.
  std::vector<absl::AnyInvocable<void()>> events_;

  Event changed_;
  bool connected_ = false;
};

[[noreturn]] void RunStandIns(const std::string& head, const std::string& token, int count,
                              int cpus) {
  RaiseDescriptorLimit();
  StartGrpc();
  // The head tries each worker's port, and this one answers for all.
  const std::unique_ptr<Server> port =
      Server::Listen({"127.0.0.1", 0}, std::make_shared<Keyring>(token), {}).value();
  Crowd crowd = {head, token, port->queue()};

  internal::NodeInfo node;
  node.set_host("stand-in");
  node.set_pid(getpid());
  node.set_address(absl::StrCat("127.0.0.1:", port->port()));
  node.mutable_total()->set_cpu(cpus * kWhole);
  absl::BitGen random;
  std::deque<StandIn> stand_ins;
  FiberGroup fibers;
  for (int i = 0; i < count; ++i) {
    node.set_id(absl::Uniform<uint64_t>(random) | 1);
    fibers.Spawn([&stand_in = stand_ins.emplace_back(crowd, node)] { stand_in.StayJoined(); });
  }

  for (std::pair<int, int> printed;; Event().Wait(Clock::now() + kPrintInterval)) {
    const std::pair counts(crowd.joined, crowd.actors);
    if (std::exchange(printed, counts) == counts) continue;
    std::printf("%d %d\n", crowd.joined, crowd.actors);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace covey::worker

int main(int argc, char** argv) {
  const char* const token = std::getenv("COVEY_TOKEN");
  int count = 0;
  int cpus = 0;
  if (argc != 4 || !token || !absl::SimpleAtoi(argv[2], &count) ||
      !absl::SimpleAtoi(argv[3], &cpus)) {
    std::fputs("usage: COVEY_TOKEN=TOKEN bench_stand_ins HEAD COUNT CPUS\n", stderr);
    return 2;
  }
  covey::worker::RunStandIns(argv[1], token, count, cpus);
}
