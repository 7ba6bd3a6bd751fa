// The real Sessions on a thread of its own, with a test in place of the worker's core.

#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sdk/cpp/client/client.h"
#include "worker/session/sessions.h"

namespace covey::client {

inline constexpr uint64_t kStoreBytes = 512 << 20;

// The worker's end of one session. It answers `hello`, `goodbye` and empty requests by itself, and
// keeps every other message for the test, unless its script takes it.
class WorkerEnd {
 public:
  // Runs on the worker's thread. True if it has dealt with the message.
  using Script = std::function<bool(internal::FromProcess&)>;

  // Each lasts as long as the test program, since a process that runs calls exits with its worker.
  // Both give the other end of the socket.
  static WorkerEnd& Open(Fd& socket);
  static WorkerEnd& Connect(Fd& socket);

  // The object store.
  static char* store();

  // Runs `work` on the worker's thread, and waits for it.
  static void Run(const std::function<void(worker::Sessions&)>& work);

  ProcessId id() const { return id_; }
  void SetScript(Script script);

  // From any thread. The second takes Protobuf's text format.
  void Send(const internal::ToProcess& message);
  void Send(const std::string& text);
  void Answer(const internal::FromProcess& request, const std::string& reply);

  // These wait. The second gives the text format, on one line.
  internal::FromProcess Next();
  std::string NextText();
  absl::Status WhyClosed();
  void WaitForRoom();

  // The messages that the process has written so far, and the test has not taken.
  std::vector<std::string> Rest();

 private:
  friend class ScriptedWorker;

  explicit WorkerEnd(ProcessId id) : id_(id) {}
  void OnMessage(internal::FromProcess& message);
  void Change(const std::function<void()>& change);

  const ProcessId id_;
  Script script_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<internal::FromProcess> messages_;
  absl::Status why_closed_;
  bool has_room_ = false;
};

// A driver on `socket`.
absl::StatusOr<std::shared_ptr<Client>> JoinOver(Fd socket, const Patience& patience = {});

// The worker's node is 0, and so is left out of the text format. A process's serials start at 100.
inline ObjectId Id(uint64_t serial) { return {NodeId{}, serial}; }

inline Payload Bytes(absl::string_view bytes) { return {.pieces = {bytes}}; }

// ThreadSanitizer ends a fork of a process with threads if it starts one, as a client does.
#ifdef __SANITIZE_THREAD__
inline constexpr bool kForksMayJoin = false;
#else
inline constexpr bool kForksMayJoin = true;
#endif

// Runs `body` in a fork, which exits with its result, and waits for that. 128 more than a signal.
int InFork(const std::function<int()>& body);

}  // namespace covey::client
