#include "worker/process/remote_trees.h"

#include <sys/socket.h>

#include "common/protocol.h"

namespace covey::worker {

using internal::LauncherRequest;

absl::StatusOr<SocketPair> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot make a socket");
  }
  return SocketPair{Fd(ends[0]), Fd(ends[1])};
}

absl::StatusOr<uint64_t> RemoteTrees::StartWith(internal::StartTree start,
                                                absl::Span<Fd> descriptors, OnExit on_exit) {
  // Far more than Linux lets a program be given.
  constexpr size_t kLargestStart = kLargestFrame / 2;

  COVEY_RETURN_IF_ERROR(ended_);
  if (start.ByteSizeLong() > kLargestStart) {
    return absl::InvalidArgumentError("the command is too long; pass long values in a file");
  }
  LauncherRequest request;
  request.set_descriptor_only(true);
  for (const Fd& descriptor : descriptors.first(descriptors.size() - 1)) {
    socket_.Send(request, descriptor.get());
  }
  request.set_tree(++last_tree_);
  *request.mutable_start() = std::move(start);
  socket_.Send(request, descriptors.back().get());
  if (IsBackedUp()) {
    for (Fd& descriptor : descriptors) unsent_.push_back(std::move(descriptor));
  }
  running_.emplace(last_tree_, std::move(on_exit));
  return last_tree_;
}

void RemoteTrees::Terminate(uint64_t tree) {
  if (!running_.contains(tree)) return;
  LauncherRequest request;
  request.set_tree(tree);
  request.set_terminate(true);
  socket_.Send(request);
}

void RemoteTrees::Kill(uint64_t tree) {
  if (!running_.contains(tree)) return;
  LauncherRequest request;
  request.set_tree(tree);
  request.set_kill(true);
  socket_.Send(request);
}

bool RemoteTrees::AwaitReady() {
  Event changed;
  const FdWatch watch(socket_.fd(), changed);
  internal::LauncherReport report;
  return Receive(report, changed, [] {});
}

void RemoteTrees::Serve(absl::FunctionRef<void()> on_room) {
  Event changed;
  const FdWatch watch(socket_.fd(), changed);
  for (internal::LauncherReport report; Receive(report, changed, on_room);) {
    if (auto tree = running_.extract(report.tree())) {
      tree.mapped()(std::move(*report.mutable_exit()));
    }
  }
}

void RemoteTrees::HangUp() { shutdown(socket_.fd(), SHUT_RDWR); }

void RemoteTrees::EndAll(const internal::Exit& exit) {
  ended_ = absl::UnavailableError(exit.error());
  HangUp();
  Flush();
  for (auto& [tree, on_exit] : std::exchange(running_, {})) on_exit(exit);
}

bool RemoteTrees::Receive(internal::LauncherReport& report, Event& changed,
                          absl::FunctionRef<void()> on_room) {
  while (true) {
    const absl::StatusOr<bool> received = socket_.Receive(report);
    if (!received.ok() || *received) return received.ok();
    changed.Wait();
    Flush();
    if (!IsBackedUp()) on_room();
  }
}

void RemoteTrees::Flush() {
  socket_.Flush();
  if (!IsBackedUp()) unsent_.clear();
}

}  // namespace covey::worker
