// The median stopping rule (Golovin et al., KDD 2017).
//
// To compare a trial with every other at any time would take all their reports. So trials are
// compared at *marks*, 16 for each doubling of time, which include every whole number up to 32.
// Each mark has the median of the means with which trials came to it.

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "head/schedule/noting_scheduler.h"
#include "head/schedule/running_quantile.h"
#include "head/schedule/schedulers.h"

namespace covey::head {
namespace {

// A mark is the exponent and the first four bits of a time.
constexpr int kBitsBelowMark = 48;
constexpr double kFirstMarkTime = 0x1p-10;
constexpr double kLastMarkTime = 0x1p40;

// Keeps a note under 2 KiB, and is enough for 20,000 steps. A trial's last mean stands from then
// on.
constexpr int kMostMeans = 180;

uint32_t MarkAt(double time) {
  return std::bit_cast<uint64_t>(std::clamp(time, kFirstMarkTime, kLastMarkTime)) >> kBitsBelowMark;
}

double TimeOfMark(uint32_t mark) { return std::bit_cast<double>(uint64_t{mark} << kBitsBelowMark); }

class MedianRule : public NotingScheduler<internal::MedianNote> {
 public:
  MedianRule(const v1::Experiment& experiment, const Trials& trials)
      : NotingScheduler(experiment.scheduler()),
        settings_(experiment.scheduler().median()),
        trials_(trials) {}

  void OnIdle() override {
    for (const int64_t id : std::exchange(paused_, {})) {
      RecordOf(id).set_standing(Record::SPARED);
      MarkChanged(id);
      Tell(id, Order::Kind::kResume);
    }
  }

 private:
  using Record = internal::MedianNote;

  void Recall(int64_t id, bool finished, const Record& note) override {
    if (!finished && note.standing() == Record::PAUSED) paused_.insert(id);
    const int count = std::min(note.marks_size(), note.means_size());
    for (int i = 0; i < count; ++i) {
      Enter(note.marks(i), i + 1 < count ? note.marks(i + 1) : note.next_mark(), note.means(i));
    }
  }

  void Admit(int64_t /*id*/, bool /*is_new*/, Record& note) override {
    if (note.standing() == Record::PAUSED) note.set_standing(Record::SPARED);
  }

  void Judge(const v1::Trial& trial, double time, double loss, Record& note) override {
    // After a retry it comes over the same ground again.
    if (note.standing() != Record::JUDGED || (note.has_time() && time < note.time())) return;
    MarkChanged(trial.id());
    note.set_time(time);
    note.set_best(std::min(loss, note.has_best() ? note.best() : kRanksLast));
    if (time < settings_.grace_period()) return;
    if (loss != kRanksLast) AddToMean(loss, *note.mutable_running());

    const uint32_t mark = MarkAt(time);
    if (mark < note.next_mark()) return;
    Decide(trial, mark, note);
    if (!note.means().empty()) Enter(note.next_mark(), mark, *note.means().rbegin());
    if (note.has_running() && note.means_size() < kMostMeans) {
      note.add_marks(mark);
      note.add_means(note.running().mean());
    }
    if (!note.means().empty()) Enter(mark, mark + 1, *note.means().rbegin());
    note.set_next_mark(mark + 1);
  }

  // Before the trial is entered at `mark`.
  void Decide(const v1::Trial& trial, uint32_t mark, Record& note) {
    const std::string time = wording().Time(note.time());
    const RunningQuantile* others = EnoughAt(mark);
    if (others == nullptr) {
      const auto step = note.has_yield_step() ? std::optional(note.yield_step()) : std::nullopt;
      if (MayYield(note.time(), note) && HasSavedSince(trial, step)) {
        note.set_yield_time(note.time());
        note.set_yield_step(trial.checkpoint().step());
        Tell(trial.id(), Order::Kind::kYield,
             absl::StrCat("makes room at ", time, ", since too few trials have come that far"));
      }
      return;
    }
    if (note.best() <= others->Get()) return;
    const std::string why = wording().Judgement(
        "best ", note.best(), "was worse than the median of " + wording().Value(others->Get()));
    if (settings_.pauses()) {
      note.set_standing(Record::PAUSED);
      paused_.insert(trial.id());
      Tell(trial.id(), Order::Kind::kPause, absl::StrCat("was paused at ", time, ", since ", why));
    } else {
      Tell(trial.id(), Order::Kind::kStop, absl::StrCat("was stopped at ", time, ", since ", why));
    }
  }

  void Dismiss(const v1::Trial& trial, Record& /*note*/) override { paused_.erase(trial.id()); }

  std::optional<Check> CheckAfter(const Record& note) const override {
    if (note.standing() != Record::JUDGED || note.next_mark() > MarkAt(kLastMarkTime)) {
      return std::nullopt;
    }
    const double time = std::max(settings_.grace_period(), TimeOfMark(note.next_mark()));
    const bool may_yield = MayYield(time, note) && EnoughAt(MarkAt(time)) == nullptr;
    return Check{.time = time, .wants_checkpoint = settings_.pauses() || may_yield};
  }

  // Each time costs a restart, so it is done only for those who ask.
  bool MayYield(double time, const Record& note) const {
    return settings_.min_time_slice() > 0 &&
           time - note.yield_time() >= settings_.min_time_slice() && trials_.OthersWait();
  }

  const RunningQuantile* EnoughAt(uint32_t mark) const {
    const auto found = medians_.find(mark);
    const bool enough = found != medians_.end() &&
                        std::cmp_greater_equal(found->second.size(), settings_.min_trials());
    return enough ? &found->second : nullptr;
  }

  void Enter(uint32_t first, uint32_t end, double mean) {
    end = std::min(end, MarkAt(kLastMarkTime) + 1);
    for (uint32_t mark = first; mark < end; ++mark) {
      medians_.try_emplace(mark, 0.5).first->second.Add(mean);
    }
  }

  v1::Scheduler::Median settings_;
  const Trials& trials_;
  absl::flat_hash_map<uint32_t, RunningQuantile> medians_;
  std::set<int64_t> paused_;
};

}  // namespace

std::unique_ptr<TrialScheduler> MakeMedianRule(const v1::Experiment& experiment,
                                               const TrialScheduler::Trials& trials) {
  return std::make_unique<MedianRule>(experiment, trials);
}

}  // namespace covey::head
