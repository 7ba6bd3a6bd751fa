#pragma once

#include <string>

#include <absl/strings/string_view.h>

namespace covey {

// "covey1-PIN-TOKEN": the token, and how to know the one head that may be told it. It is accepted
// wherever a token is.
struct JoinString {
  // Any other text is a token with no pin.
  static JoinString Parse(absl::string_view text);

  // The token alone, if there is no pin.
  std::string ToString() const;

  std::string token;

  // The SHA-256 of the head's public key, in hexadecimal.
  std::string pin;
};

}  // namespace covey
