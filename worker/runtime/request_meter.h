#pragma once

#include <cstdint>

#include "common/clock.h"
#include "covey/internal/serving.pb.h"

namespace covey::worker {

// Counts one deployment's requests on this worker, from one report to the next.
class RequestMeter {
 public:
  // A request is present from when it joins the queue until no replica has it.
  void OnArrival(Instant now) { Change(1, now); }
  void OnDeparture(Instant now) { Change(-1, now); }

  // Its caller has been told how it ended: with `failure`, or with null well.
  void OnOutcome(const internal::Failure* failure, Duration latency);
  void OnRefusal();

  int64_t present() const { return present_; }

  // Whether the head has yet to hear of something, if only that the last request has gone.
  bool HasNews() const { return has_news_ || present_ > 0; }

  internal::ServingNews::Load TakeReport(int64_t queued, Instant now);

 private:
  void Change(int64_t by, Instant now);

  internal::ServingNews::Load report_;
  int64_t present_ = 0;
  Instant changed_;
  bool has_news_ = false;
};

}  // namespace covey::worker
