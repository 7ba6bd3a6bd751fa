#include "head/serve/rationing.h"

#include <algorithm>
#include <map>

#include "head/serve/vacancy.h"

namespace covey::head {
namespace {

// By then it waits for something else, such as a trial's GPU, and holding others back is of no use.
constexpr Duration kLongestRationing = std::chrono::seconds(30);

bool IsShort(const ReplicaSet& set) { return set.CountPlaced() < set.Least(); }

}  // namespace

bool Rationing::Review(const std::vector<ReplicaSet*>& sets, const std::vector<LeaseId>& leaving) {
  bool is_short = false;
  bool changed = false;
  for (const ReplicaSet* set : sets) {
    const Actor* waiter = IsShort(*set) ? set->FindWaiter() : nullptr;
    if (!waiter || changed || context_.recovering()) continue;
    if (HasProspects(context_.cluster(), *waiter, leaving)) {
      is_short = true;
    } else if (MakeWay(*waiter, sets, leaving)) {
      is_short = changed = true;
    }
  }
  if (changed || !short_since_) short_since_ = context_.now;
  const bool rationed = is_short && context_.now - *short_since_ < kLongestRationing;
  if (!is_short) short_since_.reset();
  for (ReplicaSet* set : sets) changed |= set->Ration(rationed && !IsShort(*set));
  return changed;
}

bool Rationing::MakeWay(const Actor& waiter, const std::vector<ReplicaSet*>& sets,
                        const std::vector<LeaseId>& leaving) const {
  std::map<LeaseId, ReplicaSet*> owners;
  std::vector<LeaseId> candidates;
  for (ReplicaSet* set : sets) {
    for (const Replica* replica : set->Spare()) {
      owners[replica->lease()] = set;
      candidates.insert(replica->loaded() ? candidates.end() : candidates.begin(),
                        replica->lease());
    }
  }
  const std::optional<LeaseId> lease =
      FirstInTheWay(context_.cluster(), waiter, leaving, candidates);
  if (lease) owners.at(*lease)->MakeWay(*lease, "replica " + waiter.spec().replica().name());
  return lease.has_value();
}

}  // namespace covey::head
