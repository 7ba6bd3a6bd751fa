// Carries out what the autoscaler asks. head/autoscale/provider.h has the rules.

#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "common/status.h"
#include "head/autoscale/provider.h"
#include "head/providers/plan.h"

namespace covey::head {

// What a worker needs to join.
struct Invitation {
  std::string address;
  std::string join_string;
};

// Each call blocks, for a bounded time, and any number of threads may call at once. A provider
// keeps nothing in memory that the next head would need.
class Provider {
 public:
  // Fails if what the plan's provider needs is missing here.
  static absl::StatusOr<std::unique_ptr<Provider>> Open(const AutoscalerPlan& plan);

  virtual ~Provider() = default;

  // Returns the launch's handle.
  virtual absl::StatusOr<std::string> Start(const LaunchKey& launch,
                                            const Invitation& invitation) = 0;
  virtual absl::Status Stop(const LaunchKey& launch, const Invitation& invitation) = 0;

  // Only if the plan has a survey_interval.
  virtual absl::StatusOr<Survey> Look(const std::vector<LaunchKey>& launches,
                                      const Invitation& invitation) = 0;

  // How many starts, and how many stops, it is sensible to run at once.
  virtual size_t most_calls() const = 0;

  // Makes the calls that are running, and all later ones, fail at once.
  void Abandon() { abandoned_ = true; }

 protected:
  const std::atomic<bool>& abandoned() const { return abandoned_; }

 private:
  std::atomic<bool> abandoned_ = false;
};

}  // namespace covey::head
