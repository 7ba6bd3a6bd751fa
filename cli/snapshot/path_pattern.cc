#include "cli/snapshot/path_pattern.h"

#include <fnmatch.h>

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::cli {

absl::StatusOr<PathPattern> PathPattern::Parse(const std::string& text, const fs::path& folder) {
  if (text.empty()) return absl::InvalidArgumentError("a path is empty; remove it");
  PathPattern pattern;
  pattern.text_ = text;
  for (const fs::path& name : (folder / text).lexically_normal().lexically_relative(folder)) {
    if (name == "..") {
      return absl::InvalidArgumentError(
          absl::StrCat(JsonQuote(ToUtf8(text)), " is outside ", folder.native(),
                       ", and a snapshot holds only what is inside; give the trial its full path"));
    }
    if (!name.empty() && name != ".") pattern.globs_.push_back(name);
  }
  return pattern;
}

PathPattern::Match PathPattern::Compare(std::span<const std::string> path) const {
  // Entry i: whether the first i globs can stand for the names so far.
  std::vector<bool> reached(globs_.size() + 1);
  const auto reach = [&](size_t i) {
    for (; i < globs_.size() && globs_[i] == "**"; ++i) reached[i] = true;
    reached[i] = true;
  };
  reach(0);
  bool inside = false;
  for (const std::string& name : path) {
    inside |= reached.back();
    const std::vector<bool> before = std::exchange(reached, std::vector<bool>(reached.size()));
    for (size_t i = 0; i < globs_.size(); ++i) {
      if (!before[i]) continue;
      if (globs_[i] == "**") {
        reach(i);
      } else if (globs_[i] == name || fnmatch(globs_[i].c_str(), name.c_str(), 0) == 0) {
        reach(i + 1);
      }
    }
  }
  if (reached.back()) return Match::kExact;
  if (inside) return Match::kInside;
  return std::count(reached.begin(), reached.end(), true) > 0 ? Match::kMaybeBelow : Match::kNo;
}

}  // namespace covey::cli
