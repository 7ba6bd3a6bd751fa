#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "common/ids.h"
#include "common/resources.h"
#include "head/cluster/loans.h"
#include "head/cluster/node_ranking.h"
#include "head/cluster/request.h"

namespace covey::head {

// A part of one node.
struct Allocation {
  NodeId node{};
  Resources amounts;

  // Indexes of devices, which share the GPU amount equally.
  std::vector<int> gpus;

  // The lease of which it is a part in turn, if any.
  LeaseId bundle{};

  static Allocation FromGrant(NodeId node, const internal::Grant& grant);
  internal::Grant ToGrant() const;
};

struct Lease {
  OwnerId owner{};
  Allocation allocation;

  // As in its Request.
  uint32_t depth = 0;
  Tenure tenure = Tenure::kToItsEnd;
  bool is_bundle = false;
  bool is_command = false;

  // Its process is blocked, so its CPUs count as free.
  bool lent = false;

  // The lent CPUs that it was given.
  std::vector<Loans::Loan> debts;
};

// Resources on one node, with each GPU by itself.
struct Room {
  // CPUs go below 0 when a lender resumes.
  Resources amounts;
  std::vector<int64_t> of_gpu;

  // The devices that could give `amount` of GPU, or nothing if none can. A share goes to the
  // fullest device that has room, which keeps whole ones free.
  std::optional<std::vector<int>> PickGpus(int64_t amount) const;

  bool Fits(const Resources& request) const;

  // The resources of which `request` needs more than can be had here.
  std::vector<absl::string_view> Shortages(const Resources& request) const;

  void Take(const Allocation& allocation);
  void Give(const Allocation& allocation);
  void AddCpus(int64_t amount) { amounts.Set(kCpu, amounts.Get(kCpu) + amount); }

  bool operator==(const Room&) const = default;
};

// What leases are taken from: a node, or a bundle on one.
struct Pool {
  NodeId node{};
  LeaseId bundle{};
  Room total;
  absl::btree_set<LeaseId> leases;

  // `total` less the leases, but for the CPUs that they lend.
  Room free;

  // What waiting can bring: `total` less the leases that are lasting or blocked.
  Room attainable;

  Loans loans;

  // Of a node. Why it takes no new leases reads on from its name, and is empty if it does.
  std::string name;
  std::string closed_reason;
  size_t processes = 0;

  // Of a node: when its time limit has it drain, and when it joined or a lease of it last ended.
  Instant end = kNever;
  Instant last_used;

  // Of a bundle: the idle CPUs that it lends on to its node.
  Loans::Loan passed_on;

  int64_t free_cpus() const { return free.amounts.Get(kCpu); }

  // What people are shown as free.
  Resources Available() const;

  // `request` must fit in `room`.
  Allocation Allocate(const Room& room, const Resources& request) const;
};

// The cluster's resources and who holds them. Pools and leases do not move in memory. Not
// thread-safe: owned by the head's core.
class ResourceTable {
 public:
  void SetTime(Instant now) { now_ = now; }
  Instant now() const { return now_; }

  void AddNode(NodeId node, std::string name, const Resources& total);

  // The node must have no leases left.
  void RemoveNode(NodeId node);

  // See Pool::closed_reason.
  void SetClosed(NodeId node, std::string reason);

  // See Pool::end and Scope::duration.
  void SetEnd(NodeId node, Instant end) { nodes_.at(node).end = end; }
  bool Lasts(const Pool& pool, const Scope& scope) const {
    return scope.duration == Duration() || nodes_.at(pool.node).end >= now_ + scope.duration;
  }

  // Whether its pool is here and has all of it free. CPUs count only among commands, since
  // the lending of other leases may have oversubscribed them.
  bool Admits(const Lease& lease) const;

  // The table must admit it.
  void Grant(LeaseId id, Lease lease);

  // Call only once the worker has seen the lease's last process exit, or its node is lost. A bundle
  // must be empty.
  void Release(LeaseId id);

  // See Lease::lent. Safe to repeat.
  void SetLent(LeaseId id, bool lent);

  const Pool* FindNode(NodeId node) const;
  const Pool* FindBundle(LeaseId id) const;
  const Lease* FindLease(LeaseId id) const;
  const std::map<NodeId, Pool>& nodes() const { return nodes_; }
  size_t lease_count() const { return leases_.size(); }

  // What is in a bundle comes before that bundle.
  std::vector<LeaseId> LeasesOn(const Pool& node) const;

  // Where `request` may go, whether or not it fits.
  std::vector<const Pool*> PoolsFor(const Request& request) const;

  // The same, without listing the nodes if it may go to any.
  struct Reach {
    std::vector<const Pool*> pools;
    bool any_node = false;
  };
  Reach ReachOf(const Request& request) const;

  const NodeRanking& ranking() const { return ranking_; }

  // Those whose free CPUs are below 0.
  std::vector<const Pool*> Oversubscribed() const;
  bool has_lenders() const { return lenders_ > 0; }

  const Resources& Total() const { return total_; }
  Resources Available() const;

  void CheckInvariants() const;

 private:
  const Pool* FindPool(NodeId node, LeaseId bundle) const;
  Pool& PoolOf(const Allocation& allocation);
  void AddBundle(LeaseId id, const Lease& lease);

  // Call after each change to a pool.
  void Update(Pool& pool);

  Reach ReachOfScope(const Request& request) const;
  std::vector<const Pool*> PoolsIn(Reach reach) const;
  void CheckPool(const Pool& pool) const;

  Instant now_;
  std::map<NodeId, Pool> nodes_;
  NodeRanking ranking_;
  absl::node_hash_map<LeaseId, Pool> bundles_;
  absl::flat_hash_map<OwnerId, std::vector<const Pool*>> bundles_by_owner_;
  absl::node_hash_map<LeaseId, Lease> leases_;
  absl::btree_set<std::pair<NodeId, LeaseId>> oversubscribed_;
  size_t lenders_ = 0;
  Resources total_;
};

}  // namespace covey::head
