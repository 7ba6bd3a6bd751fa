#pragma once

#include <map>
#include <string>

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

    head::ExperimentState Load() const;
  };

  // Crashes if the batch would change a result that is stored already.
  void Apply(const internal::StoreBatch& batch);

  std::map<int, internal::NodeRecord> nodes;
  int last_node_number = 0;
  std::map<std::string, Folder> folders;

  // Records by their keys.
  std::map<std::string, std::string> rows;
};

}  // namespace covey::sim
