// A trial's checkpoints: which it has, and what the store must do about them. A checkpoint is in
// place before the commit that records it, and is deleted only after the one that drops it.

#pragma once

#include "common/ids.h"
#include "covey/internal/store.pb.h"

namespace covey::head {

// Takes in the checkpoint that came with `report`, and sets the report's path. The trial has the
// report's metrics already.
void CommitCheckpoint(const v1::CheckpointRules& rules, internal::TrialRecord& record,
                      v1::Report& report, internal::ExperimentWrite& write);

// Deletes again all that the trial has dropped, since a head may not have lived to.
void RemoveDroppedCheckpoints(const internal::TrialRecord& record,
                              internal::ExperimentWrite& write);

// Gives the trial a copy of another's as its latest. So the other may be dropped at any later time.
void CopyCheckpoint(const v1::CheckpointRules& rules, const v1::Report& original,
                    internal::TrialRecord& record, internal::ExperimentWrite& write);

}  // namespace covey::head
