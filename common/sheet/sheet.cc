#include "common/sheet/sheet.h"

#include <algorithm>
#include <ranges>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"

namespace covey {

void Sheet::Add(const v1::Trial& trial) {
  // A new name goes just before the next one that is known.
  auto next = parameters_.end();
  for (const v1::Assignment& value : std::views::reverse(trial.parameters().values())) {
    const auto [place, is_new] = places_.try_emplace(value.name());
    if (is_new) place->second = parameters_.insert(next, value.name());
    next = place->second;
  }
  for (const auto& [name, value] : trial.metrics()) metrics_.insert(name);
  trials_.push_back(trial.SerializeAsString());
}

v1::Trial Sheet::Get(size_t index) const {
  v1::Trial trial;
  COVEY_CHECK(trial.ParseFromString(trials_[index]));
  return trial;
}

Row Sheet::MetricNames(const Row& objectives) const {
  Row names(metrics_.begin(), metrics_.end());
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return std::ranges::find(objectives, name) - objectives.begin();
  });
  return names;
}

std::string ReasonText(const v1::Trial& trial) {
  const bool held = trial.state() == v1::Trial::PAUSED || trial.state() == v1::Trial::STOPPED;
  return held ? trial.reason() : "";
}

void Append(Row& row, const Row& more) { row.insert(row.end(), more.begin(), more.end()); }

void AppendParameters(Row& row, const v1::Trial& trial, const Row& names,
                      std::string (*format)(const v1::Value&)) {
  absl::flat_hash_map<absl::string_view, const v1::Value*> values;
  for (const v1::Assignment& value : trial.parameters().values())
    values[value.name()] = &value.value();
  for (const std::string& name : names) {
    const auto value = values.find(name);
    row.push_back(value == values.end() ? "" : format(*value->second));
  }
}

void AppendMetrics(Row& row, const v1::Trial& trial, const Row& names,
                   std::string (*format)(double)) {
  for (const std::string& name : names) {
    const auto metric = trial.metrics().find(name);
    row.push_back(metric == trial.metrics().end() ? "" : format(metric->second));
  }
}

Row Headings::Claim(Row names, absl::string_view prefix) {
  for (std::string& name : names) {
    while (!taken_.insert(name).second) name = absl::StrCat(prefix, name);
  }
  return names;
}

}  // namespace covey
