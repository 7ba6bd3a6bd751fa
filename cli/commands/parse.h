#pragma once

#include <string>
#include <vector>

#include "cli/commands/commands.h"
#include "common/status.h"

namespace covey::cli {

struct Invocation {
  // Null if the user asked for help, the version or completions, which is then in `answer`.
  Command* command = nullptr;
  Options options;
  std::string answer;
};

// `words` are those after the program's name. An error is INVALID_ARGUMENT. Prints nothing.
absl::StatusOr<Invocation> ParseCommandLine(std::vector<std::string> words);

}  // namespace covey::cli
