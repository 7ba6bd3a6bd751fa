// What the autoscaler is told to do, what it asks of whoever provides nodes, and the answers.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/resources.h"

namespace covey::head {

struct NodeType {
  std::string name;

  // What one node offers at least. One that lacks any of it counts as a failed launch, but for
  // memory, of which a tenth may be missing.
  Resources resources;

  int min = 0;
  int max = 0;

  // From the start of its worker until that drains.
  std::optional<Duration> time_limit;

  // How many hosts there are to choose from, if there is a list of them.
  int hosts = 0;
};

// Whoever makes these checks them: the types have different names, 0 <= min <= max, and the sum of
// the `min` is at most `max_nodes`.
struct AutoscalerSettings {
  // "slurm" or "commands". The launches that an earlier head made with another are left alone.
  std::string provider;

  // Of types that suit equally well, the first is taken.
  std::vector<NodeType> types;

  // Of all types together.
  std::optional<int> max_nodes;

  Duration idle_timeout = std::chrono::minutes(5);

  // How long a worker may take to join. Time for which a survey has it kWaiting does not count.
  Duration launch_timeout = std::chrono::minutes(10);

  // Between surveys, which are made only while some worker has yet to join. Nothing if the provider
  // cannot make them.
  std::optional<Duration> survey_interval;
};

// One node that is asked for. Its one worker must give `name` as NodeInfo.launch.
struct LaunchKey {
  // Such as "covey-3fa94c1e07b2-7": lower-case letters, digits and hyphens. No other launch of this
  // cluster or another has it.
  std::string name;

  // For a launch of an earlier head, perhaps one that the settings no longer have.
  std::string type;

  // From 0 to below the type's `hosts` or else its max, and that of no other launch of the type
  // until this one has been stopped. One with which a launch has failed is the last to be used.
  int index = 0;

  // The provider's own name for it. Empty if it has given none, or if a head ended before it had
  // stored that: then the launch is to be found by `name`.
  std::string handle;

  bool operator==(const LaunchKey&) const = default;
};

// The shell answers each call exactly once, and so must bound the time that one takes. Calls may
// run at the same time, but a launch is never started or stopped while it is being started or
// stopped, and there is one survey at a time.
struct ProviderCalls {
  // Never repeated for a launch. See Core::OnStarted.
  std::vector<LaunchKey> starts;

  // Repeated until one succeeds. To stop what has ended, or was never started, is a success.
  std::vector<LaunchKey> stops;

  // All in one call, if there are any.
  std::vector<LaunchKey> survey;
};

// What has become of one launch.
struct Sighting {
  enum class State { kWaiting, kRunning, kGone };

  State state = State::kGone;

  // Set if the provider has one.
  std::string handle;

  // A whole clause, shown as it is: "Slurm job 812 is pending (Priority)", "Slurm job 812 failed
  // with exit code 127: covey: not found".
  std::string reason;
};

// By the launches' names. One that is left out is gone.
using Survey = std::map<std::string, Sighting>;

}  // namespace covey::head
