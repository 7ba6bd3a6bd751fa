#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "cli/files/draft.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// As the readers of form.h.
std::optional<std::string> ReadAbsolutePath(Draft& draft, const Node* node);

// Applies --map-path, and gives each trial folders of its own in place of those that Katib would
// mount. A map replaces the start of a path, up to a "/" or the path's end, wherever in the text
// that path is. The longest match wins.
class PathMap {
 public:
  explicit PathMap(const std::vector<std::pair<std::string, std::string>>& maps);

  // `place` is where the file names the path.
  void SetMetricsFile(const std::filesystem::path& path, Place place);
  void SetCheckpointFolder(const std::string& path, Place place);

  // Adds the placeholders that those two bring.
  void DeclareIn(v1::Command& command) const;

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

  // A path that the file says the program uses.
  struct Mount {
    std::string path;
    Place place;
  };

  void Add(const std::string& from, const std::string& to);
  bool HasPut(absl::string_view placeholder) const;

  std::string Apply(absl::string_view text, bool shell);
  Entry* MatchAt(absl::string_view text, size_t at);

  // Longest first.
  std::vector<Entry> entries_;
  std::optional<Mount> metrics_;
  std::optional<Mount> checkpoints_;
};

}  // namespace covey::cli
