#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include <google/protobuf/repeated_ptr_field.h>

#include "covey/internal/parcel.pb.h"

namespace covey {

// One end of a stream that delivers each payload once and in order, over links that may lose,
// repeat or reorder parcels, or break and be replaced. It does no I/O. Not thread-safe.
//
// Acknowledgements ride on parcels that go the other way, or else wait for a tick, so a call and
// its result are two messages and not four.
class ReliableStream {
 public:
  using Parcels = google::protobuf::RepeatedPtrField<internal::Parcel>;

  // Both ends must have the same epoch.
  explicit ReliableStream(uint64_t epoch = 0) : epoch_(epoch) {}

  uint64_t epoch() const { return epoch_; }

  void Push(std::string payload);

  // Whether the parcel has the next payload, which the caller must then act on.
  bool Accept(const internal::Parcel& parcel);

  // Adds what there is to send, as far as the bound on unacknowledged bytes allows.
  void TakeParcels(Parcels& parcels);
  bool HasParcels() const { return CanSend() || acknowledge_now_; }

  // Makes all that is not acknowledged unsent again. Call it when the link has been replaced.
  void Rewind();

  // Has the next TakeParcels give a parcel, if only to show the epoch.
  void Acknowledge() { acknowledge_now_ = true; }

  // Call about once a second, no faster at this end than at the other. Rewinds a stream that is
  // stuck.
  void Tick();

  // Ticks in a row at which something was waiting for an acknowledgement, with none between them.
  int silent_ticks() const { return silent_ticks_; }

  // Of the payloads that are not acknowledged.
  size_t bytes() const { return bytes_; }

 private:
  bool CanSend() const;

  uint64_t epoch_;

  // The first has the sequence number `acknowledged_ + 1`.
  std::deque<std::string> payloads_;
  uint64_t acknowledged_ = 0;
  size_t sent_ = 0;
  size_t bytes_ = 0;
  size_t bytes_in_flight_ = 0;
  int silent_ticks_ = 0;

  uint64_t received_ = 0;
  size_t bytes_to_acknowledge_ = 0;
  bool acknowledge_now_ = false;
};

}  // namespace covey
