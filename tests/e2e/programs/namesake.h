#pragma once

#include <string>

#include <covey/covey.h>

// Runs a function that has the same name and type as one in scenarios.cc.
covey::Ref<std::string> RunOtherNamesake();
