// What the parts of the experiment's check share.

#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "head/spec/experiment_check.h"

namespace covey::head {

// The longest name of an experiment or a parameter, in bytes.
inline constexpr size_t kLongestName = 100;
inline constexpr size_t kLongestMetricName = 200;

// Collects the first few errors and notices.
class Problems {
 public:
  void Error(absl::string_view field, absl::string_view message);
  void Notice(absl::string_view field, absl::string_view message);

  bool any_error() const { return errors_ > 0; }

  // Once it is, more errors are dropped, so costly suggestions are not worth making.
  bool full() const { return errors_ >= kMostOfAKind; }

  // The Expect methods add an error about `subject`, and return false, if the expectation fails.
  bool ExpectAtMost(absl::string_view field, size_t count, size_t most, absl::string_view subject);

  // Printable UTF-8 of 1 to `longest` bytes.
  bool ExpectName(absl::string_view field, absl::string_view name, size_t longest,
                  absl::string_view subject);

  // UTF-8 with no NUL, which would end an argument or a variable.
  bool ExpectPassable(absl::string_view field, absl::string_view text, absl::string_view subject);

  // An objective of the kind that only ranks: it has a metric and no goal.
  bool ExpectRanking(const std::string& field, const v1::Objective& objective);

  // "SUBJECT "name", which is not a declared parameter", with a suggestion and `advice`.
  void Undeclared(absl::string_view field, absl::string_view subject, absl::string_view name,
                  const std::vector<std::string>& declared, absl::string_view advice = "");

  std::vector<Problem> Take() && { return std::move(problems_); }

 private:
  static constexpr int kMostOfAKind = 20;

  std::vector<Problem> problems_;
  int errors_ = 0;
  int notices_ = 0;
};

// "FIELD[INDEX]".
std::string Indexed(absl::string_view field, int index);

}  // namespace covey::head
