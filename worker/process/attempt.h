#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/process/checkpoints.h"
#include "worker/process/followed_file.h"
#include "worker/process/output_pipes.h"
#include "worker/process/remote_trees.h"
#include "worker/process/workspace_pool.h"

namespace covey::worker {

// One of the runner's leases, from its folders to its kept files. One fiber calls Run, and any may
// call the rest, which are as in Runner and do not wait.
class Attempt {
 public:
  struct Services {
    const fs::path& folder;
    Runner::Listener& listener;
    Runner::Transfers& transfers;
    WorkspacePool& workspaces;
    Checkpoints& checkpoints;
    RemoteTrees& launcher;
    OutputPipes& output;
    ThreadPool& disk;

    // The listener is to be called no more. Each attempt is killed after this is set.
    const bool& closing;
  };

  Attempt(const Services& services, LeaseId id, internal::Launch launch);

  internal::Exit Run();

  void Stop(bool kill);
  void Save(int upload, std::string path);
  void End(internal::Exit exit);

  // Its program cannot be started any more.
  void Abandon(internal::Exit why);

  // The launcher's number for its command's tree while that runs, else 0.
  uint64_t running_tree() const { return exit_ ? 0 : tree_; }

 private:
  bool is_command() const { return launch_.hosting().empty(); }

  // The folders that it has beside its working directory, if it needs them.
  fs::path SideFolder() const;
  fs::path MetricsFolder() const { return SideFolder() / "metrics"; }
  fs::path CheckpointFolder() const { return SideFolder() / "checkpoint"; }

  absl::Status Prepare();
  internal::Exit Execute();
  internal::Exit Lend();
  void AwaitExit();
  void OnOutput(absl::string_view bytes);
  size_t ReadMetrics();
  void ReadLastMetrics();
  void PassOnOutput();
  void PackNext();
  void AwaitSuccessor();
  void KeepFiles(std::unique_ptr<Workspace> workspace);
  void StoreFiles(const std::string& archive);
  void Warn(absl::string_view warning);

  const Services& services_;
  const LeaseId id_;
  internal::Launch launch_;
  Event wake_;
  bool stopped_ = false;
  bool killed_ = false;

  // Why its program is not to be started.
  std::optional<internal::Exit> refusal_;

  // Its working directory, and where its program starts.
  fs::path workspace_;
  fs::path directory_;
  bool has_side_folder_ = false;

  // When it was given its working directory to use.
  std::optional<Instant> began_;

  // 0 unless it has been launched.
  uint64_t tree_ = 0;
  std::optional<internal::Exit> exit_;

  std::optional<OutputPipes::Stream> output_;
  std::optional<FollowedFile> metrics_;
  std::string held_output_;

  struct NamedCheckpoint {
    int upload;
    std::string path;
    Instant named;
  };
  std::deque<NamedCheckpoint> unpacked_;
  int last_packed_ = 0;
  std::vector<fs::path> saved_paths_;
  bool warned_of_checkpoint_ = false;
};

}  // namespace covey::worker
