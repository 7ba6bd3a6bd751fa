#include "worker/core/report_queue.h"

#include "common/check.h"

namespace covey::worker {

bool ReportQueue::DraftIsLarge() const {
  return draft_.log().size() >= 128 * 1024 || draft_.metrics_size() >= 1024;
}

void ReportQueue::Seal() {
  if (draft_.log().empty() && draft_.metrics().empty() && !draft_.has_exit()) return;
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
