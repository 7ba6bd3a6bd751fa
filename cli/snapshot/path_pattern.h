#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"

namespace covey::cli {

// A path below a folder, whose names may be shell globs. "**" stands for any number of names.
class PathPattern {
 public:
  // In rising order.
  enum class Match {
    kNo,
    kMaybeBelow,  // Something inside the path could match.
    kInside,      // A folder that holds the path matches.
    kExact,
  };

  // `text` is relative to `folder`, which is canonical, or absolute. It may not lead outside.
  static absl::StatusOr<PathPattern> Parse(const std::string& text, const fs::path& folder);

  const std::string& text() const { return text_; }

  // `path` is the names that lead from the folder to an entry.
  Match Compare(std::span<const std::string> path) const;

 private:
  std::string text_;
  std::vector<std::string> globs_;
};

}  // namespace covey::cli
