// The router's queues and replicas. How a request ends is in router_endings.cc.

#include "worker/runtime/router.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::worker {
namespace {

using internal::Failure;

constexpr Duration kReportPeriod = std::chrono::milliseconds(250);
constexpr Duration kShunUnreachable = std::chrono::seconds(5);
constexpr Duration kShunFull = std::chrono::seconds(1);

// For a deployment that the head has yet to name.
constexpr size_t kLongestDoubtfulQueue = 100'000;

}  // namespace

std::string DeploymentTitle(const std::string& key) {
  const size_t slash = key.find('/');
  return absl::StrCat("deployment ", JsonQuote(key.substr(slash + 1)), " of application ",
                      JsonQuote(key.substr(0, slash)));
}

// What the head says.

void Router::OnRoute(const internal::ServingOrder::Route& route) {
  Deployment& deployment = deployments_[route.deployment()];
  if (!route.has_options()) return Remove(route.deployment(), deployment);
  deployment.options = route.options();
  deployment.trouble = route.replicas().empty() ? route.trouble() : "";
  deployment.confirmed = true;
  for (auto& [lease, replica] : deployment.replicas) replica.routed = false;
  for (const internal::ServingOrder::Route::Replica& named : route.replicas()) {
    Replica& replica = deployment.replicas[LeaseId{named.lease()}];
    replica.host = named.host();
    replica.routed = true;
  }
  Advance(deployment);
  ReportSoon();
}

void Router::OnRoutesComplete() {
  for (auto& [key, deployment] : deployments_) {
    if (deployment.options && !deployment.confirmed) Remove(key, deployment);
  }
}

void Router::Remove(const std::string& key, Deployment& deployment) {
  deployment.options.reset();
  deployment.trouble.clear();
  for (auto& [lease, replica] : deployment.replicas) replica.routed = false;
  while (!deployment.queue.empty()) {
    Abort(deployment.queue.oldest(),
          FailedValue(Failure::DEPLOYMENT_UNAVAILABLE, DeploymentTitle(key) + " was deleted"));
  }
  // Later, it would count for a new deployment of the same name.
  if (deployment.meter.HasNews()) Report(key, deployment);
  ReportSoon();
}

void Router::OnSynced(uint64_t number) {
  for (; !doubts_.empty() && doubts_.front().first <= number; doubts_.pop_front()) {
    PendingCall* request = calls_.Find(doubts_.front().second);
    if (!request || request->cancelled) continue;
    if (request->progress->deadline == kNever) SetDeadline(*request, TimeoutOf(*request));
    if (request->lease != LeaseId{} || DeploymentOf(*request).options) continue;
    const std::string title = DeploymentTitle(request->call->deployment());
    Abort(*request, FailedValue(Failure::DEPLOYMENT_UNAVAILABLE,
                                absl::StrCat("there is no ", title,
                                             ": it was deleted, or has not been deployed")));
  }
}

// From the queue to a replica.

Router::Deployment& Router::DeploymentOf(const PendingCall& request) {
  return deployments_.at(request.call->deployment());
}

bool Router::IsFull(Deployment& deployment) {
  const size_t most =
      deployment.options ? deployment.options->max_queued_requests() : kLongestDoubtfulQueue;
  return deployment.queue.size() >= most && !Pick(deployment);
}

bool Router::Refuses(const std::string& deployment) {
  const auto found = deployments_.find(deployment);
  if (found == deployments_.end() || !IsFull(found->second)) return false;
  found->second.meter.OnRefusal();
  ReportSoon();
  return true;
}

