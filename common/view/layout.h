// Text in a terminal's columns. Whatever a user or a trial wrote goes through Printable, so that it
// stays text.

#pragma once

#include <string>
#include <vector>

#include <absl/strings/string_view.h>

namespace covey {

// `text` as one line: white space becomes spaces, and control characters and bad bytes become "?".
std::string Printable(absl::string_view text);

// As Printable, but line ends are kept.
std::string PrintableLines(absl::string_view text);

// The columns that Printable(text) takes up.
size_t TextWidth(absl::string_view text);

// Printable(text), cut short with "..." if it is wider than `width`.
std::string Fit(absl::string_view text, size_t width);

using Row = std::vector<std::string>;

// One printable line, with each cell padded or cut to its width and two spaces between cells.
std::string FormatRow(const Row& row, const std::vector<size_t>& widths);

// One line for each row, in columns as wide as their widest cells. An empty column is left out.
std::vector<std::string> FormatColumns(const std::vector<Row>& rows);

// Those lines as one text.
std::string FormatTable(const std::vector<Row>& rows);

}  // namespace covey
