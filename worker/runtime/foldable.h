#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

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
    bytes_.resize(open_->ByteSizeLong());
    open_->SerializeWithCachedSizesToArray(bytes_.data());
    open_.reset();
  }

  const Message& operator*() const { return Open(); }
  const Message* operator->() const { return &Open(); }
  Message& operator*() { return Open(); }
  Message* operator->() { return &Open(); }

 private:
  Message& Open() const {
    if (!open_) [[unlikely]] {
      open_ = std::make_unique<Message>();
      COVEY_CHECK(open_->ParseFromArray(bytes_.data(), bytes_.size()));
      bytes_ = std::vector<uint8_t>();
    }
    return *open_;
  }

  mutable std::unique_ptr<Message> open_;
  mutable std::vector<uint8_t> bytes_;
};

}  // namespace covey::worker
