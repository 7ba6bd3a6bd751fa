#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/string_view.h>

#include "covey/internal/lease.pb.h"
#include "covey/v1/report.pb.h"

namespace covey::worker {

using Reports = google::protobuf::RepeatedPtrField<v1::Report>;

// Reads metrics from the lines of one program: NAME=NUMBER (assignments.h) and lines that are JSON
// objects; only the latter, if the launch says so; or, if it has patterns, what those match.
class MetricScanner {
 public:
  // Other names are dropped, unless the launch wants them.
  static constexpr size_t kMostNames = 256;
  static constexpr size_t kLongestName = 200;

  explicit MetricScanner(const internal::Launch& launch);
  MetricScanner(MetricScanner&& other) noexcept;
  MetricScanner& operator=(MetricScanner&& other) noexcept;
  ~MetricScanner();

  // Adds one report to `reports` if any metrics start in the first `end` bytes of `line`.
  void Scan(absl::string_view line, size_t end, Reports& reports);

  // A sentence for each limit for which metrics have been dropped.
  std::vector<std::string> Losses() const;

 private:
  class Parsers;

  void ScanAssignments(absl::string_view line, size_t end);
  void Add(absl::string_view name, double value);

  std::unique_ptr<Parsers> parsers_;
  bool only_json_;
  absl::flat_hash_set<std::string> names_;
  size_t room_for_names_ = kMostNames;
  bool had_long_name_ = false;
  std::string first_name_past_limit_;
  v1::Report report_;  // Of the line being scanned.
};

// Whether `line` starts as a JSON object does.
bool StartsJsonObject(absl::string_view line);

}  // namespace covey::worker
