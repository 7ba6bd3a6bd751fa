// Population based training (Jaderberg et al., 2017).

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>

#include "common/report.h"
#include "head/optimize/sampling.h"
#include "head/schedule/noting_scheduler.h"
#include "head/schedule/schedulers.h"
#include "head/search/mutation.h"

namespace covey::head {
namespace {

class Population : public NotingScheduler<internal::PopulationNote> {
 public:
  Population(const v1::Experiment& experiment, const Trials& trials)
      : NotingScheduler(experiment.scheduler()),
        settings_(experiment.scheduler().population()),
        clock_(experiment.scheduler().clock()),
        mutator_(experiment, settings_),
        seed_(experiment.seed()),
        trials_(trials) {}

  void OnIdle() override { EndRound(/*running=*/0); }

 private:
  using Record = internal::PopulationNote;

  // A loss and an id.
  using Standing = std::pair<double, int64_t>;

  void Recall(int64_t id, bool finished, const Record& note) override {
    if (finished) return;
    (note.waits() ? waiting_ : training_).insert(id);
    Rank(id, note);
  }

  // One that runs again may do so from the beginning.
  void Admit(int64_t id, bool /*is_new*/, Record& note) override {
    Unrank(id, note);
    waiting_.erase(id);
    note.Clear();
    training_.insert(id);
  }

  void Judge(const v1::Trial& trial, double time, double loss, Record& note) override {
    if (time < DueTime(note)) return;
    const int64_t id = trial.id();
    const bool can_pause = HasSavedSince(
        trial, note.has_start_step() ? std::optional(note.start_step()) : std::nullopt);
    // The others wait until it has saved something, or has ended.
    if (settings_.synchronous() && !can_pause) return;

    Unrank(id, note);
    note.set_time(time);
    note.set_loss(loss);
    note.clear_unproven();
    Rank(id, note);
    MarkChanged(id);

    if (settings_.synchronous()) {
      note.set_waits(true);
      training_.erase(id);
      waiting_.insert(id);
      if (AllHaveCome()) {
        EndRound(/*running=*/id);
      } else {
        Pause(trial, Order::Kind::kPause, "for the others", note);
      }
    } else if (!CloneIfBad(id, note) && can_pause && trials_.OthersWait()) {
      Pause(trial, Order::Kind::kYield, "for its next turn", note);
    }
  }

  void Dismiss(const v1::Trial& trial, Record& note) override {
    Unrank(trial.id(), note);
    training_.erase(trial.id());
    waiting_.erase(trial.id());
    if (AllHaveCome()) EndRound(/*running=*/0);
  }

  // Any trial may turn out to be a donor.
  std::optional<Check> CheckAfter(const Record& note) const override {
    return Check{.time = DueTime(note), .wants_checkpoint = true};
  }

  double DueTime(const Record& note) const {
    return std::max(note.time() + settings_.interval(), settings_.burn_in());
  }

  bool AllHaveCome() const { return training_.empty() && !trials_.MoreMayCome(); }

  void Pause(const v1::Trial& trial, Order::Kind kind, absl::string_view until, Record& note) {
    note.set_start_step(trial.checkpoint().step());
    Tell(trial.id(), kind, absl::StrCat("waits at ", wording().Time(note.time()), " ", until));
  }

  // `running` has just come, and has not been paused.
  void EndRound(int64_t running) {
    for (const int64_t id : std::exchange(waiting_, {})) {
      Record& note = RecordOf(id);
      note.clear_waits();
      training_.insert(id);
      MarkChanged(id);
      if (!CloneIfBad(id, note) && id != running) Tell(id, Order::Kind::kResume);
    }
  }

  bool CloneIfBad(int64_t id, Record& note) {
    const double wanted = settings_.quantile() * static_cast<double>(ranking_.size());
    const size_t quantile =
        std::min(static_cast<size_t>(std::ceil(wanted - 1e-9)), ranking_.size() / 2);
    if (quantile == 0) return false;
    // However many have no usable loss, each of them is last.
    const Standing best_of_worst = ranking_[ranking_.size() - quantile];
    if (note.loss() != kRanksLast && Standing(note.loss(), id) < best_of_worst) return false;

    Random random(SplitMix(~seed_, id), note.clonings());
    const size_t first = random.Below(quantile);
    for (size_t i = 0; i < quantile; ++i) {
      const auto [loss, candidate] = ranking_[(first + i) % quantile];
      const v1::Trial* donor = loss < note.loss() ? FindDonor(candidate) : nullptr;
      if (donor == nullptr) continue;
      Clone(id, *donor, random, note);
      return true;
    }
    return false;
  }

  // A clone gives nothing until it has a loss and a checkpoint of its own. Before that, its
  // parameters and its checkpoint need not belong together; and clones of clones could go back to
  // the same checkpoint for ever.
  const v1::Trial* FindDonor(int64_t id) {
    const Record& note = RecordOf(id);
    const v1::Trial* trial = trials_.Find(id);
    const auto step = note.has_clone_step() ? std::optional(note.clone_step()) : std::nullopt;
    return trial != nullptr && !note.unproven() && HasSavedSince(*trial, step) ? trial : nullptr;
  }

  void Clone(int64_t id, const v1::Trial& donor, Random& random, Record& note) {
    const Record& donor_note = RecordOf(donor.id());
    const std::string verdict =
        absl::StrCat("was worse than that trial's ", wording().Value(donor_note.loss()));
    Order order{.kind = Order::Kind::kClone,
                .trial = id,
                .reason = absl::StrCat("became a clone of trial ", donor.id(), " at ",
                                       wording().Time(note.time()), ", since ",
                                       wording().Judgement("", note.loss(), verdict)),
                .donor = donor.id(),
                .parameters = donor.parameters()};
    order.to_resample = mutator_.Mutate(order.parameters, random);
    Give(std::move(order));

    const std::optional<double> saved_at = FindMetric(donor.checkpoint(), clock_);
    note.set_time(saved_at && std::isfinite(*saved_at) ? *saved_at : donor_note.time());
    note.set_clonings(note.clonings() + 1);
    note.set_unproven(true);
    note.set_clone_step(donor.checkpoint().step());
    note.set_start_step(donor.checkpoint().step());
  }

  void Rank(int64_t id, const Record& note) {
    if (!note.has_loss()) return;
    const Standing standing(note.loss(), id);
    ranking_.insert(std::ranges::lower_bound(ranking_, standing), standing);
  }

  void Unrank(int64_t id, const Record& note) {
    const auto found = std::ranges::equal_range(ranking_, Standing(note.loss(), id));
    ranking_.erase(found.begin(), found.end());
  }

  v1::Scheduler::Population settings_;
  std::string clock_;
  Mutator mutator_;
  uint64_t seed_;
  const Trials& trials_;

  // The unfinished trials. Only a synchronous population has any that wait.
  std::set<int64_t> training_;
  std::set<int64_t> waiting_;

  // Those of them that have a loss, best first. To move even thousands of these costs less than the
  // checkpoint that comes with each.
  std::vector<Standing> ranking_;
};

}  // namespace

std::unique_ptr<TrialScheduler> MakePopulation(const v1::Experiment& experiment,
                                               const TrialScheduler::Trials& trials) {
  return std::make_unique<Population>(experiment, trials);
}

}  // namespace covey::head
