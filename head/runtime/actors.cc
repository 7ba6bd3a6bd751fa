#include "head/runtime/actors.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

using internal::Failure;

constexpr size_t kDeadActorsListed = 1000;

}  // namespace

void Actors::Create(NodeId node, const internal::Origin& origin,
                    const internal::Control::CreateActor& request, internal::ControlReply& reply) {
  const internal::ActorSpec& spec = request.spec();
  const ObjectId id = ObjectId::Of(spec.constructor().id());
  if (const Actor* actor = Find(id)) return Hand(node, *actor, reply);

  const auto refuse = [&](Failure::Kind kind, const auto&... why) {
    *reply.mutable_failure() = MakeFailure(
        kind, absl::StrCat("cannot create actor ", spec.constructor().name(), ": ", why...));
  };
  absl::Status valid = CheckAmounts(spec.shape().amounts()).status();
  valid.Update(CheckNames(spec.name(), spec.name_space()));
  if (!valid.ok()) return refuse(Failure::INVALID, valid.message());
  if (groups_.Find(id)) return refuse(Failure::INVALID, "its id is a placement group's");
  const std::optional<Parent> parent = context_.jobs.ParentOf(origin);
  if (!parent) return refuse(Failure::OWNER_DIED, "what would own it has ended");
  const std::string& name_space = NameSpace(spec.name_space(), origin);
  if (const auto named = names_.find({spec.name(), name_space}); named != names_.end()) {
    if (request.get_if_exists()) return Hand(node, *named->second, reply);
    return refuse(Failure::ALREADY_EXISTS, "the name ", JsonQuote(spec.name()),
                  " is taken in namespace ", JsonQuote(name_space),
                  "; choose another, or use get_if_exists");
  }

  internal::ActorRecord record;
  record.set_number(++context_.last_number);
  *record.mutable_origin() = origin;
  *record.mutable_spec() = spec;
  record.mutable_spec()->set_name_space(name_space);
  record.mutable_spec()->clear_replica();
  Add(std::move(record), spec.detached() ? Parent() : parent);
  Hand(node, *Find(id), reply);
}

void Actors::CreateReplica(const internal::Origin& origin, internal::ActorSpec spec,
                           const Parent& parent) {
  internal::ActorRecord record;
  record.set_number(++context_.last_number);
  *record.mutable_origin() = origin;
  *record.mutable_spec() = std::move(spec);
  Add(std::move(record), parent);
}

void Actors::Restore(internal::ActorRecord record) {
  std::optional<Parent> parent = Parent();
  if (record.spec().has_replica()) {
    parent = context_.service->ParentOf(record.spec());
  } else if (!record.spec().detached()) {
    parent = context_.jobs.ParentOf(record.origin());
  }
  Add(std::move(record), parent);
}

void Actors::Add(internal::ActorRecord record, const std::optional<Parent>& parent) {
  const ObjectId id = ObjectId::Of(record.spec().constructor().id());
  Listener& listener = *this;
  Actor& actor =
      *(actors_[id] = std::make_unique<Actor>(context_, groups_, listener, std::move(record)));
  const internal::ActorSpec& spec = actor.spec();
  if (!actor.dead() && !spec.name().empty()) names_[{spec.name(), spec.name_space()}] = &actor;
  actor.Start(parent);
  if (!actor.dead() && actor.record().node().empty()) AwaitArguments(actor);
}

void Actors::AwaitArguments(Actor& actor) {
  for (const internal::Call::Dependency& dependency : actor.spec().constructor().dependencies()) {
    if (actor.dead()) return;
    const ObjectId object = ObjectId::Of(dependency.id());
    const internal::Value* value =
        dependency.has_value() ? &dependency.value() : context_.objects.Await(object, 0);
    if (value || takers_[object].insert(actor.id()).second) actor.AwaitArgument();
    if (value) actor.OnArgument(*value);
  }
}

void Actors::OnReady(ObjectId object) {
  const auto takers = takers_.extract(object);
  if (!takers) return;
  for (const ObjectId id : takers.mapped()) {
    Actor* actor = Find(id);
    if (!actor || actor->dead()) continue;
    if (const internal::Value* value = context_.objects.Await(object, 0)) {
      actor->OnArgument(*value);
    } else {
      takers_[object].insert(id);  // Its last copy has been lost meanwhile.
    }
  }
}

void Actors::Lookup(NodeId node, const std::string& name, const std::string& name_space,
                    internal::ControlReply& reply) {
  if (const auto named = names_.find({name, name_space}); named != names_.end()) {
    return Hand(node, *named->second, reply);
  }
  std::string message =
      absl::StrCat("no actor is named ", JsonQuote(name), " in namespace ", JsonQuote(name_space));
  if (const auto other = names_.lower_bound({name, ""});
      other != names_.end() && other->first.first == name) {
    absl::StrAppend(&message, "; there is one in namespace ", JsonQuote(other->first.second));
  }
  *reply.mutable_failure() = MakeFailure(Failure::NOT_FOUND, message);
}

void Actors::Hand(NodeId node, const Actor& actor, internal::ControlReply& reply) {
  context_.objects.OnHold(node, actor.id());
  actor.id().WriteTo(reply.mutable_actor()->mutable_id());
  reply.mutable_actor()->set_handle(actor.spec().handle());
}

void Actors::OnWatch(NodeId node, ObjectId id) {
  if (Actor* actor = Find(id)) return actor->Watch(node);
  internal::FromHead::Actor& unknown = *context_.mail.Tell(node).mutable_actor();
  id.WriteTo(unknown.mutable_id());
  *unknown.mutable_death() =
      FailedValue(Failure::ACTOR_DIED,
                  absl::StrCat("actor ", id.Hex(), " has ended, or is of another cluster"));
}

