#include "head/spec/placeholders.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

namespace covey::head {
namespace {

constexpr size_t kLongestWord = 100;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.'; }

// Such as lr, --batch-size or model.depth; not bash's 1..5 or a..z, nor a whole awk program.
bool CouldNameParameter(absl::string_view word) {
  static constexpr std::array<absl::string_view, 6> kAwkPrograms = {
      "print", "printf", "next", "nextfile", "exit", "getline"};
  const size_t first = word.find_first_not_of('-');
  return first != absl::string_view::npos &&
         (absl::ascii_isalpha(word[first]) || word[first] == '_') &&
         !absl::StrContains(word, "..") &&
         std::ranges::find(kAwkPrograms, word) == kAwkPrograms.end();
}

}  // namespace

void Placeholders::Add(absl::string_view text, int slot) {
  size_t node = 0;
  for (const char c : text) {
    const auto [child, added] = children_.try_emplace(std::pair(node, c), slots_.size());
    if (added) slots_.emplace_back();
    node = child->second;
  }
  slots_[node] = slot;
}

std::optional<Placeholders::Match> Placeholders::LongestPrefix(absl::string_view text) const {
  std::optional<Match> match;
  size_t node = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto child = children_.find(std::pair(node, text[i]));
    if (child == children_.end()) break;
    node = child->second;
    if (slots_[node]) match = Match{i + 1, *slots_[node]};
  }
  return match;
}

std::optional<Placeholders::Match> Placeholders::At(absl::string_view text, size_t at) const {
  if (braces_ && at > 0 && text[at - 1] == '$') return std::nullopt;
  return LongestPrefix(text.substr(at));
}

std::optional<Mention> Placeholders::LookalikeAt(absl::string_view text, size_t at) const {
  if (!braces_ || text[at] != '{') return std::nullopt;
  if (at > 0 && text[at - 1] == '$') {
    const std::optional<Match> match = LongestPrefix(text.substr(at));
    if (!match) return std::nullopt;
    return Mention{.kind = Mention::Kind::kShellVariable, .slot = match->slot};
  }
  const absl::string_view rest = text.substr(at + 1, kLongestWord + 1);
  const size_t length = std::ranges::find_if_not(rest, IsWordCharacter) - rest.begin();
  const absl::string_view word = rest.substr(0, length);
  if (rest.substr(length, 1) != "}" || !CouldNameParameter(word)) return std::nullopt;
  return Mention{.kind = Mention::Kind::kUndeclaredText, .name = std::string(word)};
}

Slots::Slots(const v1::Experiment& experiment) {
  for (const v1::Parameter& parameter : experiment.parameters()) names_.push_back(parameter.name());
  if (names_.empty() && !experiment.points().empty()) {
    for (const v1::Assignment& value : experiment.points(0).values())
      names_.push_back(value.name());
  }
  for (int slot = 0; slot < trial_name(); ++slot) {
    slots_.emplace(names_[slot], slot);
    in_braces_.Add(absl::StrCat("{", names_[slot], "}"), slot);
  }
}

std::optional<int> Slots::Find(absl::string_view name) const {
  const auto found = slots_.find(name);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int> Slots::Find(const v1::Placeholder& placeholder) const {
  if (placeholder.trial_name()) return trial_name();
  if (placeholder.metrics_folder()) return metrics_folder();
  if (placeholder.checkpoint_folder()) return checkpoint_folder();
  return Find(placeholder.parameter());
}

bool IsEmptyOrKey(absl::string_view text) {
  if (text.size() > kLongestWord) return false;
  std::string key(text);
  std::erase_if(key, [](char c) { return c == '"' || c == '\''; });
  return key.empty() ||
         (key.back() == '=' && std::all_of(key.begin(), key.end() - 1, IsWordCharacter));
}

}  // namespace covey::head
