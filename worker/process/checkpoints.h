#pragma once

#include <deque>
#include <string>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/process/runner.h"

namespace covey::worker {

// Moves checkpoints between this worker and the head. Used on one loop, which it never blocks.
class Checkpoints {
 public:
  // Archives lie in `folder` while they are on their way.
  Checkpoints(fs::path folder, Runner::Listener& listener, Runner::Transfers& transfers);

  // Gives up the uploads that are left. No fiber may be inside Fetch or Save.
  ~Checkpoints();

  // Waits until `target` holds the checkpoint from which the lease starts. While no head answers it
  // waits on `wake`, and it gives up once `stopped` is set. An error is for FailedStart.
  absl::Status Fetch(LeaseId lease, const fs::path& target, Event& wake, const bool& stopped);

  // Waits until `source` is packed, and returns as PackCheckpoint does. The upload then goes on for
  // as long as it takes, even after the lease's exit, and ends with the listener's OnUploaded.
  absl::StatusOr<std::string> Save(LeaseId lease, int upload, const fs::path& source,
                                   Instant watch_until);

 private:
  struct Upload {
    LeaseId lease;
    int number;
  };

  fs::path ArchiveOf(Upload upload) const;
  void SendUploads();

  const fs::path folder_;
  Runner::Listener& listener_;
  Runner::Transfers& transfers_;
  std::deque<Upload> unsent_;
  size_t senders_ = 0;
  bool closing_ = false;
  Condition closed_;
  ThreadPool disk_;
  FiberGroup fibers_;
};

}  // namespace covey::worker
