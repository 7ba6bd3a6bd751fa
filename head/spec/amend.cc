#include "head/spec/amend.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/util/message_differencer.h>

#include "common/text.h"
#include "common/value.h"
#include "head/search/indexed.h"
#include "head/search/searcher.h"
#include "head/search/space.h"
#include "head/spec/experiment_check.h"
#include "head/spec/placeholders.h"

namespace covey::head {
namespace {

using TrialPoints = std::vector<const v1::Point*>;

std::string DescribeNames(const v1::Experiment& experiment) {
  std::vector<std::string> names = Slots(experiment).names();
  std::ranges::sort(names);
  return names.empty() ? "none" : JoinWords(names, names.size());
}

std::string DescribeObjectives(const v1::Experiment& experiment) {
  std::vector<std::string> aims;
  const auto add = [&](const v1::Objective& objective) {
    if (objective.direction_case() == v1::Objective::DIRECTION_NOT_SET) return;
    aims.push_back((objective.has_maximize() ? "maximize " : "minimize ") +
                   ObjectiveMetric(objective));
  };
  add(experiment.objective());
  std::ranges::for_each(experiment.more_objectives(), add);
  return aims.empty() ? "none" : JoinWords(aims, aims.size());
}

std::string DescribeScheduler(const v1::Experiment& experiment) {
  const auto* kind =
      v1::Scheduler::descriptor()->FindFieldByNumber(experiment.scheduler().kind_case());
  return kind == nullptr ? "none" : std::string(kind->name());
}

std::string DescribeProgram(const v1::Experiment& experiment) {
  return experiment.has_function() ? "a function" : "a command";
}

// These keep a state that another search could not take over, or build from another's trials.
bool IsSelfContained(const std::string& search) {
  return search == "brackets" || search == "generations" || search == "client";
}

absl::Status ExpectUnchanged(absl::string_view what, const std::string& before,
                             const std::string& after) {
  if (before == after) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a resume cannot change ", what, " from ", before,
                                                 " to ", after, "; run it as a new experiment"));
}

absl::Status ExpectSameKind(const v1::Experiment& before, const v1::Experiment& after) {
  for (const auto& [what, describe] :
       {std::pair("the program", &DescribeProgram), std::pair("the parameters", &DescribeNames),
        std::pair("the objective", &DescribeObjectives),
        std::pair("the scheduler", &DescribeScheduler)}) {
    COVEY_RETURN_IF_ERROR(ExpectUnchanged(what, describe(before), describe(after)));
  }
  if (!IsSelfContained(before.search()) && !IsSelfContained(after.search()))
    return absl::OkStatus();
  return ExpectUnchanged("the search", before.search(), after.search());
}

// Where a point leaves values out, it takes those that were drawn for it before. Drawing them from
// a changed space would make it a new point.
void KeepDrawnValues(const v1::Experiment& stored, v1::Experiment& given) {
  const Space space(stored.parameters());
  for (int i = 0; i < std::min(stored.points_size(), given.points_size()); ++i) {
    const Space::Values had = space.ValuesOf(stored.points(i));
    const Space::Values has = space.ValuesOf(given.points(i));
    const auto agrees = [](const v1::Value* before, const v1::Value* after) {
      return after == nullptr || (before != nullptr && ValueKey(*before) == ValueKey(*after));
    };
    if (given.points(i).values_size() < stored.points(i).values_size() &&
        std::ranges::equal(had, has, agrees)) {
      *given.mutable_points(i) = stored.points(i);
    }
  }
}

absl::StatusOr<v1::Experiment> Redescribe(const v1::Experiment& stored, v1::Experiment given) {
  given.set_name(stored.name());
  if (given.has_function())
    given.mutable_function()->set_key_prefix(stored.function().key_prefix());
  std::vector<std::string> errors;
  for (Problem& problem : CheckExperiment(given)) {
    if (!problem.notice) errors.push_back(std::move(problem.message));
  }
  if (!errors.empty()) return absl::InvalidArgumentError(absl::StrJoin(errors, "\n"));
  if (given.has_function()) KeepDrawnValues(stored, given);
  v1::Experiment completed = CompleteExperiment(std::move(given), stored.seed());
  COVEY_RETURN_IF_ERROR(ExpectSameKind(stored, completed));
  return completed;
}

