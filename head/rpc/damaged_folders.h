#pragma once

#include <map>
#include <string>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "covey/v1/cluster.pb.h"
#include "head/tune/folder_layout.h"

namespace covey::head {

// The experiments in which a head has met damage. Each is logged once, and is in the cluster's
// status until its folder is deleted, restored or run. Used on one loop, which it never blocks.
class DamagedFolders {
 public:
  explicit DamagedFolders(ThreadPool& pool);
  ~DamagedFolders();

  // Ignores all but DATA_LOSS.
  void Note(const ExperimentKey& key, const absl::Status& status);
  void Forget(const std::string& folder) { damaged_.erase(folder); }

  // Fills in `damaged`.
  void Describe(v1::ClusterStatus& status) const;

 private:
  struct Damage {
    std::string id;
    std::string reason;

    // What its files were like when they were first looked at.
    std::string stamp;
  };

  void Watch();

  ThreadPool& pool_;
  std::map<std::string, Damage> damaged_;
  bool closing_ = false;
  Event changed_;
  FiberGroup fibers_;
};

}  // namespace covey::head
