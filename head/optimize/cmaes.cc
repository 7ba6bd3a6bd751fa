// CMA-ES for trials that finish in any order. A generation is the next few results, whenever their
// points were drawn. The history does not show in which order results came, so each proposal's note
// names those that came since the last, and the state is what replaying the notes gives.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "head/optimize/evolution.h"
#include "head/optimize/optimizer.h"
#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

// A note is this, and then " N" for each result that is N places before it in the history.
constexpr std::string_view kCmaEsMark = "cma";

constexpr double kNoLoss = std::numeric_limits<double>::infinity();

// One run after another, each until it has nothing more to find.
class CmaEsRuns {
 public:
  CmaEsRuns(const Domain& domain, const OptimizerOptions& options)
      : domain_(&domain),
        seed_(options.seed),
        first_sigma_(options.sigma.value_or(1.0 / 6)),
        restarts_(options.restarts.value_or(OptimizerOptions::Restarts::kAlternating)),
        evolution_(domain, domain.AtFractions(std::vector<double>(domain.axes().size(), 0.5)),
                   first_sigma_),
        first_population_(4 + static_cast<size_t>(3 * std::log(domain.axes().size()))),
        population_(first_population_),
        large_population_(first_population_) {}

  const Evolution& evolution() const { return evolution_; }

  // Takes in the results at `places`, which came while `running` others had none yet.
  void Tell(std::span<const Sample> history, const std::vector<size_t>& places, size_t running) {
    for (const size_t place : places) {
      if (place < run_start_) continue;
      NoteStartingPoint(history[place]);
      generation_.push_back(place);
      // If generations were much smaller than what runs at once, all their points would be stale.
      if (generation_.size() < std::max(population_, running / 3)) continue;
      Advance(history);
      generation_.clear();
    }
  }

 private:
  // The search starts from the best point that the user gave.
  void NoteStartingPoint(const Sample& sample) {
    if (generations_ > 0 || !sample.note.empty() || !(sample.losses[0] < best_start_)) return;
    best_start_ = sample.losses[0];
    evolution_.MoveTo(sample.x);
  }

  void Advance(std::span<const Sample> history) {
    const auto loss = [&](size_t place) { return history[place].losses[0]; };
    const size_t population = generation_.size();
    std::erase_if(generation_, [&](size_t place) { return std::isnan(loss(place)); });
    std::ranges::stable_sort(generation_, {}, loss);
    Random random(~seed_, generations_);
    ++generations_;
    ++since_progress_;
    if (generation_.empty() || (generation_.size() == population &&
                                loss(generation_.front()) == loss(generation_.back()))) {
      evolution_.Widen();
    } else {
      std::vector<const Coordinates*> ranked;
      ranked.reserve(generation_.size());
      for (const size_t place : generation_) ranked.push_back(&history[place].x);
      evolution_.Learn(ranked, population, random);
      // The median, which one lucky result cannot move.
      if (const double middle = loss(generation_[generation_.size() / 2]);
          middle < run_best_middle_) {
        run_best_middle_ = middle;
        since_progress_ = 0;
      }
    }
    const size_t patience = 10 + 30 * domain_->axes().size() / population;
    if (restarts_ != OptimizerOptions::Restarts::kNone &&
        (evolution_.converged() || since_progress_ > patience)) {
      Restart(history.size(), random);
    }
  }

  void Restart(size_t place, Random& random) {
    large_lead_ += static_cast<int64_t>(place - run_start_) * (run_is_large_ ? 1 : -1);
    run_is_large_ = restarts_ == OptimizerOptions::Restarts::kGrowing || large_lead_ <= 0;
    double sigma = first_sigma_;
    if (run_is_large_) {
      large_population_ *= 2;
      population_ = large_population_;
    } else {
      population_ = first_population_;
      sigma *= std::pow(10, -random.Uniform());
    }
    evolution_ =
        Evolution(*domain_, domain_->AtFractions(random.Uniforms(domain_->axes().size())), sigma);
    run_start_ = place;
    run_best_middle_ = kNoLoss;
    since_progress_ = 0;
  }

  const Domain* domain_;
  uint64_t seed_;
  double first_sigma_;
  OptimizerOptions::Restarts restarts_;
  Evolution evolution_;
  size_t first_population_;
  size_t population_;
  size_t large_population_;

  // The results that wait for the rest of their generation.
  std::vector<size_t> generation_;
  uint64_t generations_ = 0;
  double best_start_ = kNoLoss;

  // Samples before this place belong to earlier runs.
  size_t run_start_ = 0;
  double run_best_middle_ = kNoLoss;
  size_t since_progress_ = 0;

  // How many more samples the runs with small populations may have, to draw level with the others.
  int64_t large_lead_ = 0;
  bool run_is_large_ = false;
};

class CmaEs : public Optimizer {
 public:
  CmaEs(const Domain& domain, const OptimizerOptions& options)
      : domain_(domain), seed_(options.seed), runs_(domain, options) {}

  Proposal Propose(std::span<const Sample> history) override {
    visited_.Update(history);
    for (; replayed_ < history.size(); ++replayed_) {
      const std::vector<size_t> places = TakeNamed(history, replayed_);
      runs_.Tell(history.first(replayed_), places, untold_.size());
      untold_.push_back(replayed_);
    }

    // The proposal may be dropped, so its news is told only to a copy until its note comes back.
    Proposal proposal{.note = std::string(kCmaEsMark)};
    std::vector<size_t> news;
    for (const size_t place : untold_) {
      if (history[place].losses.empty()) continue;
      news.push_back(place);
      proposal.note += ' ';
      proposal.note += std::to_string(history.size() - place);
    }
    CmaEsRuns runs = runs_;
    runs.Tell(history, news, untold_.size() - news.size());
    Random random(seed_, history.size());
    proposal.x = visited_.Avoid(runs.evolution().Draw(random), domain_, random);
    return proposal;
  }

 private:
  // Takes from `untold_` the results that the note at `place` names. It may be another searcher's,
  // or name a trial that has since been started again.
  std::vector<size_t> TakeNamed(std::span<const Sample> history, size_t place) {
    std::vector<size_t> places;
    const std::string& note = history[place].note;
    if (!note.starts_with(kCmaEsMark)) return places;
    const char* const end = note.data() + note.size();
    for (const char* next = note.data() + kCmaEsMark.size(); next != end;) {
      size_t distance = 0;
      next = std::from_chars(next + 1, end, distance).ptr;
      const auto found = std::ranges::lower_bound(untold_, place - distance);
      if (found == untold_.end() || *found != place - distance || history[*found].losses.empty())
        continue;
      places.push_back(*found);
      untold_.erase(found);
    }
    return places;
  }

  const Domain& domain_;
  uint64_t seed_;
  Visited visited_;

  // After the notes of this many samples, which have named all of them but `untold_`.
  CmaEsRuns runs_;
  size_t replayed_ = 0;
  std::vector<size_t> untold_;
};

}  // namespace

std::unique_ptr<Optimizer> MakeCmaEs(const Domain& domain, const OptimizerOptions& options) {
  return std::make_unique<CmaEs>(domain, options);
}

}  // namespace covey::head
