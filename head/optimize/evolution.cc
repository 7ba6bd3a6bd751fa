#include "head/optimize/evolution.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

namespace covey::head {
namespace {

// Bounds on the deviation along an axis, which is 1 long.
constexpr double kWidestDeviation = 0.5;
constexpr double kConvergedDeviation = 1e-8;
constexpr double kNarrowestDeviation = 1e-12;

// At this deviation, every tenth point has a neighbouring level.
constexpr double kMarginInLevels = 0.3;

}  // namespace

Evolution::Evolution(const Domain& domain, const Coordinates& mean, double sigma)
    : domain_(&domain), sigma_(sigma), chances_(domain.axes().size()) {
  for (size_t i = 0; i < chances_.size(); ++i) {
    const Axis& axis = domain.axes()[i];
    if (axis.ordered) {
      ordered_.push_back(i);
    } else {
      chances_[i].assign(axis.levels, 1 / static_cast<double>(axis.levels));
    }
  }
  const int n = dimensions();
  mean_.setConstant(n, 0.5);
  covariance_.setIdentity(n, n);
  sigma_path_.setZero(n);
  covariance_path_.setZero(n);
  at_margin_.resize(n);
  MoveTo(mean);
  Settle();
}

void Evolution::MoveTo(const Coordinates& x) {
  for (int i = 0; i < dimensions(); ++i) {
    if (!std::isnan(x[ordered_[i]])) mean_[i] = x[ordered_[i]];
  }
}

Coordinates Evolution::Draw(Random& random) const {
  // A few more tries keep most points off the bounds, but a best value there is still hit exactly.
  Eigen::VectorXd normal(dimensions());
  Eigen::VectorXd point;
  for (int tries = 0; tries < 3; ++tries) {
    for (double& number : normal) number = random.Normal();
    point = mean_ + sigma_ * root_.lazyProduct(normal);
    if ((point.array() >= 0 && point.array() <= 1).all()) break;
  }
  Coordinates x(chances_.size());
  for (int i = 0; i < dimensions(); ++i) x[ordered_[i]] = std::clamp(point[i], 0.0, 1.0);

  // Some choice is made at random in about every third point, so that none is ever given up.
  const double at_random =
      0.3 / static_cast<double>(std::max<size_t>(x.size() - ordered_.size(), 1));
  for (size_t i = 0; i < x.size(); ++i) {
    const std::vector<double>& chances = chances_[i];
    if (chances.empty()) continue;
    size_t choice = 0;
    for (double share = random.Uniform(); choice + 1 < chances.size() && share >= chances[choice];
         ++choice) {
      share -= chances[choice];
    }
    x[i] =
        static_cast<double>(random.Uniform() < at_random ? random.Below(chances.size()) : choice);
  }
  domain_->Snap(x);
  return x;
}

void Evolution::Learn(std::span<const Coordinates* const> ranked, size_t population,
                      Random& random) {
  const auto parents = ranked.first(std::min(ranked.size(), population / 2));
  Eigen::VectorXd weights(std::ssize(parents));
  for (int i = 0; i < weights.size(); ++i) {
    weights[i] = std::log((static_cast<double>(population) + 1) / 2 / (i + 1));
  }
  weights /= weights.sum();
  ++generation_;
  if (dimensions() > 0) LearnNormal(parents, weights, random);
  LearnChoices(parents, weights);
  Settle();
}

void Evolution::Widen() {
  sigma_ *= 1.5;
  Settle();
}

bool Evolution::converged() const {
  for (int i = 0; i < dimensions(); ++i) {
    if (!at_margin_[i] && sigma_ * std::sqrt(covariance_(i, i)) > kConvergedDeviation) return false;
  }
  // Levels alone may still be on their way, one step at a time.
  return std::ranges::find(at_margin_, false) != at_margin_.end();
}

// In units of sigma.
Eigen::VectorXd Evolution::StepTo(const Coordinates& x, Random& random) const {
  Eigen::VectorXd step(dimensions());
  for (int i = 0; i < dimensions(); ++i) {
    // Where an axis does not apply, any draw would have done as well, and one teaches nothing.
    const double coordinate = x[ordered_[i]];
    step[i] = std::isnan(coordinate) ? std::sqrt(covariance_(i, i)) * random.Normal()
                                     : (coordinate - mean_[i]) / sigma_;
  }
  // A late or foreign point may be far off. It counts as a long step in its direction, as in
  // Hansen's "Injecting external solutions into CMA-ES".
  const double n = dimensions();
  const double longest = std::sqrt(n) + 2 * n / (n + 2);
  const double length = root_.triangularView<Eigen::Lower>().solve(step).norm();
  if (length > longest) step *= longest / length;
  return step;
}

void Evolution::LearnNormal(std::span<const Coordinates* const> parents,
                            const Eigen::VectorXd& weights, Random& random) {
  const double n = dimensions();
  const double mass = 1 / weights.squaredNorm();
  const double sigma_rate = (mass + 2) / (n + mass + 5);
  // Less than in the tutorial, since a search for parameters has few generations to spend.
  const double damping =
      0.65 * (1 + 2 * std::max(0.0, std::sqrt((mass - 1) / (n + 1)) - 1) + sigma_rate);
  const double path_rate = (4 + mass / n) / (n + 4 + 2 * mass / n);
  const double rank_one_rate = 2 / ((n + 1.3) * (n + 1.3) + mass);
  const double rank_mu_rate =
      std::min(0.9 - rank_one_rate, 2 * (mass - 1.75 + 1 / mass) / ((n + 2) * (n + 2) + mass));

  Eigen::VectorXd move = Eigen::VectorXd::Zero(dimensions());
  Eigen::MatrixXd learned = (1 - rank_one_rate - rank_mu_rate) * covariance_;
  for (int i = 0; i < weights.size(); ++i) {
    const Eigen::VectorXd step = StepTo(*parents[i], random);
    move += weights[i] * step;
    learned.noalias() += (rank_mu_rate * weights[i] * step) * step.transpose();
  }
  mean_ = (mean_ + sigma_ * move).cwiseMax(0).cwiseMin(1);

  const Eigen::VectorXd white_move = root_.triangularView<Eigen::Lower>().solve(move);
  sigma_path_ =
      (1 - sigma_rate) * sigma_path_ + std::sqrt(sigma_rate * (2 - sigma_rate) * mass) * white_move;
  // An axis at its margin stands still or jumps a whole level, which says nothing about sigma.
  double path_square = 0;
  for (int i = 0; i < dimensions(); ++i) {
    path_square += at_margin_[i] ? 1 : sigma_path_[i] * sigma_path_[i];
  }
  const double usual_length = std::sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n));
  const double path_ratio = std::sqrt(path_square) / usual_length;
  sigma_ *= std::exp(std::min(1.0, sigma_rate / damping * (path_ratio - 1)));

  // While sigma is far too small, the path would only stretch the covariance.
  const double warmth = std::sqrt(1 - std::pow(1 - sigma_rate, 2 * generation_));
  const double path_gain = path_rate * (2 - path_rate);
  covariance_path_ *= 1 - path_rate;
  if (path_ratio < (1.4 + 2 / (n + 1)) * warmth) {
    covariance_path_ += std::sqrt(path_gain * mass) * move;
  } else {
    learned += rank_one_rate * path_gain * covariance_;
  }
  learned.noalias() += (rank_one_rate * covariance_path_) * covariance_path_.transpose();
  covariance_.swap(learned);
}

