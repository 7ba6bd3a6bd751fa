// One for each kind of covey.v1.Scheduler. See MakeTrialScheduler.

#pragma once

#include <memory>

#include "head/schedule/trial_scheduler.h"

namespace covey::head {

std::unique_ptr<TrialScheduler> MakeAsha(const v1::Experiment& experiment);
std::unique_ptr<TrialScheduler> MakeHyperBand(const v1::Experiment& experiment,
                                              const TrialScheduler::Trials& trials);
std::unique_ptr<TrialScheduler> MakeMedianRule(const v1::Experiment& experiment,
                                               const TrialScheduler::Trials& trials);
std::unique_ptr<TrialScheduler> MakeMeanRule(const v1::Experiment& experiment);
std::unique_ptr<TrialScheduler> MakePopulation(const v1::Experiment& experiment,
                                               const TrialScheduler::Trials& trials);

}  // namespace covey::head
