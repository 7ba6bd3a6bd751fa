#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "common/ids.h"
#include "covey/internal/link.pb.h"

namespace covey::worker {

// The reports of one lease, from when they are written until the head acknowledges them.
class ReportQueue {
 public:
  explicit ReportQueue(LeaseId lease) : lease_(lease) {}

  // The report that is being written. It cannot be sent before Seal.
  internal::LeaseReport& draft() { return draft_; }
  bool DraftIsLarge() const;

  // Moves `report` into the draft. One with an `upload` is sealed instead, and is held back, with
  // all that follows it, until Release.
  void Add(v1::Report& report);

  // What of a held report is sent.
  enum class Remains { kAll, kMetrics, kNothing };

  // Does nothing unless a report is held for that upload.
  void Release(int upload, Remains remains);

  // The uploads for which reports are held, in order.
  std::vector<int> HeldFor() const;
  bool IsHeldFor(int upload) const { return held_.contains(upload); }
  size_t held() const { return held_.size(); }

  // Queues the draft, unless it is empty.
  void Seal();

  // Whether a report may be sent now.
  bool HasUnsent() const;

  // Adds the next unsent report to `message`.
  void SendNext(internal::WorkerMessage& message);

  // Forgets the reports before `next_sequence`.
  void Acknowledge(uint64_t next_sequence);

  // Makes all that is not acknowledged unsent again.
  void Rewind();

  // Call at each heartbeat. Rewinds if nothing has been acknowledged for a whole interval.
  void RewindIfStuck();

  bool empty() const { return sealed_.empty(); }

  // Of the sealed reports, and of those of them that are sent.
  size_t bytes() const { return bytes_; }
  size_t bytes_in_flight() const { return bytes_in_flight_; }

 private:
  // Kept as bytes, which take a tenth of the memory that many small metrics take as messages.
  struct Sealed {
    uint64_t sequence;
    std::string bytes;
  };

  LeaseId lease_;
  internal::LeaseReport draft_;
  size_t draft_metric_bytes_ = 0;
  std::deque<Sealed> sealed_;

  // The sequence of each held report, by its upload. Both rise together.
  std::map<int, uint64_t> held_;

  size_t sent_ = 0;
  uint64_t next_sequence_ = 0;
  size_t bytes_ = 0;
  size_t bytes_in_flight_ = 0;
  bool waited_an_interval_ = false;
};

}  // namespace covey::worker
