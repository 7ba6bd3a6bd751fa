// Links to the dashboard, and opening one.

#pragma once

#include <string>

#include "common/address.h"
#include "common/status.h"

namespace covey::cli {

// With no `experiment`, it leads to the first page. A browser sends no server what follows the "#".
std::string DashboardLink(const Address& server, const std::string& ticket,
                          const std::string& experiment);

// Whether this process has a desktop on which a browser could open.
bool HasDesktop();

// Returns without waiting. Any user can read a command line, so the browser is given a private file
// that leads to the link.
absl::Status OpenInBrowser(const std::string& link);

}  // namespace covey::cli
