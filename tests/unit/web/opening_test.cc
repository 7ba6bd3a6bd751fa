#include "common/rpc/opening.h"

#include <openssl/ssl.h>

#include <cstddef>
#include <optional>
#include <string>

#include <gtest/gtest.h>

namespace covey {
namespace {

// What a TLS client sends first. Each of `protocols` follows its length.
std::string HelloOffering(const std::string& protocols) {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  SSL* ssl = SSL_new(context);
  SSL_set_alpn_protos(ssl, reinterpret_cast<const unsigned char*>(protocols.data()),
                      protocols.size());
  BIO* sent = BIO_new(BIO_s_mem());
  SSL_set_bio(ssl, BIO_new(BIO_s_mem()), sent);
  SSL_connect(ssl);
  std::string hello(BIO_pending(sent), '\0');
  BIO_read(sent, hello.data(), static_cast<int>(hello.size()));
  SSL_free(ssl);
  SSL_CTX_free(context);
  return hello;
}

TEST(Openings, InPlaintextAMethodIsHttp1) {
  for (const char* start : {"", "P", "PR"}) EXPECT_EQ(ReadOpening(start), std::nullopt);
  for (const char* start : {"G", "PO", "HEAD / HTTP/1.1"}) {
    EXPECT_EQ(ReadOpening(start), Opening{.is_http1 = true});
  }
  for (const char* start : {"PRI", "PRI * HTTP/2.0", "\xff"}) {
    EXPECT_EQ(ReadOpening(start), Opening{});
  }
}

TEST(Openings, InTlsOnlyAClientThatRulesOutHttp1IsGrpc) {
  const Opening web = {.is_tls = true, .is_http1 = true};
  EXPECT_EQ(ReadOpening(HelloOffering("\x08grpc-exp\x02h2")), Opening{.is_tls = true});
  EXPECT_EQ(ReadOpening(HelloOffering("\x02h2\x08http/1.1")), web);
  EXPECT_EQ(ReadOpening(HelloOffering("")), web);
}

TEST(Openings, PartOfAHelloTellsNothing) {
  const std::string hello = HelloOffering("\x02h2");
  for (size_t size = 0; size < hello.size(); ++size) {
    EXPECT_EQ(ReadOpening(hello.substr(0, size)), std::nullopt) << size;
  }
}

}  // namespace
}  // namespace covey
