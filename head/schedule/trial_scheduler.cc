#include "head/schedule/trial_scheduler.h"

#include "head/schedule/schedulers.h"

namespace covey::head {

std::unique_ptr<TrialScheduler> MakeTrialScheduler(const v1::Experiment& experiment,
                                                   const TrialScheduler::Trials& trials) {
  switch (experiment.scheduler().kind_case()) {
    case v1::Scheduler::kAsha:
      return MakeAsha(experiment);
    case v1::Scheduler::kHyperband:
      return MakeHyperBand(experiment, trials);
    case v1::Scheduler::kMedian:
      return MakeMedianRule(experiment, trials);
    case v1::Scheduler::kMean:
      return MakeMeanRule(experiment);
    case v1::Scheduler::kPopulation:
      return MakePopulation(experiment, trials);
    case v1::Scheduler::KIND_NOT_SET:
      break;
  }
  return nullptr;
}

}  // namespace covey::head
