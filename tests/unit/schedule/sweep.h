#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "head/schedule/trial_scheduler.h"

namespace covey::head {

// A small experiment engine around a scheduler. The running trials take turns at making one step.
// Trial N starts with the parameter "rate" at N, and each step adds its rate to its weight.
class Sweep : public TrialScheduler::Trials {
 public:
  struct Script {
    // Fields of the experiment, which minimizes "loss" unless these say otherwise.
    std::string experiment;
    int trials = 4;
    size_t slots = 1;

    // A trial that comes this far succeeds.
    int64_t steps = 10;
    std::function<double(int64_t id, int64_t step, double weight)> loss;

    // 0 for never.
    int64_t saves_every = 1;

    // Ids and steps. A trial fails instead of making such a step, once.
    std::set<std::pair<int64_t, int64_t>> crashes;

    // There is a next point only once all trials so far have ended.
    bool searcher_waits_after_each = false;

    // After every event, the scheduler is replaced by one that has only its notes.
    bool forgets = false;
  };

  explicit Sweep(Script script);
  virtual ~Sweep() = default;

  // Until every trial has finished.
  Sweep& Run();
  Sweep& RetryFailed();

  const v1::Trial& trial(int64_t id) const { return trials_.at(id); }
  double weight(int64_t id) const { return weights_.at(id); }

  // The last step of each trial, in order of id.
  std::vector<int64_t> LastSteps() const;
  int64_t steps_made() const { return steps_made_; }

  std::vector<TrialScheduler::Order> Orders(TrialScheduler::Order::Kind kind) const;

  // Every check and order, as text.
  const std::vector<std::string>& trace() const { return trace_; }

  const v1::Trial* Find(int64_t id) const override;
  bool OthersWait() const override { return CanAdd() || !pending_.empty(); }
  bool MoreMayCome() const override { return std::cmp_less(trials_.size(), script_.trials); }

 private:
  bool CanAdd() const;
  void FillSlots();
  void Step(v1::Trial& trial);
  void Apply(const TrialScheduler::Order& order);
  void Move(v1::Trial& trial, v1::Trial::State state);

  // Follows each call of the scheduler.
  void Commit();

  Script script_;
  v1::Experiment experiment_;
  std::unique_ptr<TrialScheduler> scheduler_;
  std::map<int64_t, v1::Trial> trials_;
  std::map<int64_t, double> weights_;
  std::map<int64_t, std::string> notes_;
  std::deque<int64_t> running_;
  std::deque<int64_t> pending_;
  std::deque<int64_t> just_finished_;
  std::vector<TrialScheduler::Order> orders_;
  std::vector<std::string> trace_;
  int64_t steps_made_ = 0;
};

}  // namespace covey::head
