#include "cli/files/space.h"

#include <algorithm>
#include <array>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "cli/files/form.h"
#include "common/text.h"
#include "common/value.h"

namespace covey::cli {
namespace {

constexpr auto kRangeHints = std::to_array<KeyHint>({
    {"low lower from start", "did you mean \"min\"?"},
    {"high upper to stop end", "did you mean \"max\"?"},
    {"by q", "did you mean \"step\"?"},
    {"choice choices list options grid_search", "did you mean \"values\"?"},
    {"scale distribution loguniform log_uniform",
     "a range is uniform, or has \"log: true\" or \"normal: true\""},
    {"mean mu deviation std sd sigma", "write \"normal: {mean: M, deviation: D}\""},
    {"if only_if condition conditions depends_on parent", "did you mean \"when\"?"},
    {"else default", "did you mean \"otherwise\"?"},
});

constexpr auto kNormalHints = std::to_array<KeyHint>({
    {"mu loc", "did you mean \"mean\"?"},
    {"std sd stddev sigma scale", "did you mean \"deviation\"?"},
});

bool IsWrittenWhole(const Node* number) {
  return !number || number->text.find_first_of(".eE") == std::string::npos;
}

// "1..8" and also "1..x", but not "../data".
bool IsRangeText(absl::string_view text) {
  const size_t dots = text.find("..");
  return dots != absl::string_view::npos &&
         ParseNumber(absl::StripAsciiWhitespace(text.substr(0, dots)));
}

std::string ToJson(const Node& node) {
  if (node.kind == Node::kNull) return "null";
  if (node.kind == Node::kScalar) {
    return IsPlain(node) ? ValueJson(PlainValue(node.text)) : JsonQuote(node.text);
  }
  const bool map = node.kind == Node::kMap;
  const auto item = [map](std::string* out, const Node& member) {
    absl::StrAppend(out, map ? JsonQuote(member.key) + ": " : "", ToJson(member));
  };
  return absl::StrCat(map ? "{" : "[", absl::StrJoin(node.items, ", ", item), map ? "}" : "]");
}

v1::Value ReadValue(Draft& draft, const Node& node) {
  if (IsPlain(node)) return PlainValue(node.text);
  if (node.kind == Node::kNull && node.text.empty()) {
    draft.Fault(node.place, "a value is missing here; for empty text write \"\"");
  }
  v1::Value value;
  value.set_text(node.kind == Node::kList || node.kind == Node::kMap ? ToJson(node) : node.text);
  return value;
}

void ReadValues(Draft& draft, std::span<const Node> items, const std::string& field,
                google::protobuf::RepeatedPtrField<v1::Value>& values) {
  static const RE2 kNumberWithComma(R"(-?\d+,\d+)");
  if (HasDecimalCommas(items)) draft.Fault(items.front().place, kDecimalCommaAdvice);
  for (const Node& item : items) {
    if (IsPlain(item) && IsRangeText(item.text)) {
      draft.Fault(item.place, absl::StrCat("the range ", Quoted(item.text),
                                           " cannot be an item of a list; write it alone"));
    } else if (IsPlain(item) && RE2::FullMatch(item.text, kNumberWithComma)) {
      draft.Fault(item.place, absl::StrCat(Quoted(item.text),
                                           " is not a number; write a decimal "
                                           "point, or put it in quotes if it is text"));
    }
    draft.Record(absl::StrCat(field, ".values[", values.size(), "]"), item.place);
    *values.Add() = ReadValue(draft, item);
  }
}

// The parts of a range, however it was written. `step` may be null.
struct RangeParts {
  const Node* min;
  const Node* max;
  const Node* step;
  bool log;
};

v1::Range ReadRange(Draft& draft, const RangeParts& parts) {
  v1::Range range;
  range.set_min(ReadNumber(draft, parts.min).value_or(0));
  range.set_max(ReadNumber(draft, parts.max).value_or(0));
  if (const auto step = ReadNumber(draft, parts.step)) range.set_step(*step);
  range.set_log(parts.log);
  range.set_integer(!parts.log && IsWrittenWhole(parts.min) && IsWrittenWhole(parts.max) &&
                    IsWrittenWhole(parts.step));
  return range;
}

bool IsZeroToOne(const v1::Range& range) { return range.min() == 0 && range.max() == 1; }

// "MIN..MAX", then perhaps ":STEP", then perhaps ":log".
void ReadRangeText(Draft& draft, const Node& node, v1::Parameter& parameter) {
  static const RE2 kRange(
      R"(([^:]*?\d)\s*\.\.\s*([^:.][^:]*?)(?:\s*:\s*([^:]+?))??(?i)(:\s*log)?)");
  Node min = {.kind = Node::kScalar, .place = node.place};
  Node max = min;
  Node step = min;
  std::string log;
  if (!RE2::FullMatch(node.text, kRange, &min.text, &max.text, &step.text, &log) ||
      !ParseNumber(max.text) || !(step.text.empty() || ParseNumber(step.text))) {
    return draft.Fault(node.place, absl::StrCat(Quoted(node.text),
                                                " is not a range; write one "
                                                "such as 1..8, 0..1:0.1 or 1e-3..1e3:log"));
  }
  const v1::Range& range = *parameter.mutable_range() =
      ReadRange(draft, {&min, &max, step.text.empty() ? nullptr : &step, !log.empty()});
  if (range.integer() && !range.has_step() && IsZeroToOne(range)) {
    draft.Notice(node.place, "0..1 is the two whole numbers; write 0..1.0 for all in between");
  }
}

// "true", or a map.
void ReadNormal(Draft& draft, const Node& node, const std::string& field, v1::Range& range) {
  draft.Record(field, node.place);
  if (node.kind == Node::kList) return WrongForm(draft, node, "true or {mean: M, deviation: D}");
  if (node.kind != Node::kMap) {
    if (ReadBool(draft, &node).value_or(false)) range.mutable_normal();
    return;
  }
  const Fields fields(draft, &node, {"mean deviation", kNormalHints});
  v1::Normal& normal = *range.mutable_normal();
  for (const char* key : {"mean", "deviation"}) {
    if (const Node* part = fields.Get(key)) ReadField(draft, *part, normal, field + "." + key);
  }
}

void ReadRangeMap(Draft& draft, const Node& node, const Fields& fields, const std::string& field,
                  v1::Parameter& parameter) {
  for (const char* key : {"min", "max", "step", "log"}) {
    if (const Node* part = fields.Get(key)) draft.Record(field + ".range." + key, part->place);
  }
  v1::Range& range = *parameter.mutable_range() =
      ReadRange(draft, {fields.Need("min"), fields.Need("max"), fields.Get("step"),
                        ReadBool(draft, fields.Get("log")).value_or(false)});
  if (const Node* normal = fields.Get("normal")) {
    ReadNormal(draft, *normal, field + ".range.normal", range);
  }
  if (const auto type = ReadChoice(draft, fields.Get("type"), "int integer float double")) {
    range.set_integer(type->starts_with("int"));
  } else if (!range.has_step() && IsZeroToOne(range)) {
    range.set_integer(false);
  } else if (!range.has_step() && range.integer()) {
    draft.Notice(node.place,
                 absl::StrCat("parameter ", Quoted(node.key),
                              " takes whole numbers only; write \"max: ", FormatNumber(range.max()),
                              ".0\" for a continuous range"));
  }
}

void ReadConditions(Draft& draft, const Node& node, const std::string& field,
                    v1::Parameter& parameter) {
  if (node.kind != Node::kMap) return WrongForm(draft, node, "a map such as {optimizer: sgd}");
  draft.Record(field, node.place);
  for (const Node& member : node.items) {
    const std::string place = absl::StrCat(field, "[", parameter.when_size(), "]");
    draft.Record(place, member.place);
    v1::Condition& condition = *parameter.add_when();
    condition.set_parameter(member.key);
    ReadValues(draft, OneOrMore(&member), place, *condition.mutable_values());
  }
}

void ReadParameterMap(Draft& draft, const Node& node, const std::string& field,
                      v1::Parameter& parameter) {
  const Fields fields(draft, &node,
                      {"values min max step log normal type when otherwise", kRangeHints});
  if (const Node* when = fields.Get("when"))
    ReadConditions(draft, *when, field + ".when", parameter);
  if (const Node* otherwise = fields.Get("otherwise")) {
    draft.Record(field + ".otherwise", otherwise->place);
    *parameter.mutable_otherwise() = ReadValue(draft, *otherwise);
  }
  const Node* values = fields.Get("values");
  if (!values) return ReadRangeMap(draft, node, fields, field, parameter);
  ReadValues(draft, ReadList(draft, values), field, *parameter.mutable_values());
  for (const char* key : {"min", "max", "step", "log", "normal", "type"}) {
    if (const Node* extra = fields.Get(key)) {
      draft.Fault(extra->place,
                  absl::StrCat(Quoted(key), " belongs to a range, and cannot go with \"values\""));
    }
  }
}

// "0.1,0.01", "rbf, linear" or "1 2 3".
bool LooksLikeList(const std::string& text) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  const auto number = [](absl::string_view word) { return ParseNumber(word).has_value(); };
  return absl::StrContains(text, ',') || (words.size() > 1 && std::ranges::all_of(words, number));
}

// `node` is a member whose key is the name. `index` may be one past the last parameter.
void SetParameter(Draft& draft, const Node& node, int index) {
  auto& parameters = *draft.experiment().mutable_parameters();
  v1::Parameter& parameter = index < parameters.size() ? parameters[index] : *parameters.Add();
  // A flag has no way to give conditions, so those of the file stay.
  parameter.clear_values();
  parameter.clear_range();
  const std::string field = absl::StrCat("parameters[", index, "]");
  draft.Read(field, node.place, [&] { ReadParameter(draft, node, field, parameter); });
}

// The value of a -p flag, as the node that a file would have for it.
Node FlagValues(Draft& draft, Place place, absl::string_view text) {
  const Node empty = {.kind = Node::kScalar, .place = place};
  Node list = {.kind = Node::kList, .place = place, .items = {empty}};
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ',') {
      list.items.push_back(empty);
      continue;
    }
    if (text.substr(i, 2) == "\\,") {
      list.items.back().style = Node::kQuoted;
      ++i;
    }
    list.items.back().text += text[i];
  }
  for (Node& item : list.items) {
    absl::StripAsciiWhitespace(&item.text);
    if (item.text.empty()) draft.Fault(place, "a value is missing; write NAME=VALUE,VALUE");
  }
  if (list.items.size() == 1) return list.items.front();
  if (absl::StartsWith(text, "[") && !absl::StrContains(list.items.front().text, ']')) {
    draft.Fault(place, "write the values with no brackets, or \\, for a comma inside one value");
  }
  return list;
}

}  // namespace

