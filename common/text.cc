#include "common/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/stubs/common.h>
#include <json/writer.h>

namespace covey {
namespace {

// Insertions, deletions, changes and swaps of neighbours each count as one edit.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = a[i - 1] == b[j - 1] ? 0 : 1;
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Removes the longest prefix of `text` whose characters all pass `test`, and returns it.
template <typename Test>
absl::string_view TakeWhile(absl::string_view& text, Test test) {
  const absl::string_view taken =
      text.substr(0, std::ranges::find_if_not(text, test) - text.begin());
  text = absl::StripLeadingAsciiWhitespace(text.substr(taken.size()));
  return taken;
}

std::optional<double> SecondsIn(absl::string_view unit) {
  static constexpr std::array<std::pair<const char*, double>, 5> kUnits = {{
      {"ms msec millisecond milliseconds", 0.001},
      {"s sec secs second seconds", 1},
      {"m min mins minute minutes", 60},
      {"h hr hrs hour hours", 3600},
      {"d day days", 86400},
  }};
  for (const auto& [names, seconds] : kUnits) {
    for (const absl::string_view name : absl::StrSplit(names, ' ')) {
      if (absl::EqualsIgnoreCase(name, unit)) return seconds;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string FormatNumber(double number) {
  if (std::isnan(number)) return "nan";
  const double size = std::abs(number);
  const bool plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 40> buffer{};
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, format).ptr};
}

std::string FormatBytes(double bytes) {
  static constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return absl::StrCat(FormatNumber(std::round(bytes * 10) / 10), " ", kUnits[unit]);
}

std::string FormatDuration(Duration duration) {
  const int64_t millis = std::chrono::round<std::chrono::milliseconds>(duration).count();
  if (millis < 1000) return absl::StrCat(millis, " ms");
  if (millis < 10'000) return absl::StrCat(FormatNumber(std::round(millis / 100.0) / 10), " s");
  const auto pair = [](int64_t count, const char* large, const char* small) {
    return absl::StrCat(count / 60, large, count % 60 ? absl::StrCat(" ", count % 60, small) : "");
  };
  const int64_t seconds = (millis + 500) / 1000;
  if (seconds < 60) return absl::StrCat(seconds, " s");
  return seconds < 3600 ? pair(seconds, " min", " s") : pair(seconds / 60, " h", " min");
}

std::string Plural(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string JoinWords(const std::vector<std::string>& words, size_t most) {
  if (words.size() < 2) return absl::StrJoin(words, "");
  const bool all = words.size() <= most;
  const size_t leading = all ? words.size() - 1 : most;
  return absl::StrCat(absl::StrJoin(words.begin(), words.begin() + leading, ", "), " and ",
                      all ? words.back() : absl::StrCat(words.size() - most, " more"));
}

std::string DidYouMean(absl::string_view typed, const std::vector<std::string>& known) {
  constexpr size_t kLongestWord = 200;
  if (typed.size() > kLongestWord) return "";
  const std::string lower = absl::AsciiStrToLower(typed);
  const size_t allowed = lower.size() < 2 ? 0 : std::max<size_t>(1, lower.size() / 3);
  const std::string* best = nullptr;
  size_t best_distance = allowed + 1;
  for (const std::string& word : known) {
    if (word.size() > kLongestWord) continue;
    const std::string candidate = absl::AsciiStrToLower(word);
    size_t distance = EditDistance(lower, candidate);
    // "acc" for "accuracy", or the reverse.
    if (std::min(lower.size(), candidate.size()) >= 3 &&
        (absl::StrContains(candidate, lower) || absl::StrContains(lower, candidate))) {
      distance = std::min(distance, allowed);
    }
    if (distance < best_distance) {
      best = &word;
      best_distance = distance;
    }
  }
  return best ? absl::StrCat("; did you mean \"", *best, "\"?") : "";
}

std::string Shortened(absl::string_view text, size_t most) {
  constexpr size_t kLongestCharacter = 4;
  std::string start = ToUtf8(text.substr(0, kLongestCharacter * (most + 1)));
  for (size_t end = 0, characters = 0; end < start.size(); ++end) {
    const bool starts_character = (start[end] & 0xc0) != 0x80;
    if (starts_character && ++characters > most) return start.substr(0, end) + "...";
  }
  return start;
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kMostQuoted = 100;
  std::string quoted = "\"";
  for (const char c : Shortened(text, kMostQuoted)) {
    const absl::string_view byte(&c, 1);
    absl::StrAppend(&quoted, absl::ascii_iscntrl(c) ? absl::CHexEscape(byte) : std::string(byte));
  }
  return quoted + '"';
}

std::string ShellQuote(absl::string_view text) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-.,/:@%+=", c);
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

std::string JsonQuote(absl::string_view text) {
  return Json::valueToQuotedString(std::string(text).c_str());
}

std::string ToUtf8(absl::string_view bytes) {
  std::string text(bytes);
  google::protobuf::internal::UTF8CoerceToStructurallyValid(text, text.data(), '?');
  return text;
}

std::optional<double> ParseNumber(absl::string_view text) {
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool separator = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                           absl::ascii_isdigit(text[i - 1]) && absl::ascii_isdigit(text[i + 1]);
    if (!separator) digits += text[i];
  }
  double number = 0;
  if (digits.find_first_not_of("0123456789+-.eE") != std::string::npos ||
      !absl::SimpleAtod(digits, &number) || !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

absl::StatusOr<Duration> ParseDuration(absl::string_view text) {
  absl::Status bad = absl::InvalidArgumentError(
      absl::StrCat("\"", text, "\" is not a duration; write one such as 90s, 10m or 1h30m"));
  absl::string_view rest = absl::StripAsciiWhitespace(text);
  std::optional<double> seconds = ParseNumber(rest);
  if (seconds) rest = "";
  while (!rest.empty()) {
    const std::optional<double> count =
        ParseNumber(TakeWhile(rest, [](char c) { return absl::ascii_isdigit(c) || c == '.'; }));
    const std::optional<double> unit = SecondsIn(TakeWhile(rest, absl::ascii_isalpha));
    if (!count || !unit) return bad;
    seconds = seconds.value_or(0) + *count * *unit;
  }
  constexpr double kLongestSeconds = 3e9;
  if (!seconds || *seconds < 0 || *seconds > kLongestSeconds) return bad;
  return std::chrono::round<Duration>(std::chrono::duration<double>(*seconds));
}

absl::StatusOr<int64_t> ParseBytes(absl::string_view text) {
  std::string rest = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (rest.ends_with('b')) rest.pop_back();
  const bool binary = rest.ends_with('i');
  if (binary) rest.pop_back();
  const size_t power = rest.empty() ? 0 : absl::string_view("kmgtp").find(rest.back()) + 1;
  if (power > 0) rest.pop_back();
  const double bytes = ParseNumber(absl::StripAsciiWhitespace(rest)).value_or(-1) *
                       std::pow(binary ? 1024.0 : 1000.0, power);
  if (bytes < 0 || bytes > 1e18 || (binary && power == 0)) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", text, "\" is not a size; write one such as 512MiB or 2GiB"));
  }
  return std::llround(bytes);
}

}  // namespace covey
