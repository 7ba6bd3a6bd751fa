#pragma once

#include "worker/runtime/blob_access.h"
#include "worker/runtime/caller.h"
#include "worker/runtime/experiment_calls.h"
#include "worker/runtime/head_requests.h"
#include "worker/runtime/host.h"
#include "worker/runtime/replicas.h"
#include "worker/runtime/trials.h"
#include "worker/runtime/waits.h"

namespace covey::worker {

// The parts of a runtime. Each uses those above it, and reaches below only through the functions
// here.
struct Parts {
  // `greet` is as in ExecutorTable.
  Parts(Core& worker_core, World& shell, Instant now,
        std::function<ProcessId(const internal::Job&)> greet)
      : core(worker_core),
        world(shell),
        timers(now),
        executors(mail, printing, timers, world, cpus(), std::move(greet)) {}

  int64_t cpus() const { return core.node().total().cpu(); }

  // The class of the process's actor, its trial, or the function that it runs or last ran.
  std::string LabelOf(ProcessId process) {
    const Executor& executor = *executors.Find(process);
    const HostedLease* lease = leases.Find(executor.lease);
    if (lease && lease->hosting.has_actor()) return lease->hosting.actor().constructor().name();
    if (lease && !lease->calls.empty()) return lease->RunningName();
    return executor.last_task.empty() ? "task" : executor.last_task;
  }

  void OnStall(ProcessId process, uint64_t ticket, std::optional<ObjectId> object) {
    if (const Executor* executor = executors.Find(process))
      waits.OnStall(executor->lease, ticket, object);
  }

  Core& core;
  World& world;
  Timers timers;
  Mail mail{NodeId{core.node().id()}, world};
  Objects objects{mail, world};
  Handover handover{mail, objects};
  BlobAccess blobs{mail, objects, timers, world, std::bind_front(&Parts::OnStall, this)};
  HeadRequests requests{mail, objects};
  ExperimentCalls experiments{mail, objects, world};
  Printing printing{mail, timers, world, [this](ProcessId process) { return LabelOf(process); }};
  Caller caller{mail, objects, handover, timers, world, cpus()};
  ExecutorTable executors;
  HostedLeases leases{core, mail, objects, executors};
  Host host{core, mail, objects, handover, executors, leases, timers};
  Replicas replicas{mail, executors, leases, host, caller.router(), timers};
  Trials trials{core, mail, objects, caller, executors, leases, printing, timers};
  Waits waits{blobs, caller, host, leases, mail, objects, timers};
};

}  // namespace covey::worker
