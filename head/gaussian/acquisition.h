// How much a trial at some point is worth.

#pragma once

#include <Eigen/Core>

#include "head/gaussian/model.h"
#include "head/optimize/optimizer.h"

namespace covey::head {

struct Acquisition {
  OptimizerOptions::Acquisition kind;
  const Model* loss;

  // The warped loss to beat.
  double best;

  // Fitted to 1 for each trial that failed and 0 for the others. Null if none failed.
  const Model* failure = nullptr;

  // The power to which the chance of success is raised.
  double caution = 1;

  // Higher is better. Improvements and probabilities are in logarithms, so that there is a slope to
  // follow even where they are minute.
  double Worth(const Eigen::VectorXd& point, Eigen::VectorXd* gradient = nullptr) const;
};

}  // namespace covey::head
