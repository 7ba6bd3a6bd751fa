#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "covey/internal/store.pb.h"

namespace covey::head {

// What is known of an experiment's finished trials, in memory that does not grow with their number,
// but for the front.
class Tally {
 public:
  explicit Tally(const v1::Experiment& experiment);

  // Each finished trial once, in any order.
  void Add(const internal::TrialRecord& record);

  int64_t succeeded() const { return counts_.succeeded(); }
  int64_t failed() const { return counts_.failed(); }
  int64_t finished() const { return succeeded() + failed() + counts_.stopped(); }

  // Some trial has failed, and none has a result.
  bool HasOnlyFailures() const { return failed() > 0 && !has_result_; }

  bool has_checkpoint() const { return has_checkpoint_; }

  // The best trial, if it meets the objective's goal.
  const v1::Trial* AtGoal() const;

  // Sets the objectives, the counts of finished trials, the best trial, the front and the failures.
  void Describe(v1::ExperimentStatus& status) const;

 private:
  struct Group {
    int64_t first_order = 0;
    v1::FailureGroup failures;
  };

  struct Contender {
    int64_t id = 0;
    std::vector<double> losses;
  };

  void AddFailure(const internal::TrialRecord& record);
  void AddToFront(Contender added);

  std::vector<v1::Objective> objectives_;
  v1::TrialCounts counts_;
  bool has_result_ = false;
  bool has_checkpoint_ = false;
  std::optional<v1::Trial> best_;
  double best_loss_ = 0;
  std::vector<Contender> front_;
  absl::flat_hash_map<std::string, Group> groups_;
};

bool IsFinished(const v1::Trial& trial);

// It has finished, and its metrics count.
bool IsRanked(const internal::TrialRecord& record);

// The trial without what may be large and is of no use in a status.
v1::Trial Summary(const v1::Trial& trial);

}  // namespace covey::head
