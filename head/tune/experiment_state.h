#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "common/status.h"
#include "covey/internal/store.pb.h"
#include "covey/v1/experiments.pb.h"
#include "head/tune/tally.h"

namespace covey::head {

// All that an experiment's folder says of it, with the finished trials summed up. A head that reads
// it back stands where the last one stood.
struct ExperimentState {
  // What it is loaded for, which tells whether the finished trials are needed.
  enum class Purpose { kToDescribe, kToGoOn, kToResume };

  // As just submitted, or before its trials are loaded.
  explicit ExperimentState(internal::ExperimentRecord submitted,
                           Purpose purpose = Purpose::kToGoOn);

  // Takes in one stored trial. Call it for each, in order of id.
  void Load(internal::TrialRecord trial);

  // Makes it run again, as changed by the request, and with `program` if it runs a function. False
  // if nothing would be left to run. Unless the result is true, it is of no more use. It may take
  // long, and does no I/O.
  absl::StatusOr<bool> Resume(const v1::ResumeRequest& request,
                              const internal::TrialProgram* program);

  // Trials that were running, or that found no node, become pending.
  void Reopen();

  // Calls `use` for the past trials and the unfinished ones, in order of id. A past one lasts only
  // for its call.
  void ForEachTrial(absl::FunctionRef<void(const internal::TrialRecord&)> use) const;
  void ForgetPast();

  // All but the id, the folder and the wait reason. Paths are relative.
  v1::ExperimentStatus Describe() const;

  const v1::Experiment& spec() const { return record.experiment(); }

  internal::ExperimentRecord record;
  bool record_changed = false;
  internal::ExperimentProgress progress;

  // By id. Every trial is either here or in the tally.
  std::map<int64_t, internal::TrialRecord> unfinished;
  Tally tally;

  // Removes the checkpoints that the last head dropped, and may not have lived to delete.
  internal::ExperimentWrite litter;

  // From a resume: failed trials that run again, and unfinished ones that are to be stopped.
  std::vector<int64_t> revived;
  std::vector<int64_t> dropped;

  int64_t last_trial = 0;
  int64_t last_finish_order = 0;
  uint64_t search_position = 0;

 private:
  absl::Status Change(const v1::ResumeRequest& request);

  // Takes the trials that are to run again out of the past, and tallies the rest anew.
  void Revive(v1::ResumeRequest::Failed wish);

  Purpose purpose_;

  // The finished trials by id, if the purpose needs them, until the experiment has started. They
  // are serialized, which takes a sixth of the memory.
  bool keeps_past_;
  std::vector<std::string> past_;
};

// Forgets why the latest attempt failed, and what a command reported if it is to start anew.
void MakePending(v1::Trial& trial);

bool HasEnded(v1::ExperimentStatus::State state);

}  // namespace covey::head
