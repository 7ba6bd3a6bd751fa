// Reading nodes of an expected form. Each reader reports a fault and gives nothing if the form is
// wrong, and gives nothing silently for a null pointer, which stands for a key that is absent.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>
#include <google/protobuf/message.h>

#include "cli/files/draft.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// A scalar with no quotes.
bool IsPlain(const Node& node);

bool IsDigits(absl::string_view text);

// Whether a list was meant as in [0,1, 0,5], which YAML reads as four numbers.
bool HasDecimalCommas(std::span<const Node> items);

// Reports that `node` "must be EXPECTED, not" what it is.
void WrongForm(Draft& draft, const Node& node, absl::string_view expected);

// A scalar as written. `{name}`, which YAML takes for a map, is text too.
std::optional<std::string> ReadText(Draft& draft, const Node* node);

// These accept quoted forms, as nothing else would make sense.
std::optional<double> ReadNumber(Draft& draft, const Node* node);
std::optional<int32_t> ReadInt32(Draft& draft, const Node* node);
std::optional<int64_t> ReadInt64(Draft& draft, const Node* node);
std::optional<uint64_t> ReadSeed(Draft& draft, const Node* node);
std::optional<bool> ReadBool(Draft& draft, const Node* node);

// Reads a scalar with a parser such as those in common/text.h.
template <typename T>
std::optional<T> ReadWith(Draft& draft, const Node& node,
                          absl::StatusOr<T> (*parse)(absl::string_view)) {
  const std::optional<std::string> text = ReadText(draft, &node);
  if (!text) return std::nullopt;
  const absl::StatusOr<T> parsed = parse(*text);
  if (parsed.ok()) return *parsed;
  draft.Fault(node.place, parsed.status().message());
  return std::nullopt;
}

// One of the space-separated `choices`, written in any case, as `choices` spells it.
std::optional<std::string> ReadChoice(Draft& draft, const Node* node, absl::string_view choices);

std::span<const Node> ReadList(Draft& draft, const Node* node);
std::span<const Node> ReadMap(Draft& draft, const Node* node);

// A list's items, or else the node itself.
std::span<const Node> OneOrMore(const Node* node);

// Sets the experiment's `field`, such as "scheduler.asha.max_time", which lies directly in
// `message`. It is a number, a list of numbers, a boolean, text or an enum, whose names are in
// lower case.
void ReadField(Draft& draft, const Node& node, google::protobuf::Message& message,
               const std::string& field);

// A key in lower case and with "_" for "-": the differences that are forgiven.
std::string FoldKey(absl::string_view key);

// What to say of keys that other tools use, or that belong elsewhere.
struct KeyHint {
  absl::string_view keys;
  absl::string_view advice;
};

// The keys that a map may have. Lists of keys are separated by spaces.
struct Schema {
  absl::string_view keys;
  std::span<const KeyHint> hints;

  // An unknown key that resembles no known one gets only a notice.
  bool lenient = false;
};

// A map whose keys have been checked.
class Fields {
 public:
  Fields(Draft& draft, const Node* map, const Schema& schema);

  // Null if the key is absent, or its value is null.
  const Node* Get(absl::string_view key) const;

  // The same, and then reports a fault, unless the map itself is absent or has a bad key.
  const Node* Need(absl::string_view key) const;

  // Reports a fault if one of `keys` has a value that is not empty.
  void Refuse(absl::string_view keys, absl::string_view advice) const;

 private:
  void ReportUnknown(const Node& member, const Schema& schema);

  Draft& draft_;
  const Node* map_;
  bool sound_ = false;
  std::vector<std::pair<std::string, const Node*>> members_;
};

}  // namespace covey::cli
