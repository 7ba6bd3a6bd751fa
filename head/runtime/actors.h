#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/btree_map.h>

#include "head/runtime/actor.h"

namespace covey::head {

// The actors, by id and by name. A dead one is kept for as long as its id is held.
class Actors final : private Actor::Listener {
 public:
  // Both must outlive this.
  Actors(RuntimeContext& context, const Groups& groups) : context_(context), groups_(groups) {}

  // See Control. `node` asks.
  void Create(NodeId node, const internal::Origin& origin,
              const internal::Control::CreateActor& request, internal::ControlReply& reply);
  void Lookup(NodeId node, const std::string& name, const std::string& name_space,
              internal::ControlReply& reply);

  // For the service, which has checked `spec`. It may die at once.
  void CreateReplica(const internal::Origin& origin, internal::ActorSpec spec,
                     const Parent& parent);

  // See covey.v1.Actors.
  v1::ListActorsResponse List(const v1::ListActorsRequest& request) const;
  absl::Status Kill(const v1::KillActorRequest& request);

  // What workers say: see ToHead.
  void OnWatch(NodeId node, ObjectId id);
  void OnHosts(NodeId node, LeaseId lease);
  void OnConstructed(NodeId node, LeaseId lease);

  Actor* Find(ObjectId id) const;
  Actor* FindOn(NodeId node, LeaseId lease) const;

  // Its owner and its group must have been restored, if they still can be.
  void Restore(internal::ActorRecord record);

  // Acts on what the object directory has found, and forgets the dead that nothing holds.
  void Sweep();

  void CheckInvariants() const;

 private:
  // A name, and then its namespace.
  using Name = std::pair<std::string, std::string>;

  void OnDied(const Actor& actor) override;
  void OnGone(const Actor& actor) override;

  void Add(internal::ActorRecord record, const std::optional<Parent>& parent);
  void AwaitArguments(Actor& actor);
  void OnReady(ObjectId object);
  void Hand(NodeId node, const Actor& actor, internal::ControlReply& reply);
  void ForgetIfDone(ObjectId id);

  RuntimeContext& context_;
  const Groups& groups_;
  absl::flat_hash_map<ObjectId, std::unique_ptr<Actor>> actors_;

  // Of those that are not dead.
  absl::btree_map<Name, Actor*> names_;

  // For each object that is not ready, the actors whose constructors take it.
  absl::flat_hash_map<ObjectId, absl::btree_set<ObjectId>> takers_;

  std::vector<ObjectId> gone_;

  // The latest to have died, with their records' numbers.
  std::deque<std::pair<uint64_t, v1::Actor>> obituaries_;
};

}  // namespace covey::head
