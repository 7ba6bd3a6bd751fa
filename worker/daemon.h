#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/address.h"
#include "common/clock.h"
#include "common/resources.h"
#include "common/status.h"
#include "worker/process/runner.h"

namespace covey::worker {

struct HeadContact {
  std::string address;
  std::string token;
};

struct MemoryLimit {
  // For the worker and all that it runs together. With 0, only its host and its cgroups limit it.
  int64_t bytes = 0;

  // Without this, memory is left to the kernel.
  bool is_guarded = true;
};

struct DaemonOptions {
  // Asked before each attempt to join, off the loop, since the head may start later and leave its
  // address and token only then. An error is logged, and it is asked again.
  std::function<absl::StatusOr<HeadContact>()> find_head;

  // Amounts that replace or add to what is found on this machine. An amount of 0 offers none.
  ResourceMap resources;

  // Default: a free port on every interface, but on loopback alone if the head is reached there and
  // does not itself listen on every interface.
  std::optional<Address> listen;

  // Default: that port, at the address from which the head sees this worker connect.
  std::optional<Address> advertise;

  // The size of its object store. Default: 30% of the memory that it finds.
  int64_t store_bytes = 0;

  // It serves one driver, and offers nothing.
  bool for_driver = false;

  MemoryLimit memory_limit;

  // See NodeInfo.launch. Such a worker gives up soon if it cannot join, so that the cause is seen.
  std::string launch;

  // When it drains by itself.
  Instant drain_at = kNever;

  // It ends, with all that it runs, once it has had no head for this long.
  std::optional<Duration> head_timeout;

  // Called on the loop when it begins to drain, whoever asked it to. Must not wait.
  std::function<void()> on_drain;
};

// A running worker. Create, use and destroy it on one loop, after StartGrpc; it works whenever that
// loop's other fibers wait.
class Daemon {
 public:
  // Returns without waiting for the head.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(DaemonOptions options,
                                                       std::unique_ptr<Runner> runner);

  // Kills what still runs, and waits until it is gone.
  virtual ~Daemon() = default;

  // Begins to leave the cluster: trials get SIGTERM and their grace period, and run again elsewhere
  // without using a retry, and the HTTP requests that it has are finished. A second call ends all
  // that at once. Does not wait.
  virtual void Drain() = 0;

  virtual NodeId id() const = 0;

  // The name of its socket for drivers, in the abstract namespace.
  virtual const std::string& socket_name() const = 0;

  // Waits until a head has welcomed it, and returns that head's address. Fails with the reason if
  // the deadline comes first, or if Wait would return.
  virtual absl::StatusOr<std::string> WaitUntilJoined(Instant deadline) = 0;

  // Waits until it has drained, or cannot go on: the head refused its token or its version, or has
  // been away for too long; or it can no longer start processes.
  virtual absl::Status Wait() = 0;
};

}  // namespace covey::worker