void Router::Add(PendingCall& request) {
  const std::string& key = request.call->deployment();
  Deployment& deployment = deployments_[key];
  request.progress->arrived = timers_.now();
  if (Refuses(key)) {
    const std::string why = absl::StrCat(
        DeploymentTitle(key), " is overloaded: its replicas are busy, and it has ",
        Plural(deployment.queue.size(), "request"),
        " waiting here. Try again later, or raise max_queued_requests or the number of replicas");
    Tell(request, FailedValue(Failure::BACK_PRESSURE, why));
    return calls_.Remove(request);
  }
  deployment.meter.OnArrival(timers_.now());
  ReportSoon();
  deployment.queue.Add(request);
  SetDeadline(request, TimeoutOf(request));
  if (!deployment.options) doubts_.emplace_back(last_sync_ + 1, request.serial());
  Advance(deployment);
  // It may have scaled to zero.
  if (deployment.options && deployment.queue.size() == 1 && deployment.meter.present() == 1) {
    Report(key, deployment);
  }
}

// Those that are equally busy take turns.
std::pair<const LeaseId, Router::Replica>* Router::Pick(Deployment& deployment) {
  if (!deployment.options) return nullptr;
  std::pair<const LeaseId, Replica>* best = nullptr;
  const Instant now = timers_.now();
  const size_t slots = deployment.options->max_ongoing_requests();
  const std::pair<Instant, size_t> idle = {now, 0};
  std::pair<Instant, size_t> least = {kNever, 0};
  auto next = deployment.replicas.upper_bound(deployment.last_picked);
  for (size_t left = deployment.replicas.size(); left > 0 && least != idle; --left, ++next) {
    if (next == deployment.replicas.end()) next = deployment.replicas.begin();
    const Replica& replica = next->second;
    if (!replica.routed || replica.closed_until > now || replica.sent.size() >= slots) continue;
    const std::pair<Instant, size_t> load = {std::max(replica.full_until, now),
                                             replica.sent.size()};
    if (load >= least) continue;
    best = &*next;
    least = load;
  }
  return best;
}

void Router::Advance(Deployment& deployment) {
  while (!deployment.queue.empty()) {
    if (auto* const picked = Pick(deployment)) {
      PendingCall& request = deployment.queue.Next(timers_.now());
      if (request.progress->deadline <= timers_.now()) {
        Expire(request);
        continue;
      }
      deployment.last_picked = picked->first;
      picked->second.sent.PushBack(request);
      mail_.Introduce(picked->second.host);
      calls_.Send(request, picked->first, NodeId{picked->second.host.node()});
    } else if (!deployment.trouble.empty()) {
      PendingCall& request = deployment.queue.oldest();
      Abort(request, FailedValue(Failure::DEPLOYMENT_UNAVAILABLE,
                                 absl::StrCat(DeploymentTitle(request.call->deployment()),
                                              " has no replica: ", deployment.trouble)));
    } else {
      return;
    }
  }
}

std::optional<LeaseId> Router::BlockerOf(const PendingCall& request) const {
  const Deployment& deployment = deployments_.at(request.call->deployment());
  if (!deployment.options || deployment.options->num_replicas() != 1) return std::nullopt;
  if (request.progress->deadline != kNever || deployment.replicas.size() != 1) return std::nullopt;
  const auto& [lease, replica] = *deployment.replicas.begin();
  return replica.routed && replica.closed_until != kNever ? std::optional(lease) : std::nullopt;
}

// From a replica back to the queue.

void Router::OnGiveBack(PendingCall& request, bool is_full) {
  Deployment& deployment = DeploymentOf(request);
  Replica& replica = deployment.replicas.at(request.lease);
  is_full ? replica.full_until = timers_.now() + kShunFull : replica.closed_until = kNever;
  Requeue(request);
  Advance(deployment);
}

void Router::Requeue(PendingCall& request) {
  Deployment& deployment = DeploymentOf(request);
  CallTable::TakeBack(request);
  if (request.cancelled) return End(request);
  deployment.queue.PutBack(request);
  if (!deployment.options) doubts_.emplace_back(last_sync_ + 1, request.serial());
}

