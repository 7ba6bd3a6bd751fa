// Checking a caller's token, in the same way for gRPC and HTTP.

#pragma once

#include <optional>

#include <absl/strings/string_view.h>

#include "common/rpc/keyring.h"

namespace covey {

// What follows "Bearer " in the value of an authorization header.
std::optional<absl::string_view> BearerOf(absl::string_view authorization);

// `given` may be a join string. The time that this takes tells nothing of the token but its length.
bool Accepts(const Keyring& keyring, absl::string_view given);

}  // namespace covey
