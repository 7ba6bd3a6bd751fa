#pragma once

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "cli/files/draft.h"

namespace covey::cli {

// Applies --map-path. A map replaces the start of a path, up to a "/" or the path's end, wherever
// in the text that path is. The longest match wins.
class PathMap {
 public:
  explicit PathMap(const std::vector<std::pair<std::string, std::string>>& maps);

  std::string InText(absl::string_view text) { return Apply(text, /*shell=*/false); }

  // Quotes each local path as its place in the script requires.
  std::string InScript(absl::string_view script) { return Apply(script, /*shell=*/true); }

  // Gives a notice for each map that has matched nothing.
  void ReportUnused(Draft& draft) const;

 private:
  struct Entry {
    std::string from;
    std::string to;
    bool used = false;
  };

  std::string Apply(absl::string_view text, bool shell);
  Entry* MatchAt(absl::string_view text, size_t at);

  std::vector<Entry> entries_;
};

}  // namespace covey::cli
