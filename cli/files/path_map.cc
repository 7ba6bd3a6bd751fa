#include "cli/files/path_map.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/text.h"

namespace covey::cli {
namespace {

bool IsInName(char c) {
  return absl::ascii_isalnum(c) || !absl::ascii_isascii(c) || absl::StrContains("_-.+~$", c);
}

std::string WithoutFinalSlash(std::string path) {
  while (path.size() > 1 && path.back() == '/') path.pop_back();
  return path;
}

// Follows a shell script far enough to know which quotes are open.
class Quoting {
 public:
  void Pass(char c) {
    const char open = open_.back();
    const char before = std::exchange(last_, c);
    if (std::exchange(escaped_, false)) return;
    if (open == '\'' || open == '#') {
      if (c == (open == '#' ? '\n' : '\'')) open_.pop_back();
    } else if (c == '\\') {
      escaped_ = true;
    } else if ((c == '"' && open == '"') || (c == ')' && open == '(')) {
      open_.pop_back();
    } else if (open == '"' ? c == '(' && before == '$' : Opens(c, before)) {
      open_ += c;
    }
  }

  std::string Quote(absl::string_view text) const {
    if (open_.back() == '\'') return absl::StrReplaceAll(text, {{"'", R"('\'')"}});
    if (open_.back() != '"') return ShellQuote(text);
    return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"$", "\\$"}, {"`", "\\`"}});
  }

 private:
  static bool Opens(char c, char before) {
    return c == '\'' || c == '"' || c == '(' || (c == '#' && absl::ascii_isspace(before));
  }

  // The characters that opened what is still open, after a space for the script itself.
  std::string open_ = " ";
  char last_ = ' ';
  bool escaped_ = false;
};

}  // namespace

PathMap::PathMap(const std::vector<std::pair<std::string, std::string>>& maps) {
  for (const auto& [from, to] : maps) {
    entries_.push_back({WithoutFinalSlash(from), WithoutFinalSlash(to)});
  }
  std::ranges::stable_sort(entries_, std::greater(), [](const Entry& e) { return e.from.size(); });
}

PathMap::Entry* PathMap::MatchAt(absl::string_view text, size_t at) {
  if (at > 0 && (IsInName(text[at - 1]) || absl::StrContains("/})", text[at - 1]))) return nullptr;
  for (Entry& entry : entries_) {
    const size_t end = at + entry.from.size();
    if (end > at && absl::StartsWith(text.substr(at), entry.from) &&
        (end == text.size() || !IsInName(text[end]))) {
      return &entry;
    }
  }
  return nullptr;
}

std::string PathMap::Apply(absl::string_view text, bool shell) {
  std::string mapped;
  Quoting quoting;
  for (size_t at = 0; at < text.size();) {
    if (Entry* entry = MatchAt(text, at)) {
      entry->used = true;
      mapped += shell ? quoting.Quote(entry->to) : entry->to;
      at += entry->from.size();
    } else {
      quoting.Pass(text[at]);
      mapped += text[at++];
    }
  }
  return mapped;
}

void PathMap::ReportUnused(Draft& draft) const {
  for (const Entry& entry : entries_) {
    if (entry.used) continue;
    draft.Notice(draft.Flag("--map-path"),
                 absl::StrCat("no path in the command, args, env or workingDir starts with ",
                              Quoted(entry.from)));
  }
}

}  // namespace covey::cli
