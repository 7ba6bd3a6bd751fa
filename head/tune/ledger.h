#pragma once

#include <cstdint>
#include <string>

#include <absl/container/btree_set.h>

#include "head/tune/experiment_state.h"

namespace covey::head {

// The changes to one experiment's state, from when they are made until they are given to the store.
class Ledger {
 public:
  using Record = internal::TrialRecord;

  // All that is unfinished in `state`, which must outlive this, counts as changed.
  explicit Ledger(ExperimentState& state);

  // For an unfinished trial. Records do not move in memory.
  const Record* Find(int64_t id) const;
  Record& Change(int64_t id);

  // The next trial, pending, with its default names.
  Record& Add();

  // Tells a client that listens of the trial's new state.
  void Announce(const Record& record);

  // Counts the trial as finished, which it must show, and destroys `record`.
  void Retire(Record& record, absl::FunctionRef<void(const Record&)> last_look);

  void ChangeProgress() { progress_changed_ = true; }

  // For what is only ever added: output, reports and work on checkpoints.
  internal::ExperimentWrite& write() { return write_; }

  // Adds to `batch` all that has changed since the last call.
  void TakeWrites(const std::string& folder, internal::StoreBatch& batch);

 private:
  ExperimentState& state_;

  // Finished trials are in `write_`; unfinished ones, which may change many times in one step,
  // here.
  internal::ExperimentWrite write_;
  absl::btree_set<int64_t> changed_;
  bool progress_changed_ = true;
};

// See covey.v1.Function.
std::string TrialKey(const v1::Function& function, int64_t id);

}  // namespace covey::head
