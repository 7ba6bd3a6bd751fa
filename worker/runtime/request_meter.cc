#include "worker/runtime/request_meter.h"

#include <utility>

#include "common/latency.h"

namespace covey::worker {

void RequestMeter::Change(int64_t by, Instant now) {
  const std::chrono::duration<double> span = now - std::exchange(changed_, now);
  report_.set_request_seconds(report_.request_seconds() +
                              static_cast<double>(present_) * span.count());
  present_ += by;
  has_news_ = true;
}

void RequestMeter::OnOutcome(const internal::Failure* failure, Duration latency) {
  has_news_ = true;
  v1::RequestCounts& counts = *report_.mutable_counts();
  if (failure && failure->kind() == internal::Failure::CANCELLED) {
    return counts.set_cancelled(counts.cancelled() + 1);
  }
  if (failure && failure->kind() == internal::Failure::EXPIRED) {
    return counts.set_expired(counts.expired() + 1);
  }
  failure ? counts.set_failed(counts.failed() + 1) : counts.set_answered(counts.answered() + 1);
  ++(*report_.mutable_latencies())[LatencyBucket(latency)];
}

void RequestMeter::OnRefusal() {
  has_news_ = true;
  report_.mutable_counts()->set_refused(report_.counts().refused() + 1);
}

internal::ServingNews::Load RequestMeter::TakeReport(int64_t queued, Instant now) {
  Change(0, now);
  has_news_ = false;
  report_.set_queued(queued);
  report_.set_ongoing(present_ - queued);
  return std::exchange(report_, {});
}

}  // namespace covey::worker
