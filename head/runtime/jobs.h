#pragma once

#include <optional>
#include <string>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "head/cluster/parents.h"
#include "head/runtime/mail.h"

namespace covey::head {

// The running jobs, and all else that an Origin can name as its owner.
class Jobs final : public Parents {
 public:
  // All three must outlive this.
  Jobs(Cluster& cluster, Mail& mail, Rows& rows) : cluster_(cluster), mail_(mail), rows_(rows) {}

  // Safe to repeat. It ends at once if its home is not in the cluster.
  void Start(const internal::Job& job);

  // What workers say: see ToHead.
  void OnEnd(NodeId node, JobId id);
  void OnServes(NodeId node, JobId id);
  void OnSynced(NodeId node, const internal::ToHead::Synced& synced);

  void OnNodeLost(NodeId node, const std::string& why);

  bool HasDriverOn(NodeId node) const { return !AtHome(node).empty(); }

  // Parents.
  void AddLife(LeaseId lease, Parent parent) override { lives_[lease] = parent; }
  void RemoveLife(LeaseId lease) override { lives_.erase(lease); }
  std::optional<Parent> ParentOf(const internal::Origin& origin) const override;

  // Has the job's driver print a line, unless it has had one on this topic.
  void Notify(JobId id, std::string topic, absl::FunctionRef<std::string()> line);

 private:
  struct Job {
    OwnerId owner{};
    NodeId home{};
    Audience servers;
    absl::flat_hash_set<std::string> topics;
  };

  std::vector<JobId> AtHome(NodeId node) const;
  void End(JobId id, std::string how);

  Cluster& cluster_;
  Mail& mail_;
  Rows& rows_;
  absl::btree_map<JobId, Job> jobs_;
  absl::flat_hash_map<LeaseId, Parent> lives_;
};

}  // namespace covey::head
