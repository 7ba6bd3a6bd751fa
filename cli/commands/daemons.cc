// The commands that run a standing cluster's daemons: a head, and workers that come and go.

#include <unistd.h>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/serving.h"
#include "cli/files/autoscaler.h"
#include "common/daemon_log.h"
#include "common/discovery.h"
#include "common/home.h"
#include "common/object_id.h"
#include "common/process.h"
#include "common/rpc/channel.h"
#include "common/secrets.h"
#include "common/text.h"
#include "common/time_limit.h"
#include "head/rpc/daemon.h"
#include "worker/allocation.h"

namespace covey::cli {
namespace {

fs::path FolderOr(const std::string& given, const fs::path& usual) {
  std::error_code ignored;
  return given.empty() ? usual
                       : (fs::absolute(given, ignored) / "").lexically_normal().parent_path();
}

LogOptions ChooseLog(const Options& options, const fs::path& base, bool is_worker) {
  if (options.temporary || options.log_dir == "off") return {.errors_only = options.temporary};
  return {.folder = FolderOr(options.log_dir, base / "logs"), .is_worker = is_worker};
}

void LogStart(const std::string& what) {
  LogToFile(absl::StrCat("covey " COVEY_VERSION " runs on ", HostName(), " with pid ", getpid(),
                         ", as ", what));
}

absl::StatusOr<std::string> HowToJoin(const Address& listen, const fs::path& state_dir) {
  const std::string address =
      Address{listen.IsWildcard() ? HostName() : listen.host, listen.port}.ToString();
  const fs::path file = JoinFile(state_dir);
  COVEY_ASSIGN_OR_RETURN(const std::string join_string, ReadJoinFile(file));
  std::string text = absl::StrCat(
      "the head listens on ", listen.ToString(), " and keeps its state in ", state_dir.native(),
      "\n  add a worker:  covey worker --head ", address,
      "\n  run a sweep:   covey run FILE --head ", address, "\n  ",
      ShowJoinString(join_string, file), "\n  other ", listen.IsLoopback() ? "users" : "hosts",
      " need it as COVEY_TOKEN; it holds the token, which lets anyone run commands");
  if (!listen.IsLoopback()) return text;
  return absl::StrCat(
      text, "\n  only this host can connect; to let others in, use --listen 0.0.0.0:", listen.port);
}

std::string DescribePlan(const head::AutoscalerPlan& plan, const Address& listen) {
  std::vector<std::string> types;
  types.reserve(plan.settings.types.size());
  for (const head::NodeType& type : plan.settings.types) types.push_back(type.name);
  const Address address = plan.AddressFor(listen);
  return absl::StrCat("  it launches nodes of type ", JoinWords(types), " (",
                      plan.settings.provider, "), which must be able to reach ", address.ToString(),
                      address.IsLoopback() ? ", and so must run on this host" : "");
}

// The one line that a temporary daemon prints.
void SayReady(const std::string& line) {
  Print(line + "\n");
  FlushResults().IgnoreError();  // Whoever started it has gone, and its lifeline will say so.
}

absl::StatusOr<worker::HeadContact> FindHead(const std::string& given) {
  std::string address = FindHeadAddress(given);
  if (address.empty()) address = Address{kLoopback, kDefaultHeadPort}.ToString();
  COVEY_ASSIGN_OR_RETURN(std::string token, FindToken());
  return worker::HeadContact{std::move(address), std::move(token)};
}

// A worker that cannot be listed is still of use: drivers then start workers of their own.
std::optional<Listing> List(const worker::Daemon& worker, const std::string& head_address) {
  internal::HeadRecord record = RecordOf(head_address);
  record.set_socket(worker.socket_name());
  absl::StatusOr<Listing> listing = Listing::Publish(record);
  if (listing.ok()) return *std::move(listing);
  spdlog::warn("drivers on this host will not find this worker: {}",
               std::string(listing.status().message()));
  return std::nullopt;
}

// When a worker that starts now drains by itself.
absl::StatusOr<Instant> ChooseDrainTime(const Options& options) {
  const Instant now = Clock::now();
  std::optional<Duration> limit = options.time_limit;
  if (!limit) {
    const absl::StatusOr<std::optional<Duration>> left = worker::AllocationTimeLeft();
    if (!left.ok()) {
      spdlog::warn("cannot tell when this Slurm job ends, so give --time-limit: {}",
                   std::string(left.status().message()));
    }
    limit = left.value_or(std::nullopt);
  }
  if (!limit) return kNever;
  const Duration drain_time = options.drain_time.value_or(DefaultDrainTime(*limit));
  if (drain_time < *limit) return now + *limit - drain_time;
  return absl::InvalidArgumentError(absl::StrCat("this worker has only ", FormatDuration(*limit),
                                                 ", and --drain-time takes all of that"));
}

}  // namespace

absl::StatusOr<int> ServeHead(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const StopRequests stop, StopRequests::Catch(options.temporary));
  head::DaemonOptions settings = {.listen = options.listen.value_or(
                                      Address{kLoopback, options.temporary ? 0 : kDefaultHeadPort}),
                                  .state_dir = FolderOr(options.state_dir, HomeFolder())};
  settings.node_timeout = options.node_timeout.value_or(settings.node_timeout);
  if (options.tls_certificate.empty() != options.tls_key.empty()) {
    return absl::InvalidArgumentError("give both --tls-cert and --tls-key, or neither");
  }
  if (const std::string& file = options.autoscaler_file; !file.empty()) {
    if (options.temporary) return absl::InvalidArgumentError("a temporary head has no autoscaler");
    COVEY_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(file, kLargestAutoscalerFile));
    absl::StatusOr<head::AutoscalerPlan> plan = LoadAutoscalerFile(file, bytes);
    if (!plan.ok()) {
      Say(plan.status().message());  // Bare, so that an editor can jump to "FILE:LINE".
      return kExitBadUsage;
    }
    settings.autoscaler = *std::move(plan);
  }
  settings.has_keys = !options.temporary;
  settings.tls_certificate = options.tls_certificate;
  settings.tls_key = options.tls_key;
  COVEY_ASSIGN_OR_RETURN(settings.token, FindOrMakeToken());
  const DaemonLog log(ChooseLog(options, settings.state_dir, /*is_worker=*/false));
  StartGrpc();
  COVEY_ASSIGN_OR_RETURN(const std::unique_ptr<head::Daemon> head, head::Daemon::Start(settings));

  const Address listen = {settings.listen.host, head->port()};
  LogStart("the head at " + listen.ToString());
  const Address local = {listen.IsWildcard() ? kLoopback : listen.host, listen.port};
  internal::HeadRecord record = RecordOf(local.ToString());
  if (options.temporary) {
    // Listed like a private one, it is never taken for the user's standing head.
    record.set_is_private(true);
    record.set_token(settings.token);
  }
  COVEY_ASSIGN_OR_RETURN(const Listing listing, Listing::Publish(record));
  if (options.temporary) {
    SayReady(record.address());
  } else {
    COVEY_ASSIGN_OR_RETURN(const std::string how, HowToJoin(listen, settings.state_dir));
    Say(how);
    if (settings.autoscaler) Say(DescribePlan(*settings.autoscaler, listen));
  }

  stop.Wait();
  spdlog::info("shutting down; trials run on, for the next head on this state to take up");
  if (settings.autoscaler) {
    spdlog::info("launched nodes are not stopped; their workers end if no head returns within {}",
                 FormatDuration(settings.autoscaler->head_timeout));
  }
  return kExitDone;
}

