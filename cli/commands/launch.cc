#include "cli/commands/launch.h"

#include <absl/strings/str_cat.h>

#include "cli/commands/connection.h"
#include "cli/commands/console.h"

namespace covey::cli {
namespace {

absl::StatusOr<LoadedExperiment> Load(const std::string& file, const RunFlags& flags) {
  if (file.empty()) return LoadFlags(flags);
  const absl::StatusOr<std::string> bytes = ReadFile(file, kLargestExperimentFile);
  if (!bytes.ok()) return WithContext(bytes.status(), "covey");
  return LoadFile(file, *bytes, flags);
}

}  // namespace

std::optional<LoadedExperiment> LoadOrComplain(const std::string& file, const RunFlags& flags) {
  absl::StatusOr<LoadedExperiment> loaded = Load(file, flags);
  if (loaded.ok()) return *std::move(loaded);
  Say(loaded.status().message());  // Bare, so that an editor can jump to "FILE:LINE".
  return std::nullopt;
}

absl::StatusOr<Destination> Destination::Choose(const Options& options) {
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
    Say(absl::StrCat("--cpus and --gpus size only a private cluster, and this runs on the head at ",
                     destination.address_, "; to limit a sweep there, use `covey run --parallel`"));
  }
  return destination;
}

absl::StatusOr<int> Destination::Launch(const Options& options, Opening opening,
                                        const Begin& begin) && {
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

}  // namespace covey::cli
