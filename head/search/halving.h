// The arithmetic of HyperBand (Li et al., JMLR 2018), for the search and the scheduler alike.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace covey::head {

// A bracket starts some points on a small budget. At each cut, one in `factor` of them go on to
// `factor` times the budget, and after the last cut that is `max_budget`.
class Halving {
 public:
  // `max_budget` is at least 1, and `factor` is above 1.
  Halving(double max_budget, double factor) : max_budget_(max_budget), factor_(factor) {
    most_cuts_ = static_cast<int>(std::log(max_budget) / std::log(factor) + kSlack);
  }

  // A round has a bracket for each number of cuts from 0 to this.
  int most_cuts() const { return most_cuts_; }

  // How many a bracket with `cuts` has room for, once it has made `cuts_made` of them.
  int64_t Size(int cuts, int cuts_made) const {
    double size = std::ceil(std::pow(factor_, cuts) * (most_cuts_ + 1) / (cuts + 1) - kSlack);
    for (int i = 0; i < cuts_made; ++i) size = std::ceil(size / factor_ - kSlack);
    return static_cast<int64_t>(size);
  }

  // A whole number.
  double Budget(int cuts_left) const {
    return std::max(1.0, std::floor(max_budget_ / std::pow(factor_, cuts_left) + kSlack));
  }

 private:
  // log(243) / log(3) comes out just under 5.
  static constexpr double kSlack = 1e-9;

  double max_budget_;
  double factor_;
  int most_cuts_ = 0;
};

}  // namespace covey::head
