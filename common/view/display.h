// What a program that runs an experiment prints about it. Nothing here writes: the caller does.

#pragma once

#include <optional>
#include <string>

#include <absl/time/clock.h>

#include "common/clock.h"
#include "common/view/progress.h"
#include "common/view/screen.h"
#include "covey/v1/trial.pb.h"

namespace covey {

enum class Medium {
  // A block that is redrawn in place. Choose it if CanRedraw, and pass the TerminalSize.
  kTerminal,
  // A line of progress now and then.
  kLog,
  // The block apart, as plain text, for the caller to put in place of the last.
  kNotebook,
  // Only failures, and why nothing can start.
  kQuiet,
};

struct DisplayOptions {
  Medium medium = Medium::kLog;

  // Failures from before a resume are no news.
  bool resumed = false;

  // "a private cluster". May be empty.
  std::string place;

  // The last line, if the experiment ends with work left: "resume it with: ...".
  std::string resume_advice;
};

// Turns the statuses of one experiment into text: the start, each kind of failure once with its
// traceback, progress, and a summary at the end. Not thread-safe.
class ExperimentDisplay {
 public:
  struct Output {
    // To write as it is. Often empty.
    std::string text;

    // For a notebook: the present state, in lines. Empty once the experiment has ended.
    std::string block;
  };

  explicit ExperimentDisplay(DisplayOptions options);

  // Call it with each status, and every second or so with the latest. The first that has ended
  // brings the summary, and later calls bring nothing.
  Output Show(const v1::ExperimentStatus& status, ScreenSize size = {}, Instant now = Clock::now(),
              absl::Time date = absl::Now());

  // The text that takes the block off a terminal, so that something else can be written there. The
  // next Show draws it again.
  std::string Erase(ScreenSize size = {});

  // This program has asked for a stop, so the user needs no telling why it stops.
  void ExpectStop();

 private:
  Lines Summary() const;

  const DisplayOptions options_;
  Screen screen_;
  std::optional<ProgressView> view_;
};

}  // namespace covey
