#include "head/search/mutation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "head/search/steps.h"

namespace covey::head {
namespace {

std::optional<v1::Value> ListedNeighbour(const Dimension& dimension, const v1::Value& old,
                                         bool later) {
  const std::optional<uint64_t> index = dimension.IndexOf(old);
  if (!index) return std::nullopt;
  return dimension.At(later ? std::min(*index + 1, dimension.size() - 1)
                            : std::max<uint64_t>(*index, 1) - 1);
}

// The step that is nearest to the product, but at least one from `old`: otherwise a small number
// would round back to itself for ever.
v1::Value StepTowards(const Dimension& dimension, double old, double factor) {
  const v1::Range& range = dimension.parameter().range();
  const auto place = [&](double number) {
    return std::round((number - range.min()) / (range.has_step() ? range.step() : 1));
  };
  double index = place(old * factor);
  if (index == place(old) && factor != 1) index += (factor > 1) == (old >= 0) ? 1 : -1;
  const auto last = static_cast<double>(dimension.size() - 1);
  return dimension.At(
      std::min(static_cast<uint64_t>(std::clamp(index, 0.0, last)), dimension.size() - 1));
}

v1::Value MutatedNumber(double number, bool whole) {
  const double largest = whole ? Steps::kLargestWhole : std::numeric_limits<double>::max();
  number = std::clamp(number, -largest, largest);
  v1::Value value;
  if (whole) {
    value.set_integer(static_cast<int64_t>(number));
  } else {
    value.set_real(number);
  }
  return value;
}

}  // namespace

absl::flat_hash_set<std::string> NamesInConditions(const v1::Experiment& experiment) {
  absl::flat_hash_set<std::string> names;
  for (const v1::Parameter& parameter : experiment.parameters()) {
    for (const v1::Condition& condition : parameter.when()) names.insert(condition.parameter());
  }
  return names;
}

Mutator::Mutator(const v1::Experiment& experiment, const v1::Scheduler::Population& rules)
    : resample_probability_(rules.resample_probability()),
      factors_(rules.factors().begin(), rules.factors().end()),
      clamps_(rules.clamps()) {
  absl::flat_hash_set<absl::string_view> conditional;
  for (const v1::Parameter& parameter : experiment.parameters()) {
    if (!parameter.when().empty()) conditional.insert(parameter.name());
  }
  for (const v1::Parameter& parameter : rules.mutations()) {
    Mutation& mutation = mutations_.emplace_back(
        Mutation{.name = parameter.name(), .conditional = conditional.contains(parameter.name())});
    if (parameter.has_range() || !parameter.values().empty()) mutation.dimension.emplace(parameter);
  }
}

std::vector<std::string> Mutator::Mutate(v1::Point& point, Random& random) const {
  absl::flat_hash_map<absl::string_view, v1::Value*> values;
  for (v1::Assignment& given : *point.mutable_values())
    values[given.name()] = given.mutable_value();

  std::vector<std::string> to_resample;
  for (const Mutation& mutation : mutations_) {
    const std::string& name = mutation.name;
    v1::Value* old = values[name];
    if (old == nullptr && mutation.conditional) continue;
    std::optional<v1::Value> next;
    if (old != nullptr && random.Uniform() >= resample_probability_) {
      next = Step(mutation, *old, random);
    }
    if (!next && !mutation.dimension) {
      to_resample.push_back(name);
      continue;
    }
    if (old == nullptr) {
      v1::Assignment& added = *point.add_values();
      added.set_name(name);
      old = added.mutable_value();
    }
    *old = next ? *std::move(next) : mutation.dimension->AtFraction(random.Uniform());
  }
  return to_resample;
}

std::optional<v1::Value> Mutator::Step(const Mutation& mutation, const v1::Value& old,
                                       Random& random) const {
  const std::optional<Dimension>& dimension = mutation.dimension;
  if (dimension && !dimension->parameter().has_range()) {
    return ListedNeighbour(*dimension, old, random.Below(2) == 1);
  }
  const double number = old.has_integer() ? static_cast<double>(old.integer()) : old.real();
  if ((!old.has_integer() && !old.has_real()) || !std::isfinite(number)) return std::nullopt;

  const double factor = factors_[random.Below(factors_.size())];
  if (!dimension) return MutatedNumber(number * factor, old.has_integer());
  const v1::Range& range = dimension->parameter().range();
  if (!clamps_) return MutatedNumber(number * factor, range.integer());
  if (dimension->finite()) return StepTowards(*dimension, number, factor);
  return MutatedNumber(std::clamp(number * factor, range.min(), range.max()), /*whole=*/false);
}

}  // namespace covey::head
