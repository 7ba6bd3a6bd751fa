#pragma once

#include <array>
#include <cstddef>
#include <string>

#include <absl/strings/string_view.h>

namespace covey::worker {

// Remembers the last few lines that are not blank, each as it was last drawn.
class RecentLines {
 public:
  // Replaces the current line, unless `text` is blank.
  void Draw(absl::string_view text);
  void EndLine();

  // Valid UTF-8 of at most 2 KiB, with no final newline. Of a long line it has the end.
  std::string Text() const;

 private:
  static constexpr size_t kMostLines = 10;

  std::array<std::string, kMostLines> ring_;
  size_t newest_ = 0;
  bool line_ended_ = true;
};

}  // namespace covey::worker
