#include "head/spec/experiment_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/check.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/value.h"
#include "head/search/space.h"
#include "head/spec/command_check.h"
#include "head/spec/problems.h"
#include "head/spec/space_check.h"

namespace covey::head {
namespace {

constexpr int64_t kDefaultTrials = 100;
constexpr int64_t kDefaultGraceSeconds = 5;
constexpr int64_t kDefaultLogLimit = 64 * 1024 * 1024;
constexpr int64_t kSmallestLogLimit = 1024;
constexpr size_t kMostPatterns = 32;
constexpr size_t kLongestPattern = 4096;
constexpr size_t kMostMetrics = 256;
constexpr size_t kLongestMetricName = 200;

// Searches that other tools have, which deserve a better answer than a guess at a misspelling.
constexpr std::array kUnsupportedSearches = {
    "tpe",      "multivariate-tpe",     "sobol",     "cmaes", "cma-es", "gp",  "bayes",
    "bayesian", "bayesianoptimization", "hyperband", "asha",  "bohb",   "pbt", "enas",
    "darts"};

void CheckName(const std::string& name, Problems& problems) {
  if (name.empty() || !problems.ExpectName("name", name, kLongestName, "the name")) return;
  if (name.find_first_of("/:") != std::string::npos || name[0] == '.' || name[0] == '-') {
    problems.Error("name", absl::StrCat(Quoted(name), R"( cannot name an experiment; use no "/" )",
                                        R"(or ":", and do not start with "." or "-")"));
  }
}

void CheckSearch(const v1::Experiment& experiment, Problems& problems) {
  const std::string search = absl::AsciiStrToLower(experiment.search());
  const std::vector<std::string> known = {"grid", "random", "auto"};
  if (std::ranges::find(kUnsupportedSearches, search) != kUnsupportedSearches.end()) {
    problems.Error("search", absl::StrCat("the search ", Quoted(search),
                                          " is not supported; use grid, random or auto"));
  } else if (!search.empty() && std::ranges::find(known, search) == known.end()) {
    const std::string suggestion = DidYouMean(search, known);
    problems.Error("search",
                   absl::StrCat("unknown search ", Quoted(experiment.search()),
                                suggestion.empty() ? "; use grid, random or auto" : suggestion));
  }
  if (search != "grid") return;
  for (int i = 0; i < experiment.parameters_size(); ++i) {
    const v1::Parameter& parameter = experiment.parameters(i);
    if (!parameter.has_range() || IsStepped(parameter.range())) continue;
    problems.Error(
        Indexed("parameters", i) + ".range",
        absl::StrCat("a grid cannot cover the continuous range of parameter ",
                     Quoted(parameter.name()), "; give it a step, or use random search"));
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
  const google::protobuf::Duration& timeout = experiment.timeout();
  if (experiment.has_timeout() && timeout.seconds() == 0 && timeout.nanos() == 0) {
    problems.Error("timeout", "timeout is 0, so no trial could run; leave it out for no limit");
  }
}

absl::StatusOr<Resources> RequestOf(const v1::Experiment& experiment) {
  COVEY_ASSIGN_OR_RETURN(Resources request, Resources::FromMap(experiment.resources()));
  const auto is_cpu = [](const auto& entry) { return absl::EqualsIgnoreCase(entry.first, kCpu); };
  if (std::none_of(experiment.resources().begin(), experiment.resources().end(), is_cpu)) {
    request.Set(kCpu, kWhole);
  }
  return request;
}

void CheckResources(const v1::Experiment& experiment, Problems& problems) {
  const absl::StatusOr<Resources> request = RequestOf(experiment);
  if (!request.ok()) {
    problems.Error("resources", request.status().message());
  } else if (request->entries().empty() && !experiment.has_parallel()) {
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

template <typename Item, typename Key>
void DropRepeats(google::protobuf::RepeatedPtrField<Item>& items, Key key) {
  absl::flat_hash_set<std::string> seen;
  int kept = 0;
  for (int i = 0; i < items.size(); ++i) {
    if (seen.insert(key(items[i])).second) items.SwapElements(kept++, i);
  }
  items.DeleteSubrange(kept, items.size() - kept);
}

void CompleteSpace(v1::Experiment& experiment) {
  for (v1::Parameter& parameter : *experiment.mutable_parameters()) {
    DropRepeats(*parameter.mutable_values(), ValueKey);
  }
  const Slots slots(experiment);
  for (v1::Point& point : *experiment.mutable_points()) point = InOrder(point, slots);
  DropRepeats(*experiment.mutable_points(), PointKey);
}

// How many different points there are, the explicit ones too, or nothing if the space is infinite.
std::optional<int64_t> CountPoints(const v1::Experiment& experiment) {
  const Space space(experiment.parameters());
  if (experiment.parameters().empty()) return experiment.points_size();
  if (!space.finite()) return std::nullopt;
  const int64_t outside = std::ranges::count_if(
      experiment.points(), [&](const v1::Point& point) { return !space.Contains(point); });
  return std::min(space.size(), Space::kCountless - outside) + outside;
}

// Settles `search`, `trials` and `endless`, with a notice where the outcome could surprise.
void CompleteSearch(v1::Experiment& experiment, Problems& problems) {
  const std::optional<int64_t> count = CountPoints(experiment);
  const bool grid =
      absl::EqualsIgnoreCase(experiment.search(), "grid") || (experiment.search().empty() && count);
  experiment.set_search(grid ? "grid" : "random");
  const bool runs_out = grid || experiment.parameters().empty();

  if (experiment.has_trials()) {
    if (!runs_out || experiment.trials() <= *count) return;
    problems.Notice("trials",
                    absl::StrCat("trials is ", experiment.trials(), ", but ",
                                 experiment.parameters().empty() ? "the list" : "the grid",
                                 " has only ", Plural(*count, "point")));
    experiment.set_trials(*count);
  } else if (count == Space::kCountless) {
    if (experiment.endless()) return;
    problems.Notice("trials",
                    "there are too many points to run them all; set trials, or stop the "
                    "experiment when it has done enough");
    experiment.set_endless(true);
  } else if (runs_out || !experiment.endless()) {
    experiment.set_trials(
        count.value_or(std::max<int64_t>(kDefaultTrials, experiment.points_size())));
    experiment.clear_endless();
    if (count) return;
    problems.Notice("trials", absl::StrCat("the space is continuous, so ", experiment.trials(),
                                           " trials will run; set trials for another number"));
  }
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
    CheckCommands(experiment, slots, problems);
  }
  CheckObjective(experiment.objective(), problems);
  CheckSearch(experiment, problems);
  CheckCounts(experiment, problems);
  CheckResources(experiment, problems);
  CheckDurations(experiment, problems);
  CheckMetricRules(experiment.metrics(), problems);
  if (!problems.any_error()) {
    v1::Experiment completed = experiment;
    CompleteSpace(completed);
    CompleteSearch(completed, problems);
  }
  return std::move(problems).Take();
}

v1::Experiment CompleteExperiment(v1::Experiment experiment, uint64_t default_seed) {
  if (experiment.name().empty()) experiment.set_name("experiment");
  if (!experiment.has_seed()) experiment.set_seed(default_seed);
  if (!experiment.has_grace()) experiment.mutable_grace()->set_seconds(kDefaultGraceSeconds);
  if (!experiment.has_log_limit()) experiment.set_log_limit(kDefaultLogLimit);

  const absl::StatusOr<Resources> request = RequestOf(experiment);
  COVEY_CHECK(request.ok());
  *experiment.mutable_resources() = request->ToMap();
  // A request for no CPU stays explicit, or it would read as the default.
  experiment.mutable_resources()->insert({std::string(kCpu), 0});

  Problems already_told;
  CompleteSpace(experiment);
  CompleteSearch(experiment, already_told);
  return experiment;
}

}  // namespace covey::head
