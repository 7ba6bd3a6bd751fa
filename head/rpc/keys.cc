#include "head/rpc/keys.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/listening.h"
#include "common/secrets.h"

namespace covey::head {
namespace {

constexpr size_t kLargestKeyFile = 1 << 20;

// The digests of the latest 1,000 tokens, one to a line.
constexpr size_t kReplacedBytes = size_t{1000} * 65;

template <typename Make>
absl::StatusOr<std::string> ReadOrMake(const fs::path& path, Make make) {
  absl::StatusOr<std::string> text = ReadFile(path, kLargestKeyFile);
  if (!absl::IsNotFound(text.status())) return text;
  std::string made = make();
  COVEY_RETURN_IF_ERROR(StoreSecret(path, made));
  return made;
}

absl::StatusOr<Identity> ReadOwnIdentity(const DaemonOptions& options) {
  Identity identity;
  COVEY_ASSIGN_OR_RETURN(identity.key, ReadFile(options.tls_key, kLargestKeyFile));
  COVEY_ASSIGN_OR_RETURN(identity.certificates, ReadFile(options.tls_certificate, kLargestKeyFile));
  COVEY_RETURN_IF_ERROR(CheckIdentity(identity));
  return identity;
}

}  // namespace

Keys::Keys(const DaemonOptions& options)
    : join_file_(JoinFile(options.state_dir)),
      folder_(join_file_.parent_path()),
      only_loopback_(options.listen.IsLoopback()) {}

absl::StatusOr<Keys> Keys::Open(const DaemonOptions& options) {
  Keys keys(options);
  COVEY_RETURN_IF_ERROR(MakeFolders(keys.folder_));
  COVEY_RETURN_IF_ERROR(keys.FindIdentities(options));
  COVEY_ASSIGN_OR_RETURN(keys.replaced_,
                         ReadOrMake(keys.folder_ / "replaced", [] { return std::string(); }));
  const std::string given = JoinString::Parse(options.token).token;
  keys.join_ = {.token = given, .pin = PinOf(keys.identity_.certificates)};
  if (absl::StrContains(keys.replaced_, DigestOf(given))) {
    COVEY_ASSIGN_OR_RETURN(const std::string stored, ReadJoinFile(keys.join_file_));
    keys.join_.token = JoinString::Parse(stored).token;
    spdlog::info("the token that this head was given has been rotated out, so it keeps the newer");
  }
  COVEY_RETURN_IF_ERROR(StoreSecret(keys.join_file_, keys.join_.ToString() + "\n"));
  if (!keys.only_loopback_ || keys.join_.token != given) keys.UpdateTokenFile(given);
  return keys;
}

absl::Status Keys::FindIdentities(const DaemonOptions& options) {
  const auto damaged = [&](const absl::Status& status) {
    return absl::DataLossError(absl::StrCat(
        "cannot use the keys in ", folder_.native(), ": ", status.message(),
        "; restore that folder, or remove it and give every host the new join string"));
  };
  const auto make_authority = [] {
    const Identity made = MakeAuthority();
    return made.key + made.certificates;
  };
  COVEY_ASSIGN_OR_RETURN(const std::string both,
                         ReadOrMake(folder_ / "authority.pem", make_authority));
  const size_t cut = std::min(both.find("-----BEGIN CERTIFICATE"), both.size());
  authority_ = {.key = both.substr(0, cut), .certificates = both.substr(cut)};
  if (const absl::Status status = CheckIdentity(authority_); !status.ok()) return damaged(status);
  issuer_.emplace(authority_);
  COVEY_RETURN_IF_ERROR(StoreSecret(options.state_dir / "authority.pem", authority_.certificates));

  if (!options.tls_key.empty()) {
    absl::StatusOr<Identity> own = ReadOwnIdentity(options);
    if (!own.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot use --tls-cert and --tls-key: ", own.status().message()));
    }
    identity_ = *std::move(own);
    return absl::OkStatus();
  }
  // The key lasts. The certificate is new at each start, since the host's addresses may be.
  COVEY_ASSIGN_OR_RETURN(const std::string key, ReadOrMake(folder_ / "head.pem", MakeKey));
  std::vector<std::string> names = {kHeadName, "localhost", HostName(), options.listen.host};
  for (std::string& address : OwnAddresses()) names.push_back(std::move(address));
  absl::StatusOr<Identity> issued = issuer_->Issue(key, names);
  if (!issued.ok()) return damaged(issued.status());
  identity_ = *std::move(issued);
  return absl::OkStatus();
}

absl::Status Keys::ReplaceToken(const std::string& token) {
  // In this order, a head that is killed in between starts again with the old token.
  replaced_ = absl::StrCat(DigestOf(join_.token), "\n", replaced_).substr(0, kReplacedBytes);
  COVEY_RETURN_IF_ERROR(StoreSecret(folder_ / "replaced", replaced_));
  COVEY_RETURN_IF_ERROR(StoreSecret(join_file_, JoinString{token, join_.pin}.ToString() + "\n"));
  UpdateTokenFile(std::exchange(join_.token, token));
  return absl::OkStatus();
}

void Keys::UpdateTokenFile(const std::string& former) const {
  // Heads on loopback may share the file with one beyond it, whose pin they must not replace.
  const absl::Status status =
      ReplaceStoredToken(former, {join_.token, only_loopback_ ? "" : join_.pin}).status();
  if (!status.ok()) {
    spdlog::warn("{}; copy {} over it", std::string(status.message()), join_file_.native());
  }
}

}  // namespace covey::head
