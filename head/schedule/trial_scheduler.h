#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/btree_set.h>

#include "covey/v1/experiment.pb.h"
#include "covey/v1/trial.pb.h"

namespace covey::head {

// Decides from their reports which trials of one experiment go on: see covey.v1.Scheduler. It does
// no I/O, and is seeded. A call takes time that grows no faster than the logarithm of the number of
// trials, where the method allows. Not thread-safe.
//
// All that it knows is in its notes, each of which is stored with its trial: one that is restored
// from them decides as the old one would have.
class TrialScheduler {
 public:
  // What it may ask of the experiment.
  class Trials {
   public:
    // Null once it has finished or met a stopping rule, which its clone would run past. During
    // OnReport, the trial has that report's checkpoint already.
    virtual const v1::Trial* Find(int64_t id) const = 0;

    // A trial that could run now, or a new point, waits for room.
    virtual bool OthersWait() const = 0;

    // There may be more trials than it has been told of.
    virtual bool MoreMayCome() const = 0;

   protected:
    ~Trials() = default;
  };

  // After one of these, it hears no more reports of the trial's present attempt. An order for a
  // trial that has finished is ignored.
  struct Order {
    enum class Kind {
      // It has run for as long as any trial is to, and has succeeded.
      kComplete,
      kStop,
      // Until kResume, kClone or the end. It then goes on from its latest checkpoint, or from the
      // beginning, so its time may go back.
      kPause,
      kResume,
      // It pauses, and is resumed without an order once the others have had their turn.
      kYield,
      // It runs again from `donor`'s latest checkpoint, whose time it takes, with `parameters`.
      // `donor` has a checkpoint and has not finished.
      kClone,
    };

    Kind kind;
    int64_t trial = 0;

    // Reads on from "trial 4 ": "was stopped at step 4, since its loss of 0.9 was not in the best
    // 25%".
    std::string reason;

    int64_t donor = 0;
    v1::Point parameters;
    std::vector<std::string> to_resample;
  };

  // When it next has something to decide about a trial. A function waits at that report.
  struct Check {
    double time = 0;
    bool wants_checkpoint = false;
  };

  virtual ~TrialScheduler() = default;

  // Before all else, for each stored trial in order of id, finished or not.
  virtual void Restore(const v1::Trial& trial, const std::string& note) = 0;

  // A new trial, before it first runs; or a failed one that is to run again.
  virtual void OnAdded(const v1::Trial& trial) = 0;

  // Each report that has the clock, in order. `loss` is the objective, negated if that is
  // maximized, and NaN if it is missing. A command does not wait at its checks, and one report may
  // pass several.
  virtual void OnReport(const v1::Trial& trial, double time, double loss) = 0;

  virtual void OnFinished(const v1::Trial& trial) = 0;

  // No trial runs or waits for room, and none can be added now: there are no more points, or the
  // searcher waits for a result. If any trial is paused, this must give an order for at least one.
  virtual void OnIdle() = 0;

  // For a trial that is about to start, or has just reported. A function's reports before this time
  // reach OnReport too, but later.
  virtual std::optional<Check> NextCheck(const v1::Trial& trial) const = 0;

  // At most about 2 KiB. Asked for a trial that `TakeChanged` names, and just after OnFinished. The
  // note of a finished trial never changes.
  virtual std::string Note(int64_t id) const = 0;

  std::vector<Order> TakeOrders() { return std::exchange(orders_, {}); }
  absl::btree_set<int64_t> TakeChanged() { return std::exchange(changed_, {}); }

 protected:
  void Give(Order order) { orders_.push_back(std::move(order)); }
  void MarkChanged(int64_t id) { changed_.insert(id); }

 private:
  std::vector<Order> orders_;
  absl::btree_set<int64_t> changed_;
};

// Null if the experiment has none. `experiment` must have come from CompleteExperiment, which fills
// in the scheduler's clock, objective and defaults. `trials` must outlive the result.
std::unique_ptr<TrialScheduler> MakeTrialScheduler(const v1::Experiment& experiment,
                                                   const TrialScheduler::Trials& trials);

}  // namespace covey::head
