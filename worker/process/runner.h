#pragma once

#include <memory>
#include <string>

#include <absl/strings/string_view.h>

#include "common/file.h"
#include "common/ids.h"
#include "common/status.h"
#include "covey/internal/lease.pb.h"
#include "covey/v1/experiment.pb.h"
#include "worker/process/executors.h"

namespace covey::worker {

// Runs leases as process trees, each in a private working directory. Used on one loop, which it
// never blocks.
class Runner {
 public:
  // What the runner tells of its leases. Called on the loop; must not wait.
  class Listener {
   public:
    virtual ~Listener() = default;

    // The program is about to start: its working directory is ready.
    virtual void OnStarted(LeaseId lease) = 0;

    // Standard output and standard error, as one stream.
    virtual void OnOutput(LeaseId lease, absl::string_view bytes) = 0;

    // While this is false, the output of a live tree is not read. See OutputWanted.
    virtual bool WantsOutput(LeaseId lease) = 0;

    // No process of the tree is left. Storing its files may still take long.
    virtual void OnTreeGone(LeaseId lease) = 0;

    // Once for each Start, after all output: no process of the tree is left, and its files are
    // stored. The cause is STOPPED only if Terminate or Kill came before the program ended by
    // itself; else FINISHED, NOT_STARTED or NODE_FAULT. `last_output` is not set.
    virtual void OnExit(LeaseId lease, internal::Exit exit) = 0;

    // No more programs can be started. Every tree has been killed.
    virtual void OnBroken(absl::Status why) = 0;
  };

  // The way to the head. Called on a fiber, which waits. UNAVAILABLE means: try again later.
  class Transfers {
   public:
    virtual ~Transfers() = default;

    // Writes the snapshot's archive to the file `archive`.
    virtual absl::StatusOr<v1::SnapshotOrigin> FetchSnapshot(const std::string& snapshot_id,
                                                             const fs::path& archive) = 0;

    // Sends the file `archive`. NOT_FOUND if the head no longer wants it.
    virtual absl::Status StoreFiles(LeaseId lease, const fs::path& archive) = 0;
  };

  // Forks the launcher, so call it while the process has one thread and no sockets. Working
  // directories go in a new folder below `work_root`, which workers may share. When this process
  // ends, in any way, every tree is killed and that folder is removed.
  static absl::StatusOr<std::unique_ptr<Runner>> Create(const fs::path& work_root);

  // Kills what still runs, waits until it is gone and calls the listener no more.
  virtual ~Runner() = default;

  // Call once, on the loop, before all else. Both must outlive the runner.
  virtual void Attach(Listener& listener, Transfers& transfers) = 0;

  // These return at once, and never call the listener before they do. Terminate and Kill may come
  // at any step, and do nothing for a lease that has ended.
  virtual void Start(LeaseId lease, internal::Launch launch) = 0;

  // SIGTERM to every process of the tree. From then on it may take its time to end, even once its
  // first process is gone, until Kill.
  virtual void Terminate(LeaseId lease) = 0;
  virtual void Kill(LeaseId lease) = 0;

  // WantsOutput may have become true for some lease. Cheap if none is held back.
  virtual void OutputWanted() = 0;

  // Attach it after the runner, and close it before the runner is destroyed.
  virtual Executors& executors() = 0;

  // The worker's private folder, which goes with the runner.
  virtual const fs::path& folder() const = 0;
};

}  // namespace covey::worker
