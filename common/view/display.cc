#include "common/view/display.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/view/layout.h"

namespace covey {
namespace {

// A function's parameters and metrics can be of any size, and its program has them in full.
constexpr size_t kWidestSummary = 400;

Detail DetailFor(Medium medium) {
  if (medium == Medium::kQuiet) return Detail::kTrouble;
  return medium == Medium::kLog ? Detail::kNotices : Detail::kFrames;
}

}  // namespace

ExperimentDisplay::ExperimentDisplay(DisplayOptions options)
    : options_(std::move(options)),
      screen_(options_.medium == Medium::kTerminal && WantsColour()) {}

ExperimentDisplay::Output ExperimentDisplay::Show(const v1::ExperimentStatus& status,
                                                  ScreenSize size, Instant now, absl::Time date) {
  if (!view_) {
    view_.emplace(
        ProgressOptions{.opening = options_.resumed ? Opening::kResumed : Opening::kStarted,
                        .place = options_.place,
                        .detail = DetailFor(options_.medium)},
        status, now, date);
  } else if (HasEnded(view_->status())) {
    return {};
  } else {
    view_->Update(status, now);
  }
  Lines notices = view_->TakeNotices(now);
  if (HasEnded(status)) std::ranges::move(Summary(), std::back_inserter(notices));

  Output output;
  Lines frame = view_->Frame(now, size);
  if (options_.medium == Medium::kNotebook) {
    for (const Line& line : frame)
      absl::StrAppend(&output.block, Fit(line.text, size.columns), "\n");
    frame.clear();
  }
  output.text = screen_.Draw(notices, std::move(frame), size);
  return output;
}

std::string ExperimentDisplay::Erase(ScreenSize size) { return screen_.Draw({}, {}, size); }

void ExperimentDisplay::ExpectStop() {
  if (view_) view_->ExpectStop();
}

Lines ExperimentDisplay::Summary() const {
  const v1::ExperimentStatus& status = view_->status();
  Lines lines;
  if (options_.medium != Medium::kQuiet) {
    const std::string best = status.has_best() ? FormatBest(status) : "";
    for (const absl::string_view line : absl::StrSplit(best, '\n', absl::SkipEmpty())) {
      lines.push_back({Fit(line, kWidestSummary)});
    }
    lines.push_back({"results are in " + status.folder()});
  }
  if (HasWorkLeft(status) && !options_.resume_advice.empty()) {
    lines.push_back({options_.resume_advice});
  }
  return lines;
}

}  // namespace covey
