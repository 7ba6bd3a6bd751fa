#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/file.h"
#include "common/resources.h"
#include "common/status.h"

namespace covey::client {

struct ClusterChoice {
  // "" for COVEY_ADDRESS, else the standing head of COVEY_HOME, else a private cluster; "auto" for
  // the same, but with the latest private cluster in place of a new one; "local" for a new private
  // one; or a head's address.
  std::string address;

  // For a new private cluster: amounts that replace or add to what the machine has, and the size of
  // its object store, or 0. It is an error to give them for a cluster that is running.
  ResourceMap resources;
  int64_t store_bytes = 0;

  // The covey program.
  std::string program;
};

// A driver's way into a cluster: a worker on its host. If there is none, it is a child process that
// lasts as long as this does, or until this process ends in any way: a private cluster, or a worker
// that offers nothing.
class ClusterAccess {
 public:
  // Blocks. UNAVAILABLE if there is no such cluster, and INVALID_ARGUMENT for a bad choice.
  static absl::StatusOr<std::unique_ptr<ClusterAccess>> Open(const ClusterChoice& choice);

  // Ends the child, if there is one, and waits until it has gone.
  virtual ~ClusterAccess() = default;

  // Connected to the worker. Call once.
  virtual Fd TakeSocket() = 0;

  // The head's.
  virtual const std::string& address() const = 0;

  // It has one node, on this host, and will never have another.
  virtual bool is_private() const = 0;

  // For the child's side of a fork: closes the descriptors, and has the destructor do nothing. It
  // is async-signal-safe.
  virtual void Abandon() = 0;
};

}  // namespace covey::client
