// What an autoscaler file says. cli/files/autoscaler.h reads and checks it.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/address.h"
#include "common/clock.h"
#include "common/resources.h"
#include "head/autoscale/provider.h"
#include "head/providers/node_command.h"

namespace covey::head {

inline constexpr absl::string_view kSlurmProvider = "slurm";
inline constexpr absl::string_view kCommandsProvider = "commands";

// How to get a node of one type.
struct Recipe {
  Resources resources;

  // Lines for the shell that then starts the worker.
  std::string setup;

  // The start of the worker's command line, as shell text. Empty for the provider's default.
  std::string worker;

  // How long the node lasts, and how long before its end it drains.
  std::optional<Duration> time_limit;
  std::optional<Duration> drain_time;

  // For Slurm.
  std::string partition;
  std::string account;
  std::vector<std::string> sbatch_options;

  // For commands. If there are hosts, there is one for each index.
  NodeCommand start;
  NodeCommand stop;
  std::vector<std::string> hosts;
};

struct AutoscalerPlan {
  AutoscalerSettings settings;

  // One for each type, by its name.
  std::map<std::string, Recipe> recipes;

  // Where workers find the head, if that is not where it listens. Port 0 is the head's own.
  std::optional<Address> head_address;

  Duration head_timeout = std::chrono::minutes(15);

  // For Slurm: a folder that the head and the nodes share. Empty for the default.
  std::string shared_folder;

  // Where workers find a head that listens at `listen`.
  Address AddressFor(const Address& listen) const;
};

}  // namespace covey::head
