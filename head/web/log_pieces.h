// A trial's output as text for a page.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>

#include "common/file.h"
#include "common/status.h"
#include "covey/v1/trial.pb.h"

namespace covey::head {

struct CleanOutput {
  // UTF-8 with no escapes, and of a line that was drawn several times only the last.
  std::string text;

  // How many bytes it stands for.
  size_t used = 0;
};

// `before` is the byte that came before `bytes`, or a newline. Unless they are the `last`, an
// escape or a character that is cut off at their end is left for the next piece.
CleanOutput Clean(char before, absl::string_view bytes, bool last);

struct LogRequest {
  // Default: the latest.
  std::optional<int64_t> attempt;

  // Default: the last `tail_bytes`.
  std::optional<int64_t> offset;
  int64_t tail_bytes = 64 << 10;
};

// A LogPiece of dashboard/src/api_types.ts. `trial` must have been read before this is called, or
// the log may pass for complete too soon. It blocks.
absl::StatusOr<std::string> LogPieceJson(const fs::path& folder, const v1::Trial& trial,
                                         const LogRequest& request);

}  // namespace covey::head
