#include "common/value.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"

namespace covey {
namespace {

std::string UsualText(const v1::Value& value) {
  switch (value.kind_case()) {
    case v1::Value::kInteger:
      return absl::StrCat(value.integer());
    case v1::Value::kReal: {
      const std::string text = FormatNumber(value.real());
      return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
    }
    case v1::Value::kBoolean:
      return value.boolean() ? "true" : "false";
    default:
      return value.text();
  }
}

}  // namespace

std::string ValueText(const v1::Value& value) {
  return value.spelling().empty() ? UsualText(value) : value.spelling();
}

std::string ValueJson(const v1::Value& value) {
  return value.has_text() ? JsonQuote(value.text()) : UsualText(value);
}

std::string PointJson(const v1::Point& point) {
  const auto member = [](std::string* out, const v1::Assignment& assignment) {
    absl::StrAppend(out, JsonQuote(assignment.name()), ": ", ValueJson(assignment.value()));
  };
  return absl::StrCat("{", absl::StrJoin(point.values(), ", ", member), "}");
}

const std::string& ObjectiveMetric(const v1::Objective& objective) {
  return objective.has_maximize() ? objective.maximize() : objective.minimize();
}

}  // namespace covey
