#include "common/rpc/bearer.h"

#include <openssl/crypto.h>

#include <absl/strings/match.h>

#include "common/join_string.h"

namespace covey {
namespace {

bool IsToken(const std::string& given, const std::string& token) {
  return !token.empty() && given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

}  // namespace

std::optional<absl::string_view> BearerOf(absl::string_view authorization) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return std::nullopt;
  return authorization.substr(kScheme.size());
}

bool Accepts(const Keyring& keyring, absl::string_view given) {
  const std::string token = JoinString::Parse(given).token;
  const Keyring::Tokens tokens = keyring.tokens();
  return IsToken(token, tokens.current) || IsToken(token, tokens.spare);
}

}  // namespace covey
