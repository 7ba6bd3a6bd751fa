#include "cli/files/form.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "common/text.h"

namespace covey::cli {
namespace {

std::vector<std::string> Words(absl::string_view list) { return absl::StrSplit(list, ' '); }

// The word in `list` that `typed` is a form of.
std::optional<std::string> FindWord(absl::string_view list, absl::string_view typed) {
  const std::string folded = FoldKey(typed);
  for (const absl::string_view word : absl::StrSplit(list, ' ')) {
    if (word.size() == folded.size() && FoldKey(word) == folded) return std::string(word);
  }
  return std::nullopt;
}

std::string Describe(const Node& node) {
  if (node.kind == Node::kList) return "a list";
  if (node.kind == Node::kMap) return "a map";
  return node.text.empty() ? "empty" : Quoted(node.text);
}

std::optional<double> NumberIn(absl::string_view text) {
  return ParseNumber(absl::StripAsciiWhitespace(text));
}

template <typename Integer>
std::optional<Integer> ReadInteger(Draft& draft, const Node* node) {
  using Limits = std::numeric_limits<Integer>;
  if (!node) return std::nullopt;
  const std::optional<double> number = NumberIn(node->text);
  if (!number || *number != std::trunc(*number)) {
    WrongForm(draft, *node, "a whole number");
    return std::nullopt;
  }
  // A double would round a long seed.
  Integer exact = 0;
  if (absl::SimpleAtoi(absl::StrReplaceAll(node->text, {{"_", ""}}), &exact)) return exact;
  if (*number > static_cast<double>(Limits::min()) - 1 && *number < std::ldexp(1, Limits::digits)) {
    return static_cast<Integer>(*number);
  }
  WrongForm(draft, *node, absl::StrCat("a whole number from 0 to ", Limits::max()));
  return std::nullopt;
}

std::span<const Node> ReadItems(Draft& draft, const Node* node, Node::Kind kind,
                                absl::string_view expected) {
  if (!node) return {};
  if (node->kind == kind) return node->items;
  WrongForm(draft, *node, expected);
  return {};
}

}  // namespace

void WrongForm(Draft& draft, const Node& node, absl::string_view expected) {
  const bool named = !node.key.empty() && node.place.flag.empty();
  const bool comma = absl::StrContains(expected, "number") && absl::StrContains(node.text, ',') &&
                     NumberIn(absl::StrReplaceAll(node.text, {{",", "."}}));
  draft.Fault(node.place, absl::StrCat(named ? Quoted(node.key) : "this", " must be ", expected,
                                       ", not ", Describe(node),
                                       comma ? "; write numbers with no comma: 0.5, 1000" : ""));
}

std::optional<std::string> ReadText(Draft& draft, const Node* node) {
  if (!node) return std::nullopt;
  if (node->kind == Node::kScalar || node->kind == Node::kNull) return node->text;
  if (node->kind == Node::kList || node->items.size() != 1) {
    WrongForm(draft, *node, "text");
    return std::nullopt;
  }
  const Node& member = node->items.front();
  if (member.kind == Node::kNull && member.text.empty() && node->style == Node::kBraces) {
    return absl::StrCat("{", member.key, "}");
  }
  draft.Fault(member.place, absl::StrCat("YAML takes ", Quoted(member.key + ":"),
                                         " for a key, but text belongs here; put it in quotes"));
  return std::nullopt;
}

std::optional<double> ReadNumber(Draft& draft, const Node* node) {
  if (!node) return std::nullopt;
  const std::optional<double> number = NumberIn(node->text);
  if (!number) WrongForm(draft, *node, "a number");
  return number;
}

std::optional<int32_t> ReadInt32(Draft& draft, const Node* node) {
  return ReadInteger<int32_t>(draft, node);
}

std::optional<int64_t> ReadInt64(Draft& draft, const Node* node) {
  return ReadInteger<int64_t>(draft, node);
}

std::optional<uint64_t> ReadSeed(Draft& draft, const Node* node) {
  return ReadInteger<uint64_t>(draft, node);
}

std::optional<bool> ReadBool(Draft& draft, const Node* node) {
  if (!node) return std::nullopt;
  if (FindWord("true yes on", node->text)) return true;
  if (FindWord("false no off", node->text)) return false;
  WrongForm(draft, *node, "true or false");
  return std::nullopt;
}

std::optional<std::string> ReadChoice(Draft& draft, const Node* node, absl::string_view choices) {
  const std::optional<std::string> text = ReadText(draft, node);
  if (!text) return std::nullopt;
  std::optional<std::string> choice = FindWord(choices, *text);
  if (!choice) {
    draft.Fault(node->place,
                absl::StrCat("unknown ", node->key, " ", Quoted(*text), " (the choices are ",
                             JoinWords(Words(choices)), ")", DidYouMean(*text, Words(choices))));
  }
  return choice;
}

std::span<const Node> ReadList(Draft& draft, const Node* node) {
  return ReadItems(draft, node, Node::kList, "a list");
}

std::span<const Node> ReadMap(Draft& draft, const Node* node) {
  return ReadItems(draft, node, Node::kMap, "a map of \"key: value\"");
}

std::string FoldKey(absl::string_view key) {
  std::string folded = absl::AsciiStrToLower(key);
  std::ranges::replace(folded, '-', '_');
  return folded;
}

Fields::Fields(Draft& draft, const Node* map, const Schema& schema) : draft_(draft), map_(map) {
  const size_t faults_before = draft.fault_count();
  for (const Node& member : ReadMap(draft, map)) {
    std::optional<std::string> key = FindWord(schema.keys, member.key);
    if (!key) {
      ReportUnknown(member, schema);
    } else if (const Node* first = Get(*key)) {
      draft.Fault(member.place, absl::StrCat(Quoted(member.key), " repeats ", Quoted(first->key),
                                             " on line ", first->place.line, "; keep one of them"));
    } else if (member.kind != Node::kNull) {
      members_.emplace_back(*std::move(key), &member);
    }
  }
  sound_ = map != nullptr && draft.fault_count() == faults_before;
}

void Fields::ReportUnknown(const Node& member, const Schema& schema) {
  if (member.kind == Node::kNull && ParseNumber(member.key)) {
    return draft_.Fault(member.place, kDecimalCommaAdvice);
  }
  const std::string unknown = absl::StrCat("unknown key ", Quoted(member.key));
  const auto hint = std::ranges::find_if(
      schema.hints, [&](const KeyHint& h) { return FindWord(h.keys, member.key).has_value(); });
  std::string advice = DidYouMean(member.key, Words(schema.keys));
  if (hint != schema.hints.end()) {
    advice = absl::StrCat("; ", hint->advice);
  } else if (member.kind == Node::kNull && absl::StrContains(member.key, ':')) {
    advice = "; put a space after the colon";
  } else if (advice.empty() && schema.lenient) {
    return draft_.Notice(member.place, absl::StrCat(unknown, " is ignored"));
  } else if (advice.empty()) {
    advice = absl::StrCat("; the keys here are ", JoinWords(Words(schema.keys), 30));
  }
  draft_.Fault(member.place, unknown + advice);
}

const Node* Fields::Get(absl::string_view key) const {
  for (const auto& [name, member] : members_) {
    if (name == key) return member;
  }
  return nullptr;
}

const Node* Fields::Need(absl::string_view key) const {
  const Node* member = Get(key);
  if (!member && sound_) {
    draft_.Fault(map_->place, absl::StrCat(map_->key.empty() ? "this map" : Quoted(map_->key),
                                           " needs a value for ", Quoted(key)));
  }
  return member;
}

void Fields::Refuse(absl::string_view keys, absl::string_view advice) const {
  for (const absl::string_view key : absl::StrSplit(keys, ' ')) {
    const Node* member = Get(key);
    if (member && (!member->items.empty() || !member->text.empty())) {
      draft_.Fault(member->place, absl::StrCat(Quoted(key), " is not supported; ", advice));
    }
  }
}

}  // namespace covey::cli
