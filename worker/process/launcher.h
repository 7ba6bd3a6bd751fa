#pragma once

#include <sys/types.h>

#include <memory>

#include <absl/functional/function_ref.h>

#include "common/framing.h"
#include "common/status.h"
#include "covey/internal/launcher.pb.h"
#include "worker/process/folders.h"

namespace covey::worker {

// The worker's handle on its launcher: a small process that starts every program and outlives the
// worker just long enough to kill them all and remove the worker's folder. The worker is in turn
// the subreaper that cleans up after a dead launcher.
class Launcher {
 public:
  // Call while the process has one thread. Raises its limit on descriptors.
  static absl::StatusOr<std::unique_ptr<Launcher>> Fork(const WorkFolder& folder);

  Launcher(pid_t pid, Fd socket) : pid_(pid), socket_(std::move(socket)) {}

  // Does not wait. `output` must stay open until the lease's report has come or Serve has returned.
  void Send(const internal::LauncherRequest& request, int output = -1);

  // Passes on reports, and sends what Send could not, until the launcher has gone.
  void Serve(absl::FunctionRef<void(internal::LauncherReport&)> on_report);

  // Has the launcher act as if the worker had died.
  void Dismiss();

  // Blocks until the launcher and all that it started are gone. Call once, after Serve or Dismiss.
  void Reap();

 private:
  pid_t pid_;
  FramedSocket socket_;
};

}  // namespace covey::worker
