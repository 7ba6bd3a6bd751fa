#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>

#include "worker/runtime/call_table.h"
#include "worker/runtime/request_meter.h"
#include "worker/runtime/request_queue.h"
#include "worker/runtime/timers.h"

namespace covey::worker {

// An HTTP request is a call whose serial is this plus its ticket. All other serials stay far below.
inline constexpr uint64_t kFirstHttpSerial = uint64_t{3} << 62;

// `deployment "Model" of application "default"`, from Call.deployment.
std::string DeploymentTitle(const std::string& key);

// The requests that this worker's processes and HTTP clients make of deployments. Each waits in its
// deployment's bounded queue, and goes to the least busy replica that has a slot.
//
// A request that is cancelled or expires is answered at once. If a replica has it, it keeps its
// slot until that says it has ended, so that no other is sent to wait behind it.
class Router {
 public:
  Router(CallTable& calls, Mail& mail, Objects& objects, Timers& timers, World& world)
      : calls_(calls), mail_(mail), objects_(objects), timers_(timers), world_(world) {}

  // What the head says: see ServingOrder.
  void OnRoute(const internal::ServingOrder::Route& route);
  void OnRoutesComplete();
  void OnSynced(uint64_t number);

  void SetHttpOptions(const v1::HttpOptions& options);

  // The deployment's `request_timeout_s`, or else that of HTTP.
  std::optional<Duration> TimeLimitOf(const v1::DeploymentOptions& options) const;

  // The replica without which a request that waits in the queue cannot end, if there is one.
  std::optional<LeaseId> BlockerOf(const PendingCall& request) const;

  // Whether a request would be refused now, in which case it counts as one that was.
  bool Refuses(const std::string& deployment);

  // Call once it lacks no dependency.
  void Add(PendingCall& request);
  void Cancel(PendingCall& request);
  void Credit(PendingCall& request, uint64_t bytes);

  // Cancels those of the process's requests whose results nobody else holds.
  void OnCallerGone(ProcessId process);

  // What hosts say of a request that has been sent. OnItem returns whether the item is for the
  // call's stream of objects.
  bool OnItem(PendingCall& request, const internal::Value& item);
  void OnFinish(PendingCall& request, internal::Finish& finish);
  void OnGiveBack(PendingCall& request, bool is_full);
  void OnLeaseEnded(const internal::PeerItem::Ended& ended);
  void OnHostGone(NodeId host, const std::string& why, bool is_lost);

  void Flush();
  Instant NextFlush() const { return deadlines_.empty() ? kNever : deadlines_.begin()->first; }
  void Resync();

  void CheckInvariants() const;

 private:
  struct Replica {
    internal::Peer host;
    CallList sent;
    bool routed = false;

    // It takes nothing before then: it drains or has ended, or its node is out of reach.
    Instant closed_until;

    // Until then it is the last choice, since other workers' requests had filled it.
    Instant full_until;
  };

  struct Deployment {
    // Absent while the head has not said that there is one.
    std::optional<v1::DeploymentOptions> options;
    std::string trouble;
    bool confirmed = false;

    // Those of the route, and others for as long as they have requests.
    std::map<LeaseId, Replica> replicas;
    LeaseId last_picked{};

    RequestQueue queue;
    RequestMeter meter;
  };

  Deployment& DeploymentOf(const PendingCall& request);
  std::pair<const LeaseId, Replica>* Pick(Deployment& deployment);
  bool IsFull(Deployment& deployment);
  void Advance(Deployment& deployment);
  void Remove(const std::string& key, Deployment& deployment);

  // Takes back all that the replica has. Those that `started` fail with `why`, and the rest wait
  // again.
  void Evacuate(Deployment& deployment, Replica& replica, const internal::Value& why,
                absl::FunctionRef<bool(const PendingCall&)> started);
  void Requeue(PendingCall& request);

  // Counts how it ended, and clears its deadline.
  void Conclude(PendingCall& request, const internal::Failure* failure);

  // Concludes it and tells its caller, unless that has been told. From then on it is `cancelled`.
  void Fail(PendingCall& request, internal::Value failure);
  void Tell(PendingCall& request, internal::Value failure);

  // Fails it, and ends it or has its replica do so.
  void Abort(PendingCall& request, internal::Value failure);
  void Expire(PendingCall& request);
  void End(PendingCall& request);

  // Whether anything holds its last result.
  bool IsAwaited(const PendingCall& request) const;

  // False if it is no piece of a response.
  bool SendPiece(PendingCall& request, const internal::Value& value, bool is_last);

  std::optional<Duration> TimeoutOf(const PendingCall& request);
  void SetDeadline(PendingCall& request, std::optional<Duration> timeout);

  void ReportSoon();
  void Report(const std::string& key, Deployment& deployment);

  CallTable& calls_;
  Mail& mail_;
  Objects& objects_;
  Timers& timers_;
  World& world_;
  std::map<std::string, Deployment> deployments_;
  std::optional<Duration> http_timeout_;

  // With their requests' serials.
  absl::btree_set<std::pair<Instant, uint64_t>> deadlines_;

  // Requests for deployments that the head has not named, each after the sync that will settle it.
  std::deque<std::pair<uint64_t, uint64_t>> doubts_;
  uint64_t last_sync_ = 0;

  bool has_report_timer_ = false;
};

}  // namespace covey::worker
