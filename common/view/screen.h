#pragma once

#include <optional>
#include <string>
#include <vector>

namespace covey {

enum class Tone { kPlain, kStrong, kFaint, kGood, kWarning, kBad };

struct Line {
  std::string text;
  Tone tone = Tone::kPlain;

  bool operator==(const Line& other) const = default;
};

using Lines = std::vector<Line>;

struct ScreenSize {
  size_t columns = 80;
  size_t rows = 24;
};

// Nothing if `fd` is not a terminal.
std::optional<ScreenSize> TerminalSize(int fd);

// Whether `fd` is a terminal that can redraw, and this process is not a background job.
bool CanRedraw(int fd);

// False if the user has set NO_COLOR.
bool WantsColour();

// Makes the bytes that show notices, which scroll away, above a frame that is redrawn in place.
// Every escape sequence that Covey writes comes from here.
class Screen {
 public:
  explicit Screen(bool colour) : colour_(colour) {}

  // Adds `notices` and replaces the last frame with `frame`, cut to `size`. With no colour and no
  // frames, the result is plain text. Empty if nothing would change.
  std::string Draw(const Lines& notices, Lines frame, ScreenSize size);

 private:
  std::string Paint(const Line& line) const;

  bool colour_;
  Lines frame_;
};

}  // namespace covey
