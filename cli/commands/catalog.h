// Every command, with its arguments and its help.

#pragma once

#include <span>

#include "cli/commands/commands.h"
#include "cli/commands/syntax.h"

namespace covey::cli {

struct CommandEntry {
  // One word, or two for one of a family: "serve run".
  const char* name;
  Command* command;
  void (*declare)(Syntax&, Options&);

  // The heading to list it under. Empty hides it.
  const char* group;
  const char* summary;
  const char* examples;
};

// In the order of the help.
std::span<const CommandEntry> Commands();

}  // namespace covey::cli
