// A companion is a `covey` process that serves its parent, such as a private cluster. Its standard
// output carries one report. Its standard input is its lifeline: when that closes, because the
// parent has ended in any way, it ends too.

#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/clock.h"
#include "common/file.h"
#include "common/resources.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"

namespace covey {

// The hidden commands that run as companions.
inline constexpr char kPrivateClusterCommand[] = "private-cluster";
inline constexpr char kDriverCommand[] = "for-driver";

// A worker gives this to the commands that it runs: "HEAD_ADDRESS SOCKET_NAME". With the address
// below, such a command joins the cluster as a driver through that worker, and so needs no token.
inline constexpr char kWorkerVariable[] = "COVEY_WORKER";
inline constexpr char kOwnWorkerAddress[] = "own-worker";

// The parent's side.
class Companion {
 public:
  // Runs `program`, a path or a name on PATH, with the command and options in `words`, and with
  // `offer` as more options. Returns without waiting.
  static absl::StatusOr<Companion> Start(const std::string& program, std::vector<std::string> words,
                                         const ResourceMap& offer);

  Companion(Companion&&) = default;

  // Ends it, and waits until it has gone.
  ~Companion();

  // Waits for its report. Call once.
  absl::StatusOr<internal::HeadRecord> WaitUntilReady();

  bool HasEnded() const { return WaitForEnd({}); }

  // Has the destructor wait only briefly.
  void Hurry() { patience_ = std::chrono::seconds(1); }

  // For the child's side of a fork: closes the descriptors, and has the destructor do nothing. It
  // is async-signal-safe.
  void Abandon();

 private:
  Companion(pid_t pid, Fd lifeline, Fd report);

  bool WaitForEnd(Duration limit) const;

  pid_t pid_;
  Fd lifeline_;
  Fd report_;
  Duration patience_ = std::chrono::seconds(30);
};

// The companion's side.
void ReportToParent(const absl::StatusOr<internal::HeadRecord>& report);

}  // namespace covey
