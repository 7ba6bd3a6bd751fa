// What Katib calls "medianstop".

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "head/schedule/noting_scheduler.h"
#include "head/schedule/schedulers.h"

namespace covey::head {
namespace {

class MeanRule : public NotingScheduler<internal::MeanNote> {
 public:
  explicit MeanRule(const v1::Experiment& experiment)
      : NotingScheduler(experiment.scheduler()), settings_(experiment.scheduler().mean()) {}

 private:
  using Record = internal::MeanNote;

  void Recall(int64_t /*id*/, bool /*finished*/, const Record& note) override {
    if (note.pool().count() > pool_.count()) pool_ = note.pool();
  }

  void Admit(int64_t /*id*/, bool is_new, Record& note) override {
    if (is_new && pool_.count() >= settings_.min_trials()) note.set_cutoff(pool_.mean());
  }

  void Judge(const v1::Trial& trial, double time, double loss, Record& note) override {
    // After a retry it comes over the same ground again.
    if (time <= note.time() || note.time() >= settings_.step()) return;
    MarkChanged(trial.id());
    note.set_time(time);
    note.set_best(std::min(loss, note.has_best() ? note.best() : kRanksLast));
    if (loss != kRanksLast) AddToMean(loss, *note.mutable_running());
    if (time < settings_.step() || !note.has_cutoff() || note.best() <= note.cutoff()) return;
    const std::string verdict = "was worse than the mean of " + wording().Value(note.cutoff());
    Tell(trial.id(), Order::Kind::kStop,
         absl::StrCat("was stopped at ", wording().Time(time), ", since ",
                      wording().Judgement("best ", note.best(), verdict)));
  }

  // The note has the pool itself, since a mean that was taken in another order could differ.
  void Dismiss(const v1::Trial& trial, Record& note) override {
    if (trial.state() != v1::Trial::SUCCEEDED || !note.has_running()) return;
    AddToMean(note.running().mean(), pool_);
    *note.mutable_pool() = pool_;
  }

  std::optional<Check> CheckAfter(const Record& note) const override {
    if (!note.has_cutoff() || note.time() >= settings_.step()) return std::nullopt;
    return Check{static_cast<double>(settings_.step())};
  }

  v1::Scheduler::Mean settings_;
  internal::RunningMean pool_;
};

}  // namespace

std::unique_ptr<TrialScheduler> MakeMeanRule(const v1::Experiment& experiment) {
  return std::make_unique<MeanRule>(experiment);
}

}  // namespace covey::head
