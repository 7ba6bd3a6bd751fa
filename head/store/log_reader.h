#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "covey/v1/experiments.pb.h"
#include "head/store/experiment_reader.h"

namespace covey::head {

// Reads an experiment's logs by trial and attempt, and can follow them as they grow. It blocks.
class LogReader {
 public:
  // `experiment` must outlive this.
  LogReader(ExperimentReader& experiment, std::optional<int64_t> only_trial)
      : experiment_(experiment), only_trial_(only_trial) {}

  // About a megabyte more. Empty once all that there is for now has been read: a later call gives
  // what has been added since.
  absl::StatusOr<std::vector<v1::LogChunk>> Read();

  // Whether the one trial that was asked for has finished, and its logs have all been read.
  bool AtEnd() const {
    return only_trial_ && next_trial_ > 1 && queue_.empty() && unfinished_.empty();
  }

 private:
  struct Cursor {
    int64_t trial = 0;
    int attempt = 1;
    int64_t offset = 0;

    // As of when the trial's row was last read. A log is written before the row that tells of it.
    int attempts = 0;
    bool finished = false;
  };

  absl::Status Revisit();
  absl::Status QueueNewTrials();
  absl::StatusOr<std::string> ReadAt(const Cursor& cursor) const;

  ExperimentReader& experiment_;
  const std::optional<int64_t> only_trial_;
  int64_t next_trial_ = 1;
  std::deque<Cursor> queue_;
  std::vector<Cursor> unfinished_;
  bool caught_up_ = false;
};

}  // namespace covey::head
