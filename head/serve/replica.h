#pragma once

#include <optional>
#include <string>

#include "head/serve/context.h"

namespace covey::head {

// How long a new replica must stay up before it takes the place of an old one.
inline constexpr Duration kProofTime = std::chrono::seconds(2);

// One replica: an actor that is never started again, and what its host has said of it.
class Replica {
 public:
  // Why one that was not meant to go is of no more use.
  struct Mishap {
    // A whole sentence.
    std::string message;

    // Its node was at fault.
    bool blameless = false;

    // It could not even be placed.
    bool hopeless = false;
  };

  // `context` must outlive this.
  Replica(ServeContext& context, internal::ReplicaRecord record);

  void OnNews(const internal::ServingNews::Replica& news);
  void OnDeath(const Actor& actor);

  // If it has died, has a fault or is on a node that is shutting down, it is stopping from now on,
  // and this tells of that once.
  std::optional<Mishap> TakeMishap();

  // Counts towards `proven`, and says whether it has just become so.
  bool Prove();

  // It drains, if it has loaded, and then goes. `why` reads on from its name. Safe to repeat.
  void Stop(const std::string& why);

  // Tells its host what has changed, and ends it once it has drained or has had its time to.
  void Instruct(const v1::DeploymentOptions& options, uint64_t revision);

  ObjectId id() const { return ObjectId::Of(record_.actor()); }
  const internal::ReplicaRecord& record() const { return record_; }
  const std::string& name() const { return record_.name(); }
  bool loaded() const { return record_.loaded(); }
  bool has_long_request() const { return has_long_request_; }
  bool stopping() const { return !record_.stopping().empty(); }
  bool gone() const { return stopping() && (!actor() || actor()->gone()); }

  // It may still be at work on requests.
  bool draining() const { return stopping() && actor() && !actor()->dead(); }

  // Null once it has been forgotten.
  Actor* actor() const { return context_.actors().Find(id()); }

  // None while it waits for one, and once it is dead.
  LeaseId lease() const;
  NodeId host() const;

  // Why it should get no requests while others can. Empty if it is healthy. One that has failed to
  // take on its set's `revision` is sick, since nobody knows how it is configured.
  const std::string& Sickness(uint64_t revision) const;
  bool IsSickAtRest(uint64_t revision) const;

  // All but its version.
  v1::ReplicaStatus Describe(uint64_t revision) const;

 private:
  ServeContext& context_;
  internal::ReplicaRecord record_;
  std::optional<Mishap> death_;

  // Since when this head has known it to be up, and to be stopping.
  Instant up_since_;
  Instant stopping_since_;

  // What its host has said in this session, and has been told.
  bool heard_ = false;
  bool drained_ = false;
  bool has_long_request_ = false;
  bool told_to_drain_ = false;
  uint64_t told_revision_ = 0;
};

}  // namespace covey::head
