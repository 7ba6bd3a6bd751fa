#pragma once

#include <cstddef>
#include <functional>
#include <queue>
#include <vector>

namespace covey::head {

// One quantile of a growing set of finite numbers, interpolated between its neighbours. It does not
// depend on the order in which they came.
class RunningQuantile {
 public:
  // `fraction` is from 0 to 1.
  explicit RunningQuantile(double fraction) : fraction_(fraction) {}

  size_t size() const { return lower_.size() + upper_.size(); }

  // In logarithmic time.
  void Add(double number);

  // There must be a number.
  double Get() const;

 private:
  double Place() const { return static_cast<double>(size() - 1) * fraction_; }

  double fraction_;

  // The quantile lies between their tops.
  std::priority_queue<double> lower_;
  std::priority_queue<double, std::vector<double>, std::greater<>> upper_;
};

}  // namespace covey::head
