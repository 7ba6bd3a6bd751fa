#include "worker/output/assignments.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

namespace covey::worker {
namespace {

bool IsOneOf(char c, absl::string_view set) { return std::ranges::find(set, c) != set.end(); }
bool IsBlank(char c) { return c == ' ' || c == '\t'; }
bool IsLetter(char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); }

bool IsNameByte(char c) { return IsLetter(c) || absl::ascii_isdigit(c) || IsOneOf(c, "_./-@"); }

// The byte at `index`, or a space past the end.
char At(absl::string_view text, size_t index) { return index < text.size() ? text[index] : ' '; }

// The size of the symbol that starts `text`, else 0. Programs decorate their lines with these; all
// else beyond ASCII counts as a letter.
size_t SymbolSize(absl::string_view text) {
  struct Block {
    absl::string_view first;
    absl::string_view last;
  };
  static constexpr std::array<Block, 6> kSymbols = {{
      {"\u0080", "\u00b1"},          // No-break space, plus-minus.
      {"\u00b6", "\u00bf"},          // Middle dot.
      {"\u2000", "\u206f"},          // Dashes, bullets, quotation marks.
      {"\u2190", "\u303f"},          // Arrows, boxes, bars, check marks, CJK punctuation.
      {"\ufe00", "\uff20"},          // Emoji selectors, the byte order mark, wide punctuation.
      {"\U0001f000", "\U0001faff"},  // Emoji.
  }};
  if (absl::ascii_isascii(At(text, 0))) return 0;
  for (const Block& block : kSymbols) {
    // UTF-8 sorts as its code points do.
    const absl::string_view start = text.substr(0, block.first.size());
    if (block.first <= start && start <= block.last) return start.size();
  }
  return 0;
}

// `text` without a last group such as "[0]" or "(B)".
absl::string_view WithoutBrackets(absl::string_view text) {
  if (text.empty() || !IsOneOf(text.back(), ")]")) return text;
  size_t inside = text.size() - 1;
  while (inside > 0 && IsNameByte(text[inside - 1])) --inside;
  const bool opened = inside > 0 && text[inside - 1] == (text.back() == ')' ? '(' : '[');
  return opened ? text.substr(0, inside - 1) : text;
}

// Where the run of name bytes that ends `text` starts.
size_t NameStart(absl::string_view text) {
  size_t start = text.size();
  for (; start > 0; --start) {
    const char c = text[start - 1];
    const char next = At(text, start);
    // A colon joins only numbers, as in mAP@0.5:0.95. In INFO:root:loss it separates.
    const bool joins =
        c == ':' && start > 1 && absl::ascii_isdigit(text[start - 2]) && absl::ascii_isdigit(next);
    if (!IsNameByte(c) && !joins) break;
    if (c == '.' && next == '.') return start + 1;
    if (const size_t size = SymbolSize(text.substr(start - 1))) return start - 1 + size;
  }
  return start;
}

// The name that ends `text`, or nothing.
absl::string_view NameBefore(absl::string_view text) {
  while (!text.empty() && IsBlank(text.back())) text.remove_suffix(1);
  const absl::string_view plain = WithoutBrackets(text);
  const size_t start = NameStart(plain);
  const absl::string_view stem = plain.substr(start);
  // The last byte rules out operators such as -= and /=.
  if (std::ranges::none_of(stem, IsLetter) || stem.front() == '-' || IsOneOf(stem.back(), "-/.")) {
    return {};
  }
  return text.substr(start);
}

// Reads the number that starts `text` and returns its size, or 0 if there is none.
size_t ReadNumber(absl::string_view text, double& value) {
  const size_t plus = At(text, 0) == '+' && At(text, 1) != '-' ? 1 : 0;
  const auto [end, error] = std::from_chars(text.data() + plus, text.data() + text.size(), value);
  if (error == std::errc::invalid_argument) return 0;
  const size_t size = end - text.data();
  // Out of range, from_chars gives no value. SimpleAtod gives infinity or 0.
  return error == std::errc() || absl::SimpleAtod(text.substr(0, size), &value) ? size : 0;
}

// Whether `rest` leaves the `number` before it a number.
bool EndsNumber(absl::string_view number, absl::string_view rest) {
  if (number.back() == '0' && IsOneOf(At(rest, 0), "xX") && absl::ascii_isxdigit(At(rest, 1))) {
    return false;
  }
  size_t unit = 0;
  while (IsLetter(At(rest, unit)) && SymbolSize(rest.substr(unit)) == 0) ++unit;
  // Neither "info" nor "3.txt" is a number with a unit.
  if (unit > 0 && !absl::ascii_isdigit(number.back())) return false;

  const char c = At(rest, unit);
  const char next = At(rest, unit + 1);
  if (c == '/') return IsLetter(next);  // 12it/s
  if (c == '.') return !absl::ascii_isalnum(next);
  if (IsOneOf(c, ",:*%")) return !absl::ascii_isdigit(next);
  return IsBlank(c) || !absl::ascii_isascii(c) || IsOneOf(c, ")]}>([<\"'`;|&!?\\");
}

// Whether `text` starts with a name and "=".
bool StartsPair(absl::string_view text) {
  const absl::string_view word = text.substr(0, text.find_first_of(" \t="));
  return At(text, word.size()) == '=' && !word.empty() && NameBefore(word) == word;
}

}  // namespace

std::optional<Assignment> AssignmentAt(absl::string_view line, size_t equals) {
  absl::string_view after = line.substr(equals + 1);
  while (!after.empty() && IsBlank(after.front())) after.remove_prefix(1);
  double value = 0;
  const size_t size = ReadNumber(after, value);
  if (size == 0 || !EndsNumber(after.substr(0, size), after.substr(size))) return std::nullopt;
  const absl::string_view name = NameBefore(line.substr(0, equals));
  if (name.empty()) return std::nullopt;
  return Assignment{name, value};
}

std::optional<double> OnlyNumber(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  double value = 0;
  if (text.empty() || ReadNumber(text, value) != text.size()) return std::nullopt;
  return value;
}

std::optional<CheckpointMention> FindCheckpoint(absl::string_view line) {
  constexpr absl::string_view kKey = "covey-checkpoint=";
  size_t start = line.find(kKey);
  while (start != absl::string_view::npos && start > 0 && !IsBlank(line[start - 1])) {
    start = line.find(kKey, start + 1);
  }
  if (start == absl::string_view::npos) return std::nullopt;
  size_t end = start + kKey.size();
  while (end < line.size() && !(IsBlank(line[end]) && StartsPair(line.substr(end + 1)))) ++end;
  const absl::string_view whole = line.substr(start, end - start);
  return CheckpointMention{whole, absl::StripAsciiWhitespace(whole.substr(kKey.size()))};
}

bool SeparatesNames(char c) { return !IsNameByte(c); }

}  // namespace covey::worker