// All that decides which point is at which position.
v1::Experiment SpaceOf(const v1::Experiment& experiment) {
  v1::Experiment part;
  *part.mutable_parameters() = experiment.parameters();
  *part.mutable_points() = experiment.points();
  part.set_search(experiment.search());
  part.set_seed(experiment.seed());
  part.mutable_search_options()->set_constant_grid(experiment.search_options().constant_grid());
  return part;
}

int64_t CappedSum(int64_t a, int64_t b) { return std::min(a, Grid::kCountless - b) + b; }

// The most trials that there can be in all, if its search comes to an end.
std::optional<int64_t> MostTrials(const v1::Experiment& experiment, const TrialPoints& points) {
  if (!RepeatsNoPoint(experiment)) return std::nullopt;
  const std::optional<int64_t> left = CountPoints(experiment, points);
  if (!left) return std::nullopt;
  return CappedSum(*left, std::ssize(points));
}

// How often `trials` trials pass over the marked grid. A pass that is begun counts.
int64_t PassesOf(const v1::Experiment& experiment, int64_t trials) {
  const int64_t drawn = trials - experiment.points_size();
  return drawn <= 0 ? 0 : (drawn - 1) / MarkedGrid(experiment)->size() + 1;
}

// The `trials` at which each point of the marked grid of `amended` runs as often as those of
// `stored`.
int64_t TrialsForSamePasses(const v1::Experiment& stored, const v1::Experiment& amended,
                            const TrialPoints& points) {
  const int64_t own = stored.trials() - CountSurplus(stored, Grid::kCountless, points);
  const int64_t passes = std::max<int64_t>(PassesOf(stored, own), 1);
  const int64_t size = MarkedGrid(amended)->size();
  if (passes > Grid::kCountless / size) return Grid::kCountless;
  return CappedSum(passes * size, amended.points_size());
}

// The `trials` of a description counts its own points. To those come the trials that have others.
int64_t TrialsInAll(const Amended& amended, const TrialPoints& points) {
  const v1::Experiment& experiment = amended.experiment;
  const int64_t own = experiment.trials();
  const int64_t at_least = std::max<int64_t>(own, std::ssize(points));
  // A population's trials have moved on from the points that the search gave them.
  if (experiment.scheduler().has_population() && !amended.has_new_space) return at_least;
  if (const std::optional<int64_t> most = MostTrials(experiment, points)) {
    return own == CountPoints(experiment) ? *most : std::min(at_least, *most);
  }
  if (Learns(experiment)) return at_least;
  return std::max(at_least,
                  CappedSum(own, CountSurplus(experiment, PassesOf(experiment, own), points)));
}

absl::Status SetTrials(v1::Experiment& experiment, int64_t trials, const TrialPoints& points) {
  const int64_t least = std::max<int64_t>(std::ssize(points), 1);
  if (trials < least) {
    return absl::InvalidArgumentError(absl::StrCat("trials is ", trials, ", but it counts the ",
                                                   Plural(std::ssize(points), "trial"),
                                                   " so far too; use ", least, " or more"));
  }
  if (const std::optional<int64_t> most = MostTrials(experiment, points); most && trials > *most) {
    return absl::InvalidArgumentError(absl::StrCat(
        "trials is ", trials, ", but the search has no more points after ", Plural(*most, "trial"),
        "; ask for at most ", *most, ", or resume with more values"));
  }
  experiment.set_trials(trials);
  experiment.clear_endless();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Amended> Amend(const v1::Experiment& stored, const v1::ResumeRequest& request,
                              const std::vector<const v1::Point*>& points) {
  Amended amended{.experiment = stored};
  v1::Experiment& experiment = amended.experiment;
  if (request.has_experiment()) {
    COVEY_ASSIGN_OR_RETURN(experiment, Redescribe(stored, request.experiment()));
    amended.has_new_space =
        !google::protobuf::util::MessageDifferencer::Equals(SpaceOf(stored), SpaceOf(experiment));
    if (experiment.has_trials()) {
      if (!request.experiment().has_trials() && stored.has_trials() &&
          std::ranges::any_of(experiment.parameters(), &v1::Parameter::grid)) {
        experiment.set_trials(TrialsForSamePasses(stored, experiment, points));
      }
      experiment.set_trials(TrialsInAll(amended, points));
    }
  }
  if (request.has_trials()) COVEY_RETURN_IF_ERROR(SetTrials(experiment, request.trials(), points));
  return amended;
}

}  // namespace covey::head
