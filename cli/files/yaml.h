// YAML as a tree that keeps each scalar as it was written.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "cli/files/draft.h"

namespace covey::cli {

// All its text is valid UTF-8. Aliases and merge keys are resolved, and a map's keys are distinct.
struct Node {
  enum Kind { kNull, kScalar, kList, kMap };
  enum Style { kPlain, kQuoted, kLiteralBlock, kBraces };

  Kind kind = kNull;
  Style style = kPlain;

  // For a member of a map, its key, and the key's place.
  std::string key;
  Place place;

  // From 0, in bytes.
  int column = 0;

  // For a null: "null", "~" and so on, or "" if nothing was written.
  std::string text;

  // A list's items or a map's members, in order.
  std::vector<Node> items;

  // The member with exactly this key, if this is a map and has one.
  const Node* Find(absl::string_view name) const;
};

// Calls `edit` on each key and each scalar in `node`.
void EditText(Node& node, absl::FunctionRef<void(std::string&, Place)> edit);

inline constexpr const char* kDecimalCommaAdvice =
    "this line seems to have a decimal comma; write 0.5, not 0,5, and put a space after a comma "
    "between values";

// The documents that are not empty, or nothing if `bytes` has a fault. For generated text, `lines`
// gives the line of the user's file that each of its lines came from.
std::optional<std::vector<Node>> ParseYaml(Draft& draft, absl::string_view bytes,
                                           const std::vector<int>& lines = {});

}  // namespace covey::cli
