#pragma once

#include <absl/strings/string_view.h>

#include "common/file.h"

namespace covey {

// A new folder that is removed with the object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const fs::path& path() const { return path_; }

  // Writes a file below the folder, creating its parents, and returns its path.
  fs::path Write(const fs::path& relative, absl::string_view contents, mode_t mode = 0644) const;

 private:
  fs::path path_;
};

// What the file holds, or "(unreadable)".
std::string Contents(const fs::path& path);

}  // namespace covey
