// What was built or installed together with this program.

#pragma once

#include <string>

#include "common/file.h"

namespace covey {

// This program's file. Empty if that cannot be told.
fs::path OwnProgram();

// If pip put this program in a virtual environment that has a program called `name`, that one's
// path, whether or not the environment is active. Otherwise `name`.
std::string PreferOwnEnvironment(const std::string& name);

}  // namespace covey
