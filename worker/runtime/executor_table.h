#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "worker/runtime/printing.h"

namespace covey::worker {

// For a process's exit hooks, when it has nothing else to do.
inline constexpr Duration kTimeToQuit = std::chrono::seconds(2);

// The reuse key of tasks, which no trial has.
inline constexpr uint64_t kForTasks = 0;

// A process that runs calls.
struct Executor {
  // Whose the things that it asks for are: see Origin. The depth is its own.
  internal::Origin origin;
  LeaseId lease{};

  // Processes with the same key can stand in for each other. Empty for one that serves one lease.
  std::string key;
  std::optional<uint64_t> reuse_key;

  // 0 until it has said hello.
  int pid = 0;

  // The last task that it finished.
  std::string last_task;

  // It has been told to quit, or killed.
  bool ending = false;

  // Why the worker killed it, reading on from its name, if that is worth telling.
  std::string offence;
  bool out_of_memory = false;

  JobId job() const { return JobId{origin.job().id()}; }
};

// The processes that run calls, from their start to their exit. Those that have run tasks stay warm
// for their job's next ones: as many as the node has CPUs, and others for a second. Those that
// are kept for trials count among them, and go after five seconds in any case.
class ExecutorTable {
 public:
  // `greet` gives a new process its id and its welcome.
  ExecutorTable(Mail& mail, Printing& printing, Timers& timers, World& world, int64_t node_cpus,
                std::function<ProcessId(const internal::Job&)> greet);

  // A warm process that was taken with the same `reuse_key` if there is one, else a new one. With
  // no key, it serves this lease alone.
  ProcessId Take(LeaseId lease, const internal::Origin& origin,
                 const internal::Environment& environment, std::optional<uint64_t> reuse_key);

  // Whether it could serve another lease. If so, and its lease is over, call Keep.
  bool CanStay(ProcessId process);
  void Keep(ProcessId process);

  // In good order, or else by force after `grace`.
  void Quit(ProcessId process, Duration grace);
  void Kill(ProcessId process, const std::string& offence = "");
  void KillForMemory(ProcessId process, const std::string& offence);

  const std::map<ProcessId, Executor>& all() const { return executors_; }

  Executor* Find(ProcessId process);
  const Executor* Find(ProcessId process) const;
  std::vector<ProcessId> OfJob(JobId job) const;
  void Remove(ProcessId process);

  void OnJobEnded(JobId job);
  void Resync();

  // Call once a second.
  void Tidy();

 private:
  struct Idle {
    ProcessId process;
    Instant since;
  };

  struct Job {
    size_t processes = 0;
    bool ended = false;
  };

  void RemoveFromIdle(ProcessId process);
  void ForgetIfOver(JobId job);

  Mail& mail_;
  Printing& printing_;
  Timers& timers_;
  World& world_;
  const size_t most_idle_;
  const std::function<ProcessId(const internal::Job&)> greet_;
  std::map<ProcessId, Executor> executors_;

  // Oldest first.
  std::list<Idle> idle_;

  // The head tells of each one's end. What is detached may have processes after that.
  std::map<JobId, Job> jobs_;
};

}  // namespace covey::worker
