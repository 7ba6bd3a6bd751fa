// Running another's program for its answer, within bounds. All of it blocks.

#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "common/status.h"

namespace covey {

inline constexpr size_t kMostProgramOutput = 16 << 20;

struct ProgramCall {
  // A path or a name on PATH, and its arguments.
  std::vector<std::string> args;

  // Its standard input is a file with no name, which it may also open as /dev/stdin.
  std::string input;

  std::vector<std::string> environment = OwnEnvironment();
};

// Its standard output, if it exits with 0. Otherwise an error that reads on from its name: "exited
// with status 1: no such job". Its process group is killed if it runs for longer than `limit`,
// prints more than kMostProgramOutput, or `abandoned` becomes true.
absl::StatusOr<std::string> RunProgram(ProgramCall call, Duration limit,
                                       const std::atomic<bool>& abandoned = false);

// ": " and the last few lines of the file as one line of UTF-8, or "" if it has none.
std::string LastWordsIn(const Fd& file);

}  // namespace covey
