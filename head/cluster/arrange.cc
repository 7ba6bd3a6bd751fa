#include "head/cluster/arrange.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace covey::head {
namespace {

using Strategy = Request::Strategy;

constexpr int kMostStepsBack = 200;

// Those that fit the fewest sites first, and of those the largest.
std::vector<size_t> HardestFirst(const std::vector<Resources>& bundles,
                                 const std::vector<Site>& sites, const Resources& all) {
  std::vector<std::pair<int64_t, double>> ease(bundles.size());
  for (size_t i = 0; i < bundles.size(); ++i) {
    if (i > 0 && bundles[i] == bundles[i - 1]) {
      ease[i] = ease[i - 1];
      continue;
    }
    ease[i].first =
        std::ranges::count_if(sites, [&](const Site& site) { return site.room.Fits(bundles[i]); });
    for (const auto& [resource, amount] : bundles[i].entries()) {
      ease[i].second -= static_cast<double>(amount) / all.Get(resource);
    }
  }
  std::vector<size_t> order(bundles.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(ease[i], i); });
  return order;
}

// Places bundles one at a time, and takes back the last when the next finds no site.
class Search {
 public:
  Search(const Request& request, std::vector<Site> sites)
      : request_(request), sites_(std::move(sites)), counts_(sites_.size()) {}

  std::optional<std::vector<Allocation>> Run() {
    Resources all;
    for (const Site& site : sites_) all += site.room.amounts;
    if (!all.Covers(request_.amounts)) return std::nullopt;

    const std::vector<size_t> order = HardestFirst(request_.bundles, sites_, all);
    std::vector<Allocation> allocations(order.size());
    std::vector<Choice> choices;
    Choice tried = kNone;
    for (int steps_back = 0; choices.size() < order.size();) {
      const size_t bundle = order[choices.size()];
      if (const std::optional<Choice> choice = Next(request_.bundles[bundle], tried)) {
        Site& site = sites_[choice->second];
        allocations[bundle] = site.pool->Allocate(site.room, request_.bundles[bundle]);
        site.room.Take(allocations[bundle]);
        ++counts_[choice->second];
        choices.push_back(*choice);
        tried = kNone;
        continue;
      }
      if (choices.empty() || ++steps_back > kMostStepsBack) return std::nullopt;
      tried = choices.back();
      choices.pop_back();
      sites_[tried.second].room.Give(allocations[order[choices.size()]]);
      --counts_[tried.second];
    }
    return allocations;
  }

 private:
  // How little the strategy likes a site, and its index.
  using Choice = std::pair<int, size_t>;
  static constexpr Choice kNone = {std::numeric_limits<int>::min(), 0};

  std::optional<Choice> Next(const Resources& bundle, const Choice& after) const {
    const bool spreads =
        request_.strategy == Strategy::kSpread || request_.strategy == Strategy::kStrictSpread;
    std::optional<Choice> best;
    for (size_t i = 0; i < sites_.size(); ++i) {
      if (request_.strategy == Strategy::kStrictSpread && counts_[i] > 0) continue;
      const Choice choice = {spreads ? counts_[i] : -counts_[i], i};
      if (choice > after && (!best || choice < *best) && sites_[i].room.Fits(bundle)) {
        best = choice;
      }
    }
    return best;
  }

  const Request& request_;
  std::vector<Site> sites_;
  std::vector<int> counts_;
};

}  // namespace

std::vector<Site> SitesFor(const ResourceTable& table, const Request& request,
                           absl::FunctionRef<std::optional<Room>(const Pool&)> room_of) {
  std::vector<Site> sites;
  for (const Pool* pool : table.PoolsFor(request)) {
    if (request.scope.needs_cpu_node && pool->total.amounts.Get(kCpu) == 0) continue;
    if (!table.Lasts(*pool, request.scope)) continue;
    std::optional<Room> room = room_of(*pool);
    if (!room) continue;
    room->amounts.Set(kCpu, std::max<int64_t>(0, room->amounts.Get(kCpu)));
    sites.push_back({pool, *std::move(room)});
  }
  return sites;
}

std::optional<std::vector<Allocation>> Arrange(const Request& request, std::vector<Site> sites) {
  if (request.strategy == Strategy::kPack || request.strategy == Strategy::kStrictPack ||
      request.bundles.empty()) {
    for (const Site& site : sites) {
      if (!site.room.amounts.Covers(request.amounts)) continue;
      if (!request.bundles.empty()) {
        if (auto allocations = Search(request, {site}).Run()) return allocations;
      } else if (site.room.Fits(request.amounts)) {
        return std::vector{site.pool->Allocate(site.room, request.amounts)};
      }
    }
  }
  if (request.strategy == Strategy::kStrictPack || request.bundles.empty()) return std::nullopt;
  if (request.strategy == Strategy::kStrictSpread && sites.size() < request.bundles.size()) {
    return std::nullopt;
  }
  return Search(request, std::move(sites)).Run();
}

}  // namespace covey::head
