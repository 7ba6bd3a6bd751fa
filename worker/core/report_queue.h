#pragma once

#include <cstdint>
#include <deque>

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

  // Queues the draft, unless it is empty.
  void Seal();

  bool HasUnsent() const { return sent_ < sealed_.size(); }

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
  std::deque<Sealed> sealed_;
  size_t sent_ = 0;
  uint64_t next_sequence_ = 0;
  size_t bytes_ = 0;
  size_t bytes_in_flight_ = 0;
  bool waited_an_interval_ = false;
};

}  // namespace covey::worker
