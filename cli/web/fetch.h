#pragma once

#include <string>

#include "common/address.h"
#include "common/status.h"

namespace covey::cli {

// One request to a head's web server, with the token of `join_string`, which must have a pin unless
// the head is on loopback. Returns the body, or the server's error. Only the calling fiber waits.
absl::StatusOr<std::string> Fetch(const Address& head, const std::string& join_string,
                                  const std::string& method, const std::string& target);

// A ticket for a link to its dashboard.
absl::StatusOr<std::string> FetchTicket(const Address& head, const std::string& join_string);

}  // namespace covey::cli
