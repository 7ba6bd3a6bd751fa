#include "cli/view/json.h"

#include <cmath>

#include "common/resources.h"
#include "common/text.h"

namespace covey::cli {

std::string NumberJson(double number) {
  return std::isfinite(number) ? FormatNumber(number) : "null";
}

std::string NumbersJson(const NumberMap& numbers, const std::vector<std::string>& names) {
  const auto member = [&](std::string* out, const std::string& name) {
    absl::StrAppend(out, JsonQuote(name), ": ", NumberJson(numbers.at(name)));
  };
  return absl::StrCat("{", absl::StrJoin(names, ", ", member), "}");
}

std::string TextJson(const std::string& text) { return text.empty() ? "null" : JsonQuote(text); }

std::string AmountsJson(const NumberMap& resources) {
  return NumbersJson(resources, ResourceNames(resources));
}

}  // namespace covey::cli
