#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"
#include "head/tune/folder_layout.h"

namespace covey::head {

// The experiment folders below one root, as NAME/RUN. The folders are their own index, so several
// heads may share a root. All but KeyOf block. Thread-safe.
class Catalog {
 public:
  // `root` must be canonical. It is created with the first experiment.
  explicit Catalog(fs::path root) : root_(std::move(root)) {}

  // Claims an empty folder for the next run of `name`. It is none of `in_use`, even if someone has
  // deleted those.
  absl::StatusOr<ExperimentKey> NewRun(const std::string& name,
                                       const std::set<std::string>& in_use = {}) const;

  // Likewise, but in a folder of the user's choice, which is created. If that has an experiment,
  // it claims "run-2" below it, or the next such.
  absl::StatusOr<ExperimentKey> NewRunIn(const fs::path& folder,
                                         const std::set<std::string>& in_use = {}) const;

  // By name (its latest run), by id, or by the absolute path of any experiment folder.
  absl::StatusOr<ExperimentKey> Find(const std::string& name) const;

  std::vector<ExperimentKey> All() const;

  // The id of a folder that is not below the root is its path.
  ExperimentKey KeyOf(const fs::path& folder) const;

 private:
  // The latest first.
  std::vector<int64_t> Runs(const std::string& name) const;
  ExperimentKey KeyOf(const std::string& name, int64_t run) const;

  fs::path root_;
};

// The last "run-N" below `folder` that has an experiment, or else `folder` itself. It blocks.
fs::path LastRunIn(const fs::path& folder);

}  // namespace covey::head
