#pragma once

#include <deque>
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

 private:
  // Traffic::RequestSeconds at one time.
  struct Reading {
    Instant time;
    double request_seconds = 0;
  };

  // The traffic has called for more replicas than `from`, or for fewer, at every look since a time.
  struct Trend {
    int from = 0;
    bool is_up = false;
    Instant since;
  };

  // Requests at once, over `period` or, if that is shorter, since the first of them. So neither a
  // new deployment nor one that wakes is held back by the quiet before.
  double Average(const Traffic& traffic, Duration period, Instant now);

  // Whether this trend has lasted for `delay`.
  bool HasLasted(int from, bool is_up, Duration delay, Instant now);

  // Oldest first, and about a hundred at most. Empty until the first request.
  std::deque<Reading> readings_;

  // What had been spent before that request, and when the last one before it was reported.
  double earlier_seconds_ = 0;
  std::optional<Instant> earlier_request_;

  std::optional<Trend> trend_;
};

}  // namespace covey::head
