// The commands that start, resume, stop or watch an experiment.

#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/follow.h"
#include "cli/snapshot/take_snapshot.h"
#include "common/home.h"

namespace covey::cli {
namespace {

absl::StatusOr<LoadedExperiment> Load(const Options& options) {
  if (options.file.empty()) return LoadFlags(options.run);
  const absl::StatusOr<std::string> bytes = ReadFile(options.file, kLargestExperimentFile);
  if (!bytes.ok())
    return absl::InvalidArgumentError(absl::StrCat("covey: ", bytes.status().message()));
  return LoadFile(options.file, *bytes, options.run);
}

// The file's folder. What comes through a pipe, such as /dev/stdin, has none but the current one.
fs::path SnapshotFolder(const std::string& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored) || file.starts_with("/dev/"))
    return fs::current_path(ignored);
  return fs::weakly_canonical(fs::absolute(file, ignored).parent_path(), ignored);
}

// Where new work goes: a standing head, or else a private cluster, which is then already starting.
class Destination {
 public:
  static absl::StatusOr<Destination> Choose(const Options& options) {
    Destination destination;
    COVEY_ASSIGN_OR_RETURN(destination.address_, StandingAddress(options.head));
    if (destination.address_.empty()) {
      if (options.detach) {
        return absl::InvalidArgumentError(
            "--detach needs a standing head, since a private cluster ends with this command; start "
            "one with `covey head` and `covey worker`, or name one with --head");
      }
      COVEY_ASSIGN_OR_RETURN(destination.own_, PrivateCluster::Start(options.offer));
    } else if (!options.offer.empty()) {
      Say(absl::StrCat(
          "--cpus and --gpus size only a private cluster, and this runs on the head at ",
          destination.address_, "; to limit a sweep there, use `covey run --parallel`"));
    }
    return destination;
  }

  bool is_private() const { return own_ != nullptr; }

  // Calls `begin` there, and follows the experiment unless the user detaches.
  absl::StatusOr<int> Launch(const Options& options, Opening opening, const Begin& begin) && {
    const Fd interrupts = options.detach ? Fd() : CatchInterrupts();
    COVEY_ASSIGN_OR_RETURN(
        Connection connection,
        own_ ? Connection::ToOwn(std::move(own_)) : Connection::ToStanding(address_, options.head));
    if (!options.detach) return Follow(connection, interrupts, options, opening, begin);
    COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, begin(connection.client()));
    Print(status.id() + "\n");
    Say("watch it with: " + HintsFor(status, options).Command("watch"));
    return kExitDone;
  }

 private:
  std::string address_;
  std::unique_ptr<PrivateCluster> own_;
};

}  // namespace

absl::StatusOr<int> Run(const Options& options) {
  if (options.file.empty() && options.run.parameters.empty() && options.run.command.empty()) {
    return absl::InvalidArgumentError(
        "name an experiment file, or give -p and a command after --; see `covey run --help`");
  }
  absl::StatusOr<LoadedExperiment> loaded = Load(options);
  if (!loaded.ok()) {
    Say(loaded.status().message());  // Bare, so that an editor can jump to "FILE:LINE".
    return kExitBadUsage;
  }
  COVEY_ASSIGN_OR_RETURN(Destination destination, Destination::Choose(options));
  for (const std::string& notice : loaded->notices) Say(notice);
  for (const auto& [from, to] : options.run.path_maps) {
    if (std::error_code ignored; destination.is_private() && !fs::exists(to, ignored)) {
      Say(absl::StrCat("--map-path ", from, ": there is no ", to));
    }
  }

  v1::SubmitRequest request;
  request.set_idempotency_key(RandomKey());
  *request.mutable_experiment() = std::move(loaded->experiment);
  COVEY_ASSIGN_OR_RETURN(*request.mutable_snapshot(),
                         TakeSnapshot({.folder = SnapshotFolder(options.file),
                                       .include = loaded->include,
                                       .exclude = loaded->exclude,
                                       .home = HomeFolder()}));
  return std::move(destination).Launch(options, Opening::kStarted, [&](Client& client) {
    return client.Submit(request);
  });
}

absl::StatusOr<int> Resume(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(Destination destination, Destination::Choose(options));
  std::string name = ApiName(options.name);
  if (!destination.is_private()) {
    // A head with a state directory of its own knows the home folder's experiments only by path.
    // Signals are blocked first, since finding it starts threads.
    const Fd interrupts = options.detach ? Fd() : CatchInterrupts();
    COVEY_ASSIGN_OR_RETURN(const FoundExperiment found, FindExperiment(name, options.head));
    name = found.status.folder();
  }
  return std::move(destination).Launch(options, Opening::kResumed, [&](Client& client) {
    return client.Resume(name);
  });
}

absl::StatusOr<int> Watch(const Options& options) {
  const Fd interrupts = CatchInterrupts();
  COVEY_ASSIGN_OR_RETURN(FoundExperiment found, FindExperiment(options.name, options.head));
  return Follow(found.connection, interrupts, options, Opening::kWatching,
                [&](Client&) { return found.status; });
}

absl::StatusOr<int> Stop(const Options& options) {
  const Fd interrupts = CatchInterrupts();
  COVEY_ASSIGN_OR_RETURN(FoundExperiment found, FindExperiment(options.name, options.head));
  return Follow(found.connection, interrupts, options, Opening::kStopping,
                [&](Client& client) { return client.Stop(found.status.folder(), options.force); });
}

}  // namespace covey::cli
