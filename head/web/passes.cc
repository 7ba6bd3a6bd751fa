#include "head/web/passes.h"

#include <algorithm>

#include "common/rpc/bearer.h"
#include "common/rpc/certificates.h"
#include "common/secrets.h"

namespace covey::head {

std::optional<std::string> Passes::TicketFor(absl::string_view token, Instant now) {
  return Issue(tickets_, token, now + kTicketLife);
}

std::optional<std::string> Passes::KeyForToken(absl::string_view token, Instant now) {
  return Issue(keys_, token, now + kLongestDisuse);
}

std::optional<std::string> Passes::KeyForTicket(absl::string_view ticket, Instant now) {
  const auto used = tickets_.extract(DigestOf(ticket));
  if (!used || now >= used.mapped().end) return std::nullopt;
  return KeyForToken(used.mapped().token, now);
}

bool Passes::Admits(absl::string_view bearer, Instant now) {
  const auto key = keys_.find(DigestOf(bearer));
  if (key == keys_.end()) return Accepts(keyring_, bearer);
  if (now >= key->second.end || !Accepts(keyring_, key->second.token)) return false;
  key->second.end = now + kLongestDisuse;
  return true;
}

std::optional<std::string> Passes::Issue(Table& table, absl::string_view token, Instant end) const {
  if (!Accepts(keyring_, token)) return std::nullopt;
  if (table.size() == kMost) {
    table.erase(
        std::ranges::min_element(table, {}, [](const auto& entry) { return entry.second.end; }));
  }
  std::string secret = RandomKey();
  table[DigestOf(secret)] = {std::string(token), end};
  return secret;
}

}  // namespace covey::head
