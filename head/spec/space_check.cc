#include "head/spec/space_check.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "common/value.h"
#include "head/search/space.h"

namespace covey::head {
namespace {

constexpr size_t kMostParameters = 1'000;
constexpr size_t kMostValues = 100'000;
constexpr size_t kMostPoints = 100'000;
constexpr size_t kMostDrawnValues = 1'000'000;
constexpr size_t kLongestValue = 64 * 1024;

bool CheckValue(const v1::Value& value, const std::string& field, absl::string_view parameter,
                Problems& problems) {
  const std::string subject = absl::StrCat("a value of parameter ", Quoted(parameter));
  if (value.kind_case() == v1::Value::KIND_NOT_SET) {
    problems.Error(field, absl::StrCat(subject, " is unset; give text, a number or a boolean"));
    return false;
  }
  if (!std::isfinite(value.real())) {
    problems.Error(field, absl::StrCat(subject, " is ", FormatNumber(value.real()),
                                       "; use a finite number, or quote it to pass it as text"));
    return false;
  }
  if (std::max(value.text().size(), value.spelling().size()) > kLongestValue) {
    problems.Error(field, absl::StrCat(subject, " is over ", FormatBytes(kLongestValue),
                                       "; put it in a file and pass the file's name"));
    return false;
  }
  return problems.ExpectPassable(field, value.text(), subject) &&
         problems.ExpectPassable(field, value.spelling(), subject);
}

void CheckValues(const v1::Parameter& parameter, const std::string& field, Problems& problems) {
  const std::string name = Quoted(parameter.name());
  if (!problems.ExpectAtMost(field, parameter.values_size(), kMostValues,
                             absl::StrCat("values of parameter ", name))) {
    return;
  }
  absl::flat_hash_map<std::string, const v1::Value*> seen;
  bool noticed = false;
  for (int i = 0; i < parameter.values_size(); ++i) {
    const v1::Value& value = parameter.values(i);
    if (!CheckValue(value, Indexed(field, i), parameter.name(), problems)) return;
    const auto [first, added] = seen.emplace(ValueKey(value), &value);
    if (added || std::exchange(noticed, true)) continue;
    const std::string earlier = ValueText(*first->second);
    const std::string later = ValueText(value);
    problems.Notice(Indexed(field, i),
                    earlier == later
                        ? absl::StrCat("parameter ", name, " repeats the value ", Quoted(later),
                                       ", which counts once")
                        : absl::StrCat("parameter ", name, " repeats a value: ", Quoted(earlier),
                                       " and ", Quoted(later),
                                       " are the same, and count once; quote them to keep both"));
  }
}

// Of a range that is otherwise sound.
void CheckNormal(const v1::Parameter& parameter, const std::string& field, Problems& problems) {
  const v1::Range& range = parameter.range();
  const v1::Normal& normal = range.normal();
  const std::string subject = absl::StrCat("parameter ", Quoted(parameter.name()));
  const double low = range.log() ? std::log(range.min()) : range.min();
  const double high = range.log() ? std::log(range.max()) : range.max();
  const bool within = normal.mean() >= low && normal.mean() <= high;
  if (normal.has_mean() && !within) {
    problems.Error(
        field + ".mean",
        absl::StrCat(subject, " has a mean of ", FormatNumber(normal.mean()),
                     range.log() ? ", which is a natural logarithm" : "", "; use one from ",
                     FormatNumber(low), " to ", FormatNumber(high), ", or widen the range"));
  }
  if (normal.has_deviation() && (!std::isfinite(normal.deviation()) || normal.deviation() <= 0)) {
    problems.Error(field + ".deviation",
                   absl::StrCat(subject, " has a deviation of ", FormatNumber(normal.deviation()),
                                "; use a finite number above 0"));
  }
}

void CheckRange(const v1::Parameter& parameter, const std::string& field, Problems& problems) {
  const v1::Range& range = parameter.range();
  bool sound = true;
  const auto refuse = [&](absl::string_view part, const auto&... words) {
    problems.Error(absl::StrCat(field, part),
                   absl::StrCat("parameter ", Quoted(parameter.name()), " ", words...));
    sound = false;
  };
  for (const auto& [part, number] : {std::pair("min", range.min()), std::pair("max", range.max()),
                                     std::pair("step", range.step())}) {
    const std::string path = absl::StrCat(".", part);
    if (!std::isfinite(number)) {
      refuse(path, "has a ", part, " of ", FormatNumber(number), "; use a finite number");
    } else if (range.integer() && std::trunc(number) != number) {
      refuse(path, "is an integer range, but has a ", part, " of ", FormatNumber(number),
             "; use a whole number");
    }
  }
  if (!sound) return;

  const std::string min = FormatNumber(range.min());
  const std::string max = FormatNumber(range.max());
  if (range.min() > range.max()) {
    refuse("", "has a reversed range: min ", min, " is above max ", max, "; swap them");
  }
  if (range.has_step() && range.step() <= 0) {
    refuse(".step", "has a step of ", FormatNumber(range.step()), "; use a step above 0");
  }
  if (range.log() && range.min() <= 0) {
    refuse(".min", "is a log range with a min of ", min, "; use a min above 0");
  }
  if (!sound) return;
  CheckNormal(parameter, field + ".normal", problems);
  if (!IsStepped(range) || Steps::Of(range)) return;
  if (range.integer()) {
    refuse("", "goes from ", min, " to ", max, ", but whole numbers are exact only up to ",
           Steps::kLargestWhole, " in size; narrow the range");
  } else {
    refuse("", "needs over ", Steps::kExactDigits, " digits to step from ", min, " to ", max,
           " by ", FormatNumber(range.step()), " exactly; round the numbers, or list the values");
  }
}

// The parameters before some other, by name. Those from the first error on have no Dimension.
using EarlierParameters = absl::flat_hash_map<std::string, std::optional<Dimension>>;

void CheckConditionValues(const v1::Condition& condition, const Dimension& parent,
                          const std::string& field, absl::string_view subject, Problems& problems) {
  for (int i = 0; i < condition.values_size() && !problems.full(); ++i) {
    const v1::Value& value = condition.values(i);
    const std::string place = Indexed(field, i);
    if (!CheckValue(value, place, parent.name(), problems) || parent.Contains(value)) continue;
    std::vector<std::string> known;
    for (const v1::Value& other : parent.parameter().values()) known.push_back(ValueText(other));
    const std::string text = ValueText(value);
    const std::string advice = std::ranges::find(known, text) != known.end()
                                   ? "; quote it in both places, or in neither"
                                   : DidYouMean(text, known);
    problems.Error(place, absl::StrCat(subject, " being ", Quoted(text), ", which it never is",
                                       advice.empty() ? "; use one of its values" : advice));
  }
}

void CheckCondition(const v1::Parameter& parameter, const v1::Condition& condition,
                    const std::string& field, const EarlierParameters& earlier,
                    Problems& problems) {
  const std::string subject = absl::StrCat("parameter ", Quoted(parameter.name()), " depends on ",
                                           Quoted(condition.parameter()));
  const auto found = earlier.find(condition.parameter());
  if (found == earlier.end()) {
    std::vector<std::string> names;
    for (const auto& [name, dimension] : earlier) names.push_back(name);
    std::ranges::sort(names);
    const std::string advice = DidYouMean(condition.parameter(), names);
    problems.Error(field + ".parameter",
                   absl::StrCat(subject, ", which is not a parameter before it",
                                advice.empty() ? "; declare that one first" : advice));
    return;
  }
  const std::optional<Dimension>& parent = found->second;
  if (!parent) return;
  if (!parent->finite()) {
    problems.Error(field, subject + ", which is continuous; give that one a step, or values");
  } else if (parameter.grid() && !parent->parameter().grid()) {
    problems.Error(field, subject + ", which is drawn at random; make both a grid, or neither");
  } else if (condition.values().empty()) {
    problems.Error(field, subject + ", but names none of its values; list some");
  } else {
    CheckConditionValues(condition, *parent, field + ".values", subject, problems);
  }
}

void CheckConditions(const v1::Parameter& parameter, const std::string& field,
                     const EarlierParameters& earlier, Problems& problems) {
  absl::flat_hash_set<absl::string_view> parents;
  for (int i = 0; i < parameter.when_size() && !problems.full(); ++i) {
    const v1::Condition& condition = parameter.when(i);
    const std::string place = Indexed(field + ".when", i);
    if (parents.insert(condition.parameter()).second) {
      CheckCondition(parameter, condition, place, earlier, problems);
    } else {
      problems.Error(place,
                     absl::StrCat("parameter ", Quoted(parameter.name()), " has two conditions on ",
                                  Quoted(condition.parameter()), "; list the values in one"));
    }
  }
  if (!parameter.has_otherwise()) return;
  if (parameter.when().empty()) {
    problems.Error(
        field + ".otherwise",
        absl::StrCat("parameter ", Quoted(parameter.name()), R"( always applies, so )",
                     R"("otherwise" has no use; say "when" it applies, or remove that)"));
  } else {
    CheckValue(parameter.otherwise(), field + ".otherwise", parameter.name(), problems);
  }
}

// Whether it sets only parameters, each once and to a sound value.
bool CheckPointValues(const v1::Point& point, int index, const Slots& slots, Problems& problems) {
  const std::string field = Indexed("points", index) + ".values";
  const std::string subject = absl::StrCat("point ", index + 1);
  std::vector<bool> set(slots.names().size());
  for (int i = 0; i < point.values_size(); ++i) {
    const v1::Assignment& given = point.values(i);
    const std::string place = Indexed(field, i);
    const std::optional<int> slot = slots.Find(given.name());
    if (!slot) {
      problems.Undeclared(place, subject + " sets the", given.name(), slots.names());
      return false;
    }
    if (set[*slot]) {
      problems.Error(place, absl::StrCat(subject, " sets ", Quoted(given.name()), " twice"));
      return false;
    }
    set[*slot] = true;
    if (!CheckValue(given.value(), place, given.name(), problems)) return false;
  }
  return true;
}

// Whether point number `index` sets every parameter that applies to it. Without `space`, it is not
// known which of those with conditions do.
bool CheckPointIsWhole(const v1::Experiment& experiment, int index, const Slots& slots,
                       const std::optional<Space>& space, Problems& problems) {
  const v1::Point& point = experiment.points(index);
  const auto is_conditional = [&](int slot) {
    return slot < experiment.parameters_size() && !experiment.parameters(slot).when().empty();
  };
  std::vector<bool> settled(slots.names().size());
  if (space) settled = space->RuledOut(space->ValuesOf(point));
  for (const v1::Assignment& given : point.values()) settled[*slots.Find(given.name())] = true;

  for (int slot = 0; slot < std::ssize(settled); ++slot) {
    if (settled[slot] || (!space && is_conditional(slot))) continue;
    std::vector<std::string> needed;
    for (int other = 0; other < std::ssize(settled); ++other) {
      if (!is_conditional(other)) needed.push_back(slots.names()[other]);
    }
    problems.Error(
        Indexed("points", index),
        absl::StrCat("point ", index + 1, " does not set ", Quoted(slots.names()[slot]),
                     is_conditional(slot) ? ", which applies to it; give it a value"
                                          : "; every point must set " + JoinWords(needed)));
    return false;
  }
  return true;
}

size_t CountLeftOut(const v1::Point& point, const Space& space) {
  const Space::Values values = space.ValuesOf(point);
  const std::vector<bool> ruled_out = space.RuledOut(values);
  size_t count = 0;
  for (size_t i = 0; i < values.size(); ++i) count += values[i] == nullptr && !ruled_out[i] ? 1 : 0;
  return count;
}

template <typename Named>
bool CheckNames(const google::protobuf::RepeatedPtrField<Named>& items, absl::string_view field,
                Problems& problems) {
  if (!problems.ExpectAtMost(field, items.size(), kMostParameters, "parameters")) return false;
  absl::flat_hash_set<absl::string_view> seen;
  bool sound = true;
  for (int i = 0; i < items.size(); ++i) {
    const std::string& name = items[i].name();
    const std::string place = Indexed(field, i) + ".name";
    if (!problems.ExpectName(place, name, kLongestName, "the parameter name")) {
      sound = false;
    } else if (!seen.insert(name).second) {
      problems.Error(place, absl::StrCat("parameter ", Quoted(name),
                                         " is declared twice; remove or rename one"));
      sound = false;
    }
  }
  return sound;
}

}  // namespace

bool CheckParameterNames(const v1::Experiment& experiment, Problems& problems) {
  if (!experiment.parameters().empty()) {
    return CheckNames(experiment.parameters(), "parameters", problems);
  }
  if (!experiment.points().empty()) {
    return CheckNames(experiment.points(0).values(), "points[0].values", problems);
  }
  if (!experiment.has_function() && !absl::EqualsIgnoreCase(experiment.search(), "client")) {
    problems.Error("parameters", "there is nothing to search; give parameters or points");
  }
  return true;
}

void CheckDimension(const v1::Parameter& parameter, const std::string& field, Problems& problems) {
  if (parameter.has_range() == !parameter.values().empty()) {
    problems.Error(
        field, absl::StrCat("parameter ", Quoted(parameter.name()),
                            parameter.has_range() ? " has both values and a range; keep one of them"
                                                  : " has no values; list some, or give a range"));
  } else if (parameter.has_range()) {
    CheckRange(parameter, field + ".range", problems);
  } else {
    CheckValues(parameter, field + ".values", problems);
  }
}

void CheckParameters(const v1::Experiment& experiment, Problems& problems) {
  EarlierParameters earlier;
  for (int i = 0; i < experiment.parameters_size() && !problems.full(); ++i) {
    const v1::Parameter& parameter = experiment.parameters(i);
    const std::string field = Indexed("parameters", i);
    CheckDimension(parameter, field, problems);
    std::optional<Dimension> dimension;
    if (!problems.any_error()) dimension.emplace(parameter);
    CheckConditions(parameter, field, earlier, problems);
    earlier.emplace(parameter.name(), std::move(dimension));
  }
}

void CheckPoints(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  if (!problems.ExpectAtMost("points", experiment.points_size(), kMostPoints, "points")) return;
  if (experiment.points().empty()) return;
  std::optional<Space> space;
  if (!problems.any_error() && !experiment.parameters().empty()) {
    space.emplace(experiment.parameters());
  }
  const bool draws_the_rest = experiment.has_function() && !experiment.parameters().empty();
  size_t left_out = 0;
  absl::flat_hash_map<std::string, int> seen;
  for (int i = 0; i < experiment.points_size() && !problems.full(); ++i) {
    const v1::Point& point = experiment.points(i);
    if (!CheckPointValues(point, i, slots, problems)) continue;
    if (draws_the_rest && point.values_size() < experiment.parameters_size()) {
      if (space) left_out += CountLeftOut(point, *space);
      continue;
    }
    if (!CheckPointIsWhole(experiment, i, slots, space, problems)) continue;
    const auto [first, added] =
        seen.emplace(PointKey(space ? space->Project(point) : InOrder(point, slots)), i);
    if (added) continue;
    problems.Notice(Indexed("points", i), absl::StrCat("point ", i + 1, " repeats point ",
                                                       first->second + 1, ", which runs once"));
  }
  problems.ExpectAtMost("points", left_out, kMostDrawnValues, "values that the points leave out");
}

v1::Point InOrder(const v1::Point& point, const Slots& slots) {
  v1::Point ordered = point;
  std::sort(ordered.mutable_values()->pointer_begin(), ordered.mutable_values()->pointer_end(),
            [&](const v1::Assignment* a, const v1::Assignment* b) {
              return slots.Find(a->name()) < slots.Find(b->name());
            });
  return ordered;
}

}  // namespace covey::head
