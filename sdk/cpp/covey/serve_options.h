// Serving's options, meant for designated initialisers. Include <covey/serve.h> rather than this.
//
// docs/serve.md and proto/covey/v1/deployment.proto say more of what they mean.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <absl/time/time.h>

#include "covey/options.h"

namespace covey::inline sdk::serve {

// The goal is the requests that are queued or running, divided by `target_ongoing_requests`.
struct Autoscaling {
  // Defaults: 1, 1, and the first of these. With a minimum of 0, the first request starts one.
  std::optional<int> min_replicas = {};
  std::optional<int> max_replicas = {};
  std::optional<int> initial_replicas = {};

  // Default: 2.
  std::optional<double> target_ongoing_requests = {};

  // Defaults: 30 s, 10 min, the same, and 30 s.
  std::optional<absl::Duration> upscale_delay = {};
  std::optional<absl::Duration> downscale_delay = {};
  std::optional<absl::Duration> downscale_to_zero_delay = {};
  std::optional<absl::Duration> look_back_period = {};

  // The share of the way to the goal that one step goes. Defaults: 1.
  std::optional<double> upscaling_factor = {};
  std::optional<double> downscaling_factor = {};
};

struct Options {
  // For Find and Delete, in the whole cluster. Default: the class's.
  std::string name = {};

  // HandleHttp gets the requests to this path and those below it, such as "/". Default: none.
  std::string route_prefix = {};

  // One or the other. Default: one replica.
  std::optional<int> replicas = {};
  std::optional<Autoscaling> autoscaling = {};

  // What each replica holds.
  double cpus = 1;
  double gpus = 0;
  int64_t memory = 0;
  Amounts resources = {};

  // As in ActorOptions: above 1, this many handlers take turns on one thread.
  int max_concurrency = 1;

  // How many requests a replica has at once, counting those that wait for a turn. Default: 5, or
  // `max_concurrency` if that is more.
  std::optional<int> max_ongoing_requests = {};

  // How many more wait at each worker. Default: 10,000.
  std::optional<int> max_queued_requests = {};

  // A request expires after this, and a replica in which one handler has itself run for so long is
  // replaced. Default: that of HttpOptions.
  std::optional<absl::Duration> request_timeout = {};

  // JSON for Reconfigure. A change restarts nothing.
  std::string user_config = {};

  // Replicas are kept for as long as this stays the same. Without one, they are kept for as long as
  // the program, its command line and the constructor's arguments do.
  std::string version = {};

  // Defaults: 10 s and 30 s.
  std::optional<absl::Duration> health_check_period = {};
  std::optional<absl::Duration> health_check_timeout = {};

  // How long a replica that is to go may take to finish its requests. Default: 20 s.
  std::optional<absl::Duration> graceful_shutdown_timeout = {};

  // Deploy fails after this many failed starts, or three for each replica if fewer. Default: 20.
  std::optional<int> max_constructor_retry_count = {};
};

struct HttpOptions {
  enum class Location { kEveryNode, kOneNode, kDisabled };

  // Defaults: 127.0.0.1 and 8000. With port 0 each worker picks a free one, which Status gives.
  std::string host = {};
  std::optional<int> port = {};
  Location location = Location::kEveryNode;

  // A request that has no answer by then gets 408. Default: none.
  std::optional<absl::Duration> request_timeout = {};

  // How long a connection may lie idle, and how long a client may take over a header or each 64 KiB
  // of a body. Defaults: 90 s and 30 s.
  std::optional<absl::Duration> keep_alive_timeout = {};
  std::optional<absl::Duration> slow_client_timeout = {};

  // Defaults: 64 KiB and 100 MiB.
  std::optional<int64_t> max_header_bytes = {};
  std::optional<int64_t> max_body_bytes = {};
};

}  // namespace covey::inline sdk::serve
