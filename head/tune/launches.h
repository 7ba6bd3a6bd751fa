#pragma once

#include <optional>
#include <string>

#include "covey/internal/store.pb.h"
#include "head/schedule/trial_scheduler.h"
#include "head/spec/command_template.h"
#include "head/tune/berths.h"

namespace covey::head {

// What the workers are told of one experiment's attempts.
class Launches {
 public:
  // `record` must outlive this.
  Launches(const internal::ExperimentRecord& record, const std::string& folder);

  // For the trial's present attempt. `check` is its scheduler's next.
  internal::Launch LaunchFor(const internal::TrialRecord& record, const Needs& needs,
                             const std::optional<TrialScheduler::Check>& check) const;
  internal::Directive DirectiveFor(const internal::TrialRecord& record,
                                   const std::optional<TrialScheduler::Check>& check) const;

  // See Farewell.
  internal::Launch FarewellLaunch() const;

  // Whether an attempt that timed out did so for `stop_at`, which is no failure.
  bool HasStopTime(const internal::AttemptRecord& attempt) const;

 private:
  std::optional<Duration> StopTime(const internal::AttemptRecord& attempt) const;
  std::string HostingFor(const internal::TrialRecord& record, const Needs& needs,
                         internal::Directive directive) const;

  const internal::ExperimentRecord& record_;
  const v1::Experiment& spec_;
  const CommandTemplate command_;
  const uint64_t reuse_key_;

  // What is the same for every attempt.
  internal::Launch launch_;
  internal::Directive directive_;
};

}  // namespace covey::head
