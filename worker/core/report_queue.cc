#include "worker/core/report_queue.h"

#include <algorithm>

#include "common/check.h"

namespace covey::worker {

bool ReportQueue::DraftIsLarge() const {
  return draft_.log().size() + draft_metric_bytes_ >= 128 * 1024 || draft_.metrics_size() >= 1024;
}

void ReportQueue::Add(v1::Report& report) {
  const int upload = report.upload();
  if (upload != 0) {
    Seal();
    held_[upload] = next_sequence_;
  }
  draft_metric_bytes_ += report.ByteSizeLong();
  draft_.add_metrics()->Swap(&report);
  if (upload != 0) Seal();
}

void ReportQueue::Release(int upload, Remains remains) {
  const auto held = held_.extract(upload);
  if (!held || remains == Remains::kAll) return;
  std::string& bytes = sealed_[held.mapped() - sealed_.front().sequence].bytes;
  internal::LeaseReport report;
  COVEY_CHECK(report.ParseFromString(bytes));
  report.mutable_metrics(0)->clear_upload();
  // It is sent even so, since a gap in the sequence means lost output.
  if (remains == Remains::kNothing || report.metrics(0).only_checkpoint()) report.clear_metrics();
  bytes_ -= bytes.size();
  bytes = report.SerializeAsString();
  bytes_ += bytes.size();
}

std::vector<int> ReportQueue::HeldFor() const {
  std::vector<int> uploads;
  uploads.reserve(held_.size());
  for (const auto& [upload, sequence] : held_) uploads.push_back(upload);
  return uploads;
}

bool ReportQueue::HasUnsent() const {
  return sent_ < sealed_.size() &&
         (held_.empty() || sealed_[sent_].sequence < held_.begin()->second);
}

void ReportQueue::Seal() {
  if (draft_.log().empty() && draft_.metrics().empty() && !draft_.has_exit()) return;
  draft_metric_bytes_ = 0;
  draft_.set_lease(Raw(lease_));
  draft_.set_sequence(next_sequence_);
  sealed_.push_back({next_sequence_++, std::exchange(draft_, {}).SerializeAsString()});
  bytes_ += sealed_.back().bytes.size();
}

void ReportQueue::SendNext(internal::WorkerMessage& message) {
  internal::LeaseReport& report = *message.add_reports();
  COVEY_CHECK(report.ParseFromString(sealed_[sent_].bytes));
  report.set_oldest(sent_ == 0);
  bytes_in_flight_ += sealed_[sent_++].bytes.size();
}

void ReportQueue::Acknowledge(uint64_t next_sequence) {
  if (!held_.empty()) next_sequence = std::min(next_sequence, held_.begin()->second);
  for (; !sealed_.empty() && sealed_.front().sequence < next_sequence; sealed_.pop_front()) {
    bytes_ -= sealed_.front().bytes.size();
    if (sent_ > 0) {
      --sent_;
      bytes_in_flight_ -= sealed_.front().bytes.size();
    }
    waited_an_interval_ = false;
  }
}

void ReportQueue::Rewind() {
  sent_ = 0;
  bytes_in_flight_ = 0;
  waited_an_interval_ = false;
}

void ReportQueue::RewindIfStuck() {
  if (waited_an_interval_) {
    Rewind();
  } else {
    waited_an_interval_ = sent_ > 0;
  }
}

}  // namespace covey::worker
