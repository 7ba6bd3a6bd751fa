// `covey resume`, with all that it may change.

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/launch.h"
#include "cli/view/resuming.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// By its ending, since an experiment is often named after a program that lies beside it.
bool IsExperimentFile(const std::string& name) {
  std::error_code ignored;
  return (absl::EndsWithIgnoreCase(name, ".yaml") || absl::EndsWithIgnoreCase(name, ".yml") ||
          absl::EndsWithIgnoreCase(name, ".json")) &&
         fs::is_regular_file(name, ignored);
}

// What the flags ask of a resume, but for a new description.
absl::StatusOr<v1::ResumeRequest> RequestFrom(const Options& options) {
  if (options.retry_failed && options.restart_failed) {
    return absl::InvalidArgumentError("give either --retry-failed or --restart-failed");
  }
  v1::ResumeRequest request;
  if (options.retry_failed) request.set_failed(v1::ResumeRequest::GO_ON);
  if (options.restart_failed) request.set_failed(v1::ResumeRequest::START_AGAIN);
  if (const std::optional<int64_t> trials = TrialsFlag(options.run)) request.set_trials(*trials);
  return request;
}

bool ChangesDescription(const RunFlags& flags) {
  const auto is_trials = [](const auto& option) { return option.first == "trials"; };
  const bool only_trials = TrialsFlag(flags) && std::ranges::all_of(flags.options, is_trials);
  return !flags.parameters.empty() || (!flags.options.empty() && !only_trials);
}

// One that lies outside the home folder is known by name only to the head that runs it.
absl::StatusOr<v1::GetResponse> GetAnywhere(Client& client, const std::string& name) {
  absl::StatusOr<v1::GetResponse> response = client.Get(name);
  if (!absl::IsNotFound(response.status())) return response;
  const std::optional<FoundExperiment> running = FindRunning(name);
  return running ? running->connection.client().Get(name) : response;
}

absl::StatusOr<v1::ExperimentStatus> SendResume(Client& client, v1::ResumeRequest request,
                                                const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const v1::GetResponse before, GetAnywhere(client, request.name()));
  if (before.status().runs_function()) {
    return absl::FailedPreconditionError(HowToResumeFunction(before.status()));
  }
  if (!request.has_experiment() && ChangesDescription(options.run)) {
    COVEY_ASSIGN_OR_RETURN(LoadedExperiment changed, LoadChanges(before.experiment(), options.run));
    for (const std::string& notice : changed.notices) Say(notice);
    *request.mutable_experiment() = std::move(changed.experiment);
  }
  COVEY_ASSIGN_OR_RETURN(v1::ExperimentStatus after, client.Resume(request));
  const std::string news = DescribeResume(before, request, after, HintsFor(after, options));
  if (!news.empty()) Say(news);
  return after;
}

}  // namespace

absl::StatusOr<int> Resume(const Options& given) {
  Options options = given;
  if (options.file.empty() && IsExperimentFile(options.name)) options.file.swap(options.name);
  COVEY_ASSIGN_OR_RETURN(v1::ResumeRequest request, RequestFrom(options));
  if (!options.file.empty()) {
    std::optional<LoadedExperiment> loaded = LoadOrComplain(options.file, options.run);
    if (!loaded) return kExitBadUsage;
    for (const std::string& notice : loaded->notices) Say(notice);
    if (options.name.empty()) options.name = loaded->experiment.name();
    *request.mutable_experiment() = std::move(loaded->experiment);
  }

  COVEY_ASSIGN_OR_RETURN(Destination destination, Destination::Choose(options));
  request.set_name(ToUtf8(ApiName(options.name)));
  if (!destination.is_private()) {
    // A head with a state directory of its own knows the home folder's experiments only by path.
    // Signals are blocked first, since finding it starts threads.
    const Fd interrupts = options.detach ? Fd() : CatchInterrupts();
    COVEY_ASSIGN_OR_RETURN(const FoundExperiment found,
                           FindExperiment(request.name(), options.head));
    request.set_name(found.status.folder());
  }
  return std::move(destination).Launch(options, Opening::kResumed, [&](Client& client) {
    return SendResume(client, request, options);
  });
}

}  // namespace covey::cli
