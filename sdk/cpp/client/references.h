#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/types/span.h>

#include "common/id_tables.h"
#include "sdk/cpp/client/client.h"
#include "sdk/cpp/client/waiter.h"

namespace covey::client {

class References;
class Watch;

// An entry in an object's list of those who wait for it.
struct WatchLink {
  Watch* watch = nullptr;
  WatchLink* next = nullptr;
  WatchLink** previous = nullptr;
};

struct Ref::State : std::enable_shared_from_this<State> {
  State(std::shared_ptr<References> table, ObjectId object) : id(object), owner(std::move(table)) {}
  ~State();

  const ObjectId id;
  const std::shared_ptr<References> owner;

  // The worker will send the value, or has.
  std::atomic<bool> wanted = false;

  // `value` never changes once this is set.
  std::atomic<bool> ready = false;
  internal::Value value;

  // Under the owner's lock.
  WatchLink* watchers = nullptr;
  std::weak_ptr<const Contents> opened;

  // For a stream's link: those of its item and the next link whose values came with its own.
  std::unique_ptr<std::vector<Ref>> ahead;
};

// One pin on a blob, which ends with it. It keeps `tether` meanwhile.
class Pin {
 public:
  Pin() = default;
  Pin(std::shared_ptr<References> owner, BlobId blob, std::shared_ptr<const void> tether)
      : owner_(std::move(owner)), blob_(blob), tether_(std::move(tether)) {}
  Pin(Pin&&) = default;
  Pin& operator=(Pin other) noexcept;
  ~Pin();

  // For when a message has ended it.
  void Dismiss() { owner_ = nullptr; }

 private:
  std::shared_ptr<References> owner_;
  BlobId blob_;
  std::shared_ptr<const void> tether_;
};

// The objects that a process holds, what it knows of their values, and what its worker has yet to
// be told. Any thread may use it. Refs share it, so it may outlive its client.
class References : public std::enable_shared_from_this<References> {
 public:
  // What the worker has not been told, net: an id is in at most one of the first two.
  struct Changes {
    std::vector<ObjectId> holds;
    std::vector<ObjectId> releases;
    std::vector<BlobId> unpins;
  };

  // `alarm` is a timerfd. It goes off shortly after a release or an unpin, and then not again
  // before OnAlarm.
  explicit References(Fd alarm) : alarm_(std::move(alarm)) {}

  Ref Hold(ObjectId id);

  // For an object that the worker has begun to count as held, unasked.
  Ref Accept(ObjectId id);

  // For a new object, which the message that makes it also holds. With `value`, it is ready.
  Ref Make(ObjectId id, internal::Value* value);

  bool has_changes() const { return has_changes_; }
  void TakeChanges(Changes& changes);
  void OnAlarm();

  // Takes each value, unless the object is not held or has one. A stream's link holds what it
  // contains if that comes right after it.
  void OnReady(google::protobuf::RepeatedPtrField<internal::ToProcess::Ready>& ready,
               Errands& errands);
  void OnFailedWait(const internal::ToProcess::FailWait& failed, Errands& errands);

  // It keeps `ref` held until then.
  void WhenReady(const Ref& ref, absl::AnyInvocable<void()> then);

  // An object's blob, for as long as anybody has it open.
  std::shared_ptr<const Contents> FindOpened(const Ref& ref);
  void SetOpened(const Ref& ref, const std::shared_ptr<const Contents>& contents);

  // Ends every wait. From now on Refs and Pins do nothing.
  void Close(Errands& errands);

  // The same for the child of a fork, where the lock may be held for ever. Async-signal-safe.
  void Abandon();

 private:
  friend struct Ref::State;
  friend class Pin;
  friend class Watch;

  // Whether the worker counts the object as held.
  enum class Told : uint8_t {
    kNo,
    kYes,
    // It began to, but a release that was on its way may have undone that.
    kPerhaps,
  };

  struct Entry {
    // Null once the last Ref has gone.
    Ref::State* state = nullptr;
    Told told = Told::kNo;
    bool changed = false;
  };

  struct Callbacks {
    Ref ref;
    std::vector<absl::AnyInvocable<void()>> functions;
  };

  // Owns no lock if this is closed.
  std::unique_lock<std::mutex> LockIfOpen();

  Ref Hold(ObjectId id, bool accepted);
  void Forget(const Ref::State& state);
  void Unpin(BlobId blob);

  // These need the lock.
  Ref HoldLocked(ObjectId id, bool accepted);
  void HoldAhead(Ref::State& link, absl::Span<const internal::ToProcess::Ready* const> next);
  void MarkChanged(ObjectId id, Entry& entry);
  void SetAlarm();
  static void Schedule(Callbacks callbacks, Errands& errands);

  std::atomic<bool> closed_ = false;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> has_changes_ = false;

  std::mutex mutex_;
  IdMap<Entry> entries_;
  std::vector<ObjectId> changed_;
  std::vector<BlobId> unpins_;
  absl::flat_hash_map<ObjectId, Callbacks> callbacks_;
  absl::flat_hash_map<uint64_t, Watch*> watches_;
  uint64_t last_watch_ = 0;
  Fd alarm_;
  bool alarm_is_set_ = false;
};

// Wakes its waiter once `needed` of `refs` are ready, or the wait has failed, or the session is
// over. The refs must outlive it.
class Watch {
 public:
  Watch(References& references, absl::Span<const Ref> refs, size_t needed);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  Waiter& waiter() { return waiter_; }

  // For Block.wait.
  uint64_t number() const { return number_; }

  // Once the waiter is woken: why, if the worker has failed the wait.
  absl::Status failure();

 private:
  friend class References;

  References& references_;
  Waiter waiter_;
  uint64_t number_ = 0;
  size_t missing_;
  absl::Status failure_;
  absl::InlinedVector<WatchLink, 1> links_;
};

}  // namespace covey::client
