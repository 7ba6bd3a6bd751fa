#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include "head/store/experiment_reader.h"
#include "head/web/trial_columns.h"

namespace covey::head {

// Gives any number of clients one experiment's trials, and then only what has changed. It needs no
// word from the head that runs the experiment: a trial that has succeeded or was stopped never
// changes, so it reads the others again and compares. It blocks, and is not thread-safe.
class TrialFeed {
 public:
  struct Page {
    // A TrialTable of dashboard/src/api_types.ts.
    std::string json;
    std::string cursor;
    bool more = false;
  };

  // With a cursor that is empty or not its own, it starts from the first trial.
  absl::StatusOr<Page> Read(ExperimentReader& reader, absl::string_view cursor);

 private:
  // A client has the trials up to `last_id`, with their changes up to `version`.
  struct Cursor {
    int64_t last_id = 0;
    int64_t version = 0;

    // It is in the middle of a series of pages, for which one look for changes is enough.
    bool catching_up = false;
  };

  struct Watched {
    size_t fingerprint = 0;

    // Of its last change, or 0.
    int64_t version = 0;
  };

  absl::Status StartAnewIfReplaced(ExperimentReader& reader);
  std::optional<Cursor> Decode(absl::string_view text) const;
  absl::Status FindChanges(ExperimentReader& reader);
  absl::Status AddChanged(ExperimentReader& reader, Cursor& cursor, TrialColumns& columns) const;
  absl::Status AddUnseen(ExperimentReader& reader, Cursor& cursor, TrialColumns& columns);

  // Random, and in every cursor.
  std::string epoch_;
  absl::Time submit_time_;
  ShownMetrics metrics_;

  // The highest id that any client has been given, and those up to it that may change.
  int64_t last_id_ = 0;
  std::map<int64_t, Watched> watched_;

  // Each trial that has changed, by the version of its last change.
  std::map<int64_t, int64_t> changes_;
  int64_t version_ = 0;
};

}  // namespace covey::head
