#pragma once

#include <map>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>

#include "common/clock.h"
#include "common/rpc/keyring.h"

namespace covey::head {

// The secrets that stand in for the token in a browser. A ticket travels in a link, so it works
// once and briefly; the page trades it for a session key. Both end with the token for which they
// were given, and are kept in memory alone. Not thread-safe.
class Passes {
 public:
  static constexpr Duration kTicketLife = std::chrono::minutes(5);
  static constexpr Duration kLongestDisuse = std::chrono::hours(24);

  // Of each kind. One more ends the one that would end first.
  static constexpr size_t kMost = 1000;

  // `keyring` must outlive this.
  explicit Passes(const Keyring& keyring) : keyring_(keyring) {}

  // Nothing unless `token` is the cluster's.
  std::optional<std::string> TicketFor(absl::string_view token, Instant now);
  std::optional<std::string> KeyForToken(absl::string_view token, Instant now);

  std::optional<std::string> KeyForTicket(absl::string_view ticket, Instant now);

  // Whether it is the token or a session key, which then counts as used.
  bool Admits(absl::string_view bearer, Instant now);

 private:
  struct Pass {
    std::string token;
    Instant end;
  };

  // By the digest of the secret, so that the time of a search tells nothing of it.
  using Table = std::map<std::string, Pass>;

  std::optional<std::string> Issue(Table& table, absl::string_view token, Instant end) const;

  const Keyring& keyring_;
  Table tickets_;
  Table keys_;
};

}  // namespace covey::head
