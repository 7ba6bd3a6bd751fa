#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "head/cluster/cluster.h"
#include "head/store/experiment_writer.h"

namespace covey::head {

// All that one head writes: head.db, with its nodes, its jobs and actors and which experiments it
// runs, and the folders of those experiments. It blocks, and is used by one thread at a time.
class Store {
 public:
  // Locks `state_dir`. With none, the head's own state is kept in memory. If head.db is damaged,
  // the error of this and of the next two gives the way out.
  static absl::StatusOr<Store> Open(const std::optional<fs::path>& state_dir);

  // Fills in what the previous head recorded of its nodes, and its rows in the order of their keys.
  absl::Status Load(ClusterOptions& options);

  // The folders of the experiments that the previous head was running.
  absl::StatusOr<std::vector<std::string>> ActiveFolders();

  // The folder that was submitted with this idempotency key, or "". A key is forgotten some time
  // after its folder is deleted, and at once if another key takes that folder.
  absl::StatusOr<std::string> FindSubmission(const std::string& key);

  // Records, durably, that this head runs the folder, and keeps `writer` until its final write.
  absl::Status Activate(const std::string& folder, ExperimentWriter writer,
                        const std::string& idempotency_key = "");

  // It is not synced at once, since a head that takes up an ended experiment does no harm.
  absl::Status Deactivate(const std::string& folder);

  // Changes to nodes are synced at once, and rows if the batch says so; for the rest, see
  // TakeUnsynced and TakeEnded.
  //
  // After an error, call it again with the same batch. A folder with a fault that no wait will mend
  // is let go instead, so that it holds no other up: see TakeBroken.
  absl::Status Apply(const internal::StoreBatch& batch);

  // The folders that Apply has let go since the last call, and why. Writes to them are dropped.
  std::map<std::string, absl::Status> TakeBroken() { return std::exchange(broken_, {}); }

  // The writers that have had their final write since the last call, by folder. Finish and destroy
  // each on another thread, and then deactivate its folder.
  std::map<std::string, ExperimentWriter> TakeEnded() { return std::exchange(ended_, {}); }

  // The files that hold what has been written since the last call. Sync them on any thread.
  std::set<std::string> TakeUnsynced() { return std::exchange(unsynced_, {}); }

 private:
  Store(std::optional<fs::path> path, Fd lock, Database database)
      : path_(std::move(path)), lock_(std::move(lock)), database_(std::move(database)) {}

  // Commits to head.db and syncs it: for what changes rarely.
  absl::Status Commit(absl::FunctionRef<absl::Status()> body);
  absl::Status CommitLazily(absl::FunctionRef<absl::Status()> body);
  absl::Status ForgetDeletedSubmissions(const std::string& new_folder);
  absl::Status WriteOwn(const internal::StoreBatch& batch);
  absl::Status WriteNode(const internal::StoreBatch::NodeWrite& write);
  absl::Status WriteRow(const internal::RuntimeRow& row);

  std::optional<fs::path> path_;
  Fd lock_;
  Database database_;
  std::map<std::string, ExperimentWriter> writers_;
  std::map<std::string, ExperimentWriter> ended_;
  std::set<std::string> unsynced_;
  std::map<std::string, absl::Status> broken_;
  std::string last_key_checked_;

  // How many of its experiments' writes a batch that failed had committed. A journal only grows, so
  // they must not be made again.
  int applied_ = 0;
};

}  // namespace covey::head
