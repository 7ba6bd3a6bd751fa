#include "head/autoscale/forecast.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "head/cluster/placement.h"

namespace covey::head {
namespace {

// Each costs a search through all hosts. The rest are found room by a later forecast.
constexpr size_t kMostGroupsOfAKind = 256;

Room RoomOf(const NodeType& type) {
  return {type.resources, std::vector<int64_t>(type.resources.Get(kGpu) / kWhole, kWhole)};
}

Duration LifeOf(const NodeType& type) {
  return type.time_limit ? *type.time_limit - kTimeToSettleIn : Duration::max();
}

Duration TimeLeft(const Pool& node, Instant now) {
  return node.end == kNever ? Duration::max() : node.end - now;
}

bool Admits(const Room& total, Duration time_left, const Scope& scope) {
  return (scope.duration == Duration() || time_left >= scope.duration) &&
         (!scope.needs_cpu_node || total.amounts.Get(kCpu) > 0);
}

// Takes `amounts` from `room` as often as it can, up to `most` times, and returns how often.
size_t TakeMany(Room& room, const Resources& amounts, size_t most) {
  size_t count = std::min(most, kMostLeasesOnANode);
  for (const auto& [resource, amount] : amounts.entries()) {
    count = std::min<size_t>(count, std::max<int64_t>(0, room.amounts.Get(resource)) / amount);
  }
  if (amounts.Get(kGpu) == 0) {
    for (const auto& [resource, amount] : amounts.entries()) {
      room.amounts.Set(resource, room.amounts.Get(resource) - static_cast<int64_t>(count) * amount);
    }
    return count;
  }
  for (size_t taken = 0; taken < count; ++taken) {
    std::optional<std::vector<int>> gpus = room.PickGpus(amounts.Get(kGpu));
    if (!gpus) return taken;
    room.Take({.amounts = amounts, .gpus = *std::move(gpus)});
  }
  return count;
}

}  // namespace

bool CouldServe(const NodeType& type, const Request& request) {
  const Room room = RoomOf(type);
  const auto fits = [&](const Resources& amounts) { return room.Fits(amounts); };
  return Admits(room, LifeOf(type), request.scope) &&
         (request.bundles.empty() ? fits(request.amounts)
                                  : std::ranges::any_of(request.bundles, fits));
}

size_t Forecast::AddJoined(const Pool& node, Instant now) {
  return Add(node.free, node.attainable, TimeLeft(node, now));
}

size_t Forecast::AddEmptied(const Pool& node, Instant now) {
  return Add(node.total, node.total, TimeLeft(node, now));
}

size_t Forecast::Add(const Room& free, const Room& attainable, Duration time_left) {
  Host& host = hosts_.emplace_back();
  host.pool.node = NodeId{hosts_.size() - 1};
  host.pool.free = free;
  host.pool.free.AddCpus(std::max<int64_t>(0, -free.amounts.Get(kCpu)));
  host.pool.attainable = attainable;
  host.time_left = time_left;
  return hosts_.size() - 1;
}

size_t Forecast::AddComing(size_t type) {
  const Room room = RoomOf(types_[type]);
  const size_t index = Add(room, room, LifeOf(types_[type]));
  hosts_[index].type = type;
  return index;
}

Forecast::Host& Forecast::AddNew(size_t type) {
  --allowance_.of_type[type];
  --allowance_.in_all;
  Host& host = hosts_[AddComing(type)];
  host.is_new = true;
  return host;
}

size_t Forecast::Hold(const Request& request, size_t count, const std::vector<bool>& eligible) {
  if (request.bundles.empty()) return HoldEach(request, count, eligible);
  size_t held = 0;
  while (held < std::min(count, kMostGroupsOfAKind) && HoldGroup(request, &Pool::free, eligible)) {
    ++held;
  }
  // A group that needs busy nodes and new ones too would otherwise get neither.
  return held > 0 || count == 0 ? held : HoldGroup(request, &Pool::attainable, eligible);
}

size_t Forecast::HoldEach(const Request& request, size_t count, const std::vector<bool>& eligible) {
  size_t left = count;
  const auto fill = [&](Host& host) {
    if (!Admits(host.pool.attainable, host.time_left, request.scope)) return;
    const size_t taken = TakeMany(host.pool.free, request.amounts, left);
    host.is_used |= taken > 0;
    left -= taken;
  };
  for (Host& host : hosts_) {
    if (left > 0) fill(host);
  }
  while (left > 0) {
    const std::optional<size_t> type = ChooseType(request, left, eligible);
    if (!type) break;
    fill(AddNew(*type));
  }
  return count - left;
}

// The one that `count` of the request would fill best, and of those the largest.
std::optional<size_t> Forecast::ChooseType(const Request& request, size_t count,
                                           const std::vector<bool>& eligible) const {
  std::optional<size_t> best;
  std::pair<double, size_t> best_merit;
  for (size_t type = 0; type < types_.size(); ++type) {
    if (!eligible[type] || !MayAdd(type) || !CouldServe(types_[type], request)) continue;
    Room room = RoomOf(types_[type]);
    const size_t capacity = TakeMany(room, request.amounts, kMostLeasesOnANode);
    const size_t taken = std::min(capacity, count);
    const std::pair merit(static_cast<double>(taken) / capacity, taken);
    if (!best || merit > best_merit) std::tie(best, best_merit) = std::pair(type, merit);
  }
  return best;
}

bool Forecast::HoldGroup(const Request& request, Room Pool::* room,
                         const std::vector<bool>& eligible) {
  // To spread is only a wish, and not worth a node.
  Request packed = request;
  if (packed.strategy == Request::Strategy::kSpread) packed.strategy = Request::Strategy::kPack;

  std::vector<Site> sites;
  for (const Host& host : hosts_) {
    const auto fits = [&](const Resources& bundle) { return (host.pool.*room).Fits(bundle); };
    if (Admits(host.pool.attainable, host.time_left, request.scope) &&
        std::ranges::any_of(request.bundles, fits)) {
      sites.push_back({&host.pool, host.pool.*room});
    }
  }
  std::optional<std::vector<Allocation>> allocations = Arrange(packed, sites);

  // New nodes are numbered on from the hosts. With the largest first, the fewest are needed.
  std::vector<size_t> offered;
  for (size_t type = 0; type < types_.size() && !allocations; ++type) {
    if (!eligible[type] || !MayAdd(type) || !CouldServe(types_[type], request)) continue;
    const size_t most = std::min(allowance_.of_type[type], allowance_.in_all);
    offered.insert(offered.end(), std::min(most, request.bundles.size()), type);
  }
  const auto count_new = [&] {
    std::vector<bool> is_used(offered.size());
    for (const Allocation& allocation : *allocations) {
      if (Raw(allocation.node) >= hosts_.size())
        is_used[Raw(allocation.node) - hosts_.size()] = true;
    }
    return std::ranges::count(is_used, true);
  };
  std::vector<Pool> pools(offered.size());
  const auto arrange_with_new = [&] {
    std::vector<Site> more = sites;
    for (size_t i = 0; i < offered.size(); ++i) {
      pools[i].node = NodeId{hosts_.size() + i};
      more.push_back({&pools[i], RoomOf(types_[offered[i]])});
    }
    allocations = Arrange(packed, std::move(more));
    return allocations && count_new() <= allowance_.in_all;
  };
  if (!allocations && !arrange_with_new()) {
    std::ranges::stable_sort(offered, std::greater(),
                             [&](size_t type) { return types_[type].resources.Get(kCpu); });
    if (!arrange_with_new()) return false;
  }

  const size_t known = hosts_.size();
  std::map<size_t, Host*> added;
  for (const Allocation& allocation : *allocations) {
    const size_t index = Raw(allocation.node);
    Host*& host = added[index];
    if (!host) host = index < known ? &hosts_[index] : &AddNew(offered[index - known]);
    host->is_used = true;
    (host->pool.*room).Take(allocation);
    if (room != &Pool::free) host->pool.free = {};
  }
  return true;
}

std::optional<size_t> Forecast::FirstAwaited() const {
  const auto found =
      std::ranges::find_if(hosts_, [](const Host& host) { return host.is_used && host.type; });
  return found == hosts_.end() ? std::nullopt : found->type;
}

}  // namespace covey::head
