#pragma once

#include <cstdint>
#include <vector>

#include <absl/functional/function_ref.h>

#include "head/cluster/placement.h"
#include "head/cluster/tenant.h"

namespace covey::head {

// A tenant that wants something, during one round of scheduling.
struct Contender {
  OwnerId owner{};
  Tenant* tenant = nullptr;

  // What it holds already.
  Resources held;

  // Lower for one that has gone longer without a grant.
  uint64_t last_served = 0;
};

// Grants all that can be granted, by dominant resource fairness: the next grant goes to whoever
// holds the smallest part of the resource of which it holds most.
//
// A contender that is refused reserves what it lacks, against those that were behind it when the
// round began. So a large request is not starved. Those that were ahead ignore the reservation, so
// between two large trials the small ones get the whole cluster, not one slot of it.
//
// `grant` must take the allocation from `table`. `refuse` gets each contender that still wants
// something, with the reservations that bind it.
void ShareFairly(
    const ResourceTable& table, std::vector<Contender> contenders,
    absl::FunctionRef<void(const Contender&, Allocation)> grant,
    absl::FunctionRef<void(const Contender&, const Refusal&, std::vector<Reservation>)> refuse);

}  // namespace covey::head