absl::StatusOr<int> ServeWorker(const Options& options) {
  COVEY_RETURN_IF_ERROR(StandingAddress(options.head).status());
  COVEY_ASSIGN_OR_RETURN(const worker::MemoryLimit memory_limit,
                         ChooseMemoryLimit(options.memory_limit));
  COVEY_ASSIGN_OR_RETURN(const StopRequests stop, StopRequests::Catch(options.temporary));
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<worker::Runner> runner,
                         worker::Runner::Create(FolderOr(options.work_dir, HomeFolder() / "work")));
  const DaemonLog log(ChooseLog(options, HomeFolder(), /*is_worker=*/true));
  COVEY_ASSIGN_OR_RETURN(const Instant drain_at, ChooseDrainTime(options));
  StartGrpc();
  std::optional<Listing> listing;
  bool draining = false;
  const auto on_drain = [&] {
    draining = true;
    listing.reset();
  };
  COVEY_ASSIGN_OR_RETURN(
      const std::unique_ptr<worker::Daemon> worker,
      worker::Daemon::Start({.find_head = [given = options.head] { return FindHead(given); },
                             .resources = options.offer,
                             .listen = options.listen,
                             .advertise = options.advertise,
                             .store_bytes = options.store_bytes,
                             .memory_limit = memory_limit,
                             .launch = options.launch,
                             .drain_at = drain_at,
                             .head_timeout = options.head_timeout,
                             .on_drain = on_drain},
                            std::move(runner)));
  LogStart("a worker");
  FiberGroup fibers;
  fibers.Spawn([&] {
    const absl::StatusOr<std::string> address = worker->WaitUntilJoined(kNever);
    if (!address.ok()) return;
    listing = List(*worker, *address);
    if (options.temporary) SayReady(Hex(Raw(worker->id())));
  });
  int requests = 0;
  const absl::Status outcome = stop.Supervise(*worker, [&] {
    if (options.temporary) {
      LeaveAtOnce(*worker);
    } else if (++requests > 1 || !draining) {
      // A warning that comes once it drains for its time limit must not end the grace period.
      worker->Drain();
    }
  });
  LogToFile(outcome.ok() ? "it has left the cluster"
                         : absl::StrCat("it gives up: ", outcome.message()));
  COVEY_RETURN_IF_ERROR(outcome);
  return kExitDone;
}

}  // namespace covey::cli
