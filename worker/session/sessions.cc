#include "worker/session/sessions.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/random/random.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/framing.h"
#include "common/listening.h"
#include "common/loop.h"
#include "common/object_id.h"
#include "common/outbox.h"
#include "common/protocol.h"
#include "worker/session/split.h"

namespace covey::worker {
namespace {

// An outbox that is watched is looked at this often, and stays watched for as long after its last
// message.
constexpr Duration kLookInterval = std::chrono::milliseconds(1);

// What the worker makes of this many still fits in the processor's cache when it is passed on, and
// the next process has work while the rest are read.
constexpr int kMessagesInATurn = 128;

constexpr size_t kBackedUpBytes = 4 << 20;
constexpr uint32_t kReadEvents = EPOLLIN | EPOLLRDHUP;

// A driver is taken while there are fewer. Each has an outbox, and a process's mappings are
// limited.
constexpr size_t kMostSessions = 10'000;

// What stands for the listening socket among the ids of processes.
constexpr ProcessId kNoProcess{};

struct Session {
  Session(Fd own_end, OutboxReader reader)
      : socket(std::move(own_end)), outbox(std::move(reader)) {}

  ProcessId process{};
  FramedSocket socket;
  OutboxReader outbox;
  FrameBuffer frames;

  bool closed = false;
  bool backed_up = false;
  bool awaits_room = false;
  bool watched = false;

  // Its turn ended before the messages that had been read did.
  bool has_more = false;
  Instant last_heard;
};

// One fiber serves every session, from an epoll set of its own. So a session costs no stack and no
// timer, and a socket is asked whether it has room only while something waits for that.
class EpollSessions final : public Sessions {
 public:
  EpollSessions(Listener& listener, int store) : listener_(listener), store_(store) {
    fiber_.Spawn([this] { Serve(); });
  }

  ~EpollSessions() override {
    stopping_ = true;
    news_.Notify();
    fiber_.Join();
  }

  absl::StatusOr<std::string> Listen() override {
    absl::BitGen random;
    std::string name = absl::StrCat("covey-", Hex(absl::Uniform<uint64_t>(random)));
    sockaddr_un address = {.sun_family = AF_UNIX};
    std::ranges::copy(name, address.sun_path + 1);
    listening_ = Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!listening_.valid() ||
        bind(listening_.get(), reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + name.size()) != 0 ||
        listen(listening_.get(), SOMAXCONN) != 0) {
      return ErrnoError("cannot open a socket for drivers");
    }
    Control(EPOLL_CTL_ADD, listening_.get(), EPOLLIN, kNoProcess);
    return name;
  }

