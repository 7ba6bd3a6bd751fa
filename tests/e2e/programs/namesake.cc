#include "tests/e2e/programs/namesake.h"

namespace {

std::string Namesake() { return "the other"; }

}  // namespace

covey::Ref<std::string> RunOtherNamesake() { return covey::Run<Namesake>(); }
