// The commands that start, stop or watch an experiment.

#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/follow.h"
#include "cli/commands/launch.h"
#include "cli/files/grids.h"
#include "cli/snapshot/take_snapshot.h"
#include "common/home.h"
#include "common/secrets.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// The file's folder. What comes through a pipe, such as /dev/stdin, has none but the current one.
fs::path SnapshotFolder(const std::string& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored) || file.starts_with("/dev/"))
    return fs::current_path(ignored);
  return fs::weakly_canonical(fs::absolute(file, ignored).parent_path(), ignored);
}

// The arguments that give `covey resume` the description that `covey run` has.
std::string ResumeArguments(const Options& options) {
  std::string text = options.file.empty() ? "" : " " + ShellQuote(options.file);
  for (const std::string& parameter : options.run.parameters)
    text += " -p " + ShellQuote(parameter);
  for (const auto& [from, to] : options.run.path_maps) {
    text += " --map-path " + ShellQuote(absl::StrCat(from, "=", to));
  }
  if (options.file.empty()) return text;  // The stored experiment has the rest.
  for (const auto& [name, value] : options.run.options) {
    if (name == "name" || name == "include" || name == "exclude") continue;
    absl::StrAppend(&text, " --", name, " ", ShellQuote(value));
  }
  return text;
}

void SuggestResume(Client& client, const v1::Experiment& experiment, const Options& options) {
  // A resume takes no command but that of a file.
  if ((!options.file.empty() && !options.run.command.empty()) || !RunsWholeGrid(experiment)) return;
  const absl::StatusOr<v1::GetResponse> last = client.Get(experiment.name());
  if (!last.ok() || last->status().state() != v1::ExperimentStatus::SUCCEEDED ||
      Finished(last->status().counts()) < last->status().counts().planned()) {
    return;
  }
  if (const int64_t added = CountAddedPoints(last->experiment(), experiment); added > 0) {
    Say(absl::StrCat(
        "this grid adds ", Plural(added, "point"), " to ", last->status().id(),
        "; to run only what is new: ",
        HintsFor(last->status(), options).Command("resume", ResumeArguments(options))));
  }
}

}  // namespace

absl::StatusOr<int> Run(const Options& options) {
  if (options.file.empty() && options.run.parameters.empty() && options.run.command.empty()) {
    return absl::InvalidArgumentError(
        "name an experiment file, or give -p and a command after --; see `covey run --help`");
  }
  std::optional<LoadedExperiment> loaded = LoadOrComplain(options.file, options.run);
  if (!loaded) return kExitBadUsage;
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
  bool first_try = true;
  return std::move(destination).Launch(options, Opening::kStarted, [&](Client& client) {
    if (std::exchange(first_try, false)) SuggestResume(client, request.experiment(), options);
    return client.Submit(request);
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
