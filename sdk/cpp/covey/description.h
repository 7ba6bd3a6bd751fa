#pragma once

#include <string>

#include "covey/tune.h"

namespace covey::inline sdk::tune {

// The message for an experiment whose function has this name. The head checks it.
v1::Experiment ToMessage(const Experiment& experiment, const std::string& function);

}  // namespace covey::inline sdk::tune
