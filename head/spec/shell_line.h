// Values never become part of a shell line. They travel in environment variables, and each
// placeholder becomes a reference to one, quoted as its place requires. The shell does not parse
// what a variable holds, so even a misjudged place cannot turn a value into a command. Only the
// line's author can do that, by handing the value to `eval` or to another shell.

#pragma once

#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/status.h"
#include "head/spec/placeholders.h"

namespace covey::head {

// Followed by a slot's number, it names the variable that holds the slot's value.
inline constexpr absl::string_view kValueVariablePrefix = "COVEY_VALUE_";

struct ShellLine {
  std::string text;
  std::vector<Mention> mentions;
};

// A line with no placeholder comes back unchanged. A syntax error is left for the shell to report:
// the only failure is a line that nests too deeply.
absl::StatusOr<ShellLine> CompileShellLine(absl::string_view line,
                                           const Placeholders& placeholders);

}  // namespace covey::head
