#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "worker/process/attachments.h"
#include "worker/process/output_pipes.h"
#include "worker/process/remote_trees.h"

namespace covey::worker {

// The worker's handle on one template process, which is one of the launcher's trees. One fiber
// calls Start; if that succeeds, forks().Serve and Finish; and last RemoveFiles. All four wait.
class Template {
 public:
  struct Services {
    RemoteTrees& launcher;
    OutputPipes& output;
    Attachments& attachments;
    ThreadPool& disk;
  };

  // It makes `folder`, for its own use.
  Template(Services services, JobId job, internal::Environment environment, fs::path folder);

  // Returns once it is ready to fork. After an error, which is for FailedStart, no process is left.
  absl::Status Start();

  // Once Start has succeeded.
  RemoteTrees& forks() { return *forks_; }

  // Waits until the template and all below it are gone, and ends the forks that were not reported.
  void Finish();

  void RemoveFiles();

  // Any fiber may call this, at any step. It does not wait.
  void Kill();

 private:
  absl::StatusOr<internal::StartTree> Prepare();
  absl::Status Launch(internal::StartTree start);
  void KeepOutput(absl::string_view bytes);
  void KillAndWait();
  std::string DescribeEnd(absl::string_view when) const;

  const Services services_;
  const JobId job_;
  const internal::Environment environment_;
  const fs::path folder_;

  // Where its attachments are, for those that it has taken.
  std::vector<fs::path> taken_;

  bool killed_ = false;
  uint64_t tree_ = 0;
  std::optional<RemoteTrees> forks_;
  std::optional<OutputPipes::Stream> output_;
  std::string last_output_;
  std::optional<internal::Exit> exit_;
  Event exited_;
};

}  // namespace covey::worker
