#include "head/spec/search_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "common/value.h"
#include "head/optimize/sampling.h"
#include "head/search/brackets.h"
#include "head/search/grid.h"
#include "head/search/indexed.h"
#include "head/search/learning.h"
#include "head/search/space.h"
#include "head/search/space_domain.h"
#include "head/spec/space_check.h"

namespace covey::head {
namespace {

constexpr int64_t kDefaultTrials = 100;
constexpr int kMostCandidates = 10'000;
constexpr size_t kMostMoreObjectives = 15;

constexpr std::array kSearches = {"grid", "random", "sobol",    "tpe",         "cmaes",
                                  "gp",   "auto",   "brackets", "generations", "client"};

// Searches that other tools have, which deserve a better answer than a guess at a misspelling.
constexpr std::pair<absl::string_view, absl::string_view> kForeignSearches[] = {
    {"multivariate-tpe", "use tpe, which models the parameters together"},
    {"bayes", "use gp"},
    {"bayesian", "use gp"},
    {"bayesianoptimization", "use gp"},
    {"hyperband", "use the early stopping of that name, or the search brackets"},
    {"asha", "use the early stopping of that name, with any search"},
    {"bohb", "use tpe, with the early stopping hyperband"},
    {"pbt", "use the early stopping of that name, or the search generations"},
    {"enas", "Covey does not search for architectures"},
    {"darts", "Covey does not search for architectures"}};

bool IsContinuous(const v1::Parameter& parameter) {
  return parameter.has_range() && !IsStepped(parameter.range());
}

bool HasObjective(const v1::Experiment& experiment) {
  return experiment.objective().direction_case() != v1::Objective::DIRECTION_NOT_SET;
}

// The name that the search will have, which is in lower case.
std::string SearchOf(const v1::Experiment& experiment) {
  std::string search = absl::AsciiStrToLower(experiment.search());
  if (search.empty()) {
    const bool is_bare = experiment.parameters().empty() && experiment.points().empty();
    if (is_bare || std::ranges::any_of(experiment.parameters(), &v1::Parameter::grid)) {
      return "random";
    }
    search = std::ranges::any_of(experiment.parameters(), IsContinuous) ? "auto" : "grid";
  }
  return search == "auto" && !HasObjective(experiment) ? "sobol" : search;
}

bool CheckSearchName(const v1::Experiment& experiment, const std::string& search,
                     Problems& problems) {
  if (std::ranges::find(kSearches, search) != kSearches.end()) return true;
  for (const auto& [name, advice] : kForeignSearches) {
    if (name != search) continue;
    problems.Error("search", absl::StrCat("there is no search ", Quoted(search), "; ", advice));
    return false;
  }
  const std::string suggestion = DidYouMean(search, {kSearches.begin(), kSearches.end()});
  problems.Error("search", absl::StrCat("unknown search ", Quoted(experiment.search()),
                                        suggestion.empty()
                                            ? "; use grid, random, sobol, tpe, cmaes, gp or auto"
                                            : suggestion));
  return false;
}

void CheckOptionsAreUsed(const v1::SearchOptions& options, const std::string& search,
                         Problems& problems) {
  const auto only_for = [&](absl::string_view option, bool given,
                            const std::vector<std::string>& searches) {
    if (!given || std::ranges::find(searches, search) != searches.end()) return;
    problems.Error(
        absl::StrCat("search_options.", option),
        absl::StrCat("the search ", search, " has no use for ", option, ", which is for ",
                     JoinWords(searches), "; remove it, or change the search"));
  };
  only_for("startup_trials", options.has_startup_trials(), {"tpe", "gp", "auto"});
  only_for("candidates", options.has_candidates(), {"tpe"});
  only_for("multivariate", options.has_multivariate(), {"tpe"});
  only_for("good_fraction", options.has_good_fraction(), {"tpe"});
  only_for("prior_weight", options.has_prior_weight(), {"tpe"});
  only_for("sigma", options.has_sigma(), {"cmaes"});
  only_for("restarts", options.has_restarts(), {"cmaes"});
  only_for("acquisition", options.has_acquisition(), {"gp"});
  only_for("constant_grid", options.constant_grid(), {"random"});
  only_for("brackets", options.has_brackets(), {"brackets"});
  only_for("generations", options.has_generations(), {"generations"});
}

void CheckOptionValues(const v1::SearchOptions& options, Problems& problems) {
  const auto expect = [&](absl::string_view option, bool given, double value, bool sound,
                          absl::string_view advice) {
    if (!given || (sound && std::isfinite(value))) return;
    problems.Error(absl::StrCat("search_options.", option),
                   absl::StrCat(option, " is ", FormatNumber(value), "; use ", advice));
  };
  expect("startup_trials", options.has_startup_trials(), options.startup_trials(),
         options.startup_trials() >= 0, "0 or more");
  expect("candidates", options.has_candidates(), options.candidates(),
         options.candidates() >= 1 && options.candidates() <= kMostCandidates,
         absl::StrCat("1 to ", kMostCandidates));
  expect("good_fraction", options.has_good_fraction(), options.good_fraction(),
         options.good_fraction() > 0 && options.good_fraction() < 1, "a number between 0 and 1");
  expect("prior_weight", options.has_prior_weight(), options.prior_weight(),
         options.prior_weight() > 0, "a finite number above 0");
  expect("sigma", options.has_sigma(), options.sigma(), options.sigma() > 0,
         "a part of each range, such as 0.2");
  expect("restarts", options.has_restarts(), options.restarts(),
         v1::SearchOptions::Restarts_IsValid(options.restarts()), "NONE, GROWING or ALTERNATING");
  expect("acquisition", options.has_acquisition(), options.acquisition(),
         v1::SearchOptions::Acquisition_IsValid(options.acquisition()),
         "EXPECTED_IMPROVEMENT, PROBABILITY_OF_IMPROVEMENT or LOWER_BOUND");
}

void CheckGrids(const v1::Experiment& experiment, const std::string& search, Problems& problems) {
  for (int i = 0; i < experiment.parameters_size(); ++i) {
    const v1::Parameter& parameter = experiment.parameters(i);
    const std::string field = Indexed("parameters", i);
    if (parameter.grid() && search != "random") {
      problems.Error(
          field + ".grid",
          absl::StrCat("parameter ", Quoted(parameter.name()), " is a grid, which the ", "search ",
                       search, " cannot pass over; make it a choice, or use random search"));
    } else if ((parameter.grid() || search == "grid") && IsContinuous(parameter)) {
      problems.Error(field + ".range",
                     absl::StrCat("a grid cannot cover the continuous range of parameter ",
                                  Quoted(parameter.name()), "; give it a step, or ",
                                  parameter.grid() ? "have it drawn" : "use random search"));
    }
  }
  if (problems.any_error()) return;
  if (search == "grid" ? !Grid::Of(experiment.parameters()) : !MarkedGrid(experiment)) {
    problems.Error("parameters",
                   "the parameters' conditions are too tangled to count the grid's points; have "
                   "fewer parameters depend on several others, or draw them at random");
  }
}

void CheckLearner(const v1::Experiment& experiment, const std::string& search, Problems& problems) {
  if (!NamesOptimizer(search) && search != "brackets" && search != "generations") return;
  if (!HasObjective(experiment)) {
    problems.Error("search",
                   absl::StrCat("the search ", search, " learns from results, so it ",
                                "needs an objective; name a metric to maximize or minimize"));
  }
  if (search != "cmaes") return;
  if (!experiment.more_objectives().empty()) {
    problems.Error("search",
                   "the search cmaes takes one objective; use tpe, gp or auto for several");
  }
  if (!experiment.parameters().empty() &&
      std::ranges::none_of(experiment.parameters(), IsOrdered)) {
    problems.Error("search",
                   "the search cmaes moves along numbers, but every parameter is a choice; use "
                   "tpe, gp or auto");
  }
}

void CheckMoreObjectives(const v1::Experiment& experiment, Problems& problems) {
  if (experiment.more_objectives().empty() ||
      !problems.ExpectAtMost("more_objectives", experiment.more_objectives_size(),
                             kMostMoreObjectives, "further objectives")) {
    return;
  }
  if (!HasObjective(experiment)) {
    problems.Error("more_objectives",
                   "there are further objectives but no first; make one of them the objective");
  }
  absl::flat_hash_set<std::string> metrics = {ObjectiveMetric(experiment.objective())};
  for (int i = 0; i < experiment.more_objectives_size(); ++i) {
    const v1::Objective& objective = experiment.more_objectives(i);
    const std::string field = Indexed("more_objectives", i);
    const std::string& metric = ObjectiveMetric(objective);
    if (!problems.ExpectName(field, metric, kLongestMetricName, "the objective's metric")) continue;
    if (!metrics.insert(metric).second) {
      problems.Error(field, absl::StrCat(Quoted(metric), " is an objective twice; remove one"));
    } else if (objective.has_goal() || objective.finish_running()) {
      problems.Error(field + ".goal", absl::StrCat("only the first objective can have a goal; ",
                                                   "remove that of ", Quoted(metric)));
    }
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
  const Space space(experiment.parameters());
  // The search's own draws come from the seed itself.
  Random random(~experiment.seed());
  for (v1::Point& point : *experiment.mutable_points()) {
    point = space.dimensions().empty()
                ? InOrder(point, slots)
                : space.AtFractions(random.Uniforms(space.dimensions().size()), point);
  }
  DropRepeats(*experiment.mutable_points(), PointKey);
}

// How many trials run if `trials` is left out, or nothing if the space does not tell.
std::optional<int64_t> NaturalLength(const v1::Experiment& experiment) {
  const std::string& search = experiment.search();
  if (search == "brackets") return BracketsTrials(experiment);
  if (search == "generations" || search == "client") return std::nullopt;
  if (std::ranges::none_of(experiment.parameters(), &v1::Parameter::grid)) {
    return CountPoints(experiment);
  }
  const int64_t points = experiment.points_size();
  return std::min(MarkedGrid(experiment)->size(), Grid::kCountless - points) + points;
}

void LimitTrials(v1::Experiment& experiment, int64_t count, Problems& problems) {
  if (experiment.trials() <= count) return;
  const char* const whole = experiment.search() == "grid" ? "the grid" : "the space";
  problems.Notice("trials", absl::StrCat("trials is ", experiment.trials(), ", but ",
                                         HasOnlyPoints(experiment) ? "the list" : whole,
                                         " has only ", Plural(count, "point")));
  experiment.set_trials(count);
}

void NoteLength(absl::string_view why, int64_t trials, Problems& problems) {
  problems.Notice("trials", absl::StrCat(why, ", so ", trials,
                                         " trials will run; set trials for another number"));
}

}  // namespace

void CheckSearch(const v1::Experiment& experiment, Problems& problems) {
  CheckMoreObjectives(experiment, problems);
  const std::string search = SearchOf(experiment);
  if (!CheckSearchName(experiment, search, problems)) return;
  CheckOptionsAreUsed(experiment.search_options(), search, problems);
  CheckOptionValues(experiment.search_options(), problems);
  CheckLearner(experiment, search, problems);
  CheckGrids(experiment, search, problems);
}

void CompleteSearch(v1::Experiment& experiment, Problems& problems) {
  experiment.set_search(SearchOf(experiment));
  CompleteSpace(experiment);
  const std::optional<int64_t> count = NaturalLength(experiment);
  const bool runs_out = count && RepeatsNoPoint(experiment);
  const int64_t usual = std::max<int64_t>(kDefaultTrials, experiment.points_size());

  if (experiment.has_trials()) {
    if (runs_out) LimitTrials(experiment, *count, problems);
  } else if (runs_out && Learns(experiment) && !experiment.endless() && *count > usual) {
    experiment.set_trials(usual);
    NoteLength("the search learns from its results", usual, problems);
  } else if (count == Grid::kCountless) {
    if (experiment.endless()) return;
    problems.Notice("trials",
                    "there are too many points to run them all; set trials, or stop the "
                    "experiment when it has done enough");
    experiment.set_endless(true);
  } else if (runs_out || !experiment.endless()) {
    experiment.set_trials(count.value_or(usual));
    experiment.clear_endless();
    if (count) return;
    const bool continuous = std::ranges::any_of(experiment.parameters(), IsContinuous);
    NoteLength(continuous ? "the space is continuous" : "the search has no end", usual, problems);
  }
}

}  // namespace covey::head
