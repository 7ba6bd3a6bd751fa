// The pieces of JSON that several views share.

#pragma once

#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/string_view.h>
#include <google/protobuf/message.h>

#include "common/view/phrases.h"

namespace covey::cli {

// A JSON number, with no ".0" on a whole one, or null if it is not finite.
std::string NumberJson(double number);

// A JSON object with the members of `numbers`, in the order of `names`.
std::string NumbersJson(const NumberMap& numbers, const std::vector<std::string>& names);

// A JSON string, or null if `text` is empty.
std::string TextJson(const std::string& text);

// Resources as a JSON object, in their usual order.
std::string AmountsJson(const NumberMap& resources);

// Every field by its name, with numbers as numbers, the values of enums in lower case, and null for
// an empty text and for what is optional and absent. `message` has no maps.
std::string MessageJson(const google::protobuf::Message& message);

inline const char* BoolJson(bool flag) { return flag ? "true" : "false"; }

template <typename Items, typename ToJson>
std::string ArrayJson(const Items& items, ToJson to_json, absl::string_view separator = ", ") {
  const auto element = [&](std::string* out, const auto& item) { *out += to_json(item); };
  return absl::StrCat("[", absl::StrJoin(items, separator, element), "]");
}

}  // namespace covey::cli
