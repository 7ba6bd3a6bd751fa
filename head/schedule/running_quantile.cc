#include "head/schedule/running_quantile.h"

#include <cmath>

namespace covey::head {

void RunningQuantile::Add(double number) {
  lower_.push(number);
  upper_.push(lower_.top());
  lower_.pop();
  if (lower_.size() <= static_cast<size_t>(Place())) {
    lower_.push(upper_.top());
    upper_.pop();
  }
}

double RunningQuantile::Get() const {
  if (upper_.empty()) return lower_.top();
  return std::lerp(lower_.top(), upper_.top(), Place() - std::floor(Place()));
}

}  // namespace covey::head
