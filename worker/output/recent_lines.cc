#include "worker/output/recent_lines.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {
namespace {

constexpr size_t kLongestText = 2048;
constexpr size_t kLongestLine = 1000;

// Some terminals obey the control characters U+0080 to U+009F, which are valid UTF-8.
std::string Printable(absl::string_view line) {
  std::string text = ToUtf8(line);
  for (size_t at = text.find('\xc2'); at != std::string::npos; at = text.find('\xc2', at + 1)) {
    if (static_cast<unsigned char>(text[at + 1]) < 0xa0) text.replace(at, 2, "?");
  }
  return text;
}

}  // namespace

void RecentLines::Draw(absl::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  if (text.empty()) return;
  if (line_ended_) newest_ = (newest_ + 1) % kMostLines;
  line_ended_ = false;

  std::string& line = ring_[newest_];
  line.clear();
  if (text.size() > kLongestLine) {
    line = "...";
    text.remove_prefix(text.size() - kLongestLine);
    while (!text.empty() && (text.front() & 0xc0) == 0x80) text.remove_prefix(1);
  }
  line.append(text.data(), text.size());
}

void RecentLines::EndLine() { line_ended_ = true; }

std::string RecentLines::Text() const {
  std::string text;
  for (size_t age = 0; age < kMostLines; ++age) {
    const std::string line = Printable(ring_[(newest_ + kMostLines - age) % kMostLines]);
    if (line.empty() || line.size() + 1 + text.size() > kLongestText) break;
    text = absl::StrCat(line, text.empty() ? "" : "\n", text);
  }
  return text;
}

}  // namespace covey::worker
