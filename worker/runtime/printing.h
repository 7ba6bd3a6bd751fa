#pragma once

#include <array>
#include <functional>
#include <set>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "worker/runtime/mail.h"
#include "worker/runtime/timers.h"

namespace covey::worker {

// Carries what processes print to their job's driver, in whole lines.
//
// While a driver does not read, its processes are made to wait, on every node. What they had
// printed by then, or print as they end, is kept up to a bound, and the rest is dropped with a
// notice.
class Printing {
 public:
  // `label` names what a process is running now.
  Printing(Mail& mail, Timers& timers, World& world, std::function<std::string(ProcessId)> label)
      : mail_(mail), timers_(timers), world_(world), label_(std::move(label)) {}

  void AddDriver(JobId job, ProcessId driver) { drivers_[job] = {driver}; }
  void RemoveDriver(JobId job) { drivers_.erase(job); }

  void AddProcess(ProcessId process, const internal::Job& job);
  void SetPid(ProcessId process, int pid) { printers_.at(process).pid = pid; }

  // While no driver listens, its lines go to the worker's log.
  void Keep(ProcessId process) { printers_.at(process).kept = true; }

  void OnOutput(ProcessId process, bool is_error_stream, absl::string_view bytes);

  // False while the way to its driver is full, so that the process waits.
  bool WantsOutput(ProcessId process) const;

  // Passes on all that it has printed, even without a newline.
  void Drain(ProcessId process);

  // A call has returned or yielded. What it printed must not leave later than its result: the
  // driver may end on getting that, and the next task would lend the lines its name. Unless the
  // process is now idle, an open line may be another call's, and stays open.
  void OnResult(ProcessId process, bool is_idle);

  // Forgets the process, and returns its last lines, as a terminal would have shown them.
  std::string RemoveProcess(ProcessId process);

  // Nobody listens to its processes from now on.
  void OnJobEnded(JobId job);

  // To the job's driver, if that is on this node.
  void Deliver(internal::Output output);

  // An Output with no lines goes the other way, from a driver's worker: its label tells the job's
  // processes to wait or to go on.
  void OnPeerOutput(NodeId from, internal::Output output);
  void OnPeerGone(NodeId node);

  // Reads the busy processes that have given results, and lets those go on whose driver has
  // caught up. It must come before the mail's Flush.
  void Flush();

 private:
  struct Driver {
    ProcessId process{};

    // All that has come for it since it fell behind.
    size_t late_bytes = 0;
  };

  struct Printer {
    JobId job{};

    // None if nobody listens.
    NodeId home{};
    int pid = 0;
    bool kept = false;

    // Of standard output, and of standard error.
    std::array<std::string, 2> open_lines;
    bool has_timer = false;

    uint64_t emitted = 0;

    std::string tail;
  };

  void Tell(JobId job, NodeId node, bool hold_back);
  void EndLines(ProcessId process);
  void Emit(ProcessId process, Printer& printer, bool is_error_stream, std::string lines);

  Mail& mail_;
  Timers& timers_;
  World& world_;
  const std::function<std::string(ProcessId)> label_;
  absl::flat_hash_map<JobId, Driver> drivers_;
  absl::flat_hash_map<ProcessId, Printer> printers_;

  // Busy ones are read once for all the results of a turn, since a read costs two system calls.
  std::set<ProcessId> gave_results_;

  // The nodes that have been told to wait for a driver here, and those for whose driver this one
  // waits.
  std::set<std::pair<JobId, NodeId>> told_to_wait_;
  std::set<std::pair<JobId, NodeId>> waiting_for_;
};

}  // namespace covey::worker
