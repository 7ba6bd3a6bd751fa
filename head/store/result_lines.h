#pragma once

#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include "covey/v1/report.pb.h"

namespace covey::head {

// Turns the reports of one trial of a function, in order, into the lines of result.json and
// progress.csv. It does no I/O.
//
// A result has what the user reported, then the report's own fields and "date", and then the
// constants of its attempt, and in JSON last "checkpoint_dir_name", if it has a checkpoint. The
// first of a name counts. The table has no "config", and has a column "outer/inner" for each value
// of a nested object.
class ResultLines {
 public:
  // Appends a line to each, and to `csv` first the headings, if this is the first report.
  void Add(const v1::Report& report, std::string& json, std::string& csv);

  // For a report that is `only_checkpoint`: what replaces the kEnd of the last line of JSON.
  static constexpr absl::string_view kEnd = "}\n";
  std::string NewEnd(const v1::Report& report);

  // A report has added a column since the headings were written. Call Restart, and write the files
  // again.
  bool widened() const { return widened_; }

  // Forgets all but the columns.
  void Restart();

  // The latest "config" among the constants, as JSON. Empty if there has been none.
  const std::string& config() const { return config_; }

 private:
  void SetConstants(absl::string_view constants);
  void SetCells(const std::string& name, absl::string_view value, int depth);
  void AppendRow(std::string& csv);

  // Names without their quotes, and values, both as JSON spells them.
  std::vector<std::pair<std::string, std::string>> constants_;
  std::string config_;

  absl::flat_hash_map<std::string, size_t> columns_;
  std::vector<std::string> cells_;
  bool has_headings_ = false;
  bool widened_ = false;
  bool names_checkpoint_ = false;
};

}  // namespace covey::head
