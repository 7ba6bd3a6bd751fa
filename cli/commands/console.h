// The process's two outputs: results on standard output, all else on standard error.

#pragma once

#include <string>

#include <absl/strings/string_view.h>

#include "common/status.h"
#include "common/view/screen.h"

namespace covey::cli {

// Adds `bytes`, as they are, to the results. They may wait in a buffer until FlushResults or Say.
void Print(absl::string_view bytes);

// As Print, but made printable if it goes to a terminal.
void PrintText(absl::string_view text);

// An error if any result could not be written.
absl::Status FlushResults();

// Writes `text`, made printable, and a line end to standard error.
void Say(absl::string_view text);

// Standard error, as a screen.
class Console {
 public:
  Console();

  // Whether it is a terminal that can redraw, and this process is not a background job.
  bool live() const { return live_; }
  ScreenSize size() const;

  // The frame is shown only if it is live.
  void Draw(const Lines& notices, Lines frame);

 private:
  bool live_;
  Screen screen_;
};

// Says that it is in `place`. Only a person is shown the secret itself: any other output may end in
// a log.
std::string ShowJoinString(const std::string& join_string, const std::string& place);

}  // namespace covey::cli
