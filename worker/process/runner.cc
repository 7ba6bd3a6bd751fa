#include "worker/process/runner.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "common/archive.h"
#include "common/check.h"
#include "common/loop.h"
#include "common/process.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "common/trees/process_trees.h"
#include "worker/process/executor_pool.h"
#include "worker/process/folders.h"
#include "worker/process/kept_files.h"
#include "worker/process/launcher.h"
#include "worker/process/output_pipes.h"
#include "worker/process/workspace_pool.h"

namespace covey::worker {
namespace {

using internal::Exit;

constexpr Duration kKeepUnusedFor = std::chrono::minutes(1);
constexpr size_t kDiskThreads = 16;

constexpr absl::string_view kLauncherDied = "the worker's launcher process died";

Exit EndedWithout(Exit::Cause cause, absl::string_view error = "") {
  Exit exit;
  exit.set_cause(cause);
  exit.set_error(ToUtf8(error));
  return exit;
}

// What is left to do about a working directory that has been tidied.
struct Tidied {
  bool clean = false;

  // The archive of the files to keep, if there are any.
  std::string archive;

  std::string warning;
};

std::string NotKept(const absl::Status& why) {
  return absl::StrCat("the trial's files were not kept: ", why.message());
}

absl::Status Pack(const Workspace& workspace, const KeptFiles& kept, const std::string& archive) {
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  absl::Status packed = PackArchive(workspace.path(), kept.paths, file.get());
  if (!packed.ok()) unlink(archive.c_str());
  return packed;
}

// All the disk work that follows an attempt, in one piece, since each hand-off to a thread delays
// the next trial.
Tidied Tidy(Workspace& workspace, LeaseId lease, bool keep_files) {
  const absl::StatusOr<Workspace::Changes> changes = workspace.Scan();
  if (!changes.ok()) return {.warning = keep_files ? NotKept(changes.status()) : ""};
  Tidied tidied;
  if (keep_files && !changes->written.empty()) {
    const KeptFiles kept = ChooseKeptFiles(workspace.path(), changes->written, kKeptFileLimits);
    tidied.warning = kept.warning;
    if (!kept.paths.empty()) {
      const std::string archive = absl::StrCat(workspace.path(), "-", Raw(lease), ".tar");
      if (const absl::Status packed = Pack(workspace, kept, archive); packed.ok()) {
        tidied.archive = archive;
      } else {
        tidied.warning = NotKept(packed);
      }
    }
  }
  tidied.clean = workspace.Restore(*changes).ok();
  return tidied;
}

// Each lease has a fiber, which takes it through Run.
class ProcessRunner final : public Runner {
 public:
  ProcessRunner(WorkFolder folder, std::unique_ptr<Launcher> launcher)
      : folder_(std::move(folder)), launcher_(std::move(launcher)) {}

  ~ProcessRunner() override {
    closing_ = true;
    for (const auto& entry : leases_) Kill(entry.first);
    lease_fibers_.Join();
    workspaces_.reset();
    executors_.Close();
    output_.Close();
    launcher_->trees().HangUp();
    if (!listener_) launcher_->Reap();
    fibers_.Join();
    folder_.Remove();  // In case the launcher did not live to do it.
  }

  void Attach(Listener& listener, Transfers& transfers) override {
    listener_ = &listener;
    transfers_ = &transfers;
    workspaces_.emplace(folder_.path(), transfers, kKeepUnusedFor);
    fibers_.Spawn([this] { FollowLauncher(); });
    fibers_.Spawn([this] { output_.Serve(); });
    fibers_.Spawn([this] { disk_.Run([this] { folder_.RemoveAbandoned(); }); });
  }

  void Start(LeaseId id, internal::Launch launch) override {
    auto lease = std::make_unique<Lease>(id, std::move(launch));
    COVEY_CHECK(leases_.emplace(id, lease.get()).second);
    lease_fibers_.Spawn([this, lease = std::move(lease)] {
      Exit exit = Run(*lease);
      leases_.erase(lease->id);
      if (!closing_) listener_->OnExit(lease->id, std::move(exit));
    });
  }

  void Terminate(LeaseId id) override { Stop(id, false); }
  void Kill(LeaseId id) override { Stop(id, true); }

  void OutputWanted() override { output_.Resume(); }

  Executors& executors() override { return executors_; }
  const fs::path& folder() const override { return folder_.path(); }

 private:
  struct Lease {
    Lease(LeaseId lease_id, internal::Launch what) : id(lease_id), launch(std::move(what)) {}

    const LeaseId id;
    internal::Launch launch;
    Event wake;
    bool stopped = false;
    bool killed = false;
    bool in_mid_line = false;

    // 0 until it is launched.
    uint64_t tree = 0;
  };

  void Stop(LeaseId id, bool kill) {
    const auto found = leases_.find(id);
    if (found == leases_.end()) return;
    Lease& lease = *found->second;
    lease.stopped = true;
    lease.killed |= kill;
    lease.wake.Notify();
    if (kill) {
      launcher_->trees().Kill(lease.tree);
    } else {
      launcher_->trees().Terminate(lease.tree);
    }
  }

