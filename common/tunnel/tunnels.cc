#include "common/tunnel/tunnels.h"

#include <utility>
#include <vector>

namespace covey {
namespace {

constexpr Duration kLongestStall = std::chrono::seconds(10);
constexpr size_t kFlowBytes = 64 << 10;

// One direction of a tunnel.
class Flow {
 public:
  Flow(Stream& from, Stream& to) : from_(from), to_(to) {}

  // Whether anything came of it.
  bool Advance() {
    if (ended_) return false;
    if (unsent_.empty()) {
      const std::optional<size_t> read = from_.Read(absl::MakeSpan(buffer_));
      if (!read) return End();
      unsent_ = {buffer_.data(), *read};
      if (unsent_.empty()) return false;
    }
    const std::optional<size_t> written = to_.Write(unsent_);
    if (!written) return End();
    unsent_.remove_prefix(*written);
    return *written > 0;
  }

  bool ended() const { return ended_; }
  bool is_idle() const { return !ended_ && unsent_.empty(); }

 private:
  bool End() {
    to_.EndOutput();
    return ended_ = true;
  }

  Stream& from_;
  Stream& to_;
  std::vector<char> buffer_ = std::vector<char>(kFlowBytes);
  absl::string_view unsent_;
  bool ended_ = false;
};

}  // namespace

Tunnels::~Tunnels() {
  closing_ = true;
  for (Event* wait : waits_) wait->Notify();
}

void Tunnels::Join(Stream one, Stream other) {
  ++open_;
  fibers_.Spawn([this, one = std::move(one), other = std::move(other)]() mutable {
    Carry(one, other);
    --open_;
  });
}

void Tunnels::Carry(Stream& one, Stream& other) {
  Event changed;
  const FdWatch watch_one(one.fd(), changed);
  const FdWatch watch_other(other.fd(), changed);
  waits_.insert(&changed);
  Flow there(one, other);
  Flow back(other, one);
  Instant moved_at = Clock::now();
  while (!closing_ && !(there.ended() && back.ended())) {
    const bool went = there.Advance();
    if (back.Advance() || went) {
      moved_at = Clock::now();
      Yield();
    } else if (there.is_idle() && back.is_idle()) {
      changed.Wait();
      moved_at = Clock::now();
    } else if (!changed.Wait(moved_at + kLongestStall)) {
      break;
    }
  }
  waits_.erase(&changed);
}

}  // namespace covey
