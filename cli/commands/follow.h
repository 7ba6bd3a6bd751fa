#pragma once

#include <functional>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "common/file.h"
#include "common/view/progress.h"

namespace covey::cli {

// The call that submits, resumes, stops or finds an experiment. It must be safe to repeat.
using Begin = std::function<absl::StatusOr<v1::ExperimentStatus>(Client&)>;

// The signals that Follow needs. Call it before making a Connection.
Fd CatchInterrupts();

// How to name the experiment `status`, and its head, in a suggested command.
CommandHints HintsFor(const v1::ExperimentStatus& status, const Options& options);

// Calls `begin`, shows the experiment until it ends, prints its result and returns the exit status.
// Ctrl-C stops the experiment if it was started or resumed here, and otherwise only stops looking.
// `connection` takes no more calls afterwards.
absl::StatusOr<int> Follow(Connection& connection, const Fd& interrupts, const Options& options,
                           Opening opening, const Begin& begin);

}  // namespace covey::cli
