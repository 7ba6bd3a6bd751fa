// Asynchronous successive halving (Li et al., MLSys 2020), in the form that only ever stops trials.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "head/optimize/sampling.h"
#include "head/schedule/noting_scheduler.h"
#include "head/schedule/running_quantile.h"
#include "head/schedule/schedulers.h"

namespace covey::head {
namespace {

// Keeps a note under 2 KiB. With the smallest factor, the last is at 10^8 times the first.
constexpr size_t kMostRungs = 200;

class Asha : public NotingScheduler<internal::AshaNote> {
 public:
  explicit Asha(const v1::Experiment& experiment)
      : NotingScheduler(experiment.scheduler()),
        settings_(experiment.scheduler().asha()),
        seed_(experiment.seed()) {
    for (double time = settings_.grace_period();
         time < MaxTime() && rung_times_.size() < kMostRungs;
         time *= settings_.reduction_factor()) {
      rung_times_.push_back(time);
    }
  }

 private:
  void Recall(int64_t /*id*/, bool /*finished*/, const internal::AshaNote& note) override {
    for (int i = 0; i < std::min(note.rungs_size(), note.losses_size()); ++i) {
      Entries(note.bracket(), note.rungs(i)).Add(note.losses(i));
    }
  }

  // Bracket b skips the first b rungs, and gets e times the trials of the next.
  void Admit(int64_t id, bool is_new, internal::AshaNote& note) override {
    if (!is_new) return;
    const double total = 1 - std::exp(-settings_.brackets());
    const double drawn = -std::log1p(-total * Random(~seed_, id).Uniform());
    note.set_bracket(std::min(static_cast<int>(drawn), settings_.brackets() - 1));
    note.set_next_rung(note.bracket());
  }

  void Judge(const v1::Trial& trial, double time, double loss, internal::AshaNote& note) override {
    if (time >= MaxTime()) {
      if (!settings_.finishes()) {
        Tell(trial.id(), Order::Kind::kComplete, "reached " + wording().Time(MaxTime()));
      } else if (note.next_rung() < rung_times_.size()) {
        note.set_next_rung(rung_times_.size());
        MarkChanged(trial.id());
      }
      return;
    }
    // Only the highest rung that it has reached counts: it has no value for those that it skipped.
    const size_t reached = std::ranges::upper_bound(rung_times_, time) - rung_times_.begin();
    if (reached <= note.next_rung()) return;
    note.set_next_rung(reached);
    MarkChanged(trial.id());

    RunningQuantile& entries = Entries(note.bracket(), reached - 1);
    if (entries.size() > 0 && loss > entries.Get()) {
      const std::string verdict =
          absl::StrFormat("was not in the best %.3g%%", 100 / settings_.reduction_factor());
      Tell(trial.id(), Order::Kind::kStop,
           absl::StrCat("was stopped at ", wording().Time(time), ", since ",
                        wording().Judgement("", loss, verdict)));
    }
    if (loss == kRanksLast) return;
    entries.Add(loss);
    note.add_rungs(reached - 1);
    note.add_losses(loss);
  }

  std::optional<Check> CheckAfter(const internal::AshaNote& note) const override {
    if (note.next_rung() < rung_times_.size()) return Check{rung_times_[note.next_rung()]};
    if (!settings_.has_max_time() || settings_.finishes()) return std::nullopt;
    return Check{settings_.max_time()};
  }

  double MaxTime() const { return settings_.has_max_time() ? settings_.max_time() : HUGE_VAL; }

  RunningQuantile& Entries(uint32_t bracket, uint32_t rung) {
    return entries_.try_emplace({bracket, rung}, 1 / settings_.reduction_factor()).first->second;
  }

  v1::Scheduler::Asha settings_;
  uint64_t seed_;
  std::vector<double> rung_times_;

  // The losses of all that came to each rung of each bracket.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, RunningQuantile> entries_;
};

}  // namespace

std::unique_ptr<TrialScheduler> MakeAsha(const v1::Experiment& experiment) {
  return std::make_unique<Asha>(experiment);
}

}  // namespace covey::head
