#include "worker/output/output_reader.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "worker/output/assignments.h"

namespace covey::worker {
namespace {

constexpr size_t kLongestPiece = 64 * 1024;
constexpr size_t kLongestJson = 1024 * 1024;

// A metric that starts in one piece may run this far into the next.
constexpr size_t kOverlap = 1024;

constexpr char kEscape = '\x1b';

bool IsControl(char c) { return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == '\x7f'; }

size_t CountText(absl::string_view bytes) {
  // A block of fixed size, with no early exit, compiles to a few vector instructions.
  constexpr size_t kBlock = 16;
  size_t count = 0;
  for (; count + kBlock <= bytes.size(); count += kBlock) {
    unsigned char controls = 0;
    for (size_t i = 0; i < kBlock; ++i) controls |= IsControl(bytes[count + i]) ? 1 : 0;
    if (controls != 0) break;
  }
  while (count < bytes.size() && !IsControl(bytes[count])) ++count;
  return count;
}

// The end of the first piece of `text`: after white space or, failing that, between names.
size_t FindCut(absl::string_view text) {
  const size_t latest = text.size() - kOverlap;
  for (const auto separates : {+[](char c) { return absl::ascii_isblank(c); }, &SeparatesNames}) {
    for (size_t cut = latest; cut > latest - kOverlap; --cut) {
      if (separates(text[cut - 1])) return cut;
    }
  }
  return latest;
}

void EraseLastCharacter(std::string& text) {
  while (!text.empty() && (text.back() & 0xc0) == 0x80) text.pop_back();
  if (!text.empty()) text.pop_back();
}

}  // namespace

OutputReader::OutputReader(const internal::Launch& launch)
    : log_(launch.log_limit_bytes()), scanner_(launch) {}

void OutputReader::Read(absl::string_view bytes, internal::LeaseReport& report) {
  log_.Append(bytes, *report.mutable_log());
  while (!bytes.empty()) {
    size_t count = 1;
    if (IsControl(bytes.front())) {
      ReadControl(bytes.front(), report);
    } else if (escape_ != Escape::kNone) {
      escape_ = Advance(escape_, bytes.front());
    } else {
      count = CountText(bytes);
      ReadText(bytes.substr(0, count), report);
    }
    bytes.remove_prefix(count);
  }
}

void OutputReader::Finish(internal::LeaseReport& report) {
  EndRecord(report);
  log_.Finish(*report.mutable_log());
}

std::string OutputReader::LastLines() const {
  RecentLines lines = recent_;
  lines.Draw(record_);
  return lines.Text();
}

void OutputReader::ReadText(absl::string_view text, internal::LeaseReport& report) {
  while (!text.empty()) {
    const bool holds_json = record_.size() >= kLongestPiece && StartsJsonObject(record_);
    const size_t limit = holds_json ? kLongestJson : kLongestPiece;
    if (record_.size() >= limit) {
      ReadPiece(report);
    } else {
      const size_t count = std::min(text.size(), limit - record_.size());
      record_.append(text.data(), count);
      text.remove_prefix(count);
    }
  }
}

void OutputReader::ReadControl(char c, internal::LeaseReport& report) {
  // Any control character ends an escape, so a broken one cannot swallow the lines after it.
  escape_ = c == kEscape ? Escape::kStarted : Escape::kNone;
  if (c == '\n' || c == '\r') EndRecord(report);
  if (c == '\n') recent_.EndLine();
  if (c == '\b') EraseLastCharacter(record_);
  if (c == '\0' || c == '\v' || c == '\f') ReadText(" ", report);
}

void OutputReader::ReadPiece(internal::LeaseReport& report) {
  const size_t cut = FindCut(record_);
  scanner_.Scan(record_, cut, *report.mutable_metrics());
  record_.erase(0, cut);
}

void OutputReader::EndRecord(internal::LeaseReport& report) {
  if (record_.empty()) return;
  scanner_.Scan(record_, record_.size(), *report.mutable_metrics());
  recent_.Draw(record_);
  record_.clear();
}

OutputReader::Escape OutputReader::Advance(Escape escape, char c) {
  if (escape == Escape::kString) return Escape::kString;  // A control character ends it.
  if (escape == Escape::kSequence) return c >= ' ' && c < '@' ? Escape::kSequence : Escape::kNone;
  if (escape == Escape::kStarted && c == '[') return Escape::kSequence;
  if (escape == Escape::kStarted && absl::string_view("]PX^_").find(c) != absl::string_view::npos) {
    return Escape::kString;
  }
  return c >= ' ' && c < '0' ? Escape::kIntermediate : Escape::kNone;
}

}  // namespace covey::worker
