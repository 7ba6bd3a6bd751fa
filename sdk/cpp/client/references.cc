#include "sdk/cpp/client/references.h"

#include <sys/timerfd.h>

namespace covey::client {
namespace {

// A busy process sends its releases with its next message, well before this.
constexpr int64_t kAlarmNanos = 2'000'000;

}  // namespace

ObjectId Ref::id() const { return state_ ? state_->id : ObjectId{}; }

Ref::State::~State() { owner->Forget(*this); }

Pin& Pin::operator=(Pin other) noexcept {
  std::swap(owner_, other.owner_);
  std::swap(blob_, other.blob_);
  std::swap(tether_, other.tether_);
  return *this;
}

Pin::~Pin() {
  if (owner_) owner_->Unpin(blob_);
}

std::unique_lock<std::mutex> References::LockIfOpen() {
  if (closed_) return {};
  std::unique_lock lock(mutex_);
  if (closed_) lock.unlock();
  return lock;
}

Ref References::Hold(ObjectId id) { return Hold(id, /*accepted=*/false); }

Ref References::Accept(ObjectId id) { return Hold(id, /*accepted=*/true); }

Ref References::Hold(ObjectId id, bool accepted) {
  const std::unique_lock lock = LockIfOpen();
  if (!lock) return Ref(std::make_shared<Ref::State>(shared_from_this(), id));
  return HoldLocked(id, accepted);
}

Ref References::HoldLocked(ObjectId id, bool accepted) {
  Entry& entry = entries_[id];
  if (accepted) entry.told = Told::kPerhaps;
  if (entry.told != Told::kYes) MarkChanged(id, entry);

  // A state whose destructor is waiting for the lock is replaced, and then leaves the entry alone.
  std::shared_ptr<Ref::State> state = entry.state ? entry.state->weak_from_this().lock() : nullptr;
  if (!state) state = std::make_shared<Ref::State>(shared_from_this(), id);
  entry.state = state.get();
  return Ref(std::move(state));
}

Ref References::Make(ObjectId id, internal::Value* value) {
  auto state = std::make_shared<Ref::State>(shared_from_this(), id);
  state->wanted.store(true, std::memory_order_relaxed);
  if (value) {
    state->value.Swap(value);
    state->ready.store(true, std::memory_order_relaxed);
  }
  if (const std::unique_lock lock = LockIfOpen()) {
    entries_.emplace(id, Entry{.state = state.get(), .told = Told::kYes});
  }
  return Ref(std::move(state));
}

void References::Forget(const Ref::State& state) {
  const std::unique_lock lock = LockIfOpen();
  if (!lock) return;
  const auto found = entries_.find(state.id);
  if (found == entries_.end() || found->second.state != &state) return;
  found->second.state = nullptr;
  MarkChanged(state.id, found->second);
  SetAlarm();
}

void References::Unpin(BlobId blob) {
  const std::unique_lock lock = LockIfOpen();
  if (!lock) return;
  unpins_.push_back(blob);
  has_changes_.store(true, std::memory_order_release);
  SetAlarm();
}

void References::MarkChanged(ObjectId id, Entry& entry) {
  if (std::exchange(entry.changed, true)) return;
  changed_.push_back(id);
  has_changes_.store(true, std::memory_order_release);
}

void References::SetAlarm() {
  if (std::exchange(alarm_is_set_, true)) return;
  const itimerspec soon = {.it_value = {.tv_nsec = kAlarmNanos}};
  timerfd_settime(alarm_.get(), 0, &soon, nullptr);
}

void References::OnAlarm() {
  const std::lock_guard lock(mutex_);
  alarm_is_set_ = false;
}

void References::TakeChanges(Changes& changes) {
  changes.holds.clear();
  changes.releases.clear();
  changes.unpins.clear();
  const std::unique_lock lock = LockIfOpen();
  if (!lock) return;
  for (const ObjectId id : changed_) {
    const auto found = entries_.find(id);
    Entry& entry = found->second;
    if (entry.state) {
      if (entry.told != Told::kYes) changes.holds.push_back(id);
      entry = {.state = entry.state, .told = Told::kYes};
    } else {
      if (entry.told != Told::kNo) changes.releases.push_back(id);
      entries_.erase(found);
    }
  }
  changed_.clear();
  changes.unpins.swap(unpins_);
  has_changes_.store(false, std::memory_order_release);
}

void References::OnReady(google::protobuf::RepeatedPtrField<internal::ToProcess::Ready>& ready,
                         Errands& errands) {
  const std::unique_lock lock = LockIfOpen();
  if (!lock) return;
  for (int i = 0; i < ready.size(); ++i) {
    internal::ToProcess::Ready& object = ready[i];
    const auto found = entries_.find(ObjectId::Of(object.id()));
    Ref::State* const state = found == entries_.end() ? nullptr : found->second.state;
    if (!state || state->ready) continue;
    state->value.Swap(object.mutable_value());
    if (state->value.form() == internal::Value::STREAM_LINK) {
      HoldAhead(*state, absl::MakeConstSpan(ready.data(), ready.size()).subspan(i + 1));
    }
    state->ready.store(true, std::memory_order_release);

    for (const WatchLink* link = state->watchers; link; link = link->next) {
      Watch& watch = *link->watch;
      if (watch.missing_ == 0) continue;
      if (--watch.missing_ == 0) watch.waiter_.Wake(errands);
    }
    if (callbacks_.empty()) continue;
    if (auto callbacks = callbacks_.extract(state->id)) {
      Schedule(std::move(callbacks.mapped()), errands);
    }
  }
}

// The last link of a message holds no further one, so no chain of destructors is longer than that.
void References::HoldAhead(Ref::State& link,
                           absl::Span<const internal::ToProcess::Ready* const> next) {
  link.ahead = std::make_unique<std::vector<Ref>>();
  for (const internal::Id& contained : link.value.contained()) {
    const ObjectId id = ObjectId::Of(contained);
    if (next.empty() || ObjectId::Of(next.front()->id()) != id) return;
    link.ahead->push_back(HoldLocked(id, /*accepted=*/false));
    next.remove_prefix(1);
  }
}

void References::OnFailedWait(const internal::ToProcess::FailWait& failed, Errands& errands) {
  const std::lock_guard lock(mutex_);
  const auto found = watches_.find(failed.wait());
  if (found == watches_.end() || found->second->missing_ == 0) return;
  found->second->failure_ = ToStatus(failed.failure());
  found->second->waiter_.Wake(errands);
}

void References::Schedule(Callbacks callbacks, Errands& errands) {
  errands.Add([callbacks = std::move(callbacks)]() mutable {
    for (absl::AnyInvocable<void()>& function : callbacks.functions) function();
  });
}

void References::WhenReady(const Ref& ref, absl::AnyInvocable<void()> then) {
  if (const std::unique_lock lock = LockIfOpen(); lock && !ref.state()->ready) {
    Callbacks& callbacks = callbacks_[ref.id()];
    if (!callbacks.ref) callbacks.ref = ref;
    callbacks.functions.push_back(std::move(then));
    return;
  }
  then();
}

std::shared_ptr<const Contents> References::FindOpened(const Ref& ref) {
  const std::unique_lock lock = LockIfOpen();
  return lock ? ref.state()->opened.lock() : nullptr;
}

void References::SetOpened(const Ref& ref, const std::shared_ptr<const Contents>& contents) {
  if (const std::unique_lock lock = LockIfOpen()) ref.state()->opened = contents;
}

void References::Close(Errands& errands) {
  const std::lock_guard lock(mutex_);
  for (const auto& [number, watch] : watches_) watch->waiter_.Wake(errands);
  for (auto& [id, callbacks] : callbacks_) Schedule(std::move(callbacks), errands);
  callbacks_.clear();
  entries_.clear();
  closed_ = true;
  alarm_ = Fd();
}

void References::Abandon() {
  abandoned_ = true;
  if (!closed_.exchange(true)) alarm_ = Fd();
}

Watch::Watch(References& references, absl::Span<const Ref> refs, size_t needed)
    : references_(references), missing_(needed) {
  // The lists point into it.
  links_.reserve(refs.size());

  Errands errands;
  const std::unique_lock lock = references_.LockIfOpen();
  for (size_t i = 0; lock && i < refs.size() && missing_ > 0; ++i) {
    Ref::State& state = *refs[i].state();
    if (state.ready) {
      --missing_;
      continue;
    }
    links_.push_back({.watch = this, .next = state.watchers, .previous = &state.watchers});
    WatchLink& link = links_.back();
    if (link.next) link.next->previous = &link.next;
    state.watchers = &link;
  }
  if (!lock || missing_ == 0) {
    waiter_.Wake(errands);
  } else {
    number_ = ++references_.last_watch_;
    references_.watches_.emplace(number_, this);
  }
}

Watch::~Watch() {
  if (references_.abandoned_) return;
  const std::lock_guard lock(references_.mutex_);
  references_.watches_.erase(number_);
  for (const WatchLink& link : links_) {
    *link.previous = link.next;
    if (link.next) link.next->previous = link.previous;
  }
}

absl::Status Watch::failure() {
  const std::unique_lock lock = references_.LockIfOpen();
  return lock ? failure_ : absl::OkStatus();
}

}  // namespace covey::client
