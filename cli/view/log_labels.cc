#include "cli/view/log_labels.h"

#include <utility>

#include <absl/strings/str_cat.h>

namespace covey::cli {

std::string LogLabeller::Add(const v1::LogChunk& chunk) {
  const std::string label = absl::StrCat(
      "[", chunk.trial(), chunk.attempt() > 1 ? absl::StrCat(".", chunk.attempt()) : "", "] ");
  std::string text = label == open_label_ ? "" : Finish();
  for (absl::string_view rest = chunk.data(); !rest.empty();) {
    const size_t end = rest.find('\n');
    const bool whole = end != absl::string_view::npos;
    const absl::string_view line = whole ? rest.substr(0, end + 1) : rest;
    absl::StrAppend(&text, open_label_.empty() ? absl::string_view(label) : "", line);
    open_label_ = whole ? "" : label;
    rest.remove_prefix(line.size());
  }
  return text;
}

std::string LogLabeller::Finish() { return std::exchange(open_label_, "").empty() ? "" : "\n"; }

}  // namespace covey::cli
