#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/object_id.h"
#include "covey/internal/store.pb.h"
#include "head/tune/experiment_state.h"

namespace covey::sim {

// What the head has stored, in memory.
struct SimDisk {
  struct Folder {
    internal::ExperimentRecord record;
    std::optional<internal::ExperimentProgress> progress;
    std::map<int64_t, internal::TrialRecord> trials;

    // By trial and attempt.
    std::map<std::pair<int64_t, int>, std::string> logs;
    std::map<std::pair<int64_t, int>, std::vector<v1::Report>> reports;

    // Failed trials that a resume has taken back.
    std::set<int64_t> revived;

    head::ExperimentState Load(
        head::ExperimentState::Purpose purpose = head::ExperimentState::Purpose::kToGoOn) const;
  };

  // Asks `goes_on` before the commit, and before each checkpoint is placed or removed. Returns
  // false at the first no. Crashes if the batch would change a result that is stored already, or
  // leave a trial without its checkpoint.
  bool Apply(const internal::StoreBatch& batch, const std::function<bool()>& goes_on);

  void Sync();
  void LoseUnsynced();

  std::map<int, internal::NodeRecord> nodes;
  int last_node_number = 0;
  std::map<std::string, Folder> folders;
  std::map<std::string, Folder> synced_folders;

  // What they hold, by folder and path. These are synced as they are written.
  std::map<std::string, std::map<std::string, std::string>> checkpoints;

  // Records by their keys.
  std::map<std::string, std::string> rows;
  std::map<std::string, std::string> synced_rows;

  // The files of the large objects that the head keeps. These too are synced as they are written.
  std::set<BlobId> blobs;

 private:
  void Commit(const internal::StoreBatch& batch);
  void Commit(const internal::ExperimentWrite& write);
};

}  // namespace covey::sim
