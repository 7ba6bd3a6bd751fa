#include "common/url.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

namespace covey {

std::string WithoutEscapes(absl::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    const bool is_escape = text.size() >= 3 && text[0] == '%' && absl::ascii_isxdigit(text[1]) &&
                           absl::ascii_isxdigit(text[2]);
    plain += is_escape ? absl::HexStringToBytes(text.substr(1, 2))[0] : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

std::string WithEscapes(absl::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~/", c)) {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace covey
