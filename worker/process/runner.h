#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/ids.h"
#include "common/status.h"
#include "covey/internal/lease.pb.h"
#include "covey/v1/experiment.pb.h"
#include "worker/process/executors.h"

namespace covey::worker {

// How long to wait before trying a transfer again.
inline constexpr Duration kTransferRetry = std::chrono::milliseconds(250);

// Runs trials: it gives each a private working directory and its checkpoint, runs its command as a
// process tree, and sends the head its checkpoints and files. If a launch has `hosting` the trial
// is a function, and the listener runs that, from OnPrepared until End. Used on one loop, which it
// never blocks.
class Runner {
 public:
  // What the runner tells of its leases. Called on the loop; must not wait.
  class Listener {
   public:
    virtual ~Listener() = default;

    // The program is about to start: its working directory is ready.
    virtual void OnStarted(LeaseId lease) = 0;

    // The same for a function, with that directory and the folder of its checkpoint, if it has one.
    virtual void OnPrepared(LeaseId lease, const std::string& directory,
                            const std::string& checkpoint) = 0;

    // Standard output and standard error, as one stream.
    virtual void OnOutput(LeaseId lease, absl::string_view bytes) = 0;

    // More of Launch.metrics_file.
    virtual void OnMetrics(LeaseId lease, absl::string_view bytes) = 0;

    // Something of the trial's is not kept.
    virtual void OnWarning(LeaseId lease, absl::string_view text) = 0;

    // Once for each Save, in order and before OnExit. NOT_FOUND if the path, or a part of it, is
    // gone.
    virtual void OnPacked(LeaseId lease, int upload, const absl::Status& status) = 0;

    // For each that was packed, in any order, and perhaps after OnExit. NOT_FOUND if the head no
    // longer wants it.
    virtual void OnUploaded(LeaseId lease, int upload, const absl::Status& status) = 0;

    // While this is false, the output and the metrics file of a live tree are not read. See
    // OutputWanted.
    virtual bool WantsOutput(LeaseId lease) = 0;

    // No process of the tree is left, and there is no more output. Storing its files may still take
    // long. Returns the number of its last checkpoint, for whose Save the runner then waits.
    virtual int OnTreeGone(LeaseId lease, const internal::Exit& exit) = 0;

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

    // Writes the archive of the lease's checkpoint to the file `archive`, unless `stopped` is set
    // meanwhile. DATA_LOSS if the head no longer has it.
    virtual absl::Status FetchCheckpoint(LeaseId lease, const fs::path& archive,
                                         const bool& stopped) = 0;

    // Sends the file `archive`: the checkpoint with this number, or with 0 the files to keep.
    // NOT_FOUND if the head no longer wants it.
    virtual absl::Status StoreFiles(LeaseId lease, const fs::path& archive, int upload) = 0;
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

  // Packs the file or folder as the checkpoint with this number, which counts from 1, and uploads
  // it. `path` is relative to where the command started, or is kCheckpointFolderMark. A command's
  // is not among its kept files.
  virtual void Save(LeaseId lease, int upload, std::string path) = 0;

  // Once after each OnPrepared: the function's process is gone, or has no more to do with the
  // trial.
  virtual void End(LeaseId lease, internal::Exit exit) = 0;

  // WantsOutput may have become true for some lease. Cheap if none is held back.
  virtual void OutputWanted() = 0;

  // Attach it after the runner, and close it before the runner is destroyed.
  virtual Executors& executors() = 0;

  // For MeasureTrees: the process above all trees, and the mark of each command that runs.
  virtual pid_t launcher_pid() const = 0;
  virtual std::vector<std::pair<LeaseId, uint64_t>> CommandMarks() const = 0;

  // The worker's private folder, which goes with the runner.
  virtual const fs::path& folder() const = 0;
};

}  // namespace covey::worker
