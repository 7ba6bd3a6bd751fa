#include "head/search/searcher.h"

#include "head/search/brackets.h"
#include "head/search/generations.h"
#include "head/search/indexed.h"
#include "head/search/learning.h"

namespace covey::head {
namespace {

bool RunsPointsAgain(const v1::Experiment& experiment) {
  return experiment.search() == "brackets" || experiment.search() == "generations";
}

bool Optimizes(const v1::Experiment& experiment) {
  return NamesOptimizer(experiment.search()) && !experiment.parameters().empty();
}

}  // namespace

bool Learns(const v1::Experiment& experiment) {
  return RunsPointsAgain(experiment) || Optimizes(experiment);
}

bool RepeatsNoPoint(const v1::Experiment& experiment) {
  return !RunsPointsAgain(experiment) &&
         (experiment.search() == "grid" || HasOnlyPoints(experiment) || Optimizes(experiment));
}

std::unique_ptr<Searcher> MakeSearcher(const v1::Experiment& experiment) {
  const std::string& search = experiment.search();
  if (search == "brackets") return MakeBrackets(experiment);
  if (search == "generations") return MakeGenerations(experiment);
  if (Optimizes(experiment)) return MakeLearningSearcher(experiment);
  if (search == "grid" || HasOnlyPoints(experiment)) return MakeGridSearcher(experiment);
  return MakeDrawingSearcher(experiment);
}

}  // namespace covey::head
