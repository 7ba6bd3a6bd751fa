// Text for people to read, and small things that people type.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/clock.h"
#include "common/status.h"

namespace covey {

// The shortest text that reads back as `number`: "3", "0.3", "1e-05", "nan", "-inf".
std::string FormatNumber(double number);

// "512 B", "1.5 GiB".
std::string FormatBytes(double bytes);

// "250 ms", "2.5 s", "42 s", "5 min", "3 min 20 s", "2 h 5 min".
std::string FormatDuration(Duration duration);

// "1 trial", "2 trials".
std::string Plural(int64_t count, absl::string_view noun);

// "a", "a and b", "a, b and c". Past `most` items: "a, b and 7 more".
std::string JoinWords(const std::vector<std::string>& words, size_t most = 10);

// `; did you mean "parallel"?` if one of `known` is a likely meaning of `typed`, else "".
std::string DidYouMean(absl::string_view typed, const std::vector<std::string>& known);

// The first `most` characters of `text`, and "..." if it has more. Otherwise as ToUtf8.
std::string Shortened(absl::string_view text, size_t most);

// A user's text for a message: in double quotes, with control characters escaped, and not too long.
std::string Quoted(absl::string_view text);

// `text` as one word of a shell line, in quotes only if it needs them.
std::string ShellQuote(absl::string_view text);

// `text` as a JSON string, with its quotes.
std::string JsonQuote(absl::string_view text);

// `bytes` with "?" for each byte that is not UTF-8. A Protobuf string field must hold nothing else.
std::string ToUtf8(absl::string_view bytes);

// A whole decimal number as people type it: "3", "+4", ".5", "1e-3", "1_000". Finite.
std::optional<double> ParseNumber(absl::string_view text);

// "90" (seconds), "500ms", "10m", "10 min", "1h30m", "2 days".
absl::StatusOr<Duration> ParseDuration(absl::string_view text);

// "1024" (bytes), "2GiB", "2 Gi" (powers of 1024), "2GB", "2G" (powers of 1000), in any case.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);

}  // namespace covey
