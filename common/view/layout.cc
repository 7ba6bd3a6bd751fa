#include "common/view/layout.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace covey {
namespace {

constexpr absl::string_view kEllipsis = "...";

struct Glyph {
  absl::string_view text;
  size_t width;
};

// Removes the first character of `text`, and returns what stands for it on a screen.
Glyph TakeGlyph(absl::string_view& text) {
  Glyph glyph = {"?", 1};
  size_t length = 1;
  if (absl::ascii_isprint(text.front())) {
    glyph.text = text.substr(0, 1);
  } else if (absl::ascii_isspace(text.front())) {
    glyph.text = " ";
  } else if (!absl::ascii_iscntrl(text.front())) {
    // Covey's text is UTF-8, whatever the user's locale is.
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t usual = uselocale(utf8);
    wchar_t character = 0;
    std::mbstate_t state{};
    if (const size_t taken = std::mbrtowc(&character, text.data(), text.size(), &state);
        taken <= text.size()) {
      length = taken;
      if (const int width = wcwidth(character); width >= 0) {
        glyph = {text.substr(0, length), static_cast<size_t>(width)};
      }
    }
    uselocale(usual);
  }
  text.remove_prefix(length);
  return glyph;
}

}  // namespace

std::string Printable(absl::string_view text) {
  if (std::ranges::all_of(text, absl::ascii_isprint)) return std::string(text);
  std::string printable;
  while (!text.empty()) absl::StrAppend(&printable, TakeGlyph(text).text);
  return printable;
}

std::string PrintableLines(absl::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                       [](std::string* out, absl::string_view line) { *out += Printable(line); });
}

size_t TextWidth(absl::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += TakeGlyph(text).width;
  return width;
}

std::string Fit(absl::string_view text, size_t width) {
  if (TextWidth(text) <= width) return Printable(text);
  const absl::string_view mark = kEllipsis.substr(0, width);
  std::string fitted;
  size_t room = width - mark.size();
  for (Glyph glyph = TakeGlyph(text); glyph.width <= room; glyph = TakeGlyph(text)) {
    absl::StrAppend(&fitted, glyph.text);
    room -= glyph.width;
  }
  return absl::StrCat(fitted, mark);
}

std::string FormatRow(const Row& row, const std::vector<size_t>& widths) {
  std::string line;
  for (size_t i = 0; i < std::min(row.size(), widths.size()); ++i) {
    if (widths[i] == 0) continue;
    const std::string cell = Fit(row[i], widths[i]);
    line.append(cell).append(widths[i] - TextWidth(cell) + 2, ' ');
  }
  absl::StripTrailingAsciiWhitespace(&line);
  return line;
}

std::vector<std::string> FormatColumns(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], TextWidth(row[i]));
  }
  std::vector<std::string> lines;
  lines.reserve(rows.size());
  for (const Row& row : rows) lines.push_back(FormatRow(row, widths));
  return lines;
}

std::string FormatTable(const std::vector<Row>& rows) {
  std::string table;
  for (const std::string& line : FormatColumns(rows)) absl::StrAppend(&table, line, "\n");
  return table;
}

}  // namespace covey
