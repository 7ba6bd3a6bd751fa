#include "common/reliable_stream.h"

namespace covey {
namespace {

// The most that a heartbeat or an acknowledgement can find ahead of it on the link.
constexpr size_t kWindowBytes = 4 << 20;

// The other end takes up to one tick to acknowledge.
constexpr int kTicksBeforeResending = 3;

}  // namespace

void ReliableStream::Push(std::string payload) {
  bytes_ += payload.size();
  payloads_.push_back(std::move(payload));
}

bool ReliableStream::Accept(const internal::Parcel& parcel) {
  if (parcel.epoch() != epoch_) return false;
  for (; acknowledged_ < parcel.acknowledged() && !payloads_.empty(); ++acknowledged_) {
    bytes_ -= payloads_.front().size();
    if (sent_ > 0) {
      --sent_;
      bytes_in_flight_ -= payloads_.front().size();
    }
    payloads_.pop_front();
    silent_ticks_ = 0;
  }
  if (parcel.sequence() == 0) return false;
  if (parcel.sequence() != received_ + 1) {
    acknowledge_now_ = true;
    return false;
  }
  ++received_;
  bytes_to_acknowledge_ += parcel.payload().size() + 1;
  acknowledge_now_ |= bytes_to_acknowledge_ > kWindowBytes / 4;
  return true;
}

bool ReliableStream::CanSend() const {
  return sent_ < payloads_.size() && bytes_in_flight_ < kWindowBytes;
}

void ReliableStream::TakeParcels(Parcels& parcels) {
  while (HasParcels()) {
    internal::Parcel& parcel = *parcels.Add();
    parcel.set_epoch(epoch_);
    parcel.set_acknowledged(received_);
    acknowledge_now_ = false;
    bytes_to_acknowledge_ = 0;
    if (!CanSend()) return;
    parcel.set_payload(payloads_[sent_]);
    parcel.set_sequence(acknowledged_ + ++sent_);
    bytes_in_flight_ += parcel.payload().size();
  }
}

void ReliableStream::Rewind() {
  sent_ = 0;
  bytes_in_flight_ = 0;
}

void ReliableStream::Tick() {
  acknowledge_now_ |= bytes_to_acknowledge_ > 0;
  if (!payloads_.empty() && ++silent_ticks_ % kTicksBeforeResending == 0) Rewind();
}

}  // namespace covey
