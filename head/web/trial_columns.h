#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include "covey/internal/store.pb.h"

namespace covey::head {

// The metrics that an experiment's table shows, in the order in which they were first seen.
struct ShownMetrics {
  static constexpr size_t kMost = 100;

  // Its place in `names`, or -1 if there is no room for it.
  int Admit(const std::string& name);

  std::vector<std::string> names;
  absl::flat_hash_map<std::string, int> places;
  bool has_more = false;
};

// The rows of one TrialTable (dashboard/src/api_types.ts), as JSON by column.
class TrialColumns {
 public:
  // `metrics` must outlive this.
  explicit TrialColumns(ShownMetrics& metrics) : shown_(metrics) {}

  void Add(const internal::TrialRecord& record);

  // Whether it is large enough for one answer.
  bool IsFull() const;

  // The members from "id" to "moreMetrics", with no braces around them.
  std::string Members() const;

 private:
  struct Column {
    std::string name;

    // Each cell and a comma, up to the last row that has a value.
    std::string cells;
    size_t rows = 0;
  };

  void Put(Column& column, absl::string_view cell);
  void AppendArray(std::string& json, const Column& column) const;
  void AppendNamed(std::string& json, const std::vector<Column>& columns) const;

  ShownMetrics& shown_;
  size_t rows_ = 0;
  size_t bytes_ = 0;
  std::vector<Column> fixed_;
  std::vector<Column> parameters_;
  absl::flat_hash_map<std::string, size_t> parameter_places_;
  std::vector<Column> metrics_;
};

}  // namespace covey::head
