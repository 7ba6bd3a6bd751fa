#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/numeric/int128.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/value.h"
#include "head/search/grid.h"
#include "head/search/searcher.h"
#include "head/search/steps.h"
#include "tests/properties/choices.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

// What a user gets who types units * 10^exponent. The model does its sums in whole units.
double Typed(absl::int128 units, int exponent) {
  return std::strtod(absl::StrFormat("%de%d", units, exponent).c_str(), nullptr);
}

// Up to 15 digits, and then some zeros.
absl::int128 SomeUnits(int64_t least) {
  absl::int128 units = std::max(least, UpToDigits(15));
  for (int64_t zeros = OneIn(3) ? Between(0, 6) : 0; zeros > 0; --zeros) units *= 10;
  return units;
}

RC_GTEST_PROP(Steps, AreTheDecimalsThatAUserWouldType, ()) {
  const bool integer = OneIn(4);
  const int exponent = integer ? 0 : OneIn(10) ? Between(-280, 280) : -Between(0, 18);
  absl::int128 min = SomeUnits(0) * (OneIn(3) ? -1 : 1);
  absl::int128 max = SomeUnits(0) * (OneIn(3) ? -1 : 1);
  if (min > max) std::swap(min, max);
  absl::int128 step = SomeUnits(1);
  if (OneIn(3)) {
    // It ends on a step or just beside one, with more decimals than the steps have.
    min = Between(-999, 999) * 100;
    step = Between(1, 99) * 100;
    max = min + Between(1, 20) * step + Between(-1, 1);
  }

  v1::Range range;
  range.set_min(Typed(min, exponent));
  range.set_max(Typed(max, exponent));
  range.set_step(Typed(step, exponent));
  range.set_integer(integer);
  RC_LOG() << range.ShortDebugString();
  const std::optional<Steps> steps = Steps::Of(range);
  if (!steps) {
    const int64_t most = integer ? Steps::kLargestWhole : 1'000'000'000'000'000;
    const bool too_long = std::max(-min, max) > most;
    RC_ASSERT(too_long);
    return;
  }

  const auto last = static_cast<int64_t>((max - min) / step);
  RC_ASSERT(steps->size() == static_cast<uint64_t>(last) + 1);
  for (const int64_t index : {int64_t{0}, Between(0, last), last}) {
    const double number = Typed(min + index * step, exponent);
    RC_ASSERT(steps->At(index) == number);
    RC_ASSERT(steps->IndexOf(number).value_or(-1) == static_cast<uint64_t>(index));
    if (index > 0) RC_ASSERT(steps->At(index - 1) < number);

    // Whole numbers near 2^53 have no doubles between them.
    const double beside = std::nextafter(number, INFINITY);
    if (beside != Typed(min + (index + 1) * step, exponent)) {
      RC_ASSERT(!steps->IndexOf(beside).has_value());
    }
  }
  const double past = Typed(min + (last + 1) * step, exponent);
  if (past != steps->At(last)) RC_ASSERT(!steps->IndexOf(past).has_value());
}

// The model of a parameter.
struct Axis {
  struct Condition {
    size_t parent;
    std::vector<int> places;
  };

  std::vector<v1::Value> values;
  std::vector<Condition> conditions;
};

std::vector<v1::Value> AddSomeValues(v1::Parameter& parameter) {
  std::vector<v1::Value> values(Between(1, 4));
  const int64_t kind = Between(0, 2);
  if (kind == 0) {
    for (size_t i = 0; i < values.size(); ++i) values[i].set_text(absl::StrCat("v", 9 - i));
    parameter.mutable_values()->Assign(values.begin(), values.end());
    // One that is listed again counts once.
    if (OneIn(4)) *parameter.add_values() = OneOf(values);
    return values;
  }
  const int exponent = kind == 1 ? 0 : -Between(1, 3);
  const int64_t min = Between(-20, 20);
  const int64_t step = Between(1, 9);
  for (int i = 0; i < std::ssize(values); ++i) {
    kind == 1 ? values[i].set_integer(min + i * step)
              : values[i].set_real(Typed(min + i * step, exponent));
  }
  v1::Range& range = *parameter.mutable_range();
  range.set_min(Typed(min, exponent));
  range.set_max(Typed(min + (std::ssize(values) - 1) * step + Between(0, step - 1), exponent));
  range.set_step(Typed(step, exponent));
  range.set_integer(kind == 1);
  return values;
}

void AddSomeParameter(v1::Experiment& experiment, std::vector<Axis>& axes) {
  v1::Parameter& parameter = *experiment.add_parameters();
  parameter.set_name(absl::StrCat("p", axes.size()));
  Axis axis = {.values = AddSomeValues(parameter)};
  for (size_t parent = 0; parent < axes.size(); ++parent) {
    if (!OneIn(3)) continue;
    Axis::Condition condition = {parent};
    v1::Condition& when = *parameter.add_when();
    when.set_parameter(absl::StrCat("p", parent));
    for (int64_t count = Between(1, 3); count > 0; --count) {
      condition.places.push_back(Between(0, axes[parent].values.size() - 1));
      *when.add_values() = axes[parent].values[condition.places.back()];
    }
    axis.conditions.push_back(std::move(condition));
  }
  axes.push_back(std::move(axis));
}

// Nested loops. `places` has -1 for a parameter that does not apply.
void ListPoints(const std::vector<Axis>& axes, const std::vector<int>& places,
                std::vector<std::string>& points) {
  if (places.size() == axes.size()) {
    v1::Point point;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (places[i] < 0) continue;
      v1::Assignment& assignment = *point.add_values();
      assignment.set_name(absl::StrCat("p", i));
      *assignment.mutable_value() = axes[i].values[places[i]];
    }
    return points.push_back(PointJson(point));
  }
  const Axis& axis = axes[places.size()];
  const bool applies = std::ranges::all_of(axis.conditions, [&](const Axis::Condition& condition) {
    return std::ranges::count(condition.places, places[condition.parent]) > 0;
  });
  std::vector<int> longer = places;
  longer.push_back(-1);
  if (!applies) return ListPoints(axes, longer, points);
  while (++longer.back() < std::ssize(axis.values)) ListPoints(axes, longer, points);
}

RC_GTEST_PROP(Grid, GivesEachPointOnceAndInOrderThroughRestarts, ()) {
  v1::Experiment experiment;
  experiment.set_search("grid");
  experiment.mutable_command()->set_shell("true");
  std::vector<Axis> axes;
  for (int64_t count = Between(1, 6); count > 0; --count) AddSomeParameter(experiment, axes);
  RC_LOG() << experiment.ShortDebugString();
  std::vector<std::string> points;
  ListPoints(axes, {}, points);

  experiment = Completed(experiment);
  RC_ASSERT(Grid::Of(experiment.parameters()).value().size() == std::ssize(points));
  const int64_t restart = Between(0, std::ssize(points) - 1);
  std::unique_ptr<Searcher> searcher = MakeSearcher(experiment);
  Suggestion next;
  for (int64_t i = 0; i < std::ssize(points); ++i) {
    if (i == restart) searcher = MakeSearcher(experiment);
    next = searcher->Suggest(next.position);
    RC_ASSERT(PointJson(next.point) == points[i]);
  }
  const bool ends = searcher->Suggest(next.position).kind == Suggestion::Kind::kEnd;
  RC_ASSERT(ends);
}

}  // namespace
}  // namespace covey::head
