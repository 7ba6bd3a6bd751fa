#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <absl/strings/str_cat.h>

#include "head/schedule/noting_scheduler.h"
#include "head/schedule/schedulers.h"
#include "head/search/halving.h"

namespace covey::head {
namespace {

// New trials fill one bracket after another, each round from the one with no cut to the one with
// the most. A bracket makes its cut once every member has come to the rung or has ended, and no
// more will join: it is full, or there are no more trials to be had.
class HyperBand : public NotingScheduler<internal::HyperBandNote> {
 public:
  HyperBand(const v1::Experiment& experiment, const Trials& trials)
      : NotingScheduler(experiment.scheduler()),
        settings_(experiment.scheduler().hyperband()),
        halving_(settings_.max_time(), settings_.reduction_factor()),
        trials_(trials) {}

  void OnIdle() override {
    for (auto& [number, bracket] : brackets_) Cut(number, bracket, /*running=*/0);
  }

 private:
  using Record = internal::HyperBandNote;

  struct Bracket {
    int64_t members = 0;
    int cuts_made = 0;

    // Those that are on their way to the rung, and the losses and ids of those that are there.
    std::set<int64_t> climbing;
    std::set<std::pair<double, int64_t>> waiting;
  };

  void Recall(int64_t id, bool finished, const Record& note) override {
    Bracket& bracket = brackets_[note.bracket()];
    ++bracket.members;
    bracket.cuts_made = std::max(bracket.cuts_made, static_cast<int>(note.cuts()));
    if (finished) return;
    if (note.standing() == Record::CLIMBS) bracket.climbing.insert(id);
    if (note.standing() == Record::WAITS) bracket.waiting.emplace(note.loss(), id);
  }

  // One that runs again climbs to wherever its bracket has got.
  void Admit(int64_t id, bool is_new, Record& note) override {
    if (is_new) {
      const uint64_t last = brackets_.empty() ? 0 : brackets_.rbegin()->first;
      note.set_bracket(HasRoom(last, brackets_[last]) ? last : last + 1);
      ++brackets_[note.bracket()].members;
    }
    note.set_standing(Record::CLIMBS);
    brackets_[note.bracket()].climbing.insert(id);
  }

  void Judge(const v1::Trial& trial, double time, double loss, Record& note) override {
    const int64_t id = trial.id();
    const uint64_t number = note.bracket();
    Bracket& bracket = brackets_[number];
    if (time >= settings_.max_time() && !settings_.finishes()) {
      Tell(id, Order::Kind::kComplete, "reached " + wording().Time(settings_.max_time()));
      return;
    }
    if (CutsLeft(number, bracket) == 0 || time < RungTime(number, bracket)) return;

    Leave(id, note);
    note.set_standing(Record::WAITS);
    note.set_loss(loss);
    MarkChanged(id);
    bracket.waiting.emplace(loss, id);
    if (IsReady(number, bracket)) {
      Cut(number, bracket, /*running=*/id);
    } else {
      Tell(id, Order::Kind::kPause,
           absl::StrCat("waits at ", wording().Time(time), " for the rest of its bracket"));
    }
  }

  void Dismiss(const v1::Trial& trial, Record& note) override {
    Leave(trial.id(), note);
    // The last bracket may have been waiting for trials that, as is now known, will not come.
    for (const uint64_t number : {note.bracket(), brackets_.rbegin()->first}) {
      if (IsReady(number, brackets_[number])) Cut(number, brackets_[number], /*running=*/0);
    }
  }

  std::optional<Check> CheckAfter(const Record& note) const override {
    const auto found = brackets_.find(note.bracket());
    if (found != brackets_.end() && CutsLeft(found->first, found->second) > 0) {
      return Check{.time = RungTime(found->first, found->second), .wants_checkpoint = true};
    }
    if (settings_.finishes()) return std::nullopt;
    return Check{settings_.max_time()};
  }

  void Leave(int64_t id, const Record& note) {
    Bracket& bracket = brackets_[note.bracket()];
    bracket.climbing.erase(id);
    bracket.waiting.erase({note.loss(), id});
  }

  // `running` has just come, and has not been paused.
  void Cut(uint64_t number, Bracket& bracket, int64_t running) {
    if (bracket.waiting.empty()) return;
    const std::string rung = wording().Time(RungTime(number, bracket));
    ++bracket.cuts_made;
    const int64_t places = halving_.Size(CutsOf(number), bracket.cuts_made);
    int64_t taken = 0;
    for (const auto& [loss, id] : std::exchange(bracket.waiting, {})) {
      Record& note = RecordOf(id);
      MarkChanged(id);
      if (taken == places) {
        note.set_standing(Record::DROPPED);
        const std::string verdict = places == 1
                                        ? "was not the best of its bracket"
                                        : absl::StrCat("was not in its bracket's best ", places);
        Tell(id, Order::Kind::kStop,
             absl::StrCat("was stopped at ", rung, ", since ",
                          wording().Judgement("", loss, verdict)));
        continue;
      }
      ++taken;
      note.set_standing(Record::CLIMBS);
      note.set_cuts(bracket.cuts_made);
      bracket.climbing.insert(id);
      if (id != running) Tell(id, Order::Kind::kResume);
    }
  }

  int CutsOf(uint64_t number) const {
    return static_cast<int>(number % (halving_.most_cuts() + 1));
  }

  int CutsLeft(uint64_t number, const Bracket& bracket) const {
    return std::max(0, CutsOf(number) - bracket.cuts_made);
  }

  double RungTime(uint64_t number, const Bracket& bracket) const {
    return halving_.Budget(CutsLeft(number, bracket));
  }

  bool HasRoom(uint64_t number, const Bracket& bracket) const {
    return bracket.cuts_made == 0 && bracket.members < halving_.Size(CutsOf(number), 0);
  }

  bool IsReady(uint64_t number, const Bracket& bracket) const {
    return bracket.climbing.empty() && !(HasRoom(number, bracket) && trials_.MoreMayCome());
  }

  v1::Scheduler::HyperBand settings_;
  Halving halving_;
  const Trials& trials_;
  std::map<uint64_t, Bracket> brackets_;
};

}  // namespace

std::unique_ptr<TrialScheduler> MakeHyperBand(const v1::Experiment& experiment,
                                              const TrialScheduler::Trials& trials) {
  return std::make_unique<HyperBand>(experiment, trials);
}

}  // namespace covey::head
