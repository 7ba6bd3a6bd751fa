// The commands that serve: a head, a worker, and a private cluster, which is both.

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_cat.h>
#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/private_cluster.h"
#include "common/home.h"
#include "common/loop.h"
#include "common/process.h"
#include "common/rpc/channel.h"
#include "common/signals.h"
#include "head/rpc/daemon.h"
#include "worker/daemon.h"

namespace covey::cli {
namespace {

constexpr char kLoopback[] = "127.0.0.1";
constexpr Duration kLongestJoin = std::chrono::seconds(30);

// While it exists, the log goes to standard error from a thread of its own. A reader that stalls
// costs old lines, and never holds up the daemon.
class Logging {
 public:
  explicit Logging(spdlog::level::level_enum level, const char* pattern) {
    constexpr size_t kQueuedLines = 1024;
    spdlog::init_thread_pool(kQueuedLines, 1);
    spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("covey"));
    spdlog::set_level(level);
    spdlog::set_pattern(pattern);
  }

  ~Logging() {
    std::packaged_task<void()> flush(spdlog::shutdown);
    const std::future<void> flushed = flush.get_future();
    std::thread(std::move(flush)).detach();
    flushed.wait_for(std::chrono::seconds(1));
  }

  static Logging ForDaemon() { return Logging(spdlog::level::info, "%Y-%m-%d %H:%M:%S %l: %v"); }
};

Fd CatchDaemonSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  return CatchSignals({SIGINT, SIGTERM});
}

fs::path FolderOr(const std::string& given, const fs::path& usual) {
  std::error_code ignored;
  return given.empty() ? usual
                       : (fs::absolute(given, ignored) / "").lexically_normal().parent_path();
}

internal::HeadRecord RecordOf(const Address& address) {
  internal::HeadRecord record;
  record.set_address(address.ToString());
  record.set_host(HostName());
  return record;
}

std::string HowToJoin(const Address& listen, const fs::path& state_dir) {
  const std::string address =
      Address{listen.IsWildcard() ? HostName() : listen.host, listen.port}.ToString();
  const std::string token = EnvironmentVariable("COVEY_TOKEN").empty()
                                ? "in " + (HomeFolder() / "token").native()
                                : "that of COVEY_TOKEN";
  std::string text = absl::StrCat(
      "the head listens on ", listen.ToString(), " and keeps its state in ", state_dir.native(),
      "\n  add a worker:  covey worker --head ", address,
      "\n  run a sweep:   covey run FILE --head ", address, "\n  the token is ", token, "; ");
  if (listen.IsLoopback()) {
    return absl::StrCat(text, "other users need it as COVEY_TOKEN\n  only this host can connect; ",
                        "to let others in, use --listen 0.0.0.0:", listen.port);
  }
  return absl::StrCat(text, "other hosts need it as COVEY_TOKEN\n  traffic is not encrypted, ",
                      "and the token lets anyone run commands: use a network that you trust");
}

// Waits until `worker` has ended. `react` is called now, and whenever `news` is notified.
absl::Status Supervise(worker::Daemon& worker, Event& news, absl::FunctionRef<void()> react) {
  bool ended = false;
  FiberGroup fibers;
  fibers.Spawn([&] {
    for (; !ended; news.Wait()) react();
  });
  absl::Status status = worker.Wait();
  ended = true;
  news.Notify();
  return status;
}

// The head ends before the worker, and so records its experiments as stopped. If it saw the worker
// go, it would fail them for want of a node.
struct PrivateDaemons {
  std::unique_ptr<worker::Daemon> worker;
  std::unique_ptr<head::Daemon> head;
  std::optional<HeadListing> listing;

  // With no `runner` there is no worker, and nothing that others would want to find.
  absl::StatusOr<internal::HeadRecord> Start(std::unique_ptr<worker::Runner> runner,
                                             const ResourceMap& offer) {
    const std::string token = RandomKey();
    COVEY_ASSIGN_OR_RETURN(head, head::Daemon::Start({.listen = {kLoopback, 0},
                                                      .state_dir = HomeFolder(),
                                                      .token = token,
                                                      .is_private = true}));
    internal::HeadRecord record = RecordOf({kLoopback, head->port()});
    record.set_is_private(true);
    record.set_token(token);
    if (!runner) return record;

    const worker::HeadContact contact = {record.address(), token};
    COVEY_ASSIGN_OR_RETURN(
        worker,
        worker::Daemon::Start(
            {.find_head = [contact] { return worker::HeadContact(contact); }, .resources = offer},
            std::move(runner)));
    if (!head->WaitForNode(Clock::now() + kLongestJoin)) {
      return absl::DeadlineExceededError("its worker did not join");
    }
    COVEY_ASSIGN_OR_RETURN(HeadListing published, HeadListing::Publish(record));
    listing.emplace(std::move(published));
    return record;
  }

