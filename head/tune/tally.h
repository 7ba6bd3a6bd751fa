#pragma once

#include <optional>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "covey/internal/store.pb.h"

namespace covey::head {

// What is known of an experiment's finished trials, in memory that does not grow with their number.
class Tally {
 public:
  explicit Tally(v1::Objective objective) : objective_(std::move(objective)) {}

  // Each finished trial once, in any order.
  void Add(const internal::TrialRecord& record);

  int64_t succeeded() const { return counts_.succeeded(); }
  int64_t failed() const { return counts_.failed(); }
  int64_t finished() const { return succeeded() + failed() + counts_.stopped(); }

  // The best trial, if it meets the objective's goal.
  const v1::Trial* AtGoal() const;

  // Sets the objective, the counts of finished trials, the best trial and the failures.
  void Describe(v1::ExperimentStatus& status) const;

 private:
  struct Group {
    int64_t first_order = 0;
    v1::FailureGroup failures;
  };

  // Higher is better.
  double Score(double value) const { return objective_.has_maximize() ? value : -value; }
  double Score(const v1::Trial& trial) const;
  void AddFailure(const internal::TrialRecord& record);

  v1::Objective objective_;
  v1::TrialCounts counts_;
  std::optional<v1::Trial> best_;
  absl::flat_hash_map<std::string, Group> groups_;
};

bool IsFinished(const v1::Trial& trial);

}  // namespace covey::head
