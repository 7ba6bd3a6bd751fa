#include "head/runtime/actor.h"

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

using internal::Exit;
using internal::Failure;

// To exit in good order.
constexpr Duration kActorGrace = std::chrono::seconds(30);

const std::string& ShownName(const internal::ActorSpec& spec) {
  if (spec.has_replica()) return spec.replica().name();
  return spec.name().empty() ? spec.constructor().name() : spec.name();
}

std::string HowItExited(const Exit& exit) {
  switch (exit.cause()) {
    case Exit::DRAINED:
      return "ended since its worker shut down";
    case Exit::NOT_STARTED:
      return "could not start: " + exit.error();
    case Exit::NODE_FAULT:
      return "ended by a fault of its node: " + exit.error();
    default:
      if (exit.out_of_memory()) return exit.error();
      return exit.signal() != 0 ? absl::StrCat("was ended by signal ", exit.signal())
                                : absl::StrCat("exited with status ", exit.status());
  }
}

}  // namespace

std::vector<ObjectId> InputsOf(const internal::ActorSpec& spec) {
  std::vector<ObjectId> inputs;
  ForEachInput(spec.constructor(), [&](ObjectId id) { inputs.push_back(id); });
  for (const auto& attachment : spec.environment().attachments()) {
    inputs.push_back(ObjectId::Of(attachment.object()));
  }
  return inputs;
}

Actor::Actor(RuntimeContext& context, const Groups& groups, Listener& listener,
             internal::ActorRecord record)
    : Occupant(context, groups), listener_(listener), record_(std::move(record)) {}

void Actor::Start(const std::optional<Parent>& parent) {
  context().objects.Adopt(id());
  if (dead()) return context().objects.Make(id(), record_.death());
  if (!parent) return Die("ended with its owner");

  if (const std::optional<Failure> failure =
          Occupy(*parent, {"actor", ShownName(spec()), id().Hex()}, spec().shape(),
                 Tenure::kLasting, id().node)) {
    return Die("cannot start", FailedValue(failure->kind(), failure->message()));
  }
  context().objects.HoldFor(id(), InputsOf(spec()));
  if (spec().detached() && CanAfford(Cost::kConsent) && !context().is_private) {
    context().objects.Preserve(id(), InputsOf(spec()));
  }
  if (record_.hosted() || record_.restarts() > 0) context().objects.Make(id(), {});
  if (!record_.has_lease()) return Store();

  const LeaseId lease{record_.lease().lease()};
  if (!context().cluster.Restore(owner(), lease, ToAllocation(record_.lease()), BeginLife(lease))) {
    OnLost(lease, "the head restarted and did not find it");
  }
}

std::string Actor::Title() const {
  if (spec().has_replica()) return "replica " + spec().replica().name();
  std::string title = "actor " + spec().constructor().name();
  if (!spec().name().empty()) absl::StrAppend(&title, " ", JsonQuote(spec().name()));
  return title;
}

// Starting.

void Actor::OnArgument(const internal::Value& value) {
  --missing_arguments_;
  if (dead()) return;
  if (!value.has_failure()) return context().cluster.Reconsider(owner());
  const std::string how = "cannot start, since an argument failed: " + value.failure().message();
  internal::Value death = value.has_blob() ? internal::Value() : value;
  *death.mutable_failure() = Death(how).failure();
  Die(how, std::move(death));
}

std::string Actor::WaitReason() const {
  if (dead() || record_.has_lease()) return "";
  if (lease_ != LeaseId{}) return Title() + " starts again once its last process is gone";
  if (missing_arguments_ == 0) return Occupant::WaitReason();
  return absl::StrCat(Title(), " waits for ", Plural(missing_arguments_, "argument"),
                      " of its constructor");
}

std::optional<Starved> Actor::Starves(const DeadlockDetector::Leases& stuck) const {
  return NeedsLease() ? Occupant::Starves(stuck) : std::nullopt;
}

void Actor::GiveUp(const std::string& message) {
  Die("fits no node", FailedValue(Failure::ACTOR_UNSCHEDULABLE, message));
}

Tenant::Work Actor::OnGranted(LeaseId lease, const Allocation& allocation,
                              const std::string& node) {
  *record_.mutable_lease() = ToRecord(lease, allocation);
  record_.set_node(node);
  Store();
  return BeginLife(lease);
}

