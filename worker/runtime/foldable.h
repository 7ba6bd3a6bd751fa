#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "common/check.h"

namespace covey::worker {

// A message that can be kept as its bytes, which for a small one take a fifth of the room. Any use
// unfolds it, so nothing depends on which form it is in.
template <typename Message>
class Foldable {
 public:
  explicit Foldable(Message message) : open_(std::make_unique<Message>(std::move(message))) {}

  // References to the message end here.
  void Fold() {
    if (!open_) return;
    size_ = open_->ByteSizeLong();
    bytes_ = std::make_unique_for_overwrite<Bytes>(size_);
    open_->SerializeWithCachedSizesToArray(bytes_.get());
    open_.reset();
  }

  const Message& operator*() const { return Open(); }
  const Message* operator->() const { return &Open(); }
  Message& operator*() { return Open(); }
  Message* operator->() { return &Open(); }

 private:
  using Bytes = uint8_t[];

  Message& Open() const {
    if (!open_) [[unlikely]] {
      open_ = std::make_unique<Message>();
      COVEY_CHECK(open_->ParseFromArray(bytes_.get(), size_));
      bytes_.reset();
    }
    return *open_;
  }

  mutable std::unique_ptr<Message> open_;
  mutable std::unique_ptr<Bytes> bytes_;
  uint32_t size_ = 0;
};

}  // namespace covey::worker
