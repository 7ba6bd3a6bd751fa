#include "cli/commands/console.h"

#include <unistd.h>

#include <cstdio>

#include <absl/strings/str_cat.h>

#include "common/file.h"
#include "common/view/layout.h"

namespace covey::cli {
namespace {

// If standard error cannot be written, there is nowhere to say so.
void WriteToError(absl::string_view bytes) {
  std::fflush(stdout);
  WriteAll(STDERR_FILENO, bytes).IgnoreError();
}

}  // namespace

void Print(absl::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stdout); }

void PrintText(absl::string_view text) {
  static const bool terminal = isatty(STDOUT_FILENO);
  terminal ? Print(PrintableLines(text)) : Print(text);
}

absl::Status FlushResults() {
  if (std::fflush(stdout) != 0) return ErrnoError("cannot write to standard output");
  return std::ferror(stdout) ? absl::DataLossError("cannot write to standard output")
                             : absl::OkStatus();
}

void Say(absl::string_view text) { WriteToError(PrintableLines(text) + "\n"); }

Console::Console() : live_(CanRedraw(STDERR_FILENO)), screen_(live_ && WantsColour()) {}

ScreenSize Console::size() const { return TerminalSize(STDERR_FILENO).value_or(ScreenSize{}); }

void Console::Draw(const Lines& notices, Lines frame) {
  WriteToError(screen_.Draw(notices, live_ ? std::move(frame) : Lines{}, size()));
}

std::string ShowJoinString(const std::string& join_string, const std::string& place) {
  return absl::StrCat("the join string is in ", place,
                      isatty(STDERR_FILENO) ? "\n    COVEY_TOKEN=" + join_string : "");
}

}  // namespace covey::cli
