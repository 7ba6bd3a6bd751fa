#include "cli/files/path_map.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "cli/files/form.h"
#include "common/text.h"

namespace covey::cli {
namespace {

constexpr const char* kMetricsPlaceholder = "${trialFolders.metrics}";
constexpr const char* kCheckpointPlaceholder = "${trialFolders.checkpoint}";

// A local path is absolute.
bool IsFolderPlaceholder(absl::string_view to) { return absl::StartsWith(to, "${"); }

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

std::optional<std::string> ReadAbsolutePath(Draft& draft, const Node* node) {
  std::optional<std::string> path = ReadText(draft, node);
  if (!path || (path->starts_with('/') && WithoutFinalSlash(*path) != "/")) return path;
  WrongForm(draft, *node, "an absolute path below /");
  return std::nullopt;
}

PathMap::PathMap(const std::vector<std::pair<std::string, std::string>>& maps) {
  for (const auto& [from, to] : maps) Add(from, to);
}

void PathMap::Add(const std::string& from, const std::string& to) {
  entries_.push_back({WithoutFinalSlash(from), WithoutFinalSlash(to)});
  std::ranges::stable_sort(entries_, std::greater(), [](const Entry& e) { return e.from.size(); });
}

void PathMap::SetMetricsFile(const std::filesystem::path& path, Place place) {
  metrics_ = {path, place};
  // The file has a map of its own, for when its folder is the root, or has one from the user.
  Add(path, kMetricsPlaceholder / path.filename());
  if (path.parent_path() != "/") Add(path.parent_path(), kMetricsPlaceholder);
}

void PathMap::SetCheckpointFolder(const std::string& path, Place place) {
  checkpoints_ = {path, place};
  Add(path, kCheckpointPlaceholder);
}

void PathMap::DeclareIn(v1::Command& command) const {
  const auto declare = [&](const char* text) {
    v1::Placeholder* placeholder = command.add_placeholders();
    placeholder->set_text(text);
    return placeholder;
  };
  if (metrics_) declare(kMetricsPlaceholder)->set_metrics_folder(true);
  if (checkpoints_) declare(kCheckpointPlaceholder)->set_checkpoint_folder(true);
}

bool PathMap::HasPut(absl::string_view placeholder) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.used && absl::StartsWith(entry.to, placeholder);
  });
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
      mapped += shell && !IsFolderPlaceholder(entry->to) ? quoting.Quote(entry->to) : entry->to;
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
    if (entry.used || IsFolderPlaceholder(entry.to)) continue;
    draft.Notice(draft.Flag("--map-path"),
                 absl::StrCat("no path in the command, args, env or workingDir starts with ",
                              Quoted(entry.from)));
  }
  const auto report = [&](const Mount& mount, absl::string_view instead) {
    draft.Notice(mount.place,
                 absl::StrCat("the command, args and env do not name ", Quoted(mount.path),
                              "; if the program has that path built in, pass it as an argument, or "
                              "make the program use ",
                              instead));
  };
  if (metrics_ && !HasPut(kMetricsPlaceholder)) {
    report(*metrics_, "$COVEY_METRICS/" + draft.experiment().metrics().file());
  }
  if (checkpoints_ && !HasPut(kCheckpointPlaceholder)) report(*checkpoints_, "$COVEY_CHECKPOINT");
}

}  // namespace covey::cli
