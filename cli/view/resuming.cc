#include "cli/view/resuming.h"

#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"
#include "common/view/layout.h"

namespace covey::cli {
namespace {

int64_t CountExisting(const v1::TrialCounts& counts) {
  return Finished(counts) + counts.pending() + counts.running() + counts.paused();
}

std::string DescribeIdleResume(const v1::Experiment& experiment, const v1::ExperimentStatus& status,
                               const CommandHints& hints) {
  const v1::TrialCounts& counts = status.counts();
  const bool all_ran = Finished(counts) >= counts.planned() && counts.has_planned();
  const std::string why =
      all_ran ? absl::StrCat("all its trials are done (", DescribeCounts(counts), ")")
              : status.state_reason();
  std::vector<Row> ways;
  const auto offer = [&](const char* arguments, const char* effect) {
    ways.push_back({"  " + hints.Command("resume", arguments), effect});
  };
  if (!all_ran && experiment.objective().has_goal()) offer(" --goal NUMBER", "aims further");
  if (!all_ran && experiment.has_time_budget()) offer(" --time-budget TIME", "gives it more time");
  if (counts.failed() > 0) offer(" --retry-failed", "runs the failed ones again");
  if (experiment.search() == "grid") {
    offer(" --trials N", "goes on with a grid that was cut short");
    offer(" -p NAME=VALUES", "runs the points that this adds");
    offer(" FILE", "runs those that an edited file adds");
  } else {
    offer(" --trials N", "extends the search to N trials in all");
    offer(" --trials N -p NAME=VALUES", "does so with other values");
    offer(" FILE", "goes on as an edited file says");
  }
  return absl::StrCat(status.id(), " has nothing left to run: ", why, "\n",
                      absl::StrJoin(FormatColumns(ways), "\n"));
}

}  // namespace

std::string DescribeResume(const v1::GetResponse& before, const v1::ResumeRequest& request,
                           const v1::ExperimentStatus& after, const CommandHints& hints) {
  if (HasEnded(after)) return DescribeIdleResume(before.experiment(), after, hints);
  const v1::TrialCounts& old = before.status().counts();
  std::vector<std::string> parts;
  if ((request.has_experiment() || request.has_trials()) && after.counts().has_planned()) {
    const int64_t added = after.counts().planned() - CountExisting(old);
    if (added > 0) parts.push_back(Plural(added, "new point"));
  }
  if (request.failed() != v1::ResumeRequest::STAY_FAILED && old.failed() > 0) {
    parts.push_back(Plural(old.failed(), "failed trial"));
  }
  if (parts.empty()) return "";
  return absl::StrCat(JoinWords(parts), " to run, with the files as they were at submission");
}

std::string HowToResumeFunction(const v1::ExperimentStatus& status) {
  return absl::StrCat(
      status.id(),
      " runs a function, so only its own program can resume it, as with Tuner.restore(",
      JsonQuote(status.folder()), ", trainable)");
}

}  // namespace covey::cli
