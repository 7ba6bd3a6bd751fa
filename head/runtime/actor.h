#pragma once

#include <optional>
#include <string>
#include <vector>

#include "covey/v1/actors.pb.h"
#include "head/runtime/occupant.h"

namespace covey::head {

// The objects that an actor needs in order to start.
std::vector<ObjectId> InputsOf(const internal::ActorSpec& spec);

// One actor, through all of its lives. Each life has a lease, and owns what it starts.
class Actor final : public Occupant {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnDied(const Actor& actor) = 0;

    // It is dead, and its process is gone. It must not be destroyed from within this call.
    virtual void OnGone(const Actor& actor) = 0;
  };

  // All three must outlive this.
  Actor(RuntimeContext& context, const Groups& groups, Listener& listener,
        internal::ActorRecord record);

  // Goes on from its record, and takes up the lease that is in it. With no parent, it dies.
  void Start(const std::optional<Parent>& parent);

  // It is placed only once each AwaitArgument has had its OnArgument.
  void AwaitArgument() { ++missing_arguments_; }
  void OnArgument(const internal::Value& value);

  // Its host says that this lease takes calls.
  void OnHosted(LeaseId lease);
  void OnConstructed(LeaseId lease);

  // `ask` tells a request that comes twice from two requests.
  void Kill(bool may_restart, std::optional<ObjectId> ask = {});

  // Ends it for good, by force or in good order. `how` reads on from the title. Safe to repeat.
  void End(const std::string& how, bool force);
  void OnUnheld();

  void Watch(NodeId node);
  void Unwatch(NodeId node) { watchers_.Remove(node); }

  ObjectId id() const { return ObjectId::Of(spec().constructor().id()); }
  const internal::ActorRecord& record() const { return record_; }
  const internal::ActorSpec& spec() const { return record_.spec(); }
  bool dead() const { return record_.has_death(); }
  bool gone() const { return dead() && lease_ == LeaseId{}; }

  // Its last life ended through no fault of its own.
  bool lost_to_its_node() const { return lost_to_its_node_; }

  v1::Actor Describe() const;
  void CheckInvariants() const;

  // Claim.
  std::string Title() const override;
  size_t Wants() const override { return NeedsLease() && !AwaitsGroup() ? 1 : 0; }
  std::string WaitReason() const override;
  std::optional<Starved> Starves(const DeadlockDetector::Leases& stuck) const override;
  Work OnGranted(LeaseId lease, const Allocation& allocation, const std::string& node) override;
  void OnReport(LeaseId lease, const internal::LeaseReport& report) override;
  void OnLost(LeaseId lease, const std::string& why) override;
  void OnEnded(const Ending& ending) override;

 private:
  // What the end of a life takes from `max_restarts`.
  enum class Cost {
    // It never ran.
    kNothing,
    // Its node was at fault, so any number above 0 will do.
    kConsent,
    kOneRestart,
  };

  const internal::Origin& origin() const override { return record_.origin(); }
  void GiveUp(const std::string& message) override;
  void OnGroupDisbanded(const std::string& why) override;
  void OnGroupRemoved(const std::string& why) override;

  bool NeedsLease() const { return !dead() && lease_ == LeaseId{} && missing_arguments_ == 0; }
  Cost CostOfMishap() const { return record_.hosted() ? Cost::kOneRestart : Cost::kNothing; }
  bool CanAfford(Cost cost) const;

  Work BeginLife(LeaseId lease);
  void OnExit(const internal::Exit& exit);
  void OnLeaseGone();

  // Each `how` reads on from the title.
  void Restart(Cost cost, const std::string& how);
  void RestartOrDie(Cost cost, const std::string& how);
  internal::Value Death(const std::string& how) const;
  void Die(const std::string& how) { Die(how, Death(how)); }
  void Die(const std::string& how, internal::Value death, bool force = true);

  void Write(internal::FromHead& item) const;

  // Stores its record, and tells its watchers.
  void ForgetInputs();
  void Publish();
  void Store();

  Listener& listener_;
  internal::ActorRecord record_;
  Audience watchers_;
  size_t missing_arguments_ = 0;
  bool lost_to_its_node_ = false;

  // Until the process is gone, while the record has only a lease that is to go on.
  LeaseId lease_{};
  OwnerId life_{};
};

}  // namespace covey::head
