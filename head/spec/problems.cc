#include "head/spec/problems.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "common/value.h"

namespace covey::head {

void Problems::Error(absl::string_view field, absl::string_view message) {
  if (full()) return;
  ++errors_;
  problems_.push_back({std::string(field), ToUtf8(message)});
}

void Problems::Notice(absl::string_view field, absl::string_view message) {
  if (notices_ >= kMostOfAKind) return;
  ++notices_;
  problems_.push_back({std::string(field), ToUtf8(message), /*notice=*/true});
}

bool Problems::ExpectAtMost(absl::string_view field, size_t count, size_t most,
                            absl::string_view subject) {
  if (count <= most) return true;
  Error(field, absl::StrCat("there are ", count, " ", subject, "; the most is ", most));
  return false;
}

bool Problems::ExpectName(absl::string_view field, absl::string_view name, size_t longest,
                          absl::string_view subject) {
  if (name.empty()) {
    Error(field, absl::StrCat(subject, " is empty; give a name"));
  } else if (name.size() > longest) {
    Error(field, absl::StrCat(subject, " ", Quoted(name), " is too long; use at most ", longest,
                              " bytes"));
  } else if (std::ranges::any_of(name, absl::ascii_iscntrl) || ToUtf8(name) != name) {
    Error(field, absl::StrCat(subject, " ", Quoted(name), " is not printable UTF-8; rename it"));
  } else {
    return true;
  }
  return false;
}

bool Problems::ExpectPassable(absl::string_view field, absl::string_view text,
                              absl::string_view subject) {
  if (absl::StrContains(text, '\0')) {
    Error(field,
          absl::StrCat(subject, " has a NUL byte, which no program can be given; remove it"));
  } else if (ToUtf8(text) != text) {
    Error(field, absl::StrCat(subject, " is not UTF-8; write it in UTF-8"));
  } else {
    return true;
  }
  return false;
}

bool Problems::ExpectRanking(const std::string& field, const v1::Objective& objective) {
  if (objective.direction_case() == v1::Objective::DIRECTION_NOT_SET) {
    Error(field, field + " has no metric; name one to maximize or minimize");
    return false;
  }
  if (objective.has_goal()) {
    Error(field + ".goal", field + " only ranks, and has no goal; move that to the objective");
    return false;
  }
  return ExpectName(field, ObjectiveMetric(objective), kLongestMetricName, "the metric name");
}

void Problems::Undeclared(absl::string_view field, absl::string_view subject,
                          absl::string_view name, const std::vector<std::string>& declared,
                          absl::string_view advice) {
  if (full()) return;
  Error(field, absl::StrCat(subject, " undeclared parameter ", Quoted(name),
                            " (declared: ", declared.empty() ? "none" : JoinWords(declared), advice,
                            ")", DidYouMean(name, declared)));
}

std::string Indexed(absl::string_view field, int index) {
  return absl::StrCat(field, "[", index, "]");
}

}  // namespace covey::head
