#include "common/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/join_string.h"

namespace covey {

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

bool Address::IsLoopback() const {
  in_addr parsed{};  // A host's name may start with "127." too.
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && inet_aton(host.c_str(), &parsed) != 0);
}

bool Address::IsWildcard() const { return host.empty() || host == "0.0.0.0" || host == "::"; }

absl::StatusOr<Address> ParseAddress(absl::string_view text, int default_port) {
  // It would pass for a host's name, and so be repeated in every message about that host.
  if (!JoinString::Parse(text).pin.empty()) {
    return absl::InvalidArgumentError(
        "a join string is not an address; write HOST:PORT, and put the join string in COVEY_TOKEN");
  }
  absl::Status bad = absl::InvalidArgumentError(
      absl::StrCat("\"", text, "\" is not an address; write HOST:PORT, such as 127.0.0.1:7450"));
  absl::string_view host = absl::StripAsciiWhitespace(text);
  int port = default_port;
  if (const size_t colon = host.rfind(':');
      colon != absl::string_view::npos && host.back() != ']') {
    if (!absl::SimpleAtoi(host.substr(colon + 1), &port) || port < 0 || port > 65535) return bad;
    host = host.substr(0, colon);
  } else if (std::ranges::all_of(host, absl::ascii_isdigit)) {
    return bad;
  }
  const bool bracketed = absl::StartsWith(host, "[") && absl::EndsWith(host, "]");
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(bracketed ? ":.%" : "-._", c);
  };
  if (!std::ranges::all_of(host, allowed)) return bad;
  return Address{std::string(host), port};
}

}  // namespace covey
