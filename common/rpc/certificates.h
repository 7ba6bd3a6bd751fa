// Keys and X.509 certificates, all as PEM text. Keys that are made here are P-256, and certificates
// are valid at any date, so that no clock and no calendar can stop a cluster.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/status.h"

namespace covey {

// The name in every worker's certificate. Addresses say nothing, since ports may be forwarded.
inline constexpr char kWorkerName[] = "covey-worker";

// In the head's, beside those of its host.
inline constexpr char kHeadName[] = "covey-head";

struct Identity {
  bool operator==(const Identity&) const = default;

  std::string key;

  // The key's own comes first.
  std::string certificates;
};

std::string MakeKey();

// It signs itself, and may sign others.
Identity MakeAuthority();

// Makes servers' identities, for `names`: host names and IP addresses. It reads its authority once,
// since OpenSSL takes longer to read a key than to make one and sign it.
class Issuer {
 public:
  // `authority` has passed CheckIdentity.
  explicit Issuer(const Identity& authority);

  absl::StatusOr<Identity> Issue(const std::string& key,
                                 const std::vector<std::string>& names) const;
  Identity IssueWithNewKey(const std::vector<std::string>& names) const;

 private:
  struct Signer;

  std::shared_ptr<const Signer> signer_;
};

// An error unless both parts can be read, and belong together.
absl::Status CheckIdentity(const Identity& identity);

// The digest of the public key in the first certificate. Empty if there is none.
std::string PinOf(absl::string_view certificates);

// SHA-256, in hexadecimal.
std::string DigestOf(absl::string_view bytes);

}  // namespace covey
