#include "head/web/log_pieces.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include <absl/strings/str_cat.h>

#include "common/terminal_escape.h"
#include "common/text.h"
#include "head/tune/folder_layout.h"
#include "head/web/json.h"

namespace covey::head {
namespace {

constexpr size_t kMostPieceBytes = 256 << 10;

// How many bytes at the end are the start of a character of UTF-8.
size_t CutOffCharacter(absl::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    const size_t length = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - size]));
    if (length != 1) return length > size && length <= 4 ? size : 0;
  }
  return 0;
}

struct RawPiece {
  char before = '\n';
  int64_t start = 0;
  std::string bytes;
};

absl::StatusOr<RawPiece> ReadRawPiece(const fs::path& path, const LogRequest& request) {
  RawPiece piece = {.start = request.offset.value_or(0)};
  const absl::StatusOr<Fd> file = OpenFile(path, O_RDONLY);
  if (absl::IsNotFound(file.status())) return piece;  // It has printed nothing.
  COVEY_RETURN_IF_ERROR(file.status());
  const int64_t size = lseek(file->get(), 0, SEEK_END);
  piece.start = std::clamp<int64_t>(request.offset.value_or(size - request.tail_bytes), 0,
                                    std::max<int64_t>(size, 0));
  const int lead = piece.start > 0 ? 1 : 0;
  lseek(file->get(), piece.start - lead, SEEK_SET);
  COVEY_ASSIGN_OR_RETURN(piece.bytes, ReadUpTo(file->get(), lead + kMostPieceBytes));
  if (lead == 0 || piece.bytes.empty()) return piece;

  // A tail starts with a whole line, if it has one.
  size_t skipped = request.offset ? 0 : piece.bytes.find('\n');
  if (skipped >= piece.bytes.size() - 1) skipped = 0;
  if (request.offset) piece.before = piece.bytes.front();
  piece.start += static_cast<int64_t>(skipped);
  piece.bytes.erase(0, skipped + 1);
  return piece;
}

}  // namespace

CleanOutput Clean(char before, absl::string_view bytes, bool last) {
  if (!last) bytes.remove_suffix(CutOffCharacter(bytes));
  std::string text;
  size_t line_start = 0;
  // What an earlier piece has given cannot be drawn over, so a new line takes its place.
  bool line_is_given = before != '\n';
  bool returned = before == '\r';
  Escape escape = Escape::kNone;
  size_t escape_start = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const char c = bytes[at];
    if (IsControl(c)) {
      escape = AfterControl(c);
      escape_start = at;
      returned |= c == '\r';
      if (c != '\n') continue;
      text += c;
      line_start = text.size();
      line_is_given = returned = false;
    } else if (escape != Escape::kNone) {
      escape = AfterText(escape, c);
    } else {
      if (std::exchange(returned, false)) {
        text.resize(line_start);
        if (std::exchange(line_is_given, false)) text += '\n';
        line_start = text.size();
      }
      text += c;
    }
  }
  const bool holds_back =
      !last && escape != Escape::kNone && bytes.size() - escape_start < kMostPieceBytes / 2;
  return {ToUtf8(text), holds_back ? escape_start : bytes.size()};
}

absl::StatusOr<std::string> LogPieceJson(const fs::path& folder, const v1::Trial& trial,
                                         const LogRequest& request) {
  const int64_t attempt = request.attempt.value_or(trial.attempts());
  if (attempt > trial.attempts()) {
    return absl::NotFoundError(
        absl::StrCat("trial ", trial.id(), " has had ", Plural(trial.attempts(), "attempt")));
  }
  RawPiece raw;
  if (attempt > 0) {
    COVEY_ASSIGN_OR_RETURN(
        raw, ReadRawPiece(folder / LogPath(trial.id(), static_cast<int>(attempt)), request));
  }
  const bool more = raw.bytes.size() == kMostPieceBytes;
  const bool has_ended = attempt < trial.attempts() || trial.state() != v1::Trial::RUNNING;
  const bool complete = attempt > 0 && has_ended && !more;
  const CleanOutput output = Clean(raw.before, raw.bytes, complete);
  return absl::StrCat(R"({"attempt":)", attempt, R"(,"attempts":)", trial.attempts(), R"(,"text":)",
                      JsonQuote(output.text), R"(,"start":)", raw.start, R"(,"end":)",
                      raw.start + output.used, R"(,"more":)", FlagJson(more), R"(,"complete":)",
                      FlagJson(complete), "}");
}

}  // namespace covey::head
