#include "worker/runtime/hosted_leases.h"

#include "common/check.h"

namespace covey::worker {
namespace {

const internal::Environment& EnvironmentOf(const internal::Hosting& hosting) {
  if (hosting.has_actor()) return hosting.actor().environment();
  if (hosting.has_trial()) return hosting.trial().program().environment();
  return hosting.tasks().profile().environment();
}

internal::Shape ShapeOf(const internal::Hosting& hosting, const internal::Grant& grant) {
  if (hosting.has_actor()) return hosting.actor().shape();
  if (hosting.has_tasks()) return hosting.tasks().profile().shape();
  internal::Shape shape;
  *shape.mutable_amounts() = grant.amounts();
  return shape;
}

// As in ExecutorTable::Take.
std::optional<uint64_t> ReuseKeyOf(const internal::Hosting& hosting, const internal::Grant& grant) {
  // A process that has had a GPU may keep its memory, so it goes with its lease.
  if (!grant.gpus().empty()) return std::nullopt;
  if (hosting.has_tasks() && hosting.tasks().profile().max_calls() == 0) return kForTasks;
  if (hosting.trial().reuse_key() != 0) return hosting.trial().reuse_key();
  return std::nullopt;
}

}  // namespace

const std::pair<const ObjectId, HostedLease::Call>* HostedLease::Oldest() const {
  const auto oldest = std::min_element(
      calls.begin(), calls.end(),
      [](const auto& a, const auto& b) { return a.second.order < b.second.order; });
  return oldest == calls.end() ? nullptr : &*oldest;
}

std::string HostedLease::RunningName() const {
  const auto* oldest = Oldest();
  if (!hosting.has_actor()) return oldest ? oldest->second.name : "";
  const std::string& class_name = hosting.actor().constructor().name();
  return oldest && !constructing ? class_name + "." + oldest->second.name : class_name;
}

HostedLease& HostedLeases::Add(LeaseId id, internal::Hosting hosting,
                               const internal::Grant& grant) {
  HostedLease& lease = leases_[id];
  internal::Environment environment = EnvironmentOf(hosting);
  COVEY_CHECK(core_.Confine(grant, *environment.mutable_program()).ok());
  const auto pin = [&](ObjectId object) { objects_.Pin(lease.pins.emplace_back(object)); };
  ForEachAttachment(environment, pin);
  ForEachInput(
      hosting.has_trial() ? hosting.trial().program().call() : hosting.actor().constructor(), pin);

  lease.has_cpus = grant.amounts().cpu() > 0;
  internal::Origin origin = hosting.origin();
  if (!hosting.has_tasks()) origin.set_owner(Raw(id));
  lease.process = executors_.Take(id, origin, environment, ReuseKeyOf(hosting, grant));

  internal::ToProcess::Assignment assignment;
  *assignment.mutable_shape() = ShapeOf(hosting, grant);
  for (const int gpu : grant.gpus()) assignment.add_gpus(core_.node().gpus(gpu));
  assignment.Swap(mail_.ToProcess(lease.process).mutable_assignment());
  lease.hosting = std::move(hosting);
  return lease;
}

HostedLease HostedLeases::Remove(LeaseId id) {
  HostedLease lease = std::move(leases_.extract(id).mapped());
  for (const ObjectId pin : lease.pins) objects_.Unpin(pin);
  for (const auto& [call_id, call] : lease.calls) {
    for (const ObjectId pin : call.pins) objects_.Unpin(pin);
  }
  return lease;
}

HostedLease* HostedLeases::Find(LeaseId id) {
  const auto found = leases_.find(id);
  return found == leases_.end() ? nullptr : &found->second;
}

}  // namespace covey::worker
