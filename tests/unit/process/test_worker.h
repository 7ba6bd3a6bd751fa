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
  struct Trial {
    // The pids that it printed as "pid=N".
    std::vector<pid_t> Pids() const;

    bool started = false;
    std::string output;
    std::optional<internal::Exit> exit;

    // Those of Pids that still existed at OnExit.
    std::vector<pid_t> survivors;

    // What the head was sent: contents by path, with "-> TARGET" for a link.
    std::map<std::string, std::string> files;
  };

  TestWorker() : TestWorker(fs::path()) {}
  explicit TestWorker(const fs::path& shared_work_root);
  ~TestWorker() override { runner.reset(); }

  // The snapshot is what the folder "project" of `scratch` holds when it is fetched.
  static internal::Launch Command(const std::vector<std::string>& args);
  static internal::Launch Shell(const std::string& line) { return Command({"sh", "-c", line}); }

  LeaseId Start(const internal::Launch& launch);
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
  void OnTreeGone(LeaseId) override {}
  void OnExit(LeaseId lease, internal::Exit exit) override;
  void OnBroken(absl::Status why) override;

  absl::StatusOr<v1::SnapshotOrigin> FetchSnapshot(const std::string& snapshot_id,
                                                   const fs::path& archive) override;
  absl::Status StoreFiles(LeaseId lease, const fs::path& archive) override;
};

}  // namespace covey::worker
