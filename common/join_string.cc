#include "common/join_string.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace covey {
namespace {

constexpr absl::string_view kPrefix = "covey1-";
constexpr size_t kPinSize = 64;

}  // namespace

JoinString JoinString::Parse(absl::string_view text) {
  absl::string_view rest = text;
  if (!absl::ConsumePrefix(&rest, kPrefix) || rest.size() <= kPinSize + 1 ||
      rest[kPinSize] != '-') {
    return {.token = std::string(text)};
  }
  return {.token = std::string(rest.substr(kPinSize + 1)),
          .pin = std::string(rest.substr(0, kPinSize))};
}

std::string JoinString::ToString() const {
  return pin.empty() ? token : absl::StrCat(kPrefix, pin, "-", token);
}

}  // namespace covey
