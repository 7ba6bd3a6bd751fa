#pragma once

#include <memory>

#include "head/providers/plan.h"
#include "head/providers/provider.h"

namespace covey::head {

// Runs the user's commands, each for up to the launch timeout, with StartScript or StopScript as
// its standard input. A launch's handle is its host, if its type has hosts.
std::unique_ptr<Provider> OpenCommands(const AutoscalerPlan& plan);

}  // namespace covey::head
