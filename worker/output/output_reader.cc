#include "worker/output/output_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "worker/output/assignments.h"

namespace covey::worker {
namespace {

constexpr size_t kLongestPiece = 64 * 1024;
constexpr size_t kLongestJson = 1024 * 1024;

// A metric that starts in one piece may run this far into the next.
constexpr size_t kOverlap = 1024;

size_t CountText(absl::string_view bytes) {
  // A block of fixed size, with no early exit, compiles to a few vector instructions. The view's
  // own subscript would be one, where Abseil checks bounds.
  constexpr size_t kBlock = 16;
  size_t count = 0;
  for (; count + kBlock <= bytes.size(); count += kBlock) {
    unsigned char controls = 0;
    const char* block = &bytes[count];
    for (size_t i = 0; i < kBlock; ++i) controls |= IsControl(block[i]) ? 1 : 0;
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

OutputReader::OutputReader(const internal::Launch& launch, Wanted wanted)
    : wanted_(wanted), log_(launch.log_limit_bytes()), scanner_(launch) {}

void OutputReader::Read(absl::string_view bytes, std::string& log, Reports& reports) {
  log_.Append(bytes, log);
  if (!bytes.empty()) in_mid_line_ = bytes.back() != '\n';
  while (!bytes.empty()) {
    size_t count = 1;
    if (IsControl(bytes.front())) {
      ReadControl(bytes.front(), reports);
    } else if (escape_ != Escape::kNone) {
      escape_ = AfterText(escape_, bytes.front());
    } else {
      count = CountText(bytes);
      ReadText(bytes.substr(0, count), reports);
    }
    bytes.remove_prefix(count);
  }
}

void OutputReader::Note(absl::string_view text, std::string& log) {
  const char* line_break = std::exchange(in_mid_line_, false) ? "\n" : "";
  log_.Append(absl::StrCat(line_break, "[covey] ", text, "\n"), log);
}

std::vector<std::string> OutputReader::Losses() const {
  std::vector<std::string> losses = scanner_.Losses();
  if (had_long_json_) {
    losses.push_back(
        absl::StrCat("a line of over ", FormatBytes(kLongestJson), " was not read as JSON"));
  }
  return losses;
}

std::string OutputReader::LastLines() const {
  RecentLines lines = recent_;
  lines.Draw(record_);
  return lines.Text();
}

void OutputReader::ReadText(absl::string_view text, Reports& reports) {
  while (!text.empty()) {
    const bool holds_json = record_.size() >= kLongestPiece && StartsJsonObject(record_);
    const size_t limit = holds_json ? kLongestJson : kLongestPiece;
    if (record_.size() >= limit) {
      had_long_json_ |= holds_json && wanted_.metrics;
      ReadPiece(reports);
    } else {
      const size_t count = std::min(text.size(), limit - record_.size());
      record_.append(text.data(), count);
      text.remove_prefix(count);
    }
  }
}

void OutputReader::ReadControl(char c, Reports& reports) {
  escape_ = AfterControl(c);
  if (c == '\n' || c == '\r') EndRecord(reports);
  if (c == '\n') recent_.EndLine();
  if (c == '\b') EraseLastCharacter(record_);
  if (c == '\0' || c == '\v' || c == '\f') ReadText(" ", reports);
}

void OutputReader::ReadPiece(Reports& reports) {
  const size_t cut = FindCut(record_);
  if (wanted_.metrics) scanner_.Scan(record_, cut, reports);
  record_.erase(0, cut);
}

void OutputReader::EndRecord(Reports& reports) {
  if (record_.empty()) return;
  recent_.Draw(record_);
  ScanRecord(reports);
  record_.clear();
}

void OutputReader::ScanRecord(Reports& reports) {
  const std::optional<CheckpointMention> mention =
      wanted_.checkpoints ? FindCheckpoint(record_) : std::nullopt;
  const std::string path = mention ? ToUtf8(mention->path) : "";
  // A name such as epoch=3.ckpt is no metric.
  if (mention) record_.erase(mention->whole.data() - record_.data(), mention->whole.size());
  const int before = reports.size();
  if (wanted_.metrics) scanner_.Scan(record_, record_.size(), reports);
  if (!mention) return;
  if (reports.size() == before) reports.Add()->set_only_checkpoint(true);
  reports[before].set_upload(1);
  reports[before].set_checkpoint(path);
}

}  // namespace covey::worker