Tenant::Work Actor::BeginLife(LeaseId lease) {
  lease_ = lease;
  lost_to_its_node_ = false;
  life_ = context().cluster.AddOwner(owner(), {});
  context().jobs.AddLife(lease, {life_, parent().account, parent().reserve});

  internal::Hosting hosting;
  *hosting.mutable_origin() = origin();
  *hosting.mutable_actor() = spec();
  hosting.set_restarts(record_.restarts());
  hosting.set_may_restart(CanAfford(Cost::kOneRestart));
  Work work = {life_};
  internal::Launch& launch = work.launch.emplace();
  launch.set_grace_ms(ToMillis(kActorGrace));
  launch.set_hosting(hosting.SerializeAsString());
  return work;
}

void Actor::OnHosted(LeaseId lease) {
  if (!record_.has_lease() || lease != lease_ || record_.hosted()) return;
  record_.set_hosted(true);
  Publish();
  context().objects.Make(id(), {});
}

void Actor::OnConstructed(LeaseId lease) {
  if (!record_.has_lease() || lease != lease_ || CanAfford(Cost::kConsent)) return;
  ForgetInputs();
  Store();
}

void Actor::ForgetInputs() {
  internal::Call& constructor = *record_.mutable_spec()->mutable_constructor();
  constructor.clear_code();
  constructor.clear_arguments();
  constructor.clear_dependencies();
  constructor.clear_contained();
  record_.mutable_spec()->clear_environment();
  context().objects.ReleaseFor(id());
}

// The end of a life.

void Actor::OnReport(LeaseId /*lease*/, const internal::LeaseReport& report) {
  if (!report.has_exit()) return;
  if (record_.has_lease()) OnExit(report.exit());
  OnLeaseGone();
}

void Actor::OnExit(const Exit& exit) {
  Cost cost = Cost::kOneRestart;
  lost_to_its_node_ = exit.cause() == Exit::DRAINED || exit.cause() == Exit::NODE_FAULT;
  if (lost_to_its_node_) {
    const bool ran = record_.hosted() && (exit.cause() == Exit::DRAINED || !exit.death().empty());
    cost = ran ? Cost::kConsent : Cost::kNothing;
  }
  const std::string how = HowItExited(exit);
  const bool not_started = exit.cause() == Exit::NOT_STARTED;
  if (!exit.is_final() && !not_started && CanAfford(cost)) return Restart(cost, how);

  internal::Value death;
  if (!death.ParseFromString(exit.death()) || !death.has_failure()) {
    death = Death(how);
    if (not_started) death.mutable_failure()->set_kind(Failure::ENVIRONMENT);
  } else if (death.failure().kind() == Failure::ACTOR_UNAVAILABLE) {
    death.mutable_failure()->set_kind(Failure::ACTOR_DIED);
  }
  Die(how, std::move(death));
}

void Actor::OnLost(LeaseId /*lease*/, const std::string& why) {
  lost_to_its_node_ = true;
  if (record_.has_lease()) RestartOrDie(CostOfMishap(), "ended when " + why);
  OnLeaseGone();
}

void Actor::OnLeaseGone() {
  context().jobs.RemoveLife(std::exchange(lease_, {}));
  life_ = {};
  if (!dead()) return;
  Leave();
  listener_.OnGone(*this);
}

void Actor::OnGroupDisbanded(const std::string& why) {
  if (record_.has_lease()) RestartOrDie(CostOfMishap(), "was killed since " + why);
}

void Actor::OnGroupRemoved(const std::string& why) {
  if (record_.hosted()) return Die("was killed since " + why);
  Die("lost its placement group",
      FailedValue(Failure::GROUP_REMOVED, absl::StrCat(Title(), " cannot start: ", why)));
}

void Actor::OnEnded(const Ending& ending) { Die(EndedWithOwner(ending)); }

void Actor::End(const std::string& how, bool force) {
  if (!dead()) return Die(how, Death(how), force);
  // One that is leaving in good order has to hurry.
  if (force) context().cluster.EndOwner(owner(), true, how);
}

void Actor::OnUnheld() {
  if (!spec().detached()) End("ended since every handle to it was dropped", false);
}

void Actor::Kill(bool may_restart, std::optional<ObjectId> ask) {
  const std::string how = "was killed with `kill`";
  if (dead()) return End(how, true);
  if (may_restart && ask == ObjectId::Of(record_.last_kill())) return;
  if (!may_restart || !CanAfford(Cost::kOneRestart)) return Die(how);
  if (!record_.has_lease()) return;
  if (ask) ask->WriteTo(record_.mutable_last_kill());
  Restart(Cost::kOneRestart, how);
}

bool Actor::CanAfford(Cost cost) const {
  const int64_t most = spec().max_restarts();
  if (cost == Cost::kNothing || most < 0) return true;
  return most > (cost == Cost::kConsent ? 0 : record_.restarts_used());
}

