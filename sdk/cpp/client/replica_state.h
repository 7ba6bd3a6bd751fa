#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "sdk/cpp/client/calls.h"
#include "sdk/cpp/client/replica.h"
#include "sdk/cpp/client/run_times.h"

namespace covey::client {

// How many bytes of a streamed response may be on their way to the client.
inline constexpr uint64_t kResponseWindow = 1 << 20;

// The client's Replica. In any other process it does nothing. Any thread may use it.
class ReplicaState final : public Replica {
 public:
  ReplicaState(Connection& connection, Inbox& inbox, Calls& calls)
      : connection_(connection), inbox_(inbox), calls_(calls) {}

  // The life of each call. The first of these gives a constructor its `replica`.
  void OnStart(Incoming& incoming);
  void OnYield(ObjectId call);
  void OnCancel(const internal::Cancel& cancel, Errands& errands);
  void OnFinish(ObjectId call);

  void OnMessage(const internal::ToReplica& message, Errands& errands);

  // NextChore gives nothing from now on.
  void Stop();

  const internal::ReplicaBrief& brief() const override { return assignment_->replica(); }
  std::optional<Chore> NextChore(Chore::Kind kind) override;
  void EndChore(Chore::Kind kind, const std::string& error) override;
  void PassChecks() override;
  void Run(ObjectId call) override;
  void Pause(ObjectId call) override;
  void Turn(ObjectId call) override;
  void Rest() override;
  absl::Status Respond(ObjectId call, internal::HttpPiece head, absl::string_view body,
                       bool is_last) override;
  bool HasRoom(ObjectId call, std::function<void()> then) override;

 private:
  struct Stream {
    uint64_t untaken_bytes = 0;
    std::vector<std::function<void()>> waiting;
  };

  // False in the child of a fork too, where the lock may be held for ever.
  bool is_active() const { return is_active_ && !connection_.is_abandoned(); }

  absl::Status YieldPiece(ObjectId call, const internal::HttpPiece& piece);

  // These need the lock.
  std::optional<Chore>& ChoreOf(Chore::Kind kind) { return chores_[static_cast<size_t>(kind)]; }
  void Release(ObjectId call, Errands& errands);

  Connection& connection_;
  Inbox& inbox_;
  Calls& calls_;

  // These two are set before `is_active_`.
  std::shared_ptr<const internal::ToProcess::Assignment> assignment_;
  ObjectId constructor_;
  std::atomic<bool> is_active_ = false;

  std::mutex mutex_;
  RunTimes times_;
  IdMap<Stream> streams_;
  std::array<std::optional<Chore>, 2> chores_;
  std::condition_variable chores_changed_;
  bool passes_checks_ = false;
  bool stopped_ = false;
};

}  // namespace covey::client
