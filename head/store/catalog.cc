#include "head/store/catalog.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/store/experiment_folder.h"

namespace covey::head {
namespace {

std::vector<std::string> Entries(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

}  // namespace

absl::StatusOr<ExperimentKey> Catalog::NewRun(const std::string& name,
                                              const std::set<std::string>& in_use) const {
  COVEY_RETURN_IF_ERROR(MakeFolders(root_ / name));
  const std::vector<int64_t> runs = Runs(name);
  if (runs.empty()) COVEY_RETURN_IF_ERROR(SyncPath(root_));
  for (int64_t run = runs.empty() ? 1 : runs.front() + 1;; ++run) {
    ExperimentKey key = KeyOf(name, run);
    if (in_use.contains(key.folder)) continue;
    if (mkdir(key.folder.c_str(), 0700) == 0) return key;
    if (errno != EEXIST) return WithContext(ErrnoError("cannot create it"), key.folder);
  }
}

absl::StatusOr<ExperimentKey> Catalog::Find(const std::string& name) const {
  if (name.starts_with('/')) {
    std::error_code error;
    const fs::path folder = fs::canonical(name, error);
    if (!error && IsExperimentFolder(folder)) return KeyOf(folder);
    return absl::NotFoundError(
        absl::StrCat(name, " is not an experiment's folder on the head's host"));
  }
  // Only what is really there is joined to the root, so no name can reach outside it.
  const std::string stem = name.substr(0, name.find('/'));
  const std::vector<std::string> names = Entries(root_);
  if (std::ranges::count(names, stem) > 0) {
    for (const int64_t run : Runs(stem)) {
      ExperimentKey key = KeyOf(stem, run);
      if ((name == stem || name == key.id) && IsExperimentFolder(key.folder)) return key;
    }
  }
  return absl::NotFoundError(
      absl::StrCat("there is no experiment \"", name, "\"", DidYouMean(name, names)));
}

std::vector<ExperimentKey> Catalog::All() const {
  std::vector<ExperimentKey> keys;
  for (const std::string& name : Entries(root_)) {
    for (const int64_t run : Runs(name)) keys.push_back(KeyOf(name, run));
  }
  std::erase_if(keys, [](const ExperimentKey& key) { return !IsExperimentFolder(key.folder); });
  return keys;
}

ExperimentKey Catalog::KeyOf(const fs::path& folder) const {
  const bool ours = folder.parent_path().parent_path() == root_;
  return {ours ? folder.lexically_relative(root_) : folder, folder};
}

ExperimentKey Catalog::KeyOf(const std::string& name, int64_t run) const {
  return KeyOf(root_ / name / absl::StrCat(run));
}

std::vector<int64_t> Catalog::Runs(const std::string& name) const {
  std::vector<int64_t> runs;
  for (const std::string& entry : Entries(root_ / name)) {
    if (int run = 0; absl::SimpleAtoi(entry, &run)) runs.push_back(run);
  }
  std::ranges::sort(runs, std::greater());
  return runs;
}

}  // namespace covey::head