void Actor::RestartOrDie(Cost cost, const std::string& how) {
  if (CanAfford(cost)) return Restart(cost, how);
  if (record_.restarts_used() == 0) return Die(how);
  Die(how,
      Death(absl::StrCat(how, ", and has used its ", Plural(record_.restarts_used(), "restart"))));
}

void Actor::Restart(Cost cost, const std::string& how) {
  context().cluster.EndOwner(life_, true, how);
  if (cost != Cost::kNothing) record_.set_restarts(record_.restarts() + 1);
  if (cost == Cost::kOneRestart) record_.set_restarts_used(record_.restarts_used() + 1);
  record_.clear_lease();
  record_.clear_hosted();
  Publish();
}

internal::Value Actor::Death(const std::string& how) const {
  const std::string where = record_.node().empty() ? "" : " on " + record_.node();
  return FailedValue(Failure::ACTOR_DIED, absl::StrCat(Title(), where, " ", how));
}

void Actor::Die(const std::string& how, internal::Value death, bool force) {
  if (dead()) return;
  Cluster& cluster = context().cluster;
  if (force || lease_ == LeaseId{}) {
    cluster.EndOwner(life_, true, how);
    cluster.EndOwner(owner(), true, how);
  } else {
    // Its children last until it has exited, since it may need them to.
    cluster.Stop(lease_, false);
  }
  *record_.mutable_death() = std::move(death);
  record_.clear_lease();
  record_.clear_hosted();
  context().objects.Make(id(), record_.death());
  listener_.OnDied(*this);
  ForgetInputs();
  Publish();
  if (!gone()) return;
  Leave();
  listener_.OnGone(*this);
}

// What others see.

void Actor::Watch(NodeId node) {
  watchers_.Add(node, context().mail);
  Write(context().mail.Tell(node));
}

void Actor::Write(internal::FromHead& item) const {
  internal::FromHead::Actor& actor = *item.mutable_actor();
  id().WriteTo(actor.mutable_id());
  if (dead()) *actor.mutable_death() = record_.death();
  const internal::Peer* host = context().mail.FindPeer(NodeId{record_.lease().node()});
  if (!record_.hosted() || !host) return;
  *actor.mutable_host() = *host;
  actor.set_lease(record_.lease().lease());
}

void Actor::Publish() {
  Store();
  watchers_.Tell(context().mail, [&](internal::FromHead& item) { Write(item); });
}

void Actor::Store() {
  // Its job's row has gone, so the next head ends it whatever its own row says.
  const bool is_of_a_job =
      origin().owner() == origin().job().id() && !spec().detached() && !spec().has_replica();
  if (dead() && is_of_a_job && !context().jobs.ParentOf(origin())) return;

  // The record is lent, since a copy would cost more than all else here.
  internal::RuntimeRecord row;
  row.unsafe_arena_set_allocated_actor(&record_);
  context().rows.Put(Rows::Kind::kActor, id().Hex(), row);
  row.unsafe_arena_release_actor();
}

v1::Actor Actor::Describe() const {
  v1::Actor actor;
  actor.set_id(id().Hex());
  actor.set_class_name(spec().constructor().name());
  actor.set_name(spec().name());
  actor.set_name_space(spec().name_space());
  actor.set_detached(spec().detached());
  actor.set_job(Hex(origin().job().id()));
  actor.set_reason(dead() ? record_.death().failure().message() : WaitReason());
  if (dead() || record_.has_lease()) actor.set_node(record_.node());
  *actor.mutable_resources() = Resources::FromProto(spec().shape().amounts()).ToMap();
  actor.set_restarts(static_cast<int32_t>(record_.restarts()));
  if (dead()) {
    actor.set_state(v1::Actor::DEAD);
  } else if (record_.hosted()) {
    actor.set_state(v1::Actor::ALIVE);
  } else {
    actor.set_state(record_.restarts() > 0 ? v1::Actor::RESTARTING : v1::Actor::PENDING);
  }
  return actor;
}

void Actor::CheckInvariants() const {
  const Cluster& cluster = context().cluster;
  COVEY_CHECK(gone() == (owner() == OwnerId{}));
  COVEY_CHECK(dead() || cluster.tree().IsAlive(owner()));
  COVEY_CHECK(!record_.hosted() || record_.has_lease());
  COVEY_CHECK(!record_.has_lease() || record_.lease().lease() == Raw(lease_));
  COVEY_CHECK(lease_ == LeaseId{} || cluster.IsStopping(lease_) != record_.has_lease());
}

}  // namespace covey::head
