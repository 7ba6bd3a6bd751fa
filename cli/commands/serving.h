// What the commands that run a head or a worker have in common.

#pragma once

#include <optional>

#include <absl/functional/function_ref.h>

#include "common/address.h"
#include "common/file.h"
#include "common/loop.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"
#include "worker/daemon.h"

namespace covey::cli {

inline constexpr char kLoopback[] = "127.0.0.1";

// What tells a daemon to end: SIGINT, SIGTERM, the closing of its lifeline if it has one, and the
// warnings that a batch system sends ahead of a job's end, SIGUSR1 and SIGUSR2.
class StopRequests {
 public:
  // Call while the process has one thread. A lifeline is a pipe, as standard input.
  static absl::StatusOr<StopRequests> Catch(bool has_lifeline);

  // Waits for the first request.
  void Wait() const;

  // Waits until `worker` has ended, and calls `on_request` for each request meanwhile. All warnings
  // and the first other request count as one, since a batch system may send them together.
  absl::Status Supervise(worker::Daemon& worker, absl::FunctionRef<void()> on_request) const;

 private:
  class Watch;

  StopRequests(Fd signals, bool has_lifeline)
      : signals_(std::move(signals)), has_lifeline_(has_lifeline) {}

  Fd signals_;
  bool has_lifeline_;
};

// From --memory-limit (`given`), else from COVEY_MEMORY_LIMIT.
absl::StatusOr<worker::MemoryLimit> ChooseMemoryLimit(const std::string& given);

// Has `worker` leave its cluster with no grace period for what it runs.
void LeaveAtOnce(worker::Daemon& worker);

// For the head at `address`, as this host sees it.
internal::HeadRecord RecordOf(const std::string& address);

}  // namespace covey::cli