  absl::StatusOr<Fd> Open(ProcessId process) override {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return ErrnoError("cannot make a socket for a process");
    }
    Fd theirs(ends[1]);
    COVEY_ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Greet(Fd(ends[0])));
    Add(process, std::move(session));
    return theirs;
  }

  void Send(ProcessId process, const internal::ToProcess& message) override {
    const std::shared_ptr<Session> session = Find(process);
    if (!session) return;
    Split(message, kLargestFrame,
          [&](const internal::ToProcess& piece) { session->socket.Send(piece); });
    if (session->socket.unsent_bytes() >= kBackedUpBytes) session->backed_up = true;
    AskForRoomIfNeeded(*session);
  }

  bool IsBackedUp(ProcessId process) const override {
    const std::shared_ptr<Session> session = Find(process);
    return session && session->backed_up;
  }

  void Drain(ProcessId process) override {
    if (const std::shared_ptr<Session> session = Find(process)) DeliverAll(*session);
  }

  void Close(ProcessId process) override {
    const auto entry = sessions_.extract(process);
    if (entry.empty()) return;
    Session& session = *entry.mapped();
    session.closed = true;
    session.socket.Flush();
    Control(EPOLL_CTL_DEL, session.socket.fd(), 0, process);
    // The descriptor itself lasts until the fiber has let go of the session.
    shutdown(session.socket.fd(), SHUT_RDWR);
  }

 private:
  std::shared_ptr<Session> Find(ProcessId process) const {
    const auto found = sessions_.find(process);
    return found == sessions_.end() ? nullptr : found->second;
  }

  void Control(int operation, int fd, uint32_t events, ProcessId process) {
    epoll_event interest = {.events = events, .data = {.u64 = Raw(process)}};
    COVEY_CHECK(epoll_ctl(epoll_.get(), operation, fd, &interest) == 0);
  }

  absl::StatusOr<std::shared_ptr<Session>> Greet(Fd socket) const {
    COVEY_ASSIGN_OR_RETURN(const Fd file, CreateOutbox());
    COVEY_ASSIGN_OR_RETURN(OutboxReader outbox, OutboxReader::Map(file));
    auto session = std::make_shared<Session>(std::move(socket), std::move(outbox));
    // A new socket has room for these, so `file` need not stay open.
    session->socket.Send(internal::ToProcess(), file.get());
    session->socket.Send(internal::ToProcess(), store_);
    return session;
  }

  void Add(ProcessId process, std::shared_ptr<Session> session) {
    session->process = process;
    Control(EPOLL_CTL_ADD, session->socket.fd(), kReadEvents, process);
    COVEY_CHECK(process != kNoProcess && !sessions_.contains(process));
    sessions_[process] = std::move(session);
  }

  void End(Session& session, const absl::Status& why) {
    if (session.closed) return;
    listener_.OnClosed(session.process, why);
    Close(session.process);
  }

  void AskForRoomIfNeeded(Session& session) {
    if (session.awaits_room == session.socket.has_unsent()) return;
    session.awaits_room = !session.awaits_room;
    Control(EPOLL_CTL_MOD, session.socket.fd(),
            session.awaits_room ? kReadEvents | EPOLLOUT : kReadEvents, session.process);
  }

  // In each round a session gets one read of its socket and one turn at its outbox, and then the
  // loop's other fibers run.
  void Serve() {
    while (!stopping_) {
      poll_again_ = false;
      Poll();
      LookAtOutboxes();
      if (std::ranges::any_of(watched_, &Session::has_more)) {
        Yield();
        continue;
      }
      const bool look_again = poll_again_ || !watched_.empty();
      news_.Wait(look_again ? Clock::now() + kLookInterval : kNever);
    }
  }

  // The loop tells only of changes, so whatever leaves an event standing sets `poll_again_`.
  void Poll() {
    std::array<epoll_event, 256> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    if (count == static_cast<int>(events.size())) poll_again_ = true;
    for (int i = 0; i < count; ++i) {
      const ProcessId process{events[i].data.u64};
      if (process == kNoProcess) {
        Accept();
      } else if (const std::shared_ptr<Session> session = Find(process)) {
        if (events[i].events & ~EPOLLOUT) Hear(session, events[i].events);
        if (events[i].events & EPOLLOUT) Flush(*session);
      }
    }
  }

  void Accept() {
    constexpr int kMostInARound = 64;
    for (int i = 0; i < kMostInARound; ++i) {
      Fd socket(accept4(listening_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket.valid() && errno == EAGAIN) return;
      if (!socket.valid()) break;

      // An abstract socket has no permissions.
      ucred peer{};
      socklen_t size = sizeof(peer);
      if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
          peer.uid != geteuid()) {
        continue;
      }
      if (const std::string why = WhyNoRoomFor(socket); !why.empty()) {
        internal::ToProcess refusal;
        refusal.mutable_ended()->set_message(why);
        FramedSocket(std::move(socket)).Send(refusal);
      } else if (auto session = Greet(std::move(socket)); session.ok()) {
        Add(listener_.OnDriver(), *std::move(session));
      }
    }
    poll_again_ = true;
  }

  // Empty if there is room.
  std::string WhyNoRoomFor(const Fd& driver) const {
    if (driver.get() >= DescriptorCeiling()) return WhyNoConnection();
    if (sessions_.size() < kMostSessions) return "";
    return absl::StrCat(kDaemonIsFull, "it takes no driver while it serves ", kMostSessions,
                        " processes; try again later");
  }

  void Hear(const std::shared_ptr<Session>& session, uint32_t events) {
    std::array<char, 512> bytes;
    const ssize_t count = recv(session->socket.fd(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (std::any_of(bytes.begin(), bytes.begin() + std::max<ssize_t>(count, 0), std::identity())) {
      DeliverAll(*session);
      End(*session, absl::DataLossError("it wrote something else to Covey's socket"));
    } else if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) {
      DeliverAll(*session);
      End(*session, absl::UnavailableError("it hung up"));
    } else {
      if (count == std::ssize(bytes)) poll_again_ = true;
      if (!std::exchange(session->watched, true)) watched_.push_back(session);
    }
  }

  void Flush(Session& session) {
    if (session.closed) return;
    session.socket.Flush();
    AskForRoomIfNeeded(session);
    if (session.backed_up && session.socket.unsent_bytes() < kBackedUpBytes / 2) {
      session.backed_up = false;
      listener_.OnRoom(session.process);
    }
  }

  void LookAtOutboxes() {
    const Instant now = Clock::now();
    std::erase_if(watched_, [&](const std::shared_ptr<Session>& session) {
      if (Deliver(*session)) session->last_heard = now;
      if (session->closed) return true;
      session->watched =
          now - session->last_heard < kLookInterval || !session->outbox.StopWatching();
      return !session->watched;
    });
  }

  void DeliverAll(Session& session) {
    // The first turn may use up what was read before, and the process may never stop writing.
    for (size_t reads = 0; reads < 2 && !session.closed; reads += session.has_more ? 0 : 1) {
      Deliver(session);
    }
  }

  // One turn. Whether the process had written anything.
  bool Deliver(Session& session) {
    if (session.closed) return false;
    const absl::StatusOr<bool> wrote =
        session.has_more ? true : session.outbox.Read(session.frames);
    absl::StatusOr<bool> taken = wrote;
    internal::FromProcess message;
    for (int count = 0; count < kMessagesInATurn && taken.value_or(false); ++count) {
      taken = session.frames.Take(message);
      if (taken.value_or(false)) listener_.OnMessage(session.process, message);
      if (session.closed) return false;
    }
    session.has_more = taken.value_or(false);
    if (!taken.ok()) End(session, taken.status());
    return wrote.value_or(false);
  }

  Listener& listener_;
  const int store_;

  Fd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Fd listening_;
  Event news_;
  FdWatch watch_{epoll_.get(), news_};

  absl::flat_hash_map<ProcessId, std::shared_ptr<Session>> sessions_;
  std::vector<std::shared_ptr<Session>> watched_;
  bool poll_again_ = false;
  bool stopping_ = false;
  FiberGroup fiber_;
};

}  // namespace

std::unique_ptr<Sessions> Sessions::Create(Listener& listener, int store) {
  return std::make_unique<EpollSessions>(listener, store);
}

}  // namespace covey::worker
