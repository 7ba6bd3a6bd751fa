#include "head/cluster/fair_share.h"

#include <algorithm>
#include <map>
#include <set>

namespace covey::head {
namespace {

double DominantShare(const Resources& held, const Resources& total) {
  double share = 0;
  for (const auto& [resource, amount] : held.entries()) {
    share = std::max(share, static_cast<double>(amount) / total.Get(resource));
  }
  return share;
}

}  // namespace

void ShareFairly(
    const ResourceTable& table, std::vector<Contender> contenders,
    absl::FunctionRef<void(const Contender&, Allocation)> grant,
    absl::FunctionRef<void(const Contender&, const Refusal&, std::vector<Reservation>)> refuse) {
  const auto share = [&](const Contender& c) { return DominantShare(c.held, table.Total()); };
  std::ranges::sort(contenders, {}, [&](const Contender& c) {
    return std::tuple(share(c), c.last_served, c.owner);
  });

  // A contender's rank is its index.
  std::set<std::pair<double, size_t>> turns;
  for (size_t rank = 0; rank < contenders.size(); ++rank)
    turns.emplace(share(contenders[rank]), rank);
  std::map<size_t, Reservation> reserved;

  while (!turns.empty()) {
    const size_t rank = turns.extract(turns.begin()).value().second;
    Contender& contender = contenders[rank];
    const Resources request = *contender.tenant->Wants();
    std::vector<Reservation> binding;
    for (auto ahead = reserved.begin(); ahead != reserved.lower_bound(rank); ++ahead) {
      binding.push_back(ahead->second);
    }

    std::variant<Allocation, Refusal> placed = Place(table, request, binding);
    if (const Refusal* refusal = std::get_if<Refusal>(&placed)) {
      // A second reservation for the same request would hold back nothing more.
      const bool is_new = std::ranges::count(binding, request, &Reservation::request) == 0;
      if (is_new && refusal->kind >= Refusal::Kind::kBusy)
        reserved[rank] = {contender.owner, request};
      refuse(contender, *refusal, std::move(binding));
      continue;
    }
    grant(contender, std::get<Allocation>(std::move(placed)));
    contender.held += request;
    if (contender.tenant->Wants()) turns.emplace(share(contender), rank);
  }
}

}  // namespace covey::head