Actor* Actors::FindOn(NodeId node, LeaseId lease) const {
  const Cluster& cluster = context_.cluster;
  const Lease* found = cluster.table().FindLease(lease);
  if (!found || found->allocation.node != node) return nullptr;
  return dynamic_cast<Actor*>(cluster.scheduler().Find(cluster.tree().Shown(found->owner)));
}

void Actors::OnHosts(NodeId node, LeaseId lease) {
  if (Actor* actor = FindOn(node, lease)) actor->OnHosted(lease);
}

void Actors::OnConstructed(NodeId node, LeaseId lease) {
  if (Actor* actor = FindOn(node, lease)) actor->OnConstructed(lease);
}

Actor* Actors::Find(ObjectId id) const {
  const auto found = actors_.find(id);
  return found == actors_.end() ? nullptr : found->second.get();
}

void Actors::OnDied(const Actor& actor) {
  names_.erase({actor.spec().name(), actor.spec().name_space()});
  for (const internal::Call::Dependency& dependency : actor.spec().constructor().dependencies()) {
    const auto takers = takers_.find(ObjectId::Of(dependency.id()));
    if (takers == takers_.end()) continue;
    takers->second.erase(actor.id());
    if (takers->second.empty()) takers_.erase(takers);
  }
  obituaries_.emplace_back(actor.record().number(), actor.Describe());
  if (obituaries_.size() > kDeadActorsListed) obituaries_.pop_front();
  if (actor.spec().has_replica()) context_.service->OnDeath(actor);
}

void Actors::OnGone(const Actor& actor) {
  gone_.push_back(actor.id());
  if (actor.spec().has_replica()) context_.service->OnDeath(actor);
}

void Actors::Sweep() {
  // Each of these may bring about more of the others.
  for (bool more = true; more;) {
    const std::vector<ObjectId> ready = context_.objects.TakeReady();
    for (const ObjectId object : ready) OnReady(object);
    const std::vector<ObjectId> unheld = context_.objects.TakeUnheld();
    for (const ObjectId id : unheld) {
      if (context_.objects.IsHeld(id)) continue;
      Actor* actor = Find(id);
      actor ? actor->OnUnheld() : context_.service->OnUnheld(id);
      ForgetIfDone(id);
    }
    const std::vector<ObjectId> gone = std::exchange(gone_, {});
    for (const ObjectId id : gone) ForgetIfDone(id);
    more = !ready.empty() || !unheld.empty() || !gone.empty();
    context_.cluster.Settle();
  }
}

void Actors::ForgetIfDone(ObjectId id) {
  const Actor* actor = Find(id);
  if (!actor || !actor->gone() || context_.objects.IsHeld(id)) return;
  actors_.erase(id);
  context_.objects.Disown(id);
  context_.rows.Erase(Rows::Kind::kActor, id.Hex());
}

v1::ListActorsResponse Actors::List(const v1::ListActorsRequest& request) const {
  absl::btree_map<uint64_t, v1::Actor> oldest_first;
  if (request.include_dead()) oldest_first.insert(obituaries_.begin(), obituaries_.end());
  for (const auto& [id, actor] : actors_) {
    if (!actor->dead()) oldest_first.emplace(actor->record().number(), actor->Describe());
  }
  v1::ListActorsResponse response;
  for (auto& [number, actor] : oldest_first) *response.add_actors() = std::move(actor);
  return response;
}

absl::Status Actors::Kill(const v1::KillActorRequest& request) {
  const std::string& given = request.actor();
  const auto in_scope = [&](const std::string& name_space) {
    return request.name_space().empty() || request.name_space() == name_space;
  };
  const std::optional<ObjectId> id = ObjectId::FromHex(given);
  Actor* actor = id ? Find(*id) : nullptr;
  if (!actor) {
    std::vector<std::string> name_spaces;
    for (auto named = names_.lower_bound({given, ""});
         named != names_.end() && named->first.first == given; ++named) {
      if (!in_scope(named->first.second)) continue;
      name_spaces.push_back(JsonQuote(named->first.second));
      actor = named->second;
    }
    if (name_spaces.size() > 1) {
      return absl::InvalidArgumentError(absl::StrCat("there are actors named ", JsonQuote(given),
                                                     " in the namespaces ", JoinWords(name_spaces),
                                                     "; give a namespace, or an id"));
    }
  }
  if (actor) {
    actor->Kill(request.may_restart());
    context_.cluster.Settle();
    return absl::OkStatus();
  }
  const bool is_dead = std::ranges::any_of(obituaries_, [&](const auto& obituary) {
    const v1::Actor& dead = obituary.second;
    return dead.id() == given || (dead.name() == given && in_scope(dead.name_space()));
  });
  if (is_dead && !given.empty()) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat(
      "no actor has the name or id ", JsonQuote(given),
      request.name_space().empty() ? "" : " in namespace " + JsonQuote(request.name_space())));
}

void Actors::CheckInvariants() const {
  size_t named = 0;
  for (const auto& [id, actor] : actors_) {
    actor->CheckInvariants();
    if (actor->dead() || actor->spec().name().empty()) continue;
    COVEY_CHECK(names_.at({actor->spec().name(), actor->spec().name_space()}) == actor.get());
    ++named;
  }
  COVEY_CHECK(named == names_.size());
}

}  // namespace covey::head
