#pragma once

#include <optional>
#include <string>

#include "head/deadlock/deadlock_detector.h"
#include "head/objects/object_directory.h"
#include "head/runtime/jobs.h"
#include "head/runtime/service.h"

namespace covey::head {

// What the parts of the runtime share.
struct RuntimeContext {
  Cluster& cluster;
  Mail& mail;
  Rows& rows;
  Jobs& jobs;
  ObjectDirectory& objects;

  // No more nodes will join, so what does not fit now never will.
  bool is_private = false;

  // See ActorRecord.number.
  uint64_t last_number = 0;

  // Set before the first event.
  Service* service = nullptr;
};

using Starved = DeadlockDetector::Starved;

internal::Failure MakeFailure(internal::Failure::Kind kind, absl::string_view message);

// Amounts from a worker, if they can be asked for.
absl::StatusOr<Resources> CheckAmounts(const internal::Amounts& amounts);

// Of an actor, a placement group or a job.
absl::Status CheckNames(const std::string& name, const std::string& name_space);

// A namespace as a worker gives it, where an empty one is the job's.
const std::string& NameSpace(const std::string& given, const internal::Origin& origin);

// A job's tenant: a queue of tasks, an actor or a placement group. This part sees that it does not
// wait in silence, nor for ever for a node that is not there.
class Claim : public Tenant {
 public:
  // Zero unless it is in the ownership tree.
  OwnerId owner() const { return owner_; }

  // For people: `actor Counter "a"`.
  virtual std::string Title() const = 0;

  // See DeadlockDetector::Listener. Call it only while it waits for a lease.
  virtual std::optional<Starved> Starves(const DeadlockDetector::Leases& stuck) const;

  // Tenant.
  std::string WaitReason() const override;
  void OnRefused(const Refusal& refusal, Duration waited) final;

 protected:
  // `context` must outlive this.
  explicit Claim(RuntimeContext& context) : context_(context) {}

  RuntimeContext& context() const { return context_; }
  virtual const internal::Origin& origin() const = 0;

  // No node fits, and none has joined in time. It must want nothing more.
  virtual void GiveUp(const std::string& message) = 0;

  // Enters the ownership tree. The request's depth is filled in.
  void Enter(const Parent& parent, OwnerName name, Request request);

  // Call once it has no leases and will want none. Safe to repeat.
  virtual void Leave();

  const Parent& parent() const { return parent_; }

  // What OnEnded has told, reading on from the title.
  std::string EndedWithOwner(const Ending& ending) const;

 private:
  Duration PlacementTimeout() const;
  void Notify(bool unplaceable);

  RuntimeContext& context_;
  OwnerId owner_{};
  Parent parent_;
  std::string parent_label_;

  // Whether it was last refused because no node fits, with what outlook, and whether its driver has
  // been told.
  bool unplaceable_ = false;
  Outlook outlook_ = Outlook::kUnknown;
  bool notified_ = false;
};

}  // namespace covey::head
