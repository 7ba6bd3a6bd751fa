#include "cli/commands/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "cli/view/layout.h"
#include "common/file.h"
#include "common/process.h"

namespace covey::cli {
namespace {

bool CanRedraw() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return isatty(STDERR_FILENO) && EnvironmentVariable("TERM") != "dumb" &&
         (foreground <= 0 || foreground == getpgrp());
}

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

std::optional<ScreenSize> TerminalSize(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return std::nullopt;
  if (size.ws_col < 2 || size.ws_row < 2) return ScreenSize{};  // It was never set.
  return ScreenSize{.columns = size.ws_col, .rows = size.ws_row};
}

Console::Console()
    : live_(CanRedraw()), screen_(live_ && EnvironmentVariable("NO_COLOR").empty()) {}

ScreenSize Console::size() const { return TerminalSize(STDERR_FILENO).value_or(ScreenSize{}); }

void Console::Draw(const Lines& notices, Lines frame) {
  WriteToError(screen_.Draw(notices, live_ ? std::move(frame) : Lines{}, size()));
}

}  // namespace covey::cli
