#include "head/serve/traffic.h"

#include <algorithm>
#include <cmath>

#include "common/latency.h"

namespace covey::head {
namespace {

constexpr Duration kLatencyPeriod = std::chrono::minutes(1);
constexpr Duration kLatencySlice = std::chrono::seconds(2);

// Over two years.
constexpr int kLastLatencyBucket = 46 * kLatencyBucketsInAnOctave;

// For how long after a report its requests are taken to have stayed.
constexpr Duration kLongestEstimate = 4 * Traffic::kReportInterval;

// A number from a worker, cut to what can be added up safely.
int64_t Credible(int64_t count) { return std::clamp<int64_t>(count, 0, int64_t{1} << 32); }

// Returns how many it added.
int64_t AddCounts(const v1::RequestCounts& more, v1::RequestCounts& sum) {
  int64_t added = 0;
  const auto plus = [&](int64_t before, int64_t count) {
    added += Credible(count);
    return before + Credible(count);
  };
  sum.set_answered(plus(sum.answered(), more.answered()));
  sum.set_failed(plus(sum.failed(), more.failed()));
  sum.set_refused(plus(sum.refused(), more.refused()));
  sum.set_expired(plus(sum.expired(), more.expired()));
  sum.set_cancelled(plus(sum.cancelled(), more.cancelled()));
  return added;
}

// `counts` is not empty, and adds up to `total`.
double PercentileMillis(const std::map<int, int64_t>& counts, int64_t total, int percent) {
  int64_t below = 0;
  for (const auto& [bucket, count] : counts) {
    below += count;
    if (below * 100 >= total * percent) return LatencyMillis(bucket);
  }
  return LatencyMillis(counts.rbegin()->first);
}

}  // namespace

void Traffic::OnLoad(NodeId node, const internal::ServingNews::Load& load, Instant now) {
  std::erase_if(backlogs_, [&](const auto& entry) {
    return entry.first == node || now - entry.second.reported >= kLongestSilence;
  });
  const Backlog backlog = {Credible(load.queued()), Credible(load.ongoing()), now};
  const bool has_requests = backlog.queued + backlog.ongoing > 0;
  if (has_requests) backlogs_.emplace(node, backlog);

  const bool took_time = std::isfinite(load.request_seconds()) && load.request_seconds() > 0;
  if (took_time) request_seconds_ += load.request_seconds();
  const int64_t ended = AddCounts(load.counts(), counts_);
  if (has_requests || took_time || ended > 0) last_request_ = now;
  AddLatencies(load, now);
}

void Traffic::AddLatencies(const internal::ServingNews::Load& load, Instant now) {
  while (!slices_.empty() && now - slices_.front().start > kLatencyPeriod) slices_.pop_front();
  for (const auto& [bucket, count] : load.latencies()) {
    if (count <= 0) continue;
    if (slices_.empty() || now - slices_.back().start >= kLatencySlice) slices_.push_back({now});
    slices_.back().counts[std::clamp(bucket, 0, kLastLatencyBucket)] += Credible(count);
  }
}

void Traffic::Forget(NodeId node) { backlogs_.erase(node); }

int64_t Traffic::Unfinished(Instant now) const {
  const Backlog total = Total(now);
  return total.queued + total.ongoing;
}

Traffic::Backlog Traffic::Total(Instant now) const {
  Backlog total;
  for (const auto& [node, backlog] : backlogs_) {
    if (now - backlog.reported >= kLongestSilence) continue;
    total.queued += backlog.queued;
    total.ongoing += backlog.ongoing;
  }
  return total;
}

double Traffic::RequestSeconds(Instant now) const {
  double seconds = request_seconds_;
  for (const auto& [node, backlog] : backlogs_) {
    const std::chrono::duration<double> since = std::min(now - backlog.reported, kLongestEstimate);
    seconds += (backlog.queued + backlog.ongoing) * since.count();
  }
  return seconds;
}

void Traffic::Describe(Instant now, v1::DeploymentStatus& status) const {
  const Backlog backlog = Total(now);
  status.set_queued(backlog.queued);
  status.set_ongoing(backlog.ongoing);
  *status.mutable_counts() = counts_;

  std::map<int, int64_t> counts;
  int64_t total = 0;
  for (const Slice& slice : slices_) {
    if (now - slice.start > kLatencyPeriod) continue;
    for (const auto& [bucket, count] : slice.counts) {
      counts[bucket] += count;
      total += count;
    }
  }
  status.clear_latency();
  if (total == 0) return;
  v1::DeploymentStatus::Latency& latency = *status.mutable_latency();
  latency.set_p50_ms(PercentileMillis(counts, total, 50));
  latency.set_p90_ms(PercentileMillis(counts, total, 90));
  latency.set_p99_ms(PercentileMillis(counts, total, 99));
}

}  // namespace covey::head
