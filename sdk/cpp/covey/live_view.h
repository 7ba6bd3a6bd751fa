// The driver's two streams, which an experiment's progress shares with what its processes print.

#pragma once

#include <cstdio>
#include <optional>

#include <absl/strings/string_view.h>

#include "common/view/display.h"

namespace covey::inline sdk {

// Writes `text` above the block that a LiveView redraws, if there is one. Any thread may call it.
void PrintAboveView(FILE* stream, absl::string_view text);

// Shows one experiment on standard error. Of several at a time, only the first redraws.
class LiveView {
 public:
  // For kTerminal it takes kLog, if it cannot redraw.
  explicit LiveView(DisplayOptions options);
  LiveView(const LiveView&) = delete;
  ~LiveView();

  void Show(const v1::ExperimentStatus& status);

 private:
  std::optional<ExperimentDisplay> display_;
};

}  // namespace covey::inline sdk
