#pragma once

#include <cstdint>
#include <map>

#include "covey/internal/store.pb.h"
#include "head/tune/tally.h"

namespace covey::head {

// All that an experiment's folder says of it, with the finished trials summed up. A head that reads
// it back stands where the last one stood.
struct ExperimentState {
  // As just submitted.
  explicit ExperimentState(internal::ExperimentRecord submitted);

  // Takes in one stored trial. Call it for each, in order of id.
  void Load(internal::TrialRecord trial);

  // Whether it has points left that it may run.
  bool CanResume() const;

  // Makes it run again. Trials that were running, or that found no node, become pending.
  void Reopen();

  // All but the id, the folder and the wait reason. Paths are relative.
  v1::ExperimentStatus Describe() const;

  const v1::Experiment& spec() const { return record.experiment(); }

  internal::ExperimentRecord record;
  internal::ExperimentProgress progress;

  // By id. Every trial is either here or in the tally.
  std::map<int64_t, internal::TrialRecord> unfinished;
  Tally tally;

  int64_t last_trial = 0;
  uint64_t search_position = 0;
};

// Forgets what the latest attempt reported, or why it failed.
void MakePending(v1::Trial& trial);

bool HasEnded(v1::ExperimentStatus::State state);

}  // namespace covey::head