v1::Value PlainValue(absl::string_view text) {
  // A leading zero marks a code, such as 007.
  static const RE2 kLeadingZero(R"(^[+-]?0[\d_])");
  v1::Value value;
  std::string written(text);
  const std::optional<double> number = ParseNumber(text);
  const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
  const bool numeric = number && !RE2::PartialMatch(written, kLeadingZero);
  int64_t integer = 0;
  if (absl::EqualsIgnoreCase(text, "true") || absl::EqualsIgnoreCase(text, "false")) {
    value.set_boolean(absl::EqualsIgnoreCase(text, "true"));
  } else if (numeric && absl::SimpleAtoi(digits, &integer)) {
    value.set_integer(integer);
  } else if (numeric && digits.find_first_of(".eE") != std::string::npos) {
    value.set_real(*number);
  } else {
    value.set_text(std::move(written));
    return value;
  }
  if (ValueText(value) != digits) value.set_spelling(digits);
  return value;
}

void ReadParameter(Draft& draft, const Node& node, const std::string& field,
                   v1::Parameter& parameter) {
  parameter.set_name(node.key);
  if (node.kind == Node::kList) {
    ReadValues(draft, node.items, field, *parameter.mutable_values());
  } else if (node.kind == Node::kMap) {
    ReadParameterMap(draft, node, field, parameter);
  } else if (IsPlain(node) && IsRangeText(node.text)) {
    ReadRangeText(draft, node, parameter);
  } else if (IsPlain(node) && node.place.flag.empty() && LooksLikeList(node.text)) {
    draft.Fault(node.place, absl::StrCat("parameter ", Quoted(node.key), " would be the one value ",
                                         Quoted(node.text),
                                         "; write a list as [0.1, 0.5], a range as {min: 0.1, "
                                         "max: 0.5}, or put this text in quotes"));
  } else {
    *parameter.add_values() = ReadValue(draft, node);
  }
}

