#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/process/attachments.h"
#include "worker/process/executors.h"
#include "worker/process/output_pipes.h"
#include "worker/process/remote_trees.h"

namespace covey::worker {

// More are ended, the longest idle first. A user may give every task an environment of its own.
inline constexpr size_t kMostIdleTemplates = 8;

// Each template has a fiber. A process has none, and costs the worker two descriptors.
class ExecutorPool final : public Executors {
 public:
  // Files go in `folder`. A template with no process is ended after `keep_for`.
  ExecutorPool(fs::path folder, RemoteTrees& launcher, OutputPipes& output, Duration keep_for);
  ~ExecutorPool();

  void Attach(Listener& listener) override;
  void Start(ProcessId process, JobId job, const internal::Environment& environment,
             Fd socket) override;
  void Kill(ProcessId process) override;
  bool HasChildren(ProcessId process) override;
  void DrainOutput(ProcessId process) override;
  void OutputWanted() override { output_.Resume(); }
  void EndJob(JobId job) override;
  void Close() override;

 private:
  struct Executor;
  struct Family;

  // A job, and a serialized environment.
  using Key = std::pair<JobId, std::string>;

  Executor* Find(ProcessId process);
  Family& FamilyFor(JobId job, internal::Environment environment);
  void RunTemplate(Family& family);
  void Advance(Family& family);
  absl::Status Fork(Executor& executor);
  void OnTreeGone(Executor& executor, internal::Exit exit);
  void EndUnstarted(Executor& executor, internal::Exit exit);
  void Forget(Executor& executor);
  void Retire(Family& family);
  void Dismiss(Family& family);
  void KeepHouse();

  const fs::path folder_;
  RemoteTrees& launcher_;
  OutputPipes& output_;
  const Duration keep_for_;
  Listener* listener_ = nullptr;
  ThreadPool disk_;
  std::optional<Attachments> attachments_;

  // Holds the pid that the kernel gave out last.
  const Fd last_pid_;

  absl::flat_hash_map<ProcessId, std::unique_ptr<Executor>> executors_;

  // Each family is owned by its fiber. These take new processes, and some of them have none.
  absl::flat_hash_map<Key, Family*> families_;
  std::list<Family*> idle_;  // Oldest first.
  uint64_t families_made_ = 0;

  // Processes that ended before they were forked, of which the listener has yet to hear.
  std::vector<std::pair<ProcessId, internal::Exit>> unreported_;

  Instant next_expiry_ = kNever;
  Event chores_;
  bool closing_ = false;
  Condition dismissed_;
  FiberGroup fibers_;
};

}  // namespace covey::worker