void Evolution::LearnChoices(std::span<const Coordinates* const> parents,
                             const Eigen::VectorXd& weights) {
  const double mass = 1 / weights.squaredNorm();
  const double rate = mass / (mass + 3);
  for (size_t axis = 0; axis < chances_.size(); ++axis) {
    if (chances_[axis].empty()) continue;
    double taken = 0;
    for (int i = 0; i < weights.size(); ++i) {
      if (!std::isnan((*parents[i])[axis])) taken += rate * weights[i];
    }
    for (double& chance : chances_[axis]) chance *= 1 - taken;
    for (int i = 0; i < weights.size(); ++i) {
      const double choice = (*parents[i])[axis];
      if (!std::isnan(choice)) chances_[axis][static_cast<size_t>(choice)] += rate * weights[i];
    }
  }
}

void Evolution::Settle() {
  Coordinates center(chances_.size());
  for (size_t i = 0; i < center.size(); ++i) {
    center[i] = static_cast<double>(std::ranges::max_element(chances_[i]) - chances_[i].begin());
  }
  for (int i = 0; i < dimensions(); ++i) center[ordered_[i]] = mean_[i];
  const std::vector<double> spacings = SpacingsNear(center, *domain_);

  sigma_ = std::clamp(sigma_, kNarrowestDeviation, 1.0);
  for (int i = 0; i < dimensions(); ++i) {
    const double margin = kMarginInLevels * spacings[ordered_[i]];
    const double deviation = sigma_ * std::sqrt(covariance_(i, i));
    at_margin_[i] = deviation < margin;
    if (deviation > kWidestDeviation) {
      covariance_.row(i) *= kWidestDeviation / deviation;
      covariance_.col(i) *= kWidestDeviation / deviation;
    } else if (const double least = std::max(margin, kNarrowestDeviation); deviation < least) {
      covariance_(i, i) = std::pow(least / sigma_, 2);
    }
  }

  const Eigen::LLT<Eigen::MatrixXd> cholesky(covariance_);
  if (cholesky.info() == Eigen::Success) {
    root_ = cholesky.matrixL();
  } else {
    // Rounding has made it singular, so its correlations are learned anew.
    covariance_ = Eigen::MatrixXd(covariance_.diagonal().asDiagonal());
    root_ = covariance_.cwiseSqrt();
  }
}

}  // namespace covey::head
