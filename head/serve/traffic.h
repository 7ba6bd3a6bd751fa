#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "common/clock.h"
#include "common/ids.h"
#include "covey/internal/serving.pb.h"

namespace covey::head {

// One deployment's requests, from its workers' reports. Its memory is bounded.
class Traffic {
 public:
  // How often a worker reports while it has requests.
  static constexpr Duration kReportInterval = std::chrono::milliseconds(250);

  // The requests of a worker that has said nothing for this long no longer count.
  static constexpr Duration kLongestSilence = std::chrono::seconds(5);

  void OnLoad(NodeId node, const internal::ServingNews::Load& load, Instant now);

  // The node is lost, or has begun a new session.
  void Forget(NodeId node);

  // Those that are queued or ongoing.
  int64_t Unfinished(Instant now) const;

  // The time that all requests together have ever spent queued or ongoing, with an estimate for
  // what is yet to be reported. It may fall a little when a report corrects that.
  double RequestSeconds(Instant now) const;

  // When a report last told of any request, be it one that was refused.
  std::optional<Instant> last_request() const { return last_request_; }

  // Fills in `queued`, `ongoing`, `latency` and `counts`.
  void Describe(Instant now, v1::DeploymentStatus& status) const;

 private:
  struct Backlog {
    int64_t queued = 0;
    int64_t ongoing = 0;
    Instant reported;
  };

  // The latencies that were reported in a few seconds, by bucket.
  struct Slice {
    Instant start;
    std::map<int, int64_t> counts;
  };

  // Over the workers that are not silent.
  Backlog Total(Instant now) const;

  void AddLatencies(const internal::ServingNews::Load& load, Instant now);

  // Only of workers that have requests.
  std::map<NodeId, Backlog> backlogs_;
  std::optional<Instant> last_request_;
  double request_seconds_ = 0;
  v1::RequestCounts counts_;

  // Oldest first.
  std::deque<Slice> slices_;
};

}  // namespace covey::head
