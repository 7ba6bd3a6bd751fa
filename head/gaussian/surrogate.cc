#include "head/gaussian/surrogate.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "head/gaussian/acquisition.h"
#include "head/gaussian/candidates.h"

namespace covey::head {
namespace {

// How many of the best trials have their surroundings searched closely.
constexpr size_t kLeaders = 5;

// A proposal differs from each running trial by at least this along some axis, once embedded.
constexpr double kElbowRoom = 0.05;

std::vector<const Sample*> SamplesOf(std::span<const Outcome> outcomes) {
  std::vector<const Sample*> samples;
  samples.reserve(outcomes.size());
  for (const Outcome& outcome : outcomes) samples.push_back(outcome.sample);
  return samples;
}

Model::Data LossData(const Region& region, std::span<const Outcome> outcomes) {
  Model::Data data{.points = region.Embed(SamplesOf(outcomes)),
                   .losses = Eigen::VectorXd(outcomes.size()),
                   .rough = Eigen::VectorXd(outcomes.size())};
  for (size_t i = 0; i < outcomes.size(); ++i) {
    data.losses[i] = outcomes[i].loss;
    data.rough[i] = outcomes[i].sample->cut_short ? 1 : 0;
  }
  return data;
}

// Failures have a model of their own. A made-up loss for each would put cliffs into the other.
Model::Data FailureData(const Region& region, const Evidence& evidence) {
  std::vector<const Sample*> samples = SamplesOf(evidence.finished);
  samples.insert(samples.end(), evidence.failed.begin(), evidence.failed.end());
  Model::Data data{.points = region.Embed(samples),
                   .losses = Eigen::VectorXd::Zero(samples.size()),
                   .rough = Eigen::VectorXd::Zero(samples.size())};
  data.losses.tail(evidence.failed.size()).setOnes();
  return data;
}

// The best point often lies on the edge of where trials fail, as the highest rate that does not
// diverge does. The more trials have failed, the further back from that edge the next one stands.
double Caution(const Evidence& evidence) {
  const double odds =
      static_cast<double>(evidence.failed.size()) / static_cast<double>(evidence.finished.size());
  return 6 * std::pow(1 + odds, 3);
}

// How many evaluations of the acquisition a proposal can afford: about 15 ms' worth, but no more
// than it has use for.
int AffordableEffort(const Evidence& evidence, size_t axes) {
  const double points = static_cast<double>(evidence.finished.size() + evidence.failed.size() +
                                            evidence.running.size());
  const double models = evidence.failed.empty() ? 1 : 2;
  const double nanoseconds = models * (points * (0.3 * points + 5.0 * axes) + 100.0 * axes);
  return static_cast<int>(std::clamp(15e6 / nanoseconds, 24.0, 400.0));
}

bool Crowded(const Eigen::VectorXd& point, const Eigen::MatrixXd& running) {
  return ((running.rowwise() - point.transpose()).array().abs() < kElbowRoom).rowwise().all().any();
}

}  // namespace

Surrogate::Surrogate(const Domain& domain, OptimizerOptions::Acquisition acquisition,
                     double most_noise)
    : domain_(domain),
      acquisition_(acquisition),
      most_noise_(most_noise),
      relevances_(Eigen::VectorXd::Ones(domain.axes().size())) {}

std::optional<Coordinates> Surrogate::Suggest(const Region& region, const Evidence& evidence,
                                              const Visited& visited, Random& random) {
  Model::Data data = LossData(region, evidence.finished);
  if (data.losses.minCoeff() == data.losses.maxCoeff()) return std::nullopt;
  Model loss(domain_.axes(), std::move(data));
  if (!loss.Fit(loss_memory_) || loss.noise() > most_noise_) return std::nullopt;
  relevances_ = loss.Relevances();

  const Eigen::MatrixXd running = region.Embed(evidence.running);
  const double best_running = loss.Expect(running);
  Acquisition acquisition{
      .kind = acquisition_, .loss = &loss, .best = std::min(loss.best(), best_running)};
  std::optional<Model> failure;
  if (!evidence.failed.empty()) {
    // Or the doubt that is left wherever trials fail would draw more of them there.
    loss.Expect(region.Embed(evidence.failed));
    failure.emplace(domain_.axes(), FailureData(region, evidence));
    if (failure->Fit(failure_memory_)) acquisition.failure = &*failure;
    acquisition.caution = Caution(evidence);
  }

  const std::vector<const Sample*> leaders =
      SamplesOf(std::span(evidence.finished).first(std::min(kLeaders, evidence.finished.size())));
  const int effort = AffordableEffort(evidence, domain_.axes().size());
  for (Candidate& candidate :
       FindCandidates(domain_, region, acquisition, leaders, effort, random)) {
    if (!visited.Contains(candidate.x) && !Crowded(region.Embed(candidate.x), running)) {
      return std::move(candidate.x);
    }
  }
  return std::nullopt;
}

}  // namespace covey::head
