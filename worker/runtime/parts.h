#pragma once

#include "worker/runtime/blob_access.h"
#include "worker/runtime/caller.h"
#include "worker/runtime/head_requests.h"
#include "worker/runtime/host.h"
#include "worker/runtime/waits.h"

namespace covey::worker {

// The parts of a runtime. Each uses those above it, and reaches below only through the functions
// here.
struct Parts {
  // `greet` is as in ExecutorTable.
  Parts(Core& leases, World& shell, Instant now,
        std::function<ProcessId(const internal::Job&)> greet)
      : core(leases),
        world(shell),
        timers(now),
        executors(mail, printing, timers, world, cpus(), std::move(greet)) {}

  int64_t cpus() const { return core.node().total().cpu(); }

  // The class of the process's actor, or the function that it runs or last ran.
  std::string LabelOf(ProcessId process) const {
    const Executor& executor = *executors.Find(process);
    const HostedLease* lease = host.Find(executor.lease);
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
  Printing printing{mail, timers, world, [this](ProcessId process) { return LabelOf(process); }};
  Caller caller{mail, objects, handover, timers, cpus()};
  ExecutorTable executors;
  Host host{core, mail, objects, handover, executors, timers};
  Waits waits{blobs, caller, host, mail, objects, timers};
};

}  // namespace covey::worker
