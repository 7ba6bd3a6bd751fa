// Fitting all of a request into given room, which need not be what is free now.

#pragma once

#include <optional>
#include <vector>

#include <absl/functional/function_ref.h>

#include "head/cluster/resource_table.h"

namespace covey::head {

struct Site {
  const Pool* pool = nullptr;
  Room room;
};

// One site for each pool where `request` may go and for which `room_of` gives some room.
std::vector<Site> SitesFor(const ResourceTable& table, const Request& request,
                           absl::FunctionRef<std::optional<Room>(const Pool&)> room_of);

// One allocation for each of the request's bundles, in order, or its only one. Other things being
// equal it takes earlier sites. The search is bounded, so it may miss the one tight way to pack
// many unequal bundles.
std::optional<std::vector<Allocation>> Arrange(const Request& request, std::vector<Site> sites);

}  // namespace covey::head
