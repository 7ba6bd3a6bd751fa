#include "head/search/bell.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace covey::head {
namespace {

// Beyond this many deviations there is less area than a double can tell from none.
constexpr double kFarthestDeviation = 8.5;

// The curve exp(-z^2 / 2) at one z.
struct BellSlice {
  double height;
  double area;  // From 0 to z.
};

// By two series whose terms are all positive. Each fma leaves the compiler no choice of how to
// round.
BellSlice SliceAt(double z) {
  const double square = z * z;
  double growth = 1;
  double growth_term = 1;
  double area = z;
  double area_term = z;
  for (int n = 1; growth_term > growth * 0x1p-60; ++n) {
    const double growth_factor = square / (2 * n);
    const double area_factor = square / (2 * n + 1);
    growth = std::fma(growth_term, growth_factor, growth);
    area = std::fma(area_term, area_factor, area);
    growth_term *= growth_factor;
    area_term *= area_factor;
  }
  return {1 / growth, area / growth};
}

// Newton's method, which comes from below since the area grows ever more slowly.
double DeviationsForArea(double area) {
  double z = 0;
  for (double step = area; step > z * 0x1p-40 && z < kFarthestDeviation;) {
    z = std::min(z + step, kFarthestDeviation);
    const BellSlice slice = SliceAt(z);
    step = (area - slice.area) / slice.height;
  }
  return z;
}

}  // namespace

double ExactLog(double number) {
  int exponent = 0;
  const double mantissa = std::frexp(number, &exponent);
  // The series of 2 atanh(ratio), where the ratio is at most a third in size.
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int n = 39; n > 0; n -= 2) sum = std::fma(sum, ratio * ratio, 2.0 / n);
  return std::fma(static_cast<double>(exponent), std::numbers::ln2, sum * ratio);
}

Bell::Bell(double mean, double deviation)
    // A range that is too narrow to have a width in logarithms gives NaN, which fmin leaves out.
    : mean_(std::fmax(std::fmin(mean, 1), 0)),
      deviation_(std::fmax(std::fmin(deviation, 1e20), 1e-20)),
      left_(SliceAt(std::min(mean_ / deviation_, kFarthestDeviation)).area),
      right_(SliceAt(std::min((1 - mean_) / deviation_, kFarthestDeviation)).area) {}

double Bell::Quantile(double fraction) const {
  const double area = std::fma(fraction, left_ + right_, -left_);
  const double z = std::copysign(DeviationsForArea(std::abs(area)), area);
  return std::clamp(std::fma(z, deviation_, mean_), 0.0, 1.0);
}

}  // namespace covey::head
