#pragma once

#include <optional>
#include <string>

#include "common/clock.h"
#include "covey/v1/deployment.pb.h"
#include "head/serve/traffic.h"

namespace covey::head {

// How many replicas one deployment should have, by its traffic.
class Autoscaler {
 public:
  struct Decision {
    int replicas = 0;

    // "scaled from 2 to 5 replicas for 9.6 requests at once, with a target of 2 for each".
    std::string why;
  };

  // Call at each report, and a few times a second. Nothing if `present`, the last goal, is to stay.
  // `options` have their defaults filled in.
  std::optional<Decision> Decide(const v1::Autoscaling& options, const Traffic& traffic,
                                 int present, Instant now);
};

}  // namespace covey::head
