// Shell completion. A shell's script only asks `covey --complete WORD...`, which reads the catalog.

#pragma once

#include <span>
#include <string>

#include "cli/commands/commands.h"
#include "cli/commands/syntax.h"

namespace covey::cli {

// `covey completion SHELL`.
Command PrintCompletionScript;
void DeclareCompletion(Syntax& syntax, Options& options);

// What the last of `words` could become, each on a line, with a tab and its help if it has any.
// `words` are those after the program's name. With no answer, a shell offers files.
std::string Complete(std::span<const std::string> words);

}  // namespace covey::cli
