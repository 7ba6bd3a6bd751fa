#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/object_id.h"
#include "covey/internal/control.pb.h"
#include "head/cluster/parents.h"

namespace covey::head {

class Actor;

// What is built on the runtime, and keeps the actors that are replicas. It is called in the middle
// of the runtime's work, so it must leave starting and ending actors for later.
class Service {
 public:
  // Each RuntimeRecord.serving of the previous head, before any replica is taken up.
  virtual void Restore(const std::vector<std::string>& records) = 0;

  // Where a replica of the previous head hangs. Nothing if it is not wanted.
  virtual std::optional<Parent> ParentOf(const internal::ActorSpec& replica) = 0;

  // The replica has died, and once more when its process is gone.
  virtual void OnDeath(const Actor& replica) = 0;

  // An object that is no actor's id has lost its last holder: see ObjectDirectory::Adopt.
  virtual void OnUnheld(ObjectId id) = 0;

  // What workers say: see ToHead.
  virtual internal::ControlReply OnRequest(const internal::Origin& origin,
                                           const internal::ServeRequest& request) = 0;
  virtual void OnNews(NodeId node, const internal::ServingNews& news) = 0;
  virtual void OnSynced(NodeId node) = 0;

  virtual void OnNodeLost(NodeId node) = 0;

 protected:
  ~Service() = default;
};

}  // namespace covey::head
