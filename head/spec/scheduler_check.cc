#include "head/spec/scheduler_check.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/report.h"
#include "common/text.h"
#include "common/value.h"
#include "head/search/brackets.h"
#include "head/search/mutation.h"
#include "head/spec/function_check.h"
#include "head/spec/space_check.h"

namespace covey::head {
namespace {

constexpr double kDefaultAshaGrace = 1;
constexpr double kDefaultAshaReduction = 4;
constexpr double kDefaultReduction = 3;

// Nearer to 1, there would be a rung at every report.
constexpr double kLeastReduction = 1.1;
constexpr double kMostReduction = 1e6;

// A bracket holds about as many trials as its largest budget.
constexpr double kMostBudget = 1e9;
constexpr double kMostAshaBrackets = 100;
constexpr double kLargestGeneration = 10'000;
constexpr size_t kMostMutations = 1'000;
constexpr size_t kMostFactors = 100;

// Checks the numbers of one message.
class Settings {
 public:
  Settings(std::string field, Problems& problems) : field_(std::move(field)), problems_(problems) {}

  std::string Field(absl::string_view name) const { return absl::StrCat(field_, ".", name); }

  void Within(absl::string_view name, double value, double least, double most) {
    if (value >= least && value <= most) return;
    Refuse(name, value,
           absl::StrCat("a number from ", FormatNumber(least), " to ", FormatNumber(most)));
  }

  void AtLeast(absl::string_view name, double value, double least) {
    if (value >= least && std::isfinite(value)) return;
    Refuse(name, value, absl::StrCat("a finite number of ", FormatNumber(least), " or more"));
  }

  void Positive(absl::string_view name, double value) {
    if (value <= 0 || !std::isfinite(value)) Refuse(name, value, "a finite number above 0");
  }

  void Reduction(double value) {
    Within("reduction_factor", value, kLeastReduction, kMostReduction);
  }

  void Refuse(absl::string_view name, double value, absl::string_view wanted) {
    problems_.Error(Field(name), absl::StrCat(name, " is ", FormatNumber(value), "; use ", wanted));
  }

