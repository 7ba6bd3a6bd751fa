// What the table and CSV share: trials as rows of cells.

#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/view/layout.h"
#include "covey/v1/trial.pb.h"

namespace covey {

// Holds trials until the last has come, since any of them may add a column. They are held
// serialized, which takes a tenth of the memory.
class Sheet {
 public:
  void Add(const v1::Trial& trial);

  size_t size() const { return trials_.size(); }
  v1::Trial Get(size_t index) const;

  // Of all trials, in the order that each has them in.
  Row ParameterNames() const { return {parameters_.begin(), parameters_.end()}; }

  // Those of `objectives` that any trial reported, and then the others by name.
  Row MetricNames(const Row& objectives) const;

 private:
  std::list<std::string> parameters_;
  std::map<std::string, std::list<std::string>::iterator> places_;
  std::set<std::string> metrics_;
  std::vector<std::string> trials_;
};

// The trials that no other beats in all objectives.
class Front {
 public:
  explicit Front(const v1::ExperimentStatus& status)
      : exists_(!status.more_objectives().empty()),
        ids_(status.front().begin(), status.front().end()) {}

  // Whether there are several objectives.
  bool exists() const { return exists_; }
  bool Has(const v1::Trial& trial) const { return ids_.contains(trial.id()); }

 private:
  bool exists_;
  std::set<int64_t> ids_;
};

// Why it was set aside or ended early. Empty if it was not.
std::string ReasonText(const v1::Trial& trial);

void Append(Row& row, const Row& more);

// A cell for each of `names`, which is empty if the trial has no such value.
void AppendParameters(Row& row, const v1::Trial& trial, const Row& names,
                      std::string (*format)(const v1::Value&));
void AppendMetrics(Row& row, const v1::Trial& trial, const Row& names,
                   std::string (*format)(double));

// Gives each column a heading of its own, by putting a prefix before a name that is taken.
class Headings {
 public:
  explicit Headings(const Row& fixed) : taken_(fixed.begin(), fixed.end()) {}

  Row Claim(Row names, absl::string_view prefix);

 private:
  std::set<std::string> taken_;
};

}  // namespace covey
