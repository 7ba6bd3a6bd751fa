// How an attempt's output and reports become part of its trial.

#pragma once

#include <string>

#include "covey/internal/store.pb.h"

namespace covey::head {

// Makes the trial stand at its checkpoint, or at its beginning, for the attempt that it has just
// got.
void Rewind(internal::TrialRecord& record);

// See TrialRecord.standing: notes the trial's own, or its donor's at its latest checkpoint.
void KeepStanding(internal::TrialRecord& record);
void BorrowStanding(const v1::Trial& donor, internal::TrialRecord& record);

// For a trial that finishes in `state` with a standing, so that it is ranked by no less than it has
// shown, and never under parameters that have not run.
void FallBackOnStanding(v1::Trial::State state, internal::TrialRecord& record);

// Appends to the attempt's log.
void TakeLog(const std::string& log, internal::TrialRecord& record,
             internal::ExperimentWrite& write);

// Fills in what the worker does not know of the report. True if it is a step.
bool Stamp(const v1::Experiment& experiment, internal::TrialRecord& record, v1::Report& report);

// Folds a stamped report into the values that count.
void ApplyReport(const v1::Experiment& experiment, const std::vector<std::string>& judged,
                 const v1::Report& report, v1::Trial& trial);

// Drops the metrics that the experiment did not ask for.
void KeepDeclaredMetrics(const v1::Experiment& experiment, const std::vector<std::string>& judged,
                         v1::Trial& trial);

}  // namespace covey::head