void ReadParameters(Draft& draft, const Node& parameters) {
  if (parameters.kind != Node::kMap) {
    return WrongForm(draft, parameters, "a map with lines such as \"lr: [0.1, 0.01]\"");
  }
  draft.Record("parameters", parameters.place);
  for (const Node& member : parameters.items) {
    SetParameter(draft, member, draft.experiment().parameters_size());
  }
}

void ReadPoints(Draft& draft, const Node& points) {
  draft.Read("points", points.place, [&] {
    for (const Node& item : ReadList(draft, &points)) {
      draft.Record(absl::StrCat("points[", draft.experiment().points_size(), "]"), item.place);
      v1::Point& point = *draft.experiment().add_points();
      for (const Node& member : ReadMap(draft, &item)) {
        if (member.kind == Node::kNull && member.text.empty() && IsDigits(member.key)) {
          draft.Fault(member.place, kDecimalCommaAdvice);
          continue;
        }
        v1::Assignment& assignment = *point.add_values();
        assignment.set_name(member.key);
        *assignment.mutable_value() = ReadValue(draft, member);
      }
    }
  });
}

void ReadParameterFlags(Draft& draft, const std::vector<std::string>& flags) {
  std::set<std::string> seen;
  for (const std::string& flag : flags) {
    const Place place = draft.Flag("-p " + flag);
    const size_t equals = flag.find('=');
    const std::string name(absl::StripAsciiWhitespace(flag.substr(0, equals)));
    if (equals == std::string::npos || name.empty()) {
      draft.Fault(place, "write NAME=VALUES, as in lr=0.1,0.01 or depth=1..8");
    } else if (!seen.insert(name).second) {
      draft.Fault(place, absl::StrCat(Quoted(name), " has two -p flags; join them with a comma"));
    } else {
      Node node = FlagValues(draft, place, flag.substr(equals + 1));
      node.key = name;
      const auto& parameters = draft.experiment().parameters();
      const auto old = std::ranges::find(parameters, name, &v1::Parameter::name);
      SetParameter(draft, node, old - parameters.begin());
    }
  }
}

}  // namespace covey::cli
