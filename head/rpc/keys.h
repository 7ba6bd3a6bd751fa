// What a standing head keeps in its state folder to prove who it is. All of it may block.
//
//   authority.pem        the certificate that outside clients trust
//   .keys/authority.pem  the same, with its key, which signs all other certificates
//   .keys/head.pem       the head's key, which the join string pins
//   .keys/join           the join string
//   .keys/replaced       the digests of tokens that were rotated out
//
// The folder is hidden, so that no snapshot takes it along.

#pragma once

#include <optional>
#include <string>

#include "common/join_string.h"
#include "common/rpc/certificates.h"
#include "head/rpc/daemon.h"

namespace covey::head {

class Keys {
 public:
  // Makes what is missing. The token is that of `options`, unless a rotation has replaced it.
  static absl::StatusOr<Keys> Open(const DaemonOptions& options);

  const Identity& authority() const { return authority_; }
  const Issuer& issuer() const { return *issuer_; }
  const Identity& identity() const { return identity_; }
  const JoinString& join() const { return join_; }
  const fs::path& join_file() const { return join_file_; }

  // After an error, the old token stands.
  absl::Status ReplaceToken(const std::string& token);

 private:
  explicit Keys(const DaemonOptions& options);

  absl::Status FindIdentities(const DaemonOptions& options);

  // In the home folder, if it holds `former`.
  void UpdateTokenFile(const std::string& former) const;

  fs::path join_file_;
  fs::path folder_;
  bool only_loopback_;
  Identity authority_;
  std::optional<Issuer> issuer_;
  Identity identity_;
  JoinString join_;
  std::string replaced_;
};

}  // namespace covey::head
