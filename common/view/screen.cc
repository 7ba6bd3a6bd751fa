#include "common/view/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/process.h"
#include "common/view/layout.h"

namespace covey {
namespace {

constexpr absl::string_view kEraseRestOfLine = "\x1b[K";
constexpr absl::string_view kEraseBelow = "\x1b[J";

int GraphicCode(Tone tone) {
  switch (tone) {
    case Tone::kStrong:
      return 1;
    case Tone::kFaint:
      return 2;
    case Tone::kGood:
      return 32;
    case Tone::kWarning:
      return 33;
    case Tone::kBad:
      return 31;
    default:
      return 0;
  }
}

// More than one for each line if the terminal has become narrower, and has wrapped them.
size_t RowsTaken(const Lines& lines, size_t columns) {
  size_t rows = 0;
  for (const Line& line : lines)
    rows += (std::max<size_t>(TextWidth(line.text), 1) - 1) / columns + 1;
  return rows;
}

}  // namespace

std::optional<ScreenSize> TerminalSize(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0) return std::nullopt;
  if (size.ws_col < 2 || size.ws_row < 2) return ScreenSize{};  // It was never set.
  return ScreenSize{.columns = size.ws_col, .rows = size.ws_row};
}

bool CanRedraw(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return isatty(fd) && EnvironmentVariable("TERM") != "dumb" &&
         (foreground <= 0 || foreground == getpgrp());
}

bool WantsColour() { return EnvironmentVariable("NO_COLOR").empty(); }

std::string Screen::Draw(const Lines& notices, Lines frame, ScreenSize size) {
  // The cursor rests on a row of its own, and a line that touched the last column could wrap.
  frame.resize(std::min(frame.size(), size.rows - 1));
  for (Line& line : frame) line.text = Fit(line.text, size.columns - 1);
  if (notices.empty() && frame == frame_) return "";

  std::string bytes;
  if (!frame_.empty()) absl::StrAppend(&bytes, "\r\x1b[", RowsTaken(frame_, size.columns), "A");
  if (!frame_.empty() && !notices.empty()) absl::StrAppend(&bytes, kEraseBelow);
  for (const Line& line : notices) absl::StrAppend(&bytes, Paint(line), "\n");
  // Writing over the old frame, rather than erasing it first, keeps it from flickering.
  for (const Line& line : frame) absl::StrAppend(&bytes, Paint(line), kEraseRestOfLine, "\n");
  if (!frame_.empty() && notices.empty()) absl::StrAppend(&bytes, kEraseBelow);
  frame_ = std::move(frame);
  return bytes;
}

std::string Screen::Paint(const Line& line) const {
  std::string text = Printable(line.text);
  if (!colour_ || line.tone == Tone::kPlain) return text;
  return absl::StrCat("\x1b[", GraphicCode(line.tone), "m", text, "\x1b[m");
}

}  // namespace covey
