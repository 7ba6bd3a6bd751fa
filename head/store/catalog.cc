#include "head/store/catalog.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/text.h"
#include "head/store/experiment_folder.h"

namespace covey::head {
namespace {

constexpr absl::string_view kRunPrefix = "run-";

std::vector<std::string> Entries(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

// The numbers of the entries that are called `prefix` and a number, the highest first.
std::vector<int64_t> Numbered(const fs::path& folder, absl::string_view prefix) {
  std::vector<int64_t> numbers;
  for (const std::string& entry : Entries(folder)) {
    absl::string_view rest = entry;
    if (int number = 0; absl::ConsumePrefix(&rest, prefix) && absl::SimpleAtoi(rest, &number)) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

// Creates the first of those from `number` on that is free.
absl::StatusOr<fs::path> MakeNumbered(const fs::path& folder, absl::string_view prefix,
                                      int64_t number, const std::set<std::string>& in_use) {
  for (;; ++number) {
    fs::path path = folder / absl::StrCat(prefix, number);
    if (in_use.contains(path)) continue;
    if (mkdir(path.c_str(), 0700) == 0) return path;
    if (errno != EEXIST) return WithContext(ErrnoError("cannot create it"), path.native());
  }
}

// Whoever fills `folder` syncs it and its parent, and this does the same for new ones above those.
absl::Status MakeLastingFolders(const fs::path& folder) {
  fs::path oldest = folder.parent_path();
  std::vector<fs::path> unsynced;
  for (std::error_code ignored; !fs::exists(oldest, ignored) && oldest.has_relative_path();) {
    oldest = unsynced.emplace_back(oldest.parent_path());
  }
  COVEY_RETURN_IF_ERROR(MakeFolders(folder));
  for (const fs::path& path : unsynced) COVEY_RETURN_IF_ERROR(SyncPath(path));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExperimentKey> Catalog::NewRun(const std::string& name,
                                              const std::set<std::string>& in_use) const {
  COVEY_RETURN_IF_ERROR(MakeFolders(root_ / name));
  const std::vector<int64_t> runs = Runs(name);
  if (runs.empty()) COVEY_RETURN_IF_ERROR(SyncPath(root_));
  COVEY_ASSIGN_OR_RETURN(
      const fs::path folder,
      MakeNumbered(root_ / name, "", runs.empty() ? 1 : runs.front() + 1, in_use));
  return KeyOf(folder);
}

absl::StatusOr<ExperimentKey> Catalog::NewRunIn(const fs::path& folder,
                                                const std::set<std::string>& in_use) const {
  if (!folder.is_absolute() || absl::StrContains(folder.native(), '\0')) {
    return absl::InvalidArgumentError("folder must be an absolute path on the head's host");
  }
  COVEY_RETURN_IF_ERROR(MakeLastingFolders(folder));
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot use " + folder.native());
  const std::vector<int64_t> runs = Numbered(real, kRunPrefix);
  // A resume of this path would find a later run, so the newest must be the last of those.
  if (!in_use.contains(real) && (runs.empty() || LastRunIn(real) == real)) {
    // Of two heads that come at once, only one creates it.
    absl::Status claimed = OpenFile(DatabasePath(real), O_WRONLY | O_CREAT | O_EXCL, 0600).status();
    if (claimed.ok()) return KeyOf(real);
    if (!absl::IsAlreadyExists(claimed)) return claimed;
  }
  const int64_t last = std::max<int64_t>(1, runs.empty() ? 1 : runs.front());
  COVEY_ASSIGN_OR_RETURN(const fs::path run, MakeNumbered(real, kRunPrefix, last + 1, in_use));
  return KeyOf(run);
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
      // An earlier run must not pass for one that has lost its database.
      if ((name == stem || name == key.id) && WasExperimentFolder(key.folder)) return key;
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
  std::erase_if(keys, [](const ExperimentKey& key) { return !WasExperimentFolder(key.folder); });
  return keys;
}

ExperimentKey Catalog::KeyOf(const fs::path& folder) const {
  int run = 0;
  const bool ours = folder.parent_path().parent_path() == root_ &&
                    absl::SimpleAtoi(folder.filename().native(), &run);
  return {ours ? folder.lexically_relative(root_) : folder, folder};
}

ExperimentKey Catalog::KeyOf(const std::string& name, int64_t run) const {
  return KeyOf(root_ / name / absl::StrCat(run));
}

std::vector<int64_t> Catalog::Runs(const std::string& name) const {
  return Numbered(root_ / name, "");
}

fs::path LastRunIn(const fs::path& folder) {
  for (const int64_t run : Numbered(folder, kRunPrefix)) {
    fs::path path = folder / absl::StrCat(kRunPrefix, run);
    if (IsExperimentFolder(path)) return path;
  }
  return folder;
}

}  // namespace covey::head
