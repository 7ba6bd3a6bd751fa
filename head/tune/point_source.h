#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "head/tune/context.h"
#include "head/tune/experiment_state.h"

namespace covey::head {

// Gets an experiment's points from its searcher, one at a time. A searcher that learns is asked on
// another thread, through TuneContext::searches, so its point comes later.
class PointSource {
 public:
  // Tells the searcher of the trials in `state`. Both must outlive this.
  PointSource(TuneContext& context, std::string folder, ExperimentState& state);

  // Sees to it that there is a next point, or will be. Does nothing if there is one.
  void Want();
  void OnSuggested(uint64_t ticket, Suggestion suggestion);

  // Chosen, and recorded only once it becomes a trial.
  const Suggestion* next() const { return next_ ? &*next_ : nullptr; }
  Suggestion Take();

  // A point is better for every result that it was chosen with. So if the next is older than the
  // latest result, this forgets it and returns true.
  bool DropIfStale();

  // Call when a trial is new, and when it has finished.
  void Observe(const internal::TrialRecord& record);

  // There will be no more points.
  void End();
  bool ended() const;

  // The searcher is at work, or has no point until another trial has finished.
  bool is_thinking() const { return ticket_ != 0; }
  bool needs_a_result() const { return needs_a_result_; }

  bool learns() const { return learns_; }

 private:
  Observation ObservationOf(const internal::TrialRecord& record) const;
  void Accept(Suggestion suggestion);

  TuneContext& context_;
  const std::string folder_;
  ExperimentState& state_;
  const bool learns_;
  const std::vector<v1::Objective> objectives_;

  // While a job is out, it is that job's.
  const std::shared_ptr<Searcher> searcher_;
  uint64_t ticket_ = 0;

  // What the searcher has yet to hear, and whether a result is among that.
  std::vector<Observation> news_;
  bool has_new_result_ = false;

  std::optional<Suggestion> next_;
  bool is_stale_ = false;
  bool needs_a_result_ = false;
};

}  // namespace covey::head
