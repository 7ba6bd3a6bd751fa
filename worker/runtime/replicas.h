#pragma once

#include <map>
#include <string>

#include <absl/container/btree_set.h>

#include "worker/runtime/host.h"
#include "worker/runtime/router.h"

namespace covey::worker {

// Watches the replicas on this node, from the end of their constructors, and tells the head how
// each is: see ServingNews.Replica.
//
// Load is never held against one. Its liveness is answered outside its code, its own check is timed
// only while it has no request, and both times are counted in ticks, so that a stall of this worker
// adds nothing.
class Replicas {
 public:
  Replicas(Mail& mail, ExecutorTable& executors, HostedLeases& leases, Host& host,
           const Router& router, Timers& timers)
      : mail_(mail),
        executors_(executors),
        leases_(leases),
        host_(host),
        router_(router),
        timers_(timers) {}

  // Call when the constructor of any actor has returned.
  void OnConstructed(LeaseId id);

  void OnOrder(const internal::ServingOrder::Replica& order);
  void OnMessage(LeaseId id, const internal::FromReplica& message);

  void Flush();
  void Resync();

 private:
  struct Watched {
    // The head's latest, and the `user_config` that the process was last given.
    v1::DeploymentOptions options;
    uint64_t revision = 0;
    std::string user_config;
    bool reconfiguring = false;

    // How long a newer one has waited for that.
    Duration config_waited{};

    // Each is absent while no answer is awaited.
    std::optional<Duration> probe_waited;
    std::optional<Duration> check_waited;
    Instant next_check;
    int failed_checks = 0;

    // HostedLease::calls_given when the present check began, and when the last one did, if the
    // replica had no request then.
    std::optional<uint64_t> rest_of_check;
    std::optional<uint64_t> rest_of_failure;

    // HostedLease::calls_given, a second or more ago, and when that will next be looked at.
    uint64_t calls_then = 0;
    Instant next_look;

    internal::ServingNews::Replica state;
    std::string reported;
  };

  std::optional<Duration> TimeLimitOf(const Watched& replica) const {
    return router_.TimeLimitOf(replica.options);
  }
  void TickLater(LeaseId id, const Watched& replica);
  void Tick(LeaseId id, Duration elapsed);
  void Probe(const HostedLease& lease, Watched& replica, Duration elapsed);
  void Check(const HostedLease& lease, Watched& replica, Duration elapsed);
  void OnVitals(LeaseId id, Watched& replica, const internal::FromReplica::Vitals& vitals);
  void GiveUp(LeaseId id, Watched& replica, const std::string& fault);
  static void OnChecked(Watched& replica, const std::string& error);
  void Reconfigure(const HostedLease& lease, Watched& replica);
  void Report(LeaseId id, Watched& replica);

  Mail& mail_;
  ExecutorTable& executors_;
  HostedLeases& leases_;
  Host& host_;
  const Router& router_;
  Timers& timers_;

  // One whose lease has ended stays until its next tick.
  std::map<LeaseId, Watched> replicas_;
  absl::btree_set<LeaseId> draining_;
};

}  // namespace covey::worker