 private:
  std::string field_;
  Problems& problems_;
};

bool SearchIs(const v1::Experiment& experiment, absl::string_view search) {
  return absl::EqualsIgnoreCase(experiment.search(), search);
}

void FillAsha(v1::Scheduler::Asha& asha) {
  if (!asha.has_grace_period()) asha.set_grace_period(kDefaultAshaGrace);
  if (!asha.has_reduction_factor()) asha.set_reduction_factor(kDefaultAshaReduction);
  if (!asha.has_brackets()) asha.set_brackets(1);
}

void FillPopulation(v1::Scheduler::Population& population) {
  if (!population.has_interval()) population.set_interval(1);
  if (!population.has_quantile()) population.set_quantile(0.25);
  if (!population.has_resample_probability()) population.set_resample_probability(0.25);
  if (population.factors().empty()) {
    population.mutable_factors()->Add(kSmallSteps.begin(), kSmallSteps.end());
  }
}

void FillNumbers(v1::Scheduler& scheduler) {
  if (scheduler.has_asha()) {
    FillAsha(*scheduler.mutable_asha());
  } else if (scheduler.has_hyperband()) {
    v1::Scheduler::HyperBand& hyperband = *scheduler.mutable_hyperband();
    if (!hyperband.has_max_time()) hyperband.set_max_time(81);
    if (!hyperband.has_reduction_factor()) hyperband.set_reduction_factor(kDefaultReduction);
  } else if (scheduler.has_median()) {
    if (!scheduler.median().has_min_trials()) scheduler.mutable_median()->set_min_trials(3);
  } else if (scheduler.has_mean()) {
    if (!scheduler.mean().has_step()) scheduler.mutable_mean()->set_step(4);
    if (!scheduler.mean().has_min_trials()) scheduler.mutable_mean()->set_min_trials(3);
  } else {
    FillPopulation(*scheduler.mutable_population());
  }
}

void CheckAsha(const v1::Scheduler::Asha& asha, Problems& problems) {
  Settings settings("scheduler.asha", problems);
  settings.Positive("grace_period", asha.grace_period());
  settings.Reduction(asha.reduction_factor());
  settings.Within("brackets", asha.brackets(), 1, kMostAshaBrackets);
  if (!asha.has_max_time()) return;
  if (asha.max_time() < asha.grace_period()) {
    settings.Refuse("max_time", asha.max_time(),
                    absl::StrCat("at least the grace_period of ", FormatNumber(asha.grace_period()),
                                 ", or shorten that"));
  } else {
    settings.Positive("max_time", asha.max_time());
  }
}

void CheckPopulation(const v1::Scheduler::Population& population, Problems& problems) {
  Settings settings("scheduler.population", problems);
  settings.Positive("interval", population.interval());
  settings.AtLeast("burn_in", population.burn_in(), 0);
  settings.Within("quantile", population.quantile(), 0, 0.5);
  settings.Within("resample_probability", population.resample_probability(), 0, 1);
  if (!problems.ExpectAtMost(settings.Field("factors"), population.factors_size(), kMostFactors,
                             "factors")) {
    return;
  }
  for (int i = 0; i < population.factors_size(); ++i) {
    settings.Positive(Indexed("factors", i), population.factors(i));
  }
}

void CheckNumbers(const v1::Scheduler& scheduler, Problems& problems) {
  if (scheduler.has_asha()) {
    CheckAsha(scheduler.asha(), problems);
  } else if (scheduler.has_hyperband()) {
    Settings settings("scheduler.hyperband", problems);
    settings.Within("max_time", scheduler.hyperband().max_time(), 1, kMostBudget);
    settings.Reduction(scheduler.hyperband().reduction_factor());
  } else if (scheduler.has_median()) {
    Settings settings("scheduler.median", problems);
    settings.AtLeast("grace_period", scheduler.median().grace_period(), 0);
    settings.AtLeast("min_trials", scheduler.median().min_trials(), 1);
    settings.AtLeast("min_time_slice", scheduler.median().min_time_slice(), 0);
  } else if (scheduler.has_mean()) {
    Settings settings("scheduler.mean", problems);
    settings.AtLeast("step", scheduler.mean().step(), 1);
    settings.AtLeast("min_trials", scheduler.mean().min_trials(), 1);
  } else {
    CheckPopulation(scheduler.population(), problems);
  }
}

bool HasValuesOrRange(const v1::Parameter& parameter) {
  return parameter.has_range() || !parameter.values().empty();
}

// A function's client may change a clone by itself.
bool NeedsMutations(const v1::Experiment& experiment) {
  return !experiment.has_function() || !ClientPrepares(experiment);
}

void CheckMutation(const v1::Experiment& experiment, const v1::Parameter& mutation,
                   const std::string& field, const Slots& slots, Problems& problems) {
  const std::string subject = absl::StrCat("the mutation of ", Quoted(mutation.name()));
  const bool declared = slots.Find(mutation.name()).has_value();
  if (!declared && !experiment.has_function()) {
    problems.Undeclared(field + ".name", "a mutation changes the", mutation.name(), slots.names());
  } else if (!mutation.when().empty() || mutation.has_otherwise() || mutation.grid()) {
    problems.Error(field, subject + " can have only values or a range; leave out the rest");
  } else if (HasValuesOrRange(mutation)) {
    CheckDimension(mutation, field, problems);
  } else if (!ClientPrepares(experiment) && (!declared || experiment.parameters().empty())) {
    problems.Error(field, subject + " has nothing to draw from; list some values, or give a range");
  }
}

void CheckMutations(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  const auto& mutations = experiment.scheduler().population().mutations();
  const std::string field = "scheduler.population.mutations";
  if (!problems.ExpectAtMost(field, mutations.size(), kMostMutations, "mutations")) return;
  if (mutations.empty() && experiment.parameters().empty() && NeedsMutations(experiment)) {
    problems.Error(field, "a clone would have nothing to change; give mutations, or parameters");
  }
  const absl::flat_hash_set<std::string> conditions = NamesInConditions(experiment);
  absl::flat_hash_set<absl::string_view> seen;
  for (int i = 0; i < mutations.size(); ++i) {
    const std::string& name = mutations[i].name();
    const std::string place = Indexed(field, i);
    if (!problems.ExpectName(place + ".name", name, kLongestName, "the mutation's name")) continue;
    if (!seen.insert(name).second) {
      problems.Error(place, absl::StrCat(Quoted(name), " is mutated twice; remove one"));
    } else if (conditions.contains(name)) {
      problems.Error(place, absl::StrCat(Quoted(name),
                                         " decides which other parameters apply, so a clone must "
                                         "keep its donor's; remove the mutation"));
    } else {
      CheckMutation(experiment, mutations[i], place, slots, problems);
    }
  }
}

void CheckSearchSuitsPopulation(const v1::Experiment& experiment, Problems& problems) {
  if (experiment.endless()) {
    problems.Error("endless",
                   "population based training needs a population; set trials to its size");
  }
  if (SearchIs(experiment, "brackets") || SearchIs(experiment, "generations")) {
    problems.Error("search", absl::StrCat("the search ", Quoted(experiment.search()),
                                          " and population based training would both change a "
                                          "trial's parameters; keep one of the two"));
  }
}

void CompleteMutations(v1::Experiment& experiment) {
  v1::Scheduler::Population& population = *experiment.mutable_scheduler()->mutable_population();
  const bool by_default = population.mutations().empty() && NeedsMutations(experiment);
  if (by_default) {
    const absl::flat_hash_set<std::string> conditions = NamesInConditions(experiment);
    for (const v1::Parameter& parameter : experiment.parameters()) {
      if (conditions.contains(parameter.name())) continue;
      population.add_mutations()->set_name(parameter.name());
    }
    // These ranges were given as the limits of the search.
    population.set_clamps(true);
  }
  const Slots slots(experiment);
  for (v1::Parameter& mutation : *population.mutable_mutations()) {
    absl::flat_hash_set<std::string> seen;
    auto& values = *mutation.mutable_values();
    const auto repeats = [&](const v1::Value& value) {
      return !seen.insert(ValueKey(value)).second;
    };
    values.erase(std::remove_if(values.begin(), values.end(), repeats), values.end());
    if (HasValuesOrRange(mutation) || (!by_default && ClientPrepares(experiment))) continue;
    const v1::Parameter& parameter = experiment.parameters(*slots.Find(mutation.name()));
    values = parameter.values();
    if (parameter.has_range()) *mutation.mutable_range() = parameter.range();
  }
}

void CheckBrackets(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  const v1::Brackets& brackets = experiment.search_options().brackets();
  Settings settings("search_options.brackets", problems);
  const std::string field = settings.Field("parameter");
  if (brackets.parameter().empty()) {
    problems.Error(field,
                   "the search \"brackets\" gives each trial a budget; name the parameter that "
                   "takes it, and set max_budget");
    return;
  }
  const std::optional<int> slot = slots.Find(brackets.parameter());
  if (!slot || experiment.parameters().empty()) {
    problems.Undeclared(field, "the budget is the", brackets.parameter(),
                        slot ? std::vector<std::string>() : slots.names());
  } else if (!experiment.parameters(*slot).when().empty() ||
             NamesInConditions(experiment).contains(brackets.parameter())) {
    problems.Error(field, absl::StrCat("the budget ", Quoted(brackets.parameter()),
                                       " is part of a condition; every trial needs it, so remove "
                                       "the condition"));
  }
  settings.Within("max_budget", brackets.max_budget(), 1, kMostBudget);
  if (brackets.reduction_factor() != 0) settings.Reduction(brackets.reduction_factor());
}

void CheckGenerations(const v1::Experiment& experiment, Problems& problems) {
  const v1::Generations& generations = experiment.search_options().generations();
  Settings settings("search_options.generations", problems);
  settings.Within("population", generations.population(), 2, kLargestGeneration);
  settings.Within("replaced_fraction", generations.replaced_fraction(), 0, 1);
  settings.Within("resample_probability", generations.resample_probability(), 0, 1);
  if (experiment.parameters().empty()) {
    problems.Error("parameters",
                   "the search \"generations\" has nothing to change; give parameters");
  }
  if (generations.population() > 0 && experiment.points_size() > generations.population()) {
    problems.Error("points", absl::StrCat("there are ", experiment.points_size(),
                                          " points, but the first generation has room for ",
                                          generations.population(), "; raise population"));
  }
}

}  // namespace

void CheckScheduler(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  v1::Scheduler scheduler = experiment.scheduler();
  if (scheduler.kind_case() == v1::Scheduler::KIND_NOT_SET) {
    if (scheduler.clock().empty() && !scheduler.has_objective()) return;
    problems.Error("scheduler",
                   "the scheduler has no kind; use asha, hyperband, median, mean or population");
    return;
  }
  FillNumbers(scheduler);
  CheckNumbers(scheduler, problems);
  if (scheduler.has_objective()) {
    problems.ExpectRanking("scheduler.objective", scheduler.objective());
  } else if (ObjectiveMetric(experiment.objective()).empty()) {
    problems.Error("scheduler",
                   "the scheduler has nothing to rank trials by; name a metric to maximize or "
                   "minimize");
  }
  if (!scheduler.clock().empty()) {
    problems.ExpectName("scheduler.clock", scheduler.clock(), kLongestMetricName, "the clock");
    if (scheduler.has_mean() && scheduler.clock() != kStepMetric) {
      problems.Error("scheduler.clock", "the mean rule counts reports; leave the clock out");
    }
  }
  if (scheduler.has_population()) {
    CheckMutations(experiment, slots, problems);
    CheckSearchSuitsPopulation(experiment, problems);
  }
}

void CompleteScheduler(v1::Experiment& experiment) {
  if (experiment.scheduler().kind_case() == v1::Scheduler::KIND_NOT_SET) {
    experiment.clear_scheduler();
    return;
  }
  v1::Scheduler& scheduler = *experiment.mutable_scheduler();
  FillNumbers(scheduler);
  if (scheduler.clock().empty()) scheduler.set_clock(std::string(kStepMetric));
  if (!scheduler.has_objective()) {
    v1::Objective& objective = *scheduler.mutable_objective();
    objective = experiment.objective();
    objective.clear_goal();
    objective.clear_finish_running();
  }
  if (scheduler.has_population()) CompleteMutations(experiment);
}

void CheckStages(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  if (SearchIs(experiment, "brackets")) CheckBrackets(experiment, slots, problems);
  if (SearchIs(experiment, "generations")) CheckGenerations(experiment, problems);
}

void CompleteStages(v1::Experiment& experiment, Problems& problems) {
  if (!SearchIs(experiment, "brackets")) return;
  v1::Brackets& brackets = *experiment.mutable_search_options()->mutable_brackets();
  if (brackets.reduction_factor() == 0) brackets.set_reduction_factor(kDefaultReduction);
  const int64_t needed = FirstBracketTrials(brackets);
  if (!experiment.has_trials() || experiment.trials() >= needed) return;
  problems.Notice("trials", absl::StrCat("trials is ", experiment.trials(), ", but it takes ",
                                         needed, " for a point to reach the budget of ",
                                         FormatNumber(brackets.max_budget())));
}

}  // namespace covey::head
