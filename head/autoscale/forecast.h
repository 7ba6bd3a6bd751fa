#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "head/autoscale/provider.h"
#include "head/cluster/arrange.h"

namespace covey::head {

// For a worker to join, and its first trial to be placed.
inline constexpr Duration kTimeToSettleIn = std::chrono::seconds(5);

// How many nodes may be added: of each type, and of all together.
struct Allowance {
  std::vector<int> of_type;
  int in_all = 0;
};

// Whether a new node of `type` has the time for `request`, and the resources for it or for one of
// its bundles.
bool CouldServe(const NodeType& type, const Request& request);

// Requests packed into the nodes that there are, those on their way, and as few more as will do.
class Forecast {
 public:
  struct Host {
    // Its `free` is what is left, and its `attainable` what waiting could bring.
    Pool pool;
    Duration time_left = Duration::max();

    // Set unless it has joined.
    std::optional<size_t> type;

    // It has yet to be asked for.
    bool is_new = false;

    bool is_used = false;
  };

  // `types` must outlive this.
  Forecast(std::span<const NodeType> types, Allowance allowance)
      : types_(types), allowance_(std::move(allowance)) {}

  // Each returns its index among the hosts. Earlier ones are filled first.
  size_t AddJoined(const Pool& node, Instant now);
  size_t AddEmptied(const Pool& node, Instant now);
  size_t AddComing(size_t type);

  // Finds room for up to `count` of `request`, with new nodes only of the types for which
  // `eligible` is set. Returns for how many.
  size_t Hold(const Request& request, size_t count, const std::vector<bool>& eligible);

  const std::deque<Host>& hosts() const { return hosts_; }

  // The type of the first host in use that has not joined.
  std::optional<size_t> FirstAwaited() const;

 private:
  size_t HoldEach(const Request& request, size_t count, const std::vector<bool>& eligible);
  bool HoldGroup(const Request& request, Room Pool::* room, const std::vector<bool>& eligible);
  std::optional<size_t> ChooseType(const Request& request, size_t count,
                                   const std::vector<bool>& eligible) const;
  bool MayAdd(size_t type) const { return allowance_.in_all > 0 && allowance_.of_type[type] > 0; }
  size_t Add(const Room& free, const Room& attainable, Duration time_left);
  Host& AddNew(size_t type);

  const std::span<const NodeType> types_;
  Allowance allowance_;

  // A host's index is its pool's node.
  std::deque<Host> hosts_;
};

}  // namespace covey::head
