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
#include <absl/strings/strip.h>

#include "common/check.h"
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

int ReadEnum(Draft& draft, const Node& node, const google::protobuf::EnumDescriptor& type) {
  std::string choices;
  for (int i = 0; i < type.value_count(); ++i) {
    absl::StrAppend(&choices, i > 0 ? " " : "", absl::AsciiStrToLower(type.value(i)->name()));
  }
  const std::optional<std::string> choice = ReadChoice(draft, &node, choices);
  return choice ? type.FindValueByName(absl::AsciiStrToUpper(*choice))->number() : 0;
}

void SetField(Draft& draft, const Node& node, google::protobuf::Message& message,
              const google::protobuf::FieldDescriptor* field) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& access = *message.GetReflection();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return access.SetInt32(&message, field, ReadInt32(draft, &node).value_or(0));
    case Field::CPPTYPE_BOOL:
      return access.SetBool(&message, field, ReadBool(draft, &node).value_or(false));
    case Field::CPPTYPE_STRING:
      return access.SetString(&message, field, ReadText(draft, &node).value_or(""));
    case Field::CPPTYPE_ENUM:
      return access.SetEnumValue(&message, field, ReadEnum(draft, node, *field->enum_type()));
    default:
      if (!field->is_repeated()) {
        return access.SetDouble(&message, field, ReadNumber(draft, &node).value_or(0));
      }
      if (HasDecimalCommas(node.items)) draft.Fault(node.place, kDecimalCommaAdvice);
      for (const Node& item : OneOrMore(&node)) {
        access.AddDouble(&message, field, ReadNumber(draft, &item).value_or(0));
      }
  }
}

}  // namespace

bool IsPlain(const Node& node) { return node.kind == Node::kScalar && node.style == Node::kPlain; }

bool IsDigits(absl::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// What gives it away is the spacing, or the zero in [0,01].
bool HasDecimalCommas(std::span<const Node> items) {
  size_t pairs = 0;
  bool after_zero = false;
  bool spaced = false;
  bool last_joined = false;
  for (size_t i = 1; i < items.size(); ++i) {
    const Node& left = items[i - 1];
    const Node& right = items[i];
    if (left.place.line != right.place.line || !IsPlain(left) || !IsPlain(right)) continue;
    const bool tight = right.column == left.column + std::ssize(left.text) + 1;
    const bool joined = tight && IsDigits(absl::StripPrefix(left.text, "-")) &&
                        absl::ascii_isdigit(right.text.front());
    if (joined && absl::StrContains(right.text, ';')) return true;
    if (joined && left.text == "0" && right.text.size() > 1 && IsDigits(right.text) &&
        right.text.front() == '0') {
      return true;
    }
    if (joined && last_joined) return false;
    pairs += joined ? 1 : 0;
    after_zero |= joined && left.text == "0";
    spaced |= !tight;
    last_joined = joined;
  }
  return spaced && (pairs > 1 || after_zero);
}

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

std::span<const Node> OneOrMore(const Node* node) {
  if (!node) return {};
  return node->kind == Node::kList ? node->items : std::span(node, 1);
}

void ReadField(Draft& draft, const Node& node, google::protobuf::Message& message,
               const std::string& field) {
  const auto* found = message.GetDescriptor()->FindFieldByName(field.substr(field.rfind('.') + 1));
  COVEY_CHECK(found != nullptr);
  draft.Read(field, node.place, [&] { SetField(draft, node, message, found); });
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
