#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/address.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/status.h"
#include "head/providers/plan.h"

namespace covey::head {

struct DaemonOptions {
  Address listen;

  // Holds head.db and experiments/.
  fs::path state_dir;

  // It may be a join string, whose pin counts for nothing here.
  std::string token;

  // Whether it keeps keys and a join string in `state_dir`. Without, only loopback reaches it.
  bool has_keys = false;

  // The user's own, in place of those that it makes. Both or neither.
  fs::path tls_certificate;
  fs::path tls_key;

  // A node that is silent for this long is lost.
  Duration node_timeout = std::chrono::seconds(10);

  // Only with `has_keys`. The nodes that it asks for run on when the head is destroyed.
  std::optional<AutoscalerPlan> autoscaler;

  // A private head has no head.db, so it starts empty and runs beside any others. It expects one
  // worker: once that has joined, what does not fit fails at once. When it is destroyed, its
  // experiments are stopped, so destroy it before its worker.
  bool is_private = false;
};

// A running head. Create, use and destroy it on one loop, after StartGrpc; it works whenever that
// loop's other fibers wait.
class Daemon {
 public:
  // Takes up the experiments that were running when the last head on `state_dir` ended.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);

  // Closes every connection and syncs. Trials run on, for the next head to adopt.
  virtual ~Daemon() = default;

  // The port that it listens on.
  virtual int port() const = 0;
};

}  // namespace covey::head
