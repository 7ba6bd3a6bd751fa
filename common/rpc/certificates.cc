#include "common/rpc/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <memory>

#include <absl/random/random.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/check.h"

namespace covey {
namespace {

template <auto kFree>
struct Freer {
  void operator()(auto* object) const { kFree(object); }
};

template <typename Object, auto kFree>
using Owned = std::unique_ptr<Object, Freer<kFree>>;
using Buffer = Owned<BIO, BIO_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;

// Null if `text` has none. An encrypted key counts as none: a daemon cannot ask for a passphrase.
template <typename Result, typename Read>
Result FromPem(absl::string_view text, Read read) {
  const Buffer buffer(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  pem_password_cb* const no_passphrase = [](char*, int, int, void*) { return -1; };
  Result result(buffer ? read(buffer.get(), nullptr, no_passphrase, nullptr) : nullptr);
  ERR_clear_error();  // gRPC would take what is left on this thread for its own errors.
  return result;
}

Key ReadKey(absl::string_view text) { return FromPem<Key>(text, PEM_read_bio_PrivateKey); }

Certificate ReadCertificate(absl::string_view text) {
  return FromPem<Certificate>(text, PEM_read_bio_X509);
}

template <typename Write>
std::string Written(Write write) {
  const Buffer buffer(BIO_new(BIO_s_mem()));
  COVEY_CHECK(buffer && write(buffer.get()) == 1);
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(buffer.get(), &data);
  return {data, size};
}

using Extensions = std::vector<std::pair<int, std::string>>;

// With no `issuer`, it is its own.
std::string Certify(EVP_PKEY* key, const std::string& name, const Extensions& extensions,
                    X509* issuer, EVP_PKEY* issuer_key) {
  const Certificate owned(X509_new());
  X509* const made = owned.get();
  if (!issuer) issuer = made;
  const uint64_t serial = absl::Uniform<uint64_t>(absl::BitGen()) | 1;
  COVEY_CHECK(
      made && X509_set_version(made, X509_VERSION_3) &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial) &&
      ASN1_TIME_set_string_X509(X509_getm_notBefore(made), "19700101000000Z") &&
      ASN1_TIME_set_string_X509(X509_getm_notAfter(made), "99991231235959Z") &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) &&
      X509_set_issuer_name(made, X509_get_subject_name(issuer)) && X509_set_pubkey(made, key));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    COVEY_CHECK(extension && X509_add_ext(made, extension.get(), -1));
  }
  COVEY_CHECK(X509_sign(made, issuer_key, EVP_sha256()) > 0);
  return Written([&](BIO* out) { return PEM_write_bio_X509(out, made); });
}

// Without those that are neither an address nor a host's name.
std::string AlternativeNames(const std::vector<std::string>& names) {
  const auto in_host_name = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.'; };
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    if (Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free>(a2i_IPADDRESS(name.c_str()))) {
      entries.push_back("IP:" + name);
    } else if (!name.empty() && std::ranges::all_of(name, in_host_name)) {
      entries.push_back("DNS:" + name);
    }
  }
  return absl::StrJoin(entries, ",");
}

bool IsUsualKind(const EVP_PKEY* key) {
  if (!EVP_PKEY_is_a(key, "EC")) {
    return EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS") ||
           EVP_PKEY_is_a(key, "ED25519");
  }
  std::array<char, 64> name{};
  EVP_PKEY_get_group_name(key, name.data(), name.size(), nullptr);
  const int curve = OBJ_txt2nid(name.data());
  return curve == NID_X9_62_prime256v1 || curve == NID_secp384r1 || curve == NID_secp521r1;
}

// Why this host's OpenSSL would not show that chain, or null. gRPC asks it only at a handshake, and
// tells nobody the answer.
const char* WeaknessOf(absl::string_view certificates) {
  const Owned<SSL_CTX, SSL_CTX_free> server(SSL_CTX_new(TLS_server_method()));
  const Buffer buffer(BIO_new_mem_buf(certificates.data(), static_cast<int>(certificates.size())));
  COVEY_CHECK(server && buffer);
  for (bool is_first = true;; is_first = false) {
    const Certificate next(PEM_read_bio_X509(buffer.get(), nullptr, nullptr, nullptr));
    if (!next) return nullptr;
    if (is_first ? SSL_CTX_use_certificate(server.get(), next.get()) == 1
                 : SSL_CTX_add1_chain_cert(server.get(), next.get()) == 1) {
      continue;
    }
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    return reason ? reason : "no reason given";
  }
}

Key NewKey() {
  Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  COVEY_CHECK(key != nullptr);
  return key;
}

std::string PemOf(const Key& key) {
  return Written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

}  // namespace

std::string MakeKey() { return PemOf(NewKey()); }

Identity MakeAuthority() {
  const Key key = NewKey();
  Identity authority = {.key = PemOf(key)};
  authority.certificates = Certify(key.get(), "Covey cluster",
                                   {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                    {NID_key_usage, "critical,keyCertSign"},
                                    {NID_subject_key_identifier, "hash"}},
                                   nullptr, key.get());
  return authority;
}

struct Issuer::Signer {
  Key key;
  Certificate certificate;

  std::string Sign(const Key& subject, const std::vector<std::string>& names) const {
    return Certify(subject.get(), names.front(),
                   {{NID_basic_constraints, "critical,CA:FALSE"},
                    {NID_key_usage, "critical,digitalSignature"},
                    {NID_ext_key_usage, "serverAuth"},
                    {NID_authority_key_identifier, "keyid"},
                    {NID_subject_alt_name, AlternativeNames(names)}},
                   certificate.get(), key.get());
  }
};

Issuer::Issuer(const Identity& authority)
    : signer_(std::make_shared<Signer>(
          Signer{ReadKey(authority.key), ReadCertificate(authority.certificates)})) {
  COVEY_CHECK(signer_->key && signer_->certificate);
}

absl::StatusOr<Identity> Issuer::Issue(const std::string& key,
                                       const std::vector<std::string>& names) const {
  const Key subject = ReadKey(key);
  if (!subject) return absl::DataLossError("a key is damaged");
  return Identity{key, signer_->Sign(subject, names)};
}

Identity Issuer::IssueWithNewKey(const std::vector<std::string>& names) const {
  const Key key = NewKey();
  return {PemOf(key), signer_->Sign(key, names)};
}

absl::Status CheckIdentity(const Identity& identity) {
  const Certificate certificate = ReadCertificate(identity.certificates);
  if (!certificate) return absl::InvalidArgumentError("the certificate is not in PEM form");
  const Key key = ReadKey(identity.key);
  if (!key) return absl::InvalidArgumentError("the key is not in PEM form, or has a passphrase");
  const bool matches = X509_check_private_key(certificate.get(), key.get()) == 1;
  const bool is_usual = IsUsualKind(key.get());
  const char* const weakness = WeaknessOf(identity.certificates);
  ERR_clear_error();
  if (!matches) return absl::InvalidArgumentError("the key is not that of the first certificate");
  if (!is_usual) {
    return absl::InvalidArgumentError("the key must be RSA, Ed25519, P-256, P-384 or P-521");
  }
  if (!weakness) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a certificate is too weak for TLS (OpenSSL says: ", weakness, ")"));
}

std::string PinOf(absl::string_view certificates) {
  const Certificate certificate = ReadCertificate(certificates);
  EVP_PKEY* const key = certificate ? X509_get0_pubkey(certificate.get()) : nullptr;
  if (!key) return "";
  return DigestOf(Written([&](BIO* out) { return i2d_PUBKEY_bio(out, key); }));
}

std::string DigestOf(absl::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace covey
