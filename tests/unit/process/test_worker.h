#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/loop.h"
#include "tests/support/scratch.h"
#include "worker/process/runner.h"

namespace covey::worker {

// Runs the loop until `condition` holds. Crashes if it has not within a minute.
void Await(const std::function<bool()>& condition);

// A zombie counts: it has not been reaped.
bool Exists(pid_t pid);

// A real runner, with a stand-in for the rest of the worker and for the head.
class TestWorker : public Runner::Listener, public Runner::Transfers {
 public:
  // Contents by path, with "-> TARGET" for a link.
  using Files = std::map<std::string, std::string>;

  struct Trial {
    // The pids that it printed as "pid=N".
    std::vector<pid_t> Pids() const;

    bool started = false;
    fs::path directory;
    std::string output;
    std::string metrics;
    std::optional<internal::Exit> exit;

    // Those of Pids that still existed at OnExit.
    std::vector<pid_t> survivors;

    int saves = 0;
    std::vector<absl::Status> packed;
    std::vector<absl::Status> uploaded;

    // What the head was sent.
    Files files;
    std::map<int, Files> checkpoints;
  };

  TestWorker() : TestWorker(fs::path()) {}
  explicit TestWorker(const fs::path& shared_work_root);
  ~TestWorker() override { runner.reset(); }

  // The snapshot is what the folder "project" of `scratch` holds when it is fetched, and the
  // checkpoint to start from what the folder "checkpoint" does.
  static internal::Launch Command(const std::vector<std::string>& args);
  static internal::Launch Shell(const std::string& line) { return Command({"sh", "-c", line}); }

  LeaseId Start(const internal::Launch& launch);
  void Save(LeaseId lease, const std::string& path) {
    runner->Save(lease, ++trials.at(lease).saves, path);
  }
  const Trial& AwaitOutput(LeaseId lease, const std::string& text);
  const Trial& AwaitExit(LeaseId lease);
  const Trial& Run(const internal::Launch& launch) { return AwaitExit(Start(launch)); }

  Scratch scratch;
  fs::path work_root;
  std::unique_ptr<Runner> runner;
  std::map<LeaseId, Trial> trials;
  absl::Status broken;

  bool wants_output = true;
  std::function<void(LeaseId)> on_started = [](LeaseId) {};
  std::function<void(LeaseId)> on_tree_gone = [](LeaseId) {};

  // The head. Each function is asked first, and may wait or fail.
  v1::SnapshotOrigin origin;
  std::function<absl::Status()> before_fetch = absl::OkStatus;
  std::function<absl::Status()> before_store = absl::OkStatus;
  int fetches = 0;
  int stores = 0;

 private:
  void OnStarted(LeaseId lease) override;
  void OnOutput(LeaseId lease, absl::string_view bytes) override;
  bool WantsOutput(LeaseId) override { return wants_output; }
  void OnPrepared(LeaseId lease, const std::string& directory,
                  const std::string& /*checkpoint*/) override {
    trials.at(lease).directory = directory;
  }
  void OnMetrics(LeaseId lease, absl::string_view bytes) override {
    trials.at(lease).metrics += std::string(bytes);
  }
  void OnWarning(LeaseId lease, absl::string_view text) override {
    OnOutput(lease, "[covey] " + std::string(text) + "\n");
  }
  void OnPacked(LeaseId lease, int /*upload*/, const absl::Status& status) override {
    trials.at(lease).packed.push_back(status);
  }
  void OnUploaded(LeaseId lease, int /*upload*/, const absl::Status& status) override {
    trials.at(lease).uploaded.push_back(status);
  }
  int OnTreeGone(LeaseId lease, const internal::Exit& /*exit*/) override {
    on_tree_gone(lease);
    return trials.at(lease).saves;
  }
  void OnExit(LeaseId lease, internal::Exit exit) override;
  void OnBroken(absl::Status why) override;

  absl::StatusOr<v1::SnapshotOrigin> FetchSnapshot(const std::string& snapshot_id,
                                                   const fs::path& archive) override;
  absl::Status FetchCheckpoint(LeaseId lease, const fs::path& archive,
                               const bool& stopped) override;
  absl::Status StoreFiles(LeaseId lease, const fs::path& archive, int upload) override;
  absl::Status Fetch(const fs::path& folder, const fs::path& archive);
};

}  // namespace covey::worker