void Router::OnLeaseEnded(const internal::PeerItem::Ended& ended) {
  for (auto& [key, deployment] : deployments_) {
    const auto found = deployment.replicas.find(LeaseId{ended.lease()});
    if (found == deployment.replicas.end()) continue;
    found->second.closed_until = kNever;
    IdSet lost;
    for (const internal::Id& id : ended.lost()) lost.insert(ObjectId::Of(id));
    return Evacuate(deployment, found->second, ended.why(), [&](const PendingCall& request) {
      return lost.contains(ObjectId::Of(request.call->id()));
    });
  }
}

void Router::OnHostGone(NodeId host, const std::string& why, bool is_lost) {
  const Instant until = is_lost ? kNever : timers_.now() + kShunUnreachable;
  const internal::Value failure =
      FailedValue(is_lost ? Failure::ACTOR_DIED : Failure::ACTOR_UNAVAILABLE, why);
  for (auto& [key, deployment] : deployments_) {
    for (auto& [lease, replica] : deployment.replicas) {
      if (NodeId{replica.host.node()} == host)
        replica.closed_until = std::max(replica.closed_until, until);
    }
    for (auto& [lease, replica] : deployment.replicas) {
      if (NodeId{replica.host.node()} != host) continue;
      Evacuate(deployment, replica, failure, [](const PendingCall&) { return true; });
    }
  }
}

void Router::Evacuate(Deployment& deployment, Replica& replica, const internal::Value& why,
                      absl::FunctionRef<bool(const PendingCall&)> started) {
  while (!replica.sent.empty()) {
    PendingCall& request = replica.sent.back();
    if (started(request)) {
      internal::Value failure = why;
      failure.mutable_failure()->set_message(
          absl::StrCat("the request to ", DeploymentTitle(request.call->deployment()),
                       " failed: ", why.failure().message()));
      Fail(request, std::move(failure));
      End(request);
    } else {
      Requeue(request);
    }
  }
  Advance(deployment);
}

// The head.

void Router::Flush() {
  while (NextFlush() <= timers_.now()) Expire(*calls_.Find(deadlines_.begin()->second));
  if (!doubts_.empty() && doubts_.back().first > last_sync_) {
    mail_.ToHead().mutable_serving()->set_sync(++last_sync_);
  }
}

// The same timer tidies up, and tries again the replicas that were out of reach.
void Router::ReportSoon() {
  if (std::exchange(has_report_timer_, true)) return;
  timers_.After(kReportPeriod, [this] {
    has_report_timer_ = false;
    for (auto& [key, deployment] : deployments_) {
      Advance(deployment);
      if (deployment.options && deployment.meter.HasNews()) Report(key, deployment);
      if (deployment.meter.present() > 0) ReportSoon();
      std::erase_if(deployment.replicas, [](const auto& entry) {
        return !entry.second.routed && entry.second.sent.empty();
      });
    }
    std::erase_if(deployments_, [](const auto& entry) {
      return !entry.second.options && entry.second.meter.present() == 0;
    });
  });
}

void Router::Report(const std::string& key, Deployment& deployment) {
  internal::ServingNews::Load load =
      deployment.meter.TakeReport(static_cast<int64_t>(deployment.queue.size()), timers_.now());
  load.set_deployment(key);
  load.Swap(mail_.ToHead().mutable_serving()->mutable_load());
}

void Router::Resync() {
  for (auto& [key, deployment] : deployments_) {
    deployment.confirmed = false;
    if (deployment.meter.present() > 0) Report(key, deployment);
  }
  if (!doubts_.empty()) mail_.ToHead().mutable_serving()->set_sync(++last_sync_);
}

void Router::CheckInvariants() const {
  for (const auto& [key, deployment] : deployments_) {
    size_t present = deployment.queue.size();
    for (const auto& [lease, replica] : deployment.replicas) present += replica.sent.size();
    COVEY_CHECK(std::cmp_equal(present, deployment.meter.present()));
    COVEY_CHECK(present == 0 || has_report_timer_);
  }
  for (const auto& [deadline, serial] : deadlines_) {
    const PendingCall* request = calls_.Find(serial);
    COVEY_CHECK(request && request->progress->deadline == deadline && !request->cancelled);
  }
}

}  // namespace covey::worker