  void FollowLauncher() {
    launcher_->trees().Serve();
    broken_ = true;
    disk_.Run([this] { launcher_->Reap(); });
    launcher_->trees().EndAll(EndedWithout(Exit::NODE_FAULT, kLauncherDied));
    for (const auto& [id, lease] : leases_) {
      lease->stopped = lease->killed = true;
      lease->wake.Notify();
    }
    if (closing_) return;
    listener_->OnBroken(absl::InternalError(
        absl::StrCat(kLauncherDied, ", and its trials with it; start the worker again")));
  }

  // Why the lease's program should not be started, if there is a reason.
  std::optional<Exit> Refusal(const Lease& lease) const {
    if (broken_) return EndedWithout(Exit::NODE_FAULT, kLauncherDied);
    if (lease.stopped) return EndedWithout(Exit::STOPPED);
    return std::nullopt;
  }

  Exit Run(Lease& lease) {
    if (std::optional<Exit> refusal = Refusal(lease)) return *std::move(refusal);
    const std::string& snapshot_id = lease.launch.snapshot_id();
    WorkspacePool::Taken taken = workspaces_->Take(snapshot_id, lease.wake, lease.stopped);
    if (!taken.ok()) {
      return Refusal(lease).value_or(EndedWithout(Exit::NODE_FAULT, taken.status().message()));
    }
    Workspace& workspace = **taken;
    Exit exit = Execute(lease, workspace);
    if (!closing_) listener_->OnTreeGone(lease.id);
    for (const std::string& path : workspace.manifest().missing_paths) exit.add_missing_paths(path);

    Tidied tidied = {.clean = lease.tree == 0};
    if (lease.tree != 0 && !closing_) {
      tidied = disk_.Run([&] { return Tidy(workspace, lease.id, lease.launch.keep_files()); });
    }
    workspaces_->Return(snapshot_id, *std::move(taken), tidied.clean);
    if (!tidied.warning.empty()) Warn(lease, tidied.warning);
    if (!tidied.archive.empty()) StoreFiles(lease, tidied.archive);
    return exit;
  }

  // Returns once the tree is gone and its output has been passed on.
  Exit Execute(Lease& lease, const Workspace& workspace) {
    absl::StatusOr<Pipe> pipe = MakePipe();
    if (!pipe.ok()) return FailedStart(pipe.status());
    OutputPipes::Stream output(
        output_, std::move(pipe->reader),
        [&] { return closing_ || listener_->WantsOutput(lease.id); },
        [&](absl::string_view bytes) { Emit(lease, bytes); });

    if (!Refusal(lease)) listener_->OnStarted(lease.id);
    if (std::optional<Exit> refusal = Refusal(lease)) return *std::move(refusal);
    internal::StartTree start;
    start.mutable_program()->Swap(lease.launch.mutable_program());
    start.set_working_directory(workspace.path());
    std::optional<Exit> exit;
    const absl::StatusOr<uint64_t> tree = launcher_->trees().Start(
        std::move(start), std::array{std::move(pipe->writer)}, [&](Exit how) {
          exit = std::move(how);
          lease.wake.Notify();
        });
    if (!tree.ok()) return FailedStart(tree.status());
    lease.tree = *tree;

    // The launcher's report marks the end of the output. The pipe could close early, or never.
    while (!exit) lease.wake.Wait();
    output.Drain();
    return *std::move(exit);
  }

  void Emit(Lease& lease, absl::string_view bytes) {
    lease.in_mid_line = bytes.back() != '\n';
    if (!closing_) listener_->OnOutput(lease.id, bytes);
  }

  void Warn(Lease& lease, absl::string_view warning) {
    Emit(lease, absl::StrCat(lease.in_mid_line ? "\n" : "", "[covey] ", warning, "\n"));
  }

  // A killed lease gets one try: a trial that timed out has files worth seeing too.
  void StoreFiles(Lease& lease, const std::string& archive) {
    absl::Status stored;
    while (!closing_) {
      stored = transfers_->StoreFiles(lease.id, archive);
      if (!absl::IsUnavailable(stored) || lease.killed) break;
      lease.wake.Wait(Clock::now() + kTransferRetry);
    }
    if (!stored.ok() && !absl::IsNotFound(stored)) Warn(lease, NotKept(stored));
    disk_.Run([&] { unlink(archive.c_str()); });
  }

  const WorkFolder folder_;
  const std::unique_ptr<Launcher> launcher_;
  Listener* listener_ = nullptr;
  Transfers* transfers_ = nullptr;
  std::optional<WorkspacePool> workspaces_;
  ThreadPool disk_{kDiskThreads};
  OutputPipes output_;
  ExecutorPool executors_{folder_.path(), launcher_->trees(), output_, kKeepUnusedFor};

  // Each is owned by its fiber.
  absl::flat_hash_map<LeaseId, Lease*> leases_;

  bool broken_ = false;
  bool closing_ = false;
  FiberGroup lease_fibers_;
  FiberGroup fibers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> Runner::Create(const fs::path& work_root) {
  COVEY_ASSIGN_OR_RETURN(WorkFolder folder, WorkFolder::Create(work_root));
  absl::StatusOr<std::unique_ptr<Launcher>> launcher = Launcher::Fork(folder);
  if (!launcher.ok()) {
    folder.Remove();
    return launcher.status();
  }
  return std::make_unique<ProcessRunner>(std::move(folder), *std::move(launcher));
}

}  // namespace covey::worker
