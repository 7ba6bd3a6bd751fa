// The normal distribution, from operations that round alike on every machine. Those of <cmath> do
// not, and an experiment must resume with the same points wherever it is copied to.

#pragma once

namespace covey::head {

// The natural logarithm of `number`, which is finite and above 0.
double ExactLog(double number);

// A bell curve that is cut off at 0 and 1.
class Bell {
 public:
  // `mean` is from 0 to 1.
  Bell(double mean, double deviation);

  // The place that has `fraction` of the area to its left.
  double Quantile(double fraction) const;

 private:
  double mean_;
  double deviation_;

  // The areas from the mean to 0 and to 1.
  double left_;
  double right_;
};

}  // namespace covey::head
