#pragma once

#include <map>
#include <tuple>

#include "common/archive.h"
#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/process/executors.h"

namespace covey::worker {

inline constexpr ArchiveLimits kAttachmentLimits = {.bytes = int64_t{2} << 30, .entries = 100'000};

// The files that templates need. A job's templates share one copy of each, which lasts while any of
// them has taken it. Used on one loop, which it never blocks; Take and Return wait.
class Attachments {
 public:
  using Attachment = internal::Environment::Attachment;

  Attachments(fs::path folder, Executors::Listener& source, ThreadPool& disk)
      : folder_(std::move(folder)), source_(source), disk_(disk) {}

  // The unpacked folder, or the executable file. INVALID_ARGUMENT if the attachment is at fault.
  absl::StatusOr<fs::path> Take(JobId job, const Attachment& attachment);

  // Once for each Take that succeeded.
  void Return(JobId job, const Attachment& attachment);

 private:
  // The last part is whether it is an executable.
  using Key = std::tuple<JobId, ObjectId, bool>;

  struct Copy {
    fs::path path;
    size_t users = 0;
    bool fetching = false;
    bool whole = false;
  };

  static Key KeyOf(JobId job, const Attachment& attachment);
  absl::Status Fetch(const Attachment& attachment, const fs::path& path);

  const fs::path folder_;
  Executors::Listener& source_;
  ThreadPool& disk_;
  std::map<Key, Copy> copies_;
  uint64_t paths_made_ = 0;
  Condition fetch_ended_;
};

}  // namespace covey::worker
