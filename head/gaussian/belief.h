// A prior on a number.

#pragma once

namespace covey::head {

// What is expected of one of a model's parameters before any data: a normal prior, within limits.
struct Belief {
  double mean;
  double deviation;
  double low;
  double high;
};

}  // namespace covey::head