  // Nobody is left to wait for a grace period, so trials are killed.
  void BeginToEnd() {
    listing.reset();
    head.reset();
    worker->Drain();
    worker->Drain();
  }
};

bool HasClosed(int fd) {
  char byte = 0;
  return read(fd, &byte, 1) == 0;
}

}  // namespace

absl::StatusOr<int> ServeHead(const Options& options) {
  const Fd signals = CatchDaemonSignals();
  head::DaemonOptions settings = {
      .listen = options.listen.value_or(Address{kLoopback, kDefaultHeadPort}),
      .state_dir = FolderOr(options.state_dir, HomeFolder())};
  settings.node_timeout = options.node_timeout.value_or(settings.node_timeout);
  COVEY_ASSIGN_OR_RETURN(settings.token, FindOrMakeToken());
  const Logging logging = Logging::ForDaemon();
  StartGrpc();
  COVEY_ASSIGN_OR_RETURN(const std::unique_ptr<head::Daemon> head, head::Daemon::Start(settings));

  const Address listen = {settings.listen.host, head->port()};
  const Address local = {listen.IsWildcard() ? kLoopback : listen.host, listen.port};
  COVEY_ASSIGN_OR_RETURN(const HeadListing listing, HeadListing::Publish(RecordOf(local)));
  Say(HowToJoin(listen, settings.state_dir));

  Event signalled;
  const FdWatch watch(signals.get(), signalled);
  while (TakeSignal(signals) == 0) signalled.Wait();
  spdlog::info("shutting down; trials run on, for the next head on this state to take up");
  return kExitDone;
}

absl::StatusOr<int> ServeWorker(const Options& options) {
  COVEY_RETURN_IF_ERROR(StandingAddress(options.head).status());
  const Fd signals = CatchDaemonSignals();
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<worker::Runner> runner,
                         worker::Runner::Create(FolderOr(options.work_dir, HomeFolder() / "work")));
  const Logging logging = Logging::ForDaemon();
  StartGrpc();
  const auto find_head = [given = options.head]() -> absl::StatusOr<worker::HeadContact> {
    std::string address = FindHeadAddress(given);
    if (address.empty()) address = Address{kLoopback, kDefaultHeadPort}.ToString();
    COVEY_ASSIGN_OR_RETURN(std::string token, FindToken());
    return worker::HeadContact{std::move(address), std::move(token)};
  };
  COVEY_ASSIGN_OR_RETURN(const std::unique_ptr<worker::Daemon> worker,
                         worker::Daemon::Start({.find_head = find_head,
                                                .resources = options.offer,
                                                .listen = options.listen,
                                                .advertise = options.advertise},
                                               std::move(runner)));
  Event signalled;
  const FdWatch watch(signals.get(), signalled);
  COVEY_RETURN_IF_ERROR(Supervise(*worker, signalled, [&] {
    while (TakeSignal(signals) != 0) worker->Drain();
  }));
  return kExitDone;
}

absl::StatusOr<int> ServePrivateCluster(const Options& options) {
  prctl(PR_SET_NAME, "covey");  // It was started as "exe".
  const Fd signals = CatchDaemonSignals();
  absl::StatusOr<std::unique_ptr<worker::Runner>> runner =
      options.no_worker ? nullptr : worker::Runner::Create(HomeFolder() / "work");
  const Logging logging(spdlog::level::err, "covey: %v");
  StartGrpc();
  PrivateDaemons daemons;
  const absl::StatusOr<internal::HeadRecord> record =
      runner.ok() ? daemons.Start(*std::move(runner), options.offer) : runner.status();
  ReportToParent(record);
  if (!record.ok()) return kExitFailed;

  Event news;
  fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
  const FdWatch lifeline(STDIN_FILENO, news);
  const FdWatch watch(signals.get(), news);
  const auto over = [&] { return TakeSignal(signals) != 0 || HasClosed(STDIN_FILENO); };
  if (!daemons.worker) {
    while (!over()) news.Wait();
    return kExitDone;
  }
  COVEY_RETURN_IF_ERROR(Supervise(*daemons.worker, news, [&] {
    if (over()) daemons.BeginToEnd();
  }));
  return kExitDone;
}

}  // namespace covey::cli
