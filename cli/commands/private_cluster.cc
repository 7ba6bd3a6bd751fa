// The commands that run as companions: a private cluster, and a driver's way into any cluster.

#include "cli/commands/private_cluster.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/serving.h"
#include "common/daemon_log.h"
#include "common/discovery.h"
#include "common/home.h"
#include "common/process.h"
#include "common/rpc/channel.h"
#include "common/secrets.h"
#include "head/rpc/daemon.h"

namespace covey::cli {
namespace {

constexpr Duration kLongestPrivateJoin = std::chrono::seconds(30);

// The head has just answered.
constexpr Duration kLongestJoin = std::chrono::seconds(10);

// The daemons that a companion runs. It may need none.
class Daemons {
 public:
  absl::StatusOr<internal::HeadRecord> StartPrivateCluster(const Options& options) {
    absl::StatusOr<internal::HeadRecord> record = StartHeadAndWorker(options);
    if (record.ok()) return record;
    // Of these errors, only an offer that is refused is the user's mistake.
    return absl::Status(
        absl::IsInvalidArgument(record.status()) ? record.status().code()
                                                 : absl::StatusCode::kInternal,
        "cannot start a private cluster: " + std::string(record.status().message()));
  }

  // Finds the cluster that a driver asks for, and a worker of it on this host, or starts them.
  absl::StatusOr<internal::HeadRecord> StartForDriver(const Options& options) {
    if (options.head == kOwnWorkerAddress) return OwnWorker(options);
    COVEY_ASSIGN_OR_RETURN(const std::string address, ChooseCluster(options.head));
    if (address.empty()) return StartPrivateCluster(options);
    COVEY_RETURN_IF_ERROR(CheckNoOffer(options, address));
    for (internal::HeadRecord& record : RunningWorkers()) {
      if (record.address() != address || !ConnectToWorker(record.socket()).ok()) continue;
      // The worker would wait for a head that has gone, and the driver with it.
      COVEY_RETURN_IF_ERROR(Reach(address).status());
      return std::move(record);
    }
    COVEY_ASSIGN_OR_RETURN(std::unique_ptr<worker::Runner> runner, CreateRunner());
    COVEY_ASSIGN_OR_RETURN(const worker::HeadContact contact, Reach(address));
    log_.emplace(LogOptions{.errors_only = true});
    return StartWorker(contact, {.for_driver = true}, std::move(runner), kLongestJoin);
  }

  absl::Status Serve(const StopRequests& stop) {
    if (worker_) return stop.Supervise(*worker_, [this] { BeginToEnd(); });
    if (head_) stop.Wait();
    return absl::OkStatus();
  }

 private:
  static absl::Status CheckNoOffer(const Options& options, const std::string& address) {
    if (options.offer.empty() && options.store_bytes <= 0) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "resources and a store size can be given only for a new private cluster, and this joins "
        "the one at ",
        address, "; leave them out, or use the address \"local\""));
  }

