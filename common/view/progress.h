#pragma once

#include <optional>
#include <set>
#include <string>

#include <absl/time/time.h>

#include "common/clock.h"
#include "common/view/phrases.h"
#include "common/view/screen.h"
#include "covey/v1/trial.pb.h"

namespace covey {

// What the command did to the experiment that it shows.
enum class Opening { kStarted, kResumed, kWatching, kStopping };

enum class Detail {
  // Only failures, and why nothing can start.
  kTrouble,
  // Also the start, the end, and a notice of progress now and then.
  kNotices,
  // Frames instead of those notices of progress.
  kFrames,
};

struct ProgressOptions {
  Opening opening = Opening::kStarted;

  // "a private cluster". May be empty.
  std::string place;

  // Without a name, no command is suggested.
  CommandHints hints;

  Detail detail = Detail::kNotices;
};

// Turns the statuses of one experiment into notices, each said once, and a frame for the present.
class ProgressView {
 public:
  // `date` is the calendar's name for `now`.
  ProgressView(ProgressOptions options, v1::ExperimentStatus first, Instant now, absl::Time date);

  void Update(v1::ExperimentStatus status, Instant now);

  // This command has asked for a stop, so the user needs no telling why it stops.
  void ExpectStop() { stop_expected_ = true; }

  // What there is to say since the last call. Call it every second or so, with or without updates.
  Lines TakeNotices(Instant now);

  // Empty without Detail::kFrames, or if the experiment has ended.
  Lines Frame(Instant now, ScreenSize size) const;

  const v1::ExperimentStatus& status() const { return status_; }

 private:
  void NoteOpening();
  void NoteFailure(const v1::Trial& trial);
  void NoteEnd(Instant now);
  void NoteProgress(Instant now);
  void NoteWait(Instant now);

  Duration Age(const v1::Trial& trial, Instant now) const;
  double SecondsInRunningTrials(Instant now) const;
  std::optional<Duration> TimeLeft(Instant now) const;
  std::string DescribeTime(Instant now) const;
  std::string Headline(Instant now, size_t columns) const;

  const ProgressOptions options_;
  const Instant start_;
  const absl::Time start_date_;
  v1::ExperimentStatus status_;
  Instant updated_;
  Lines notices_;
  bool stop_expected_ = options_.opening == Opening::kStopping;

  // Failure groups by their first trial, and the messages of those that were shown.
  std::set<int64_t> known_failures_;
  std::set<std::string> shown_messages_;

  Instant last_activity_;
  std::string shown_wait_reason_;

  Duration progress_gap_;
  Instant next_progress_;
  int64_t shown_finished_;

  // For the time left: the trials finished before this view, and the time spent in all others.
  const int64_t finished_before_;
  double trial_seconds_ = 0;
};

// The best trial's settings and metrics, in full, and the front if there is one.
std::string FormatBest(const v1::ExperimentStatus& status);

// Whether it failed because no node could hold a trial.
bool FoundNoNode(const v1::ExperimentStatus& status);

// Whether it is worth resuming.
bool HasWorkLeft(const v1::ExperimentStatus& status);

}  // namespace covey
