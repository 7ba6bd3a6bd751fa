#include "head/rpc/damaged_folders.h"

#include <sys/stat.h>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/text.h"
#include "head/store/experiment_folder.h"

namespace covey::head {
namespace {

constexpr Duration kMendingCheckInterval = std::chrono::seconds(1);

// Empty if the folder has gone.
std::string StampOfFolder(const fs::path& folder) {
  if (!WasExperimentFolder(folder)) return "";
  std::string stamp;
  for (const fs::path& path : {DatabasePath(folder), SnapshotPath(folder)}) {
    struct stat info{};
    stat(path.c_str(), &info);
    absl::StrAppend(&stamp, info.st_ino, " ", info.st_ctim.tv_sec, ".", info.st_ctim.tv_nsec, " ");
  }
  return stamp;
}

}  // namespace

DamagedFolders::DamagedFolders(ThreadPool& pool) : pool_(pool) {
  fibers_.Spawn([this] { Watch(); });
}

DamagedFolders::~DamagedFolders() {
  closing_ = true;
  changed_.Notify();
  fibers_.Join();
}

void DamagedFolders::Note(const ExperimentKey& key, const absl::Status& status) {
  if (!absl::IsDataLoss(status) || damaged_.contains(key.folder)) return;
  const std::string reason =
      absl::StrCat(ToUtf8(status.message()), "; restore its folder from a backup, or delete it");
  spdlog::warn("experiment {}: {}", key.id, reason);
  damaged_[key.folder] = {.id = ToUtf8(key.id), .reason = reason};
  changed_.Notify();
}

void DamagedFolders::Describe(v1::ClusterStatus& status) const {
  for (const auto& [folder, damage] : damaged_) {
    v1::DamagedExperiment& described = *status.add_damaged();
    described.set_id(damage.id);
    described.set_reason(damage.reason);
  }
}

void DamagedFolders::Watch() {
  while (!closing_) {
    for (auto next = damaged_.begin(); next != damaged_.end() && !closing_;) {
      const std::string folder =
          next->first;  // NOLINT(performance-unnecessary-copy-initialization)
      const std::string stamp = pool_.Run([&] { return StampOfFolder(folder); });
      if (const auto found = damaged_.find(folder); found != damaged_.end()) {
        if (found->second.stamp.empty()) found->second.stamp = stamp;
        if (stamp.empty() || stamp != found->second.stamp) damaged_.erase(found);
      }
      next = damaged_.upper_bound(folder);
    }
    changed_.Wait(damaged_.empty() ? kNever : Clock::now() + kMendingCheckInterval);
  }
}

}  // namespace covey::head
