#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>
#include <absl/types/span.h>

#include "common/framing.h"
#include "common/loop.h"
#include "common/status.h"
#include "covey/internal/launcher.pb.h"

namespace covey::worker {

struct SocketPair {
  Fd ours;
  Fd theirs;
};

absl::StatusOr<SocketPair> MakeSocketPair();

// The trees that the launcher, or a template, runs for the worker: the other end of ServeTrees.
// Used on one loop. Only AwaitReady and Serve wait.
class RemoteTrees {
 public:
  using OnExit = absl::AnyInvocable<void(internal::Exit)>;

  explicit RemoteTrees(Fd socket) : socket_(std::move(socket)) {}

  // Returns the tree's number, which is never 0, or an error for FailedStart. `on_exit` is called
  // once, by Serve or EndAll, and must not wait.
  template <size_t kCount>
  absl::StatusOr<uint64_t> Start(internal::StartTree start, std::array<Fd, kCount> descriptors,
                                 OnExit on_exit) {
    return StartWith(std::move(start), absl::MakeSpan(descriptors), std::move(on_exit));
  }

  // Both do nothing unless a tree of that number runs.
  void Terminate(uint64_t tree);
  void Kill(uint64_t tree);

  // Whether requests wait here for the socket to take them, with their descriptors still open.
  bool IsBackedUp() const { return socket_.has_unsent(); }

  // For a template, before Serve. False if either side hung up first.
  bool AwaitReady();

  // Passes on reports, and sends what the socket did not take at once, until either side hangs up.
  // Calls `on_room` whenever IsBackedUp may have become false.
  void Serve(absl::FunctionRef<void()> on_room = [] {});

  void HangUp();

  // After Serve, once all that the other side started is gone. Later starts fail with its `error`.
  void EndAll(const internal::Exit& exit);

 private:
  absl::StatusOr<uint64_t> StartWith(internal::StartTree start, absl::Span<Fd> descriptors,
                                     OnExit on_exit);
  bool Receive(internal::LauncherReport& report, Event& changed, absl::FunctionRef<void()> on_room);
  void Flush();

  FramedSocket socket_;
  absl::flat_hash_map<uint64_t, OnExit> running_;
  uint64_t last_tree_ = 0;
  absl::Status ended_;

  // Kept open until their messages have been sent.
  std::vector<Fd> unsent_;
};

}  // namespace covey::worker
