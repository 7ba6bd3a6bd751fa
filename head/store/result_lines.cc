#include "head/store/result_lines.h"

#include <algorithm>
#include <memory>

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/time.h>
#include <json/reader.h>

#include "common/csv.h"
#include "common/report.h"
#include "common/text.h"

namespace covey::head {
namespace {

// The table is written again for each new column, so past the first report there is a limit.
constexpr size_t kMostColumns = 1000;

// Objects that lie deeper stay JSON, in one cell.
constexpr int kDeepestColumn = 32;

constexpr absl::string_view kCheckpointKey = "checkpoint_dir_name";

// The place of the quote that closes the string at `start`, or else the size.
size_t EndOfString(absl::string_view json, size_t start) {
  size_t at = start + 1;
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at, json.size());
}

// The place of the first comma or closing bracket from `at` on that is not within a value.
size_t EndOfValue(absl::string_view json, size_t at) {
  for (int depth = 0; at < json.size(); ++at) {
    const char c = json[at];
    const bool closes = c == '}' || c == ']';
    if (depth == 0 && (closes || c == ',')) return at;
    if (c == '"') at = EndOfString(json, at);
    if (c == '{' || c == '[') ++depth;
    if (closes) --depth;
  }
  return json.size();
}

// Gives each name, without its quotes, and its value, as they are spelled. A parser would reorder
// the members and respell their numbers, and take ten times as long.
void ForEachMember(absl::string_view object,
                   absl::FunctionRef<void(absl::string_view name, absl::string_view value)> use) {
  for (size_t start = object.find('"'); start != absl::string_view::npos;) {
    const size_t end = EndOfString(object, start);
    const size_t colon = object.find(':', end);
    if (colon == absl::string_view::npos) return;
    const size_t after = EndOfValue(object, colon + 1);
    use(object.substr(start + 1, end - start - 1),
        absl::StripAsciiWhitespace(object.substr(colon + 1, after - colon - 1)));
    start = object.find('"', after);
  }
}

// The text of a JSON string that has no quotes around it.
std::string Unescape(absl::string_view spelled) {
  if (!absl::StrContains(spelled, '\\')) return std::string(spelled);
  thread_local const std::unique_ptr<Json::CharReader> kReader(
      Json::CharReaderBuilder().newCharReader());
  const std::string quoted = absl::StrCat("\"", spelled, "\"");
  Json::Value value;
  const bool parsed = kReader->parse(quoted.data(), quoted.data() + quoted.size(), &value, nullptr);
  return parsed ? ToUtf8(value.asString()) : std::string(spelled);
}

// As Python's csv module would write the value.
std::string CellText(absl::string_view value) {
  static constexpr std::pair<absl::string_view, absl::string_view> kWords[] = {
      {"true", "True"}, {"false", "False"},  {"null", ""},
      {"NaN", "nan"},   {"Infinity", "inf"}, {"-Infinity", "-inf"}};
  if (value.size() >= 2 && value.front() == '"') return Unescape(value.substr(1, value.size() - 2));
  for (const auto& [word, text] : kWords) {
    if (value == word) return std::string(text);
  }
  return std::string(value);
}

std::string OwnFieldJson(double value, v1::Metric::Kind kind) {
  if (kind == v1::Metric::BOOLEAN) return value != 0 ? "true" : "false";
  return FormatNumber(value);
}

std::string DateJson(double date) {
  static const absl::TimeZone kZone = absl::LocalTimeZone();
  return absl::FormatTime("\"%Y-%m-%d_%H-%M-%S\"", absl::UnixEpoch() + absl::Seconds(date), kZone);
}

}  // namespace

void ResultLines::Add(const v1::Report& report, std::string& json, std::string& csv) {
  if (!report.constants().empty()) SetConstants(report.constants());
  for (std::string& cell : cells_) cell.clear();
  const size_t start = json.size();
  const auto add = [&](absl::string_view name, absl::string_view value) {
    absl::StrAppend(&json, json.size() == start ? "{\"" : ", \"", name, "\": ", value);
    if (name != "config") SetCells(Unescape(name), value, 1);
  };
  absl::InlinedVector<absl::string_view, 16> users;
  ForEachMember(report.json(), [&](absl::string_view name, absl::string_view value) {
    users.push_back(name);
    add(name, value);
  });
  const auto offer = [&](absl::string_view name, absl::string_view value) {
    if (std::ranges::find(users, name) == users.end()) add(name, value);
  };
  ForEachOwnField(report, [&](absl::string_view name, double value, v1::Metric::Kind kind) {
    offer(name, OwnFieldJson(value, kind));
  });
  offer("date", DateJson(report.date()));
  for (const auto& [name, value] : constants_) offer(name, value);

  // In JSON a line's end can only stand between tokens.
  std::replace(json.begin() + start, json.end(), '\n', ' ');
  names_checkpoint_ = std::ranges::find(users, kCheckpointKey) != users.end();
  json += NewEnd(report);
  AppendRow(csv);
}

std::string ResultLines::NewEnd(const v1::Report& report) {
  const std::string& path = report.checkpoint();
  if (path.empty() || std::exchange(names_checkpoint_, true)) return std::string(kEnd);
  return absl::StrCat(", \"", kCheckpointKey, "\": ", JsonQuote(path.substr(path.rfind('/') + 1)),
                      kEnd);
}

void ResultLines::Restart() {
  constants_.clear();
  config_.clear();
  has_headings_ = false;
  widened_ = false;
}

void ResultLines::SetConstants(absl::string_view constants) {
  constants_.clear();
  ForEachMember(constants, [&](absl::string_view name, absl::string_view value) {
    constants_.emplace_back(name, value);
    if (name == "config") config_ = std::string(value);
  });
}

void ResultLines::SetCells(const std::string& name, absl::string_view value, int depth) {
  if (absl::StartsWith(value, "{") && depth < kDeepestColumn) {
    return ForEachMember(value, [&](absl::string_view inner, absl::string_view inner_value) {
      SetCells(absl::StrCat(name, "/", Unescape(inner)), inner_value, depth + 1);
    });
  }
  auto column = columns_.find(name);
  if (column == columns_.end()) {
    if (has_headings_ && columns_.size() >= kMostColumns) return;
    column = columns_.emplace(name, columns_.size()).first;
    cells_.emplace_back();
    widened_ = has_headings_;
  }
  cells_[column->second] = CellText(value);
}

void ResultLines::AppendRow(std::string& csv) {
  if (!std::exchange(has_headings_, true)) {
    std::vector<absl::string_view> headings(columns_.size());
    for (const auto& [name, place] : columns_) headings[place] = name;
    absl::StrAppend(&csv, absl::StrJoin(headings, ",", AppendCsvField), "\r\n");
  }
  for (const std::string& cell : cells_) {
    if (&cell != cells_.data()) csv += ',';
    AppendCsvField(&csv, cell);
  }
  csv += "\r\n";
}

}  // namespace covey::head
