// Options, meant for designated initialisers. Include <covey/covey.h> rather than this.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <absl/time/time.h>

namespace covey::inline sdk {

// By name: "CPU", "GPU", "memory" (in bytes), and resources of your own.
using Amounts = std::map<std::string, double>;

// For a number of retries or restarts.
inline constexpr int kUnlimited = -1;

struct InitOptions {
  // A head's address; "local" for a new private cluster; or "auto" for a cluster that is running on
  // this host. Default: $COVEY_ADDRESS, else this host's standing head, else a private cluster.
  std::string address = {};

  // These four size a new private cluster, and are an error for any other. Default: what the
  // machine has, and 30% of its memory for objects.
  std::optional<double> cpus = {};
  std::optional<int> gpus = {};
  Amounts resources = {};
  int64_t object_store_memory = 0;

  // Where the names of actors live. Default: a namespace of this job's own.
  std::string name_space = {};

  // Show here what tasks and actors print.
  bool forward_output = true;

  // How long work that fits no node of a standing cluster waits for one. Default: 5 minutes.
  std::optional<absl::Duration> placement_timeout = {};
};

struct TaskOptions {
  // What it holds while it runs. A fraction of a GPU is a share of one device.
  double cpus = 1;
  double gpus = 0;
  int64_t memory = 0;
  Amounts resources = {};

  // How often it runs again after its process or its node has died.
  int max_retries = 3;

  // Also after it has thrown, or returned an error.
  bool retry_errors = false;

  // For output and errors. Default: the function's.
  std::string name = {};
};

struct ActorOptions {
  // What it holds for life. It holds no CPU by default, but one if it asks for a GPU or a resource
  // of your own.
  std::optional<double> cpus = {};
  double gpus = 0;
  int64_t memory = 0;
  Amounts resources = {};

  // For FindActor. The default namespace is the job's.
  std::string name = {};
  std::string name_space = {};

  // It outlives its creator and its handles, until it is killed.
  bool detached = false;

  // If the name is taken, return that actor.
  bool get_if_exists = false;

  // How often it is constructed again after its process or its node has died, and how often a call
  // that was cut short by that is sent again.
  int max_restarts = 0;
  int max_call_retries = 0;

  // Above 1, this many calls take turns on one thread, each with 256 KiB of stack. A call lets the
  // others run only while it waits in a function of Covey's. At most 20,000.
  int max_concurrency = 1;
};

struct KillOptions {
  // It starts again, if it has a restart left.
  bool may_restart = false;
};

struct CancelOptions {
  // Kill the task's process if it has started.
  bool force = false;

  // Also cancel the calls that it has made.
  bool recursive = true;
};

}  // namespace covey::inline sdk
