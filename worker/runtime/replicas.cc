#include "worker/runtime/replicas.h"

#include <algorithm>

#include "common/serve_options.h"
#include "common/text.h"

namespace covey::worker {
namespace {

constexpr int kFailuresToBeSick = 3;

// However short its timeout is, since a machine that is short of memory can stall any thread.
constexpr Duration kLeastSilence = std::chrono::seconds(5);

constexpr Duration kShortestTick = std::chrono::milliseconds(20);
constexpr Duration kLongestTick = std::chrono::seconds(1);
constexpr int kTicksInATimeout = 4;

constexpr Duration kLongRequest = std::chrono::seconds(1);

std::optional<uint64_t> RestOf(const HostedLease& lease) {
  return lease.calls.empty() ? std::optional(lease.calls_given) : std::nullopt;
}

}  // namespace

void Replicas::OnConstructed(LeaseId id) {
  const HostedLease& lease = leases_.at(id);
  if (!lease.is_replica()) return;
  const internal::ReplicaBrief& brief = lease.hosting.actor().replica();
  Watched& replica = replicas_[id];
  replica.options = brief.options();
  replica.revision = brief.revision();
  replica.user_config = brief.options().user_config();
  replica.next_check = timers_.now() + FromSeconds(brief.options().health_check_period_s());
  replica.state.set_lease(Raw(id));
  replica.state.set_pid(executors_.Find(lease.process)->pid);
  replica.state.set_revision(brief.revision());
  Report(id, replica);
  TickLater(id, replica);
}

void Replicas::OnOrder(const internal::ServingOrder::Replica& order) {
  const LeaseId id{order.lease()};
  const auto found = replicas_.find(id);
  if (found == replicas_.end() || !leases_.Find(id)) return;
  Watched& replica = found->second;
  if (order.has_options()) {
    replica.options = order.options();
    replica.revision = order.revision();
    replica.next_check = std::min(
        replica.next_check, timers_.now() + FromSeconds(order.options().health_check_period_s()));
    host_.SetLimit(id, order.options().max_ongoing_requests());
    Reconfigure(leases_.at(id), replica);
  }
  if (order.drain()) {
    host_.Close(id, false);
    draining_.insert(id);
  }
  Report(id, replica);
}

void Replicas::Reconfigure(const HostedLease& lease, Watched& replica) {
  if (replica.reconfiguring) return;
  const std::string& wanted = replica.options.user_config();
  if (std::exchange(replica.user_config, wanted) != wanted) {
    replica.reconfiguring = !wanted.empty();
    replica.state.set_revision_error(wanted.empty() ? "only a new start undoes a user_config" : "");
  }
  if (!replica.reconfiguring) return replica.state.set_revision(replica.revision);
  mail_.ToProcess(lease.process, wanted.size()).mutable_replica()->set_reconfigure(wanted);
}

void Replicas::OnMessage(LeaseId id, const internal::FromReplica& message) {
  if (message.has_started()) return host_.OnStarted(id, ObjectId::Of(message.started()));
  const auto found = replicas_.find(id);
  if (found == replicas_.end()) return;
  Watched& replica = found->second;
  if (message.has_vitals()) OnVitals(id, replica, message.vitals());
  if (message.has_checked()) {
    replica.check_waited.reset();
    OnChecked(replica, message.checked());
  }
  if (message.has_reconfigured()) {
    replica.reconfiguring = false;
    replica.state.set_revision_error(message.reconfigured());
    Reconfigure(leases_.at(id), replica);
  }
  Report(id, replica);
}

// Health.

void Replicas::TickLater(LeaseId id, const Watched& replica) {
  const Duration timeout = FromSeconds(replica.options.health_check_timeout_s());
  const Duration shortest = std::min(timeout, TimeLimitOf(replica).value_or(timeout));
  const Duration pause = std::clamp(
      std::min(FromSeconds(replica.options.health_check_period_s()), shortest / kTicksInATimeout),
      kShortestTick, kLongestTick);
  timers_.After(pause, [this, id, pause] { Tick(id, pause); });
}

void Replicas::Tick(LeaseId id, Duration elapsed) {
  const HostedLease* lease = leases_.Find(id);
  if (!lease) return static_cast<void>(replicas_.erase(id));
  Watched& replica = replicas_.at(id);
  if (!lease->stopped) Probe(*lease, replica, elapsed);
  if (!lease->closed) Check(*lease, replica, elapsed);
  if (timers_.now() >= replica.next_look) {
    const auto* oldest = lease->Oldest();
    replica.state.set_has_long_request(oldest && oldest->second.order <= replica.calls_then);
    replica.calls_then = lease->calls_given;
    replica.next_look = timers_.now() + kLongRequest;
  }
  // `reconfigure` may take as long as a constructor, unless what it was given is no longer wanted.
  const bool is_behind = replica.user_config != replica.options.user_config();
  replica.config_waited = is_behind ? replica.config_waited + elapsed : Duration();
  if (replica.config_waited >= FromSeconds(replica.options.health_check_timeout_s())) {
    GiveUp(id, replica, "was stuck: reconfigure had not returned from an earlier user_config");
  }
  Report(id, replica);
  TickLater(id, replica);
}

void Replicas::Probe(const HostedLease& lease, Watched& replica, Duration elapsed) {
  if (replica.probe_waited) {
    const Duration patience = std::max(
        kLeastSilence, kFailuresToBeSick * FromSeconds(replica.options.health_check_timeout_s()));
    *replica.probe_waited += elapsed;
    if (*replica.probe_waited < patience) return;
    return executors_.Kill(
        lease.process, "was killed, since it gave no sign of life for " + FormatDuration(patience));
  }
  const bool may_be_stuck = !lease.calls.empty() && TimeLimitOf(replica);
  if (!may_be_stuck && timers_.now() < replica.next_check) return;
  replica.probe_waited.emplace();
  mail_.ToProcess(lease.process).mutable_replica()->set_probe(true);
}

void Replicas::OnVitals(LeaseId id, Watched& replica, const internal::FromReplica::Vitals& vitals) {
  replica.probe_waited.reset();
  const std::optional<Duration> limit = TimeLimitOf(replica);
  if (!limit || std::cmp_less_equal(vitals.longest_run_ms(), ToMillis(*limit))) return;
  GiveUp(id, replica,
         "was stuck: a handler ran for longer than the request_timeout_s of " +
             FormatDuration(*limit));
}

void Replicas::GiveUp(LeaseId id, Watched& replica, const std::string& fault) {
  if (!replica.state.fault().empty()) return;
  replica.state.set_fault(fault);
  executors_.Find(leases_.at(id).process)->offence = replica.state.fault();
  host_.Close(id, true);
  draining_.insert(id);
}

void Replicas::Check(const HostedLease& lease, Watched& replica, Duration elapsed) {
  if (replica.check_waited) {
    const Duration timeout = FromSeconds(replica.options.health_check_timeout_s());
    if (lease.calls.empty()) *replica.check_waited += elapsed;
    if (*replica.check_waited < timeout) return;
    OnChecked(replica, "check_health did not return within " + FormatDuration(timeout));
  } else if (timers_.now() >= replica.next_check) {
    replica.next_check = timers_.now() + FromSeconds(replica.options.health_check_period_s());
    mail_.ToProcess(lease.process).mutable_replica()->set_check(true);
  } else {
    return;
  }
  replica.check_waited.emplace();
  replica.rest_of_check = RestOf(lease);
}

void Replicas::OnChecked(Watched& replica, const std::string& error) {
  replica.failed_checks =
      error.empty() ? 0 : std::min(replica.failed_checks + 1, kFailuresToBeSick);
  replica.rest_of_failure = replica.rest_of_check;
  replica.state.set_sickness(replica.failed_checks == kFailuresToBeSick ? error : "");
}

// The head.

void Replicas::Report(LeaseId id, Watched& replica) {
  const HostedLease& lease = leases_.at(id);
  internal::ServingNews::Replica& state = replica.state;
  state.set_sick_at_rest(!state.sickness().empty() && replica.rest_of_failure == lease.calls_given);
  const auto is_awaited = [](const auto& entry) {
    return !entry.second.cancelled && !entry.second.orphaned;
  };
  state.set_drained(lease.closed && std::ranges::none_of(lease.calls, is_awaited));
  std::string text = state.SerializeAsString();
  if (text == replica.reported) return;
  replica.reported = std::move(text);
  *mail_.ToHead(replica.reported.size()).mutable_serving()->mutable_replica() = state;
}

void Replicas::Flush() {
  absl::erase_if(draining_, [&](LeaseId id) {
    if (!leases_.Find(id)) return true;
    Watched& replica = replicas_.at(id);
    Report(id, replica);
    return replica.state.drained();
  });
}

void Replicas::Resync() {
  for (auto& [id, replica] : replicas_) {
    replica.reported.clear();
    if (leases_.Find(id)) Report(id, replica);
  }
}

}  // namespace covey::worker