  // It never counts as private: a trial's files go with the trial, so its code must be shipped.
  static absl::StatusOr<internal::HeadRecord> OwnWorker(const Options& options) {
    const std::pair<std::string, std::string> names =
        absl::StrSplit(EnvironmentVariable(kWorkerVariable), ' ');
    const auto& [address, socket] = names;
    if (socket.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the address \"", kOwnWorkerAddress,
                       "\" is only for a command that runs as a trial; give a head's address"));
    }
    COVEY_RETURN_IF_ERROR(CheckNoOffer(options, address));
    internal::HeadRecord record = RecordOf(address);
    record.set_socket(socket);
    return record;
  }

  // Empty for a new private cluster.
  static absl::StatusOr<std::string> ChooseCluster(const std::string& choice) {
    if (choice == "local") return "";
    if (!choice.empty() && choice != "auto") {
      COVEY_ASSIGN_OR_RETURN(const Address address, ParseAddress(choice, kDefaultHeadPort));
      return address.ToString();
    }
    COVEY_ASSIGN_OR_RETURN(std::string standing, StandingAddress(""));
    if (!standing.empty() || choice.empty()) return standing;
    const std::vector<internal::HeadRecord> heads = RunningHeads();
    if (!heads.empty()) return heads.back().address();
    return absl::UnavailableError(absl::StrCat(
        "no cluster is running with ", HomeFolder().native(),
        " as its COVEY_HOME; start one with `covey head` and `covey worker`, give a head's "
        "address, or give none to get a private cluster"));
  }

  // Checks that the head answers, and accepts the token. Starts threads.
  static absl::StatusOr<worker::HeadContact> Reach(const std::string& address) {
    internal::HeadRecord head = RecordOf(address);
    for (const internal::HeadRecord& listed : RunningHeads()) {
      if (listed.address() == address) head = listed;
    }
    COVEY_ASSIGN_OR_RETURN(const Connection connection, Connection::ToListed(head));
    COVEY_RETURN_IF_ERROR(connection.client().Status().status());
    return worker::HeadContact{address, connection.client().endpoint().token};
  }

  static absl::StatusOr<std::unique_ptr<worker::Runner>> CreateRunner() {
    return worker::Runner::Create(HomeFolder() / "work");
  }

  absl::StatusOr<internal::HeadRecord> StartHeadAndWorker(const Options& options) {
    std::unique_ptr<worker::Runner> runner;
    worker::DaemonOptions settings = {.resources = options.offer,
                                      .listen = Address{kLoopback},
                                      .store_bytes = options.store_bytes};
    if (!options.no_worker) {
      COVEY_ASSIGN_OR_RETURN(settings.memory_limit, ChooseMemoryLimit(""));
      COVEY_ASSIGN_OR_RETURN(runner, CreateRunner());
    }
    log_.emplace(LogOptions{.errors_only = true});
    StartGrpc();
    const std::string token = RandomKey();
    COVEY_ASSIGN_OR_RETURN(head_, head::Daemon::Start({.listen = {kLoopback, 0},
                                                       .state_dir = HomeFolder(),
                                                       .token = token,
                                                       .is_private = true}));
    internal::HeadRecord head = RecordOf(Address{kLoopback, head_->port()}.ToString());
    head.set_is_private(true);
    head.set_token(token);
    // With no worker, there is nothing that others would want to find.
    if (!runner) return head;

    COVEY_ASSIGN_OR_RETURN(internal::HeadRecord worker,
                           StartWorker({head.address(), token}, std::move(settings),
                                       std::move(runner), kLongestPrivateJoin));
    worker.MergeFrom(head);
    // Whoever finds the head is to find its worker too.
    for (const internal::HeadRecord* record : {&worker, &head}) {
      COVEY_ASSIGN_OR_RETURN(Listing listing, Listing::Publish(*record));
      listings_.push_back(std::move(listing));
    }
    return worker;
  }

  absl::StatusOr<internal::HeadRecord> StartWorker(const worker::HeadContact& contact,
                                                   worker::DaemonOptions settings,
                                                   std::unique_ptr<worker::Runner> runner,
                                                   Duration patience) {
    settings.find_head = [contact] { return worker::HeadContact(contact); };
    COVEY_ASSIGN_OR_RETURN(worker_, worker::Daemon::Start(std::move(settings), std::move(runner)));
    COVEY_RETURN_IF_ERROR(worker_->WaitUntilJoined(Clock::now() + patience).status());
    internal::HeadRecord record = RecordOf(contact.address);
    record.set_socket(worker_->socket_name());
    return record;
  }

  // Nobody is left to wait for a grace period, so trials are killed.
  void BeginToEnd() {
    listings_.clear();
    head_.reset();
    LeaveAtOnce(*worker_);
  }

  std::optional<DaemonLog> log_;

  // The head ends before the worker, and so records its experiments as stopped. If it saw the
  // worker go, it would fail them for want of a node.
  std::unique_ptr<worker::Daemon> worker_;
  std::unique_ptr<head::Daemon> head_;
  std::vector<Listing> listings_;
};

absl::StatusOr<int> ServeParent(const Options& options, absl::StatusOr<internal::HeadRecord> (
                                                            Daemons::*start)(const Options&)) {
  prctl(PR_SET_NAME, "covey");   // It may have been started as "exe".
  closefrom(STDERR_FILENO + 1);  // A file that the parent closes is to be closed.
  COVEY_ASSIGN_OR_RETURN(const StopRequests stop, StopRequests::Catch(/*has_lifeline=*/true));
  Daemons daemons;
  const absl::StatusOr<internal::HeadRecord> record = (daemons.*start)(options);
  ReportToParent(record);
  if (!record.ok()) return kExitFailed;
  COVEY_RETURN_IF_ERROR(daemons.Serve(stop));
  return kExitDone;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateCluster>> PrivateCluster::Start(
    const std::optional<ResourceMap>& offer) {
  std::vector<std::string> words = {kPrivateClusterCommand};
  if (!offer) words.emplace_back("--no-worker");
  COVEY_ASSIGN_OR_RETURN(Companion companion, Companion::Start("/proc/self/exe", std::move(words),
                                                               offer.value_or(ResourceMap())));
  return std::make_unique<PrivateCluster>(std::move(companion));
}

absl::StatusOr<int> ServePrivateCluster(const Options& options) {
  return ServeParent(options, &Daemons::StartPrivateCluster);
}

absl::StatusOr<int> ServeDriver(const Options& options) {
  return ServeParent(options, &Daemons::StartForDriver);
}

}  // namespace covey::cli
