// A command, read once. The check judges the result, and the template fills it in for each trial.

#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "common/status.h"
#include "covey/v1/experiment.pb.h"
#include "head/spec/placeholders.h"

namespace covey::head {

// One argument, one "NAME=VALUE" or a directory, with gaps for values.
struct TextTemplate {
  struct Gap {
    size_t at;
    int slot;
  };

  // `values` is by slot. They are copied in, and never scanned.
  std::string Fill(const std::vector<std::string>& values) const;

  std::string text;
  std::vector<Gap> gaps;

  // The field of the Command that it comes from, such as "args[2]", and what was seen there.
  std::string field;
  std::vector<Mention> mentions;
  bool shell_line = false;
};

struct CompiledCommand {
  std::vector<TextTemplate> args;

  // The variables that the shell line refers to, then the command's own by name.
  std::vector<TextTemplate> env;

  TextTemplate directory;
};

// In [sh, -c, SCRIPT, ...] and the like, SCRIPT is read as a shell line. Each of the command's
// `placeholders` must have a meaning. Fails only as CompileShellLine does.
absl::StatusOr<CompiledCommand> CompileCommand(const v1::Command& command, const Slots& slots);

}  // namespace covey::head
