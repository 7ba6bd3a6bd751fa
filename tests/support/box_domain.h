// A Domain for the tests of optimizers, and a loop that runs one.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "head/optimize/optimizer.h"

namespace covey::head {

// Built axis by axis: BoxDomain().Choice(2).Continuous(3).When(0, 1).Integer(8).
class BoxDomain : public Domain {
 public:
  BoxDomain& Continuous(int count = 1) {
    axes_.insert(axes_.end(), count, Axis{});
    return *this;
  }

  // Each value lies in the middle of its own equal part of the axis: see Level.
  BoxDomain& Integer(uint64_t levels) {
    axes_.push_back({.levels = levels});
    return *this;
  }

  BoxDomain& Choice(uint64_t levels) {
    axes_.push_back({.ordered = false, .levels = levels});
    return *this;
  }

  // The last axis applies only where the earlier, unordered axis `parent` is `choice`.
  BoxDomain& When(size_t parent, int choice) {
    axes_.back().conditional = true;
    conditions_.push_back({axes_.size() - 1, parent, choice});
    return *this;
  }

  // Which of its values an integer axis has at `coordinate`, from 0.
  static double Level(double coordinate, uint64_t levels) {
    const auto count = static_cast<double>(levels);
    return std::clamp(std::floor(coordinate * count), 0.0, count - 1);
  }

  const std::vector<Axis>& axes() const override { return axes_; }

  void Snap(std::span<double> x) const override {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const auto levels = static_cast<double>(axes_[i].levels);
      if (!axes_[i].ordered) {
        x[i] = std::clamp(std::round(x[i]), 0.0, levels - 1);
      } else if (levels > 0) {
        x[i] = (Level(x[i], axes_[i].levels) + 0.5) / levels;
      } else {
        x[i] = std::clamp(x[i], 0.0, 1.0);
      }
    }
    for (const auto& [axis, parent, choice] : conditions_) {
      if (x[parent] != choice) x[axis] = std::numeric_limits<double>::quiet_NaN();
    }
  }

  Coordinates AtFractions(std::span<const double> fractions) const override {
    Coordinates x(fractions.begin(), fractions.end());
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (!axes_[i].ordered) x[i] = Level(x[i], axes_[i].levels);
    }
    Snap(x);
    return x;
  }

 private:
  struct Condition {
    size_t axis;
    size_t parent;
    int choice;
  };

  std::vector<Axis> axes_;
  std::vector<Condition> conditions_;
};

using LossFunction = std::function<std::vector<double>(const Coordinates&)>;

// Adds `count` samples to `history`, with `parallel` of them running at once. They finish in order.
inline std::vector<Sample> RunOptimizer(Optimizer& optimizer, const LossFunction& losses, int count,
                                        size_t parallel = 1, std::vector<Sample> history = {}) {
  std::deque<size_t> running;
  const auto finish_oldest = [&] {
    history[running.front()].losses = losses(history[running.front()].x);
    running.pop_front();
  };
  for (int i = 0; i < count; ++i) {
    Proposal proposal = optimizer.Propose(history);
    running.push_back(history.size());
    history.push_back({.x = std::move(proposal.x), .note = std::move(proposal.note)});
    if (running.size() == parallel) finish_oldest();
  }
  while (!running.empty()) finish_oldest();
  return history;
}

// The lowest value of the first objective, leaving out NaN.
inline double LowestLoss(std::span<const Sample> history) {
  double lowest = std::numeric_limits<double>::infinity();
  for (const Sample& sample : history) lowest = std::fmin(lowest, sample.losses[0]);
  return lowest;
}

}  // namespace covey::head
