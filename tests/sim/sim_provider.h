#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tests/sim/sim_cluster.h"

namespace covey::sim {

// Gives a cluster an autoscaler, and stands for a batch system or a cloud. It crashes if the head
// breaks the contract of provider.h, or exceeds a bound of its settings.
class SimProvider {
 public:
  // Restarts the head with `settings`. `cluster` must outlive this.
  SimProvider(SimCluster& cluster, const head::AutoscalerSettings& settings);

  // Restarts the head with other ones.
  void Reconfigure(const head::AutoscalerSettings& settings);

  // What becomes of one launch.
  struct Fate {
    Duration call_time = 100ms;
    Duration queue_time{};
    Duration boot_time = 3s;

    // The start fails with this. The job is made all the same if `is_made`.
    std::string error;
    bool is_made = true;

    // It ends as it boots, with this to be seen.
    std::string death;

    // In place of what its type has.
    std::optional<Amounts> resources;
  };
  std::function<Fate(const head::LaunchKey&)> fate = [](const head::LaunchKey&) { return Fate(); };

  // Stops and surveys fail with this, unless it is empty.
  std::string outage;

  struct Job {
    head::LaunchKey key;
    head::Sighting::State state = head::Sighting::State::kWaiting;
    std::string reason;
    std::optional<int> node;
  };

  // Those that have not been stopped, by name.
  const std::map<std::string, Job>& jobs() const { return jobs_; }
  int Count(const std::string& type) const;

  // Every start, in order.
  const std::vector<std::pair<Instant, head::LaunchKey>>& starts() const { return starts_; }

 private:
  void Start(const head::LaunchKey& key);
  void Boot(const std::string& name, const Fate& chosen);
  void Stop(const head::LaunchKey& key);
  void Survey(const std::vector<head::LaunchKey>& keys);

  SimCluster& cluster_;
  head::AutoscalerSettings settings_;
  std::map<std::string, Job> jobs_;
  std::vector<std::pair<Instant, head::LaunchKey>> starts_;
};

head::NodeType TypeOf(const std::string& name, const Amounts& resources, int max, int min = 0);

}  // namespace covey::sim
