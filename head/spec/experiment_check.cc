#include "head/spec/experiment_check.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/check.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/value.h"
#include "head/spec/command_check.h"
#include "head/spec/function_check.h"
#include "head/spec/problems.h"
#include "head/spec/scheduler_check.h"
#include "head/spec/search_check.h"
#include "head/spec/space_check.h"

namespace covey::head {
namespace {

constexpr int64_t kDefaultGraceSeconds = 5;
constexpr int64_t kDefaultLogLimit = 64 * 1024 * 1024;
constexpr int64_t kSmallestLogLimit = 1024;
constexpr size_t kMostPatterns = 32;
constexpr size_t kLongestPattern = 4096;
constexpr size_t kMostMetrics = 256;

void CheckName(const std::string& name, Problems& problems) {
  if (name.empty() || !problems.ExpectName("name", name, kLongestName, "the name")) return;
  if (name.find_first_of("/:") != std::string::npos || name[0] == '.' || name[0] == '-') {
    problems.Error("name", absl::StrCat(Quoted(name), R"( cannot name an experiment; use no "/" )",
                                        R"(or ":", and do not start with "." or "-")"));
  }
}

void CheckCounts(const v1::Experiment& experiment, Problems& problems) {
  const auto at_least = [&](absl::string_view field, bool given, int64_t count, int64_t least) {
    if (!given || count >= least) return;
    problems.Error(
        field, absl::StrCat(field, " is ", count, "; use ", least, " or more, or leave it out"));
  };
  at_least("trials", experiment.has_trials(), experiment.trials(), 1);
  at_least("parallel", experiment.has_parallel(), experiment.parallel(), 1);
  at_least("retries", true, experiment.retries(), 0);
  at_least("failure_limit", experiment.has_failure_limit(), experiment.failure_limit(), 1);
  at_least("log_limit", experiment.has_log_limit(), experiment.log_limit(), kSmallestLogLimit);
  at_least("checkpoints.keep", experiment.checkpoints().has_keep(), experiment.checkpoints().keep(),
           1);
  if (experiment.has_trials() && experiment.endless()) {
    problems.Error("endless", "an endless experiment has no number of trials; keep one of the two");
  }
}

void CheckDurations(const v1::Experiment& experiment, Problems& problems) {
  const auto check = [&](absl::string_view field, const google::protobuf::Duration& duration) {
    if (duration.seconds() >= 0 && duration.nanos() >= 0) return;
    problems.Error(field, absl::StrCat(field, " is negative; give a time such as 30s"));
  };
  check("timeout", experiment.timeout());
  check("grace", experiment.grace());
  check("placement_timeout", experiment.placement_timeout());
  check("time_budget", experiment.time_budget());
  const auto not_zero = [&](absl::string_view field, bool given,
                            const google::protobuf::Duration& duration) {
    if (!given || duration.seconds() != 0 || duration.nanos() != 0) return;
    problems.Error(field,
                   absl::StrCat(field, " is 0, so no trial could run; leave it out for no limit"));
  };
  not_zero("timeout", experiment.has_timeout(), experiment.timeout());
  not_zero("time_budget", experiment.has_time_budget(), experiment.time_budget());
}

absl::StatusOr<Resources> RequestOf(const v1::Experiment& experiment) {
  COVEY_ASSIGN_OR_RETURN(Resources request, Resources::FromMap(experiment.resources()));
  const auto is_cpu = [](const auto& entry) { return absl::EqualsIgnoreCase(entry.first, kCpu); };
  if (!experiment.has_function() &&
      std::none_of(experiment.resources().begin(), experiment.resources().end(), is_cpu)) {
    request.Set(kCpu, kWhole);
  }
  return request;
}

void CheckResources(const v1::Experiment& experiment, Problems& problems) {
  const absl::StatusOr<Resources> request = RequestOf(experiment);
  if (!request.ok()) {
    problems.Error("resources", request.status().message());
  } else if (request->entries().empty() && !experiment.has_parallel() &&
             experiment.children().bundles().empty() && !ClientPrepares(experiment)) {
    problems.Error("resources",
                   "a trial asks for no resources, so all would start at once; set parallel, or "
                   "ask for some CPU");
  }
}

void CheckObjective(const v1::Objective& objective, Problems& problems) {
  if (objective.direction_case() != v1::Objective::DIRECTION_NOT_SET) {
    problems.ExpectName(objective.has_maximize() ? "objective.maximize" : "objective.minimize",
                        ObjectiveMetric(objective), kLongestMetricName, "the objective's metric");
  } else if (objective.has_goal()) {
    problems.Error("objective.goal", "the goal has no metric; name one to maximize or minimize");
  }
  if (!std::isfinite(objective.goal())) {
    problems.Error("objective.goal", absl::StrCat("the goal is ", FormatNumber(objective.goal()),
                                                  "; use a finite number"));
  }
}

void CheckPattern(const std::string& pattern, const std::string& field, Problems& problems) {
  const std::string subject = absl::StrCat("the metric pattern ", Quoted(pattern));
  if (pattern.size() > kLongestPattern) {
    problems.Error(field,
                   absl::StrCat(subject, " is over ", kLongestPattern, " bytes; shorten it"));
    return;
  }
  const RE2 compiled(pattern, RE2::Quiet);
  if (!compiled.ok()) {
    problems.Error(field, absl::StrCat(subject, " is not valid RE2: ", compiled.error()));
  } else if (compiled.NumberOfCapturingGroups() != 2) {
    problems.Error(
        field, absl::StrCat(subject, " has ", Plural(compiled.NumberOfCapturingGroups(), "group"),
                            "; it needs two, the name and the value, and (?:...) for others"));
  }
}

void CheckMetricRules(const v1::MetricRules& rules, Problems& problems) {
  if (problems.ExpectAtMost("metrics.patterns", rules.patterns_size(), kMostPatterns,
                            "metric patterns")) {
    for (int i = 0; i < rules.patterns_size(); ++i) {
      CheckPattern(rules.patterns(i), Indexed("metrics.patterns", i), problems);
    }
  }
  problems.ExpectAtMost("metrics.names", rules.names_size(), kMostMetrics, "metric names");
  for (int i = 0; i < rules.names_size(); ++i) {
    problems.ExpectName(Indexed("metrics.names", i), rules.names(i), kLongestMetricName,
                        "the metric name");
  }
  problems.ExpectAtMost("metrics.picks", rules.picks_size(), kMostMetrics, "metric picks");
  for (const auto& [name, pick] : rules.picks()) {
    problems.ExpectName("metrics.picks", name, kLongestMetricName, "the metric name");
    if (v1::MetricRules::Pick_IsValid(pick)) continue;
    problems.Error("metrics.picks", absl::StrCat("metric ", Quoted(name),
                                                 " has an unknown pick; use LAST, MIN or MAX"));
  }
}

void CheckMetricFile(const std::string& file, Problems& problems) {
  if (file.empty() || !problems.ExpectName("metrics.file", file, NAME_MAX, "the metrics file")) {
    return;
  }
  if (absl::StrContains(file, '/') || file == "." || file == "..") {
    problems.Error("metrics.file",
                   absl::StrCat("the metrics file ", Quoted(file),
                                " is not a plain file name; give only a name, and have the program "
                                "write that file in the folder $COVEY_METRICS"));
  }
}

void CheckStopAt(const v1::Experiment& experiment, Problems& problems) {
  if (!problems.ExpectAtMost("stop_at", experiment.stop_at_size(), kMostMetrics,
                             "metrics to stop at")) {
    return;
  }
  for (const auto& [name, value] :
       std::map<std::string, double>(experiment.stop_at().begin(), experiment.stop_at().end())) {
    if (problems.ExpectName("stop_at", name, kLongestMetricName, "the metric name") &&
        std::isnan(value)) {
      problems.Error("stop_at", absl::StrCat("trials are to stop when ", Quoted(name),
                                             " reaches nan, which nothing does; give a number"));
    }
  }
}

// Settings that need or exclude another.
void CheckPairs(const v1::Experiment& experiment, Problems& problems) {
  const auto refuse_if = [&](bool wrong, absl::string_view field, absl::string_view rest) {
    if (wrong) problems.Error(field, absl::StrCat(field, " ", rest));
  };
  refuse_if(experiment.waits_for_nodes() && experiment.has_placement_timeout(), "waits_for_nodes",
            "waits without limit, but placement_timeout sets one; keep one of the two");
  refuse_if(experiment.fails_fast() && !experiment.has_failure_limit(), "fails_fast",
            "acts at the failure limit, and there is none; set failure_limit");
  refuse_if(experiment.in_batches() && !experiment.has_parallel(), "in_batches",
            "needs the size of a batch; set parallel");
  refuse_if(experiment.metrics().only_json() && !experiment.metrics().patterns().empty(),
            "metrics.only_json", "leaves nothing for the patterns to match; keep one of the two");
}

// With a notice where the outcome could surprise.
void Complete(v1::Experiment& experiment, uint64_t default_seed, Problems& problems) {
  if (experiment.name().empty()) experiment.set_name("experiment");
  if (!experiment.has_seed()) experiment.set_seed(default_seed);
  if (!experiment.has_grace()) experiment.mutable_grace()->set_seconds(kDefaultGraceSeconds);
  if (!experiment.has_log_limit()) experiment.set_log_limit(kDefaultLogLimit);

  const absl::StatusOr<Resources> request = RequestOf(experiment);
  COVEY_CHECK(request.ok());
  *experiment.mutable_resources() = request->ToMap();
  // A request for no CPU stays explicit, or it would read as the default.
  experiment.mutable_resources()->insert({std::string(kCpu), 0});

  if (ClientPrepares(experiment)) experiment.mutable_client()->set_prepares(true);
  if (experiment.client().rules()) experiment.mutable_client()->set_listens(true);
  CompleteFunction(experiment);
  CompleteStages(experiment, problems);
  CompleteSearch(experiment, problems);
  CompleteScheduler(experiment);
}

}  // namespace

std::vector<Problem> CheckExperiment(const v1::Experiment& experiment) {
  Problems problems;
  CheckName(experiment.name(), problems);
  const bool names_sound = CheckParameterNames(experiment, problems);
  CheckParameters(experiment, problems);
  if (names_sound) {
    const Slots slots(experiment);
    CheckPoints(experiment, slots, problems);
    if (!experiment.has_function()) CheckCommands(experiment, slots, problems);
    CheckScheduler(experiment, slots, problems);
    CheckStages(experiment, slots, problems);
  }
  CheckFunction(experiment, problems);
  CheckObjective(experiment.objective(), problems);
  CheckSearch(experiment, problems);
  CheckCounts(experiment, problems);
  CheckResources(experiment, problems);
  CheckDurations(experiment, problems);
  CheckMetricRules(experiment.metrics(), problems);
  CheckMetricFile(experiment.metrics().file(), problems);
  CheckStopAt(experiment, problems);
  if (experiment.checkpoints().has_rank_by()) {
    problems.ExpectRanking("checkpoints.rank_by", experiment.checkpoints().rank_by());
  }
  CheckPairs(experiment, problems);
  if (!problems.any_error()) {
    v1::Experiment completed = experiment;
    Complete(completed, /*default_seed=*/0, problems);
  }
  return std::move(problems).Take();
}

v1::Experiment CompleteExperiment(v1::Experiment experiment, uint64_t default_seed) {
  Problems already_told;
  Complete(experiment, default_seed, already_told);
  return experiment;
}

absl::Status CheckPreparedPoint(const v1::Experiment& experiment, const v1::Point& point) {
  if (experiment.has_function()) return absl::OkStatus();
  const Slots slots(experiment);
  std::vector<bool> set(slots.names().size());
  Problems problems;
  for (const v1::Assignment& given : point.values()) {
    const std::optional<int> slot = slots.Find(given.name());
    if (!slot) {
      problems.Undeclared("", "the point sets the", given.name(), slots.names());
      continue;
    }
    if (set[*slot]) {
      problems.Error("", absl::StrCat("the point sets ", Quoted(given.name()), " twice"));
    }
    set[*slot] = true;
    problems.ExpectPassable("", ValueText(given.value()),
                            absl::StrCat("the value of parameter ", Quoted(given.name())));
  }
  for (int slot = 0; slot < slots.trial_name(); ++slot) {
    const bool conditional =
        !experiment.parameters().empty() && !experiment.parameters(slot).when().empty();
    if (set[slot] || conditional) continue;
    problems.Error("", absl::StrCat("the point does not set ", Quoted(slots.names()[slot]),
                                    "; set every parameter that applies"));
  }
  if (!problems.any_error()) return absl::OkStatus();
  return absl::InvalidArgumentError(std::move(problems).Take().front().message);
}

}  // namespace covey::head
