// An experiment's journal: its reports and its trials' changes of state, in the order of their
// commits, with ids that count from 1. A row is never changed.
//
// Each entry of reports names the one before it of the same trial, and the trial's row names its
// last. An index would do the same, but a commit would then dirty a page of it for each trial.
//
// All of this blocks, and needs a database that has a journal.

#pragma once

#include <vector>

#include "covey/internal/store.pb.h"
#include "head/store/sqlite.h"

namespace covey::head {

using JournalEntry = internal::ExperimentWrite::Entry;

// A folder of format 1 has none until a head takes it up.
inline bool HasJournal(const Database& database) { return database.format() >= 2; }

// The id of the last entry, or 0.
absl::StatusOr<int64_t> JournalEnd(Database& database);

// The id of a trial's last entry of reports, or 0.
absl::StatusOr<int64_t> LastEntry(Database& database, int64_t trial);

absl::Status AppendEntry(Database& database, int64_t id, int64_t previous,
                         const JournalEntry& entry);

absl::Status ReadEntry(Database& database, int64_t id, JournalEntry& entry);

struct ChainLink {
  int64_t id;
  size_t bytes;
};

// The entries that lead up to and include `last`, oldest first, leaving out `after` and all before.
absl::StatusOr<std::vector<ChainLink>> ReadChain(Database& database, int64_t after, int64_t last);

}  // namespace covey::head
