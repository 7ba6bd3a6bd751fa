// What to say of a resume.

#pragma once

#include <string>

#include "common/view/phrases.h"
#include "covey/v1/experiments.pb.h"

namespace covey::cli {

// What `request` has added to the work, or if nothing is left to run, why, and what would run more.
// Empty if the experiment just goes on.
std::string DescribeResume(const v1::GetResponse& before, const v1::ResumeRequest& request,
                           const v1::ExperimentStatus& after, const CommandHints& hints);

// For an experiment that runs a function.
std::string HowToResumeFunction(const v1::ExperimentStatus& status);

}  // namespace covey::cli
