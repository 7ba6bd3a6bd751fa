#include "worker/process/checkpoints.h"

#include <unistd.h>

#include <absl/strings/str_cat.h>

#include "common/archive.h"
#include "worker/process/checkpoint_files.h"

namespace covey::worker {
namespace {

// Threads of their own, so that large checkpoints hold up no trial's start or end.
constexpr size_t kCheckpointThreads = 8;
constexpr size_t kUploadsAtOnce = 8;

// Each try may send gigabytes before it finds the head's disk still full.
constexpr Duration kFullDiskRetry = std::chrono::seconds(5);

}  // namespace

Checkpoints::Checkpoints(fs::path folder, Runner::Listener& listener, Runner::Transfers& transfers)
    : folder_(std::move(folder)),
      listener_(listener),
      transfers_(transfers),
      disk_(kCheckpointThreads) {}

Checkpoints::~Checkpoints() {
  closing_ = true;
  closed_.NotifyAll();
  fibers_.Join();
}

fs::path Checkpoints::ArchiveOf(Upload upload) const {
  return folder_ / absl::StrCat("checkpoint-", Raw(upload.lease), "-", upload.number, ".tar");
}

absl::Status Checkpoints::Fetch(LeaseId lease, const fs::path& target, Event& wake,
                                const bool& stopped) {
  const fs::path archive = ArchiveOf({lease, 0});
  absl::Status status = transfers_.FetchCheckpoint(lease, archive, stopped);
  while (absl::IsUnavailable(status) && !stopped) {
    wake.Wait(Clock::now() + kTransferRetry);
    status = transfers_.FetchCheckpoint(lease, archive, stopped);
  }
  disk_.Run([&] {
    if (status.ok()) status = UnpackArchive(archive, target, kCheckpointLimits);
    unlink(archive.c_str());
  });
  // No other node would do better.
  if (absl::IsDataLoss(status)) status = absl::InvalidArgumentError(status.message());
  return WithContext(status, "cannot get the checkpoint to go on from");
}

absl::StatusOr<std::string> Checkpoints::Save(LeaseId lease, int upload, const fs::path& source,
                                              Instant watch_until) {
  absl::StatusOr<std::string> warning =
      disk_.Run([&] { return PackCheckpoint(source, ArchiveOf({lease, upload}), watch_until); });
  if (!warning.ok()) return warning;
  unsent_.push_back({lease, upload});
  if (senders_ < kUploadsAtOnce) {
    ++senders_;
    fibers_.Spawn([this] { SendUploads(); });
  }
  return warning;
}

void Checkpoints::SendUploads() {
  while (!unsent_.empty() && !closing_) {
    const Upload upload = unsent_.front();
    unsent_.pop_front();
    const fs::path archive = ArchiveOf(upload);
    const absl::Status status = transfers_.StoreFiles(upload.lease, archive, upload.number);
    if (closing_) break;
    const bool is_full = absl::IsResourceExhausted(status);
    if (is_full || absl::IsUnavailable(status)) {
      closed_.Wait(Clock::now() + (is_full ? kFullDiskRetry : kTransferRetry));
      // Last, in case the fault is in one experiment's folder.
      unsent_.push_back(upload);
    } else {
      listener_.OnUploaded(upload.lease, upload.number, status);
      disk_.Run([&] { unlink(archive.c_str()); });
    }
  }
  --senders_;
}

}  // namespace covey::worker
