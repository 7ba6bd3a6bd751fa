#include "worker/process/runner.h"

#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/trees/process_trees.h"
#include "worker/process/attempt.h"
#include "worker/process/executor_pool.h"
#include "worker/process/folders.h"
#include "worker/process/launcher.h"

namespace covey::worker {
namespace {

using internal::Exit;

constexpr Duration kKeepUnusedFor = std::chrono::minutes(1);
constexpr size_t kDiskThreads = 16;

constexpr absl::string_view kLauncherDied = "the worker's launcher process died";

Exit LauncherDied() { return FailedStart(absl::InternalError(kLauncherDied)); }

// Each lease has a fiber, which runs its attempt.
class ProcessRunner final : public Runner {
 public:
  ProcessRunner(WorkFolder folder, std::unique_ptr<Launcher> launcher)
      : folder_(std::move(folder)), launcher_(std::move(launcher)) {}

  ~ProcessRunner() override {
    closing_ = true;
    for (const auto& entry : attempts_) Kill(entry.first);
    lease_fibers_.Join();
    checkpoints_.reset();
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
    workspaces_.emplace(folder_.path(), transfers, kKeepUnusedFor);
    checkpoints_.emplace(folder_.path(), listener, transfers);
    services_.emplace(folder_.path(), listener, transfers, *workspaces_, *checkpoints_,
                      launcher_->trees(), output_, disk_, closing_);
    fibers_.Spawn([this] { FollowLauncher(); });
    fibers_.Spawn([this] { output_.Serve(); });
    fibers_.Spawn([this] { disk_.Run([this] { folder_.RemoveAbandoned(); }); });
  }

  void Start(LeaseId id, internal::Launch launch) override {
    auto attempt = std::make_unique<Attempt>(*services_, id, std::move(launch));
    COVEY_CHECK(attempts_.emplace(id, attempt.get()).second);
    if (broken_) attempt->Abandon(LauncherDied());
    lease_fibers_.Spawn([this, id, attempt = std::move(attempt)] {
      Exit exit = attempt->Run();
      attempts_.erase(id);
      if (!closing_) listener_->OnExit(id, std::move(exit));
    });
  }

  void Terminate(LeaseId id) override {
    if (Attempt* attempt = Find(id)) attempt->Stop(false);
  }

  void Kill(LeaseId id) override {
    if (Attempt* attempt = Find(id)) attempt->Stop(true);
  }

  void Save(LeaseId id, int upload, std::string path) override {
    if (Attempt* attempt = Find(id)) attempt->Save(upload, std::move(path));
  }

  void End(LeaseId id, Exit exit) override { attempts_.at(id)->End(std::move(exit)); }

  void OutputWanted() override { output_.Resume(); }

  pid_t launcher_pid() const override { return launcher_->pid(); }

  std::vector<std::pair<LeaseId, uint64_t>> CommandMarks() const override {
    std::vector<std::pair<LeaseId, uint64_t>> marks;
    for (const auto& [id, attempt] : attempts_) {
      if (const uint64_t tree = attempt->running_tree())
        marks.emplace_back(id, launcher_->MarkFor(tree));
    }
    return marks;
  }

  Executors& executors() override { return executors_; }
  const fs::path& folder() const override { return folder_.path(); }

 private:
  Attempt* Find(LeaseId id) const {
    const auto found = attempts_.find(id);
    return found == attempts_.end() ? nullptr : found->second;
  }

  void FollowLauncher() {
    launcher_->trees().Serve();
    broken_ = true;
    disk_.Run([this] { launcher_->Reap(); });
    launcher_->trees().EndAll(LauncherDied());
    for (const auto& [id, attempt] : attempts_) attempt->Abandon(LauncherDied());
    if (closing_) return;
    listener_->OnBroken(absl::InternalError(
        absl::StrCat(kLauncherDied, ", and its trials with it; start the worker again")));
  }

  const WorkFolder folder_;
  const std::unique_ptr<Launcher> launcher_;
  Listener* listener_ = nullptr;
  std::optional<WorkspacePool> workspaces_;
  std::optional<Checkpoints> checkpoints_;
  ThreadPool disk_{kDiskThreads};
  OutputPipes output_;
  ExecutorPool executors_{folder_.path(), launcher_->trees(), output_, kKeepUnusedFor};

  std::optional<Attempt::Services> services_;

  // Each is owned by its fiber.
  absl::flat_hash_map<LeaseId, Attempt*> attempts_;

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
