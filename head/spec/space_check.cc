#include "head/spec/space_check.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "common/value.h"
#include "head/search/space.h"

namespace covey::head {
namespace {

constexpr size_t kMostParameters = 1'000;
constexpr size_t kMostValues = 100'000;
constexpr size_t kMostPoints = 100'000;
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
  if (!sound || !IsStepped(range) || Steps::Of(range)) return;
  if (range.integer()) {
    refuse("", "goes from ", min, " to ", max, ", but whole numbers are exact only up to ",
           Steps::kLargestWhole, " in size; narrow the range");
  } else {
    refuse("", "needs over ", Steps::kExactDigits, " digits to step from ", min, " to ", max,
           " by ", FormatNumber(range.step()), " exactly; round the numbers, or list the values");
  }
}

bool CheckPoint(const v1::Point& point, int index, const Slots& slots, Problems& problems) {
  const std::string field = Indexed("points", index);
  const std::string subject = absl::StrCat("point ", index + 1);
  std::vector<bool> set(slots.names().size());
  for (int i = 0; i < point.values_size(); ++i) {
    const v1::Assignment& given = point.values(i);
    const std::string place = Indexed(field + ".values", i);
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
  const auto missing = std::find(set.begin(), set.end(), false);
  if (missing == set.end()) return true;
  problems.Error(
      field, absl::StrCat(subject, " does not set ", Quoted(slots.names()[missing - set.begin()]),
                          "; every point must set ", JoinWords(slots.names())));
  return false;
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
  problems.Error("parameters", "there is nothing to search; give parameters or points");
  return true;
}

void CheckParameters(const v1::Experiment& experiment, Problems& problems) {
  for (int i = 0; i < experiment.parameters_size(); ++i) {
    const v1::Parameter& parameter = experiment.parameters(i);
    const std::string field = Indexed("parameters", i);
    if (parameter.has_range() == !parameter.values().empty()) {
      problems.Error(field, absl::StrCat("parameter ", Quoted(parameter.name()),
                                         parameter.has_range()
                                             ? " has both values and a range; keep one of them"
                                             : " has no values; list some, or give a range"));
    } else if (parameter.has_range()) {
      CheckRange(parameter, field + ".range", problems);
    } else {
      CheckValues(parameter, field + ".values", problems);
    }
  }
}

void CheckPoints(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  if (!problems.ExpectAtMost("points", experiment.points_size(), kMostPoints, "points")) return;
  absl::flat_hash_map<std::string, int> seen;
  for (int i = 0; i < experiment.points_size() && !problems.full(); ++i) {
    if (!CheckPoint(experiment.points(i), i, slots, problems)) continue;
    const auto [first, added] = seen.emplace(PointKey(InOrder(experiment.points(i), slots)), i);
    if (added) continue;
    problems.Notice(Indexed("points", i), absl::StrCat("point ", i + 1, " repeats point ",
                                                       first->second + 1, ", which runs once"));
  }
}

v1::Point InOrder(const v1::Point& point, const Slots& slots) {
  v1::Point ordered;
  for (int i = 0; i < point.values_size(); ++i) ordered.add_values();
  for (const v1::Assignment& given : point.values()) {
    *ordered.mutable_values(*slots.Find(given.name())) = given;
  }
  return ordered;
}

}  // namespace covey::head
