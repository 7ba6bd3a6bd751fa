#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/node_hash_map.h>

#include "worker/runtime/caller.h"
#include "worker/runtime/hosted_leases.h"

namespace covey::worker {

// This worker as the host of trials that run functions. The runner gives each its folders, as it
// does a command; then it has a process here, until its one call is over; and then the runner keeps
// its files and ends the lease. What it reports is the core's business.
class Trials {
 public:
  Trials(Core& core, Mail& mail, Objects& objects, Caller& caller, ExecutorTable& executors,
         HostedLeases& leases, Printing& printing, Timers& timers)
      : core_(core),
        mail_(mail),
        objects_(objects),
        caller_(caller),
        executors_(executors),
        leases_(leases),
        printing_(printing),
        timers_(timers) {}

  // The core's actions. Stop is for a running trial, and Answer does nothing for any other.
  void Expect(LeaseId id, internal::Hosting hosting, internal::Grant grant);
  void Stop(LeaseId id, bool kill);
  void Answer(LeaseId id, internal::Reply& reply);

  // For a lease with no program: ends it once the processes that are kept under its key are gone.
  // Hurry does nothing for any other lease.
  void Retire(LeaseId id, const internal::Hosting& hosting, Duration grace);
  void Hurry(LeaseId id);
  void OnIdleExit(ProcessId process);

  // For the runner.
  std::vector<Action> TakeEnds() { return std::exchange(ends_, {}); }

  // What the runner says. See Runner::Listener.
  void OnPrepared(LeaseId id, const std::string& directory, const std::string& checkpoint);
  void Forget(LeaseId id) { trials_.erase(id); }

  // Whether it is a trial that has a process.
  bool IsRunning(LeaseId id) const;

  // What the process of a running trial says. Blobs are sealed already.
  void OnHello(LeaseId id);
  void OnReport(LeaseId id, v1::Report& report);
  void OnFinish(LeaseId id, internal::Finish& finish);

  // From any process. After an error, which is the answer, the report is dropped.
  absl::Status OnRequest(LeaseId id, uint64_t request, internal::Request::Report& body);

  // The tree of a running trial's process is gone.
  void OnExit(const Executor& executor, internal::Exit exit, const std::string& last_output);

  bool empty() const { return trials_.empty(); }

 private:
  struct Trial {
    // Until it has a process.
    internal::Hosting hosting;
    internal::Grant grant;

    bool is_running = false;
    ObjectId call;
    size_t open_requests = 0;

    // Once its call has finished.
    std::optional<internal::Exit> outcome;
  };

  // Whether what its process says still counts.
  bool IsHeard(LeaseId id);
  void End(LeaseId id, internal::Exit exit);

  Core& core_;
  Mail& mail_;
  Objects& objects_;
  Caller& caller_;
  ExecutorTable& executors_;
  HostedLeases& leases_;
  Printing& printing_;
  Timers& timers_;
  absl::node_hash_map<LeaseId, Trial> trials_;
  std::map<LeaseId, std::vector<ProcessId>> retiring_;
  std::vector<Action> ends_;
  uint64_t calls_made_ = 0;
};

}  // namespace covey::worker
