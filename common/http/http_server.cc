#include "common/http/http_server.h"

#include <sys/epoll.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>

#include "common/check.h"
#include "common/http/fiber_pool.h"
#include "common/http/http_connection.h"
#include "common/listening.h"
#include "common/loop.h"
#include "common/serve_options.h"
#include "common/thread_pool.h"

namespace covey {
namespace {

// Left to itself, the kernel would hold megabytes for each slow reader, and hide its progress.
constexpr int kMostUnsentBytes = 128 << 10;

absl::StatusOr<ListeningSockets> ListenForHttp(const Address& address) {
  absl::StatusOr<ListeningSockets> sockets = ListenOn(address, kMostUnsentBytes);
  if (sockets.ok()) return sockets;
  return WithContext(sockets.status(), "cannot serve HTTP on " + address.ToString());
}

// So many connections past the capacity are taken, to be told 503. More wait in the kernel's queue.
constexpr size_t kMostTurnedAway = 64;

// A connection that has been idle for less is likely to have a request on its way.
constexpr Duration kShortestIdleToEvict = std::chrono::seconds(1);

// Between tries to accept while there is no room, and between looks for idle connections to close.
constexpr Duration kShortestPause = std::chrono::milliseconds(20);

HttpCapacity WithinDescriptorLimit(HttpCapacity capacity) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  capacity.connections = std::min<rlim_t>(capacity.connections, limit.rlim_cur / 2);
  return capacity;
}

// It has an epoll of its own inside the loop's, which tells only that something has happened to a
// descriptor, and not what.
class EpollHttpServer final : public HttpServer {
 public:
  EpollHttpServer(Backend& backend, HttpCapacity capacity)
      : commons_{.backend = backend, .capacity = WithinDescriptorLimit(capacity)} {
    fibers_.Spawn([this] { Poll(); });
    fibers_.Spawn([this] { KeepDoor(); });
  }

  ~EpollHttpServer() override {
    closing_ = true;
    StopListening();
    for (Client& client : busy_) client.connection.socket().Abort();
    polled_.Notify();
    knocked_.Notify();
  }

  void SetLimits(const v1::HttpOptions& options) override {
    commons_.slow_client_timeout = FromSeconds(options.slow_client_timeout_s());
    commons_.max_header_bytes = options.max_header_bytes();
    commons_.max_body_bytes = options.max_body_bytes();
    keep_alive_timeout_ = FromSeconds(options.keep_alive_timeout_s());
    knocked_.Notify();
  }

  void Adopt(AcceptedSocket socket, const HttpRefusal* refusal) override {
    if (!MakeRoomToAccept()) return;
    Admit(std::move(socket), refusal);
    knocked_.Notify();
  }

  absl::StatusOr<std::string> Listen(const v1::HttpOptions& options) override {
    SetLimits(options);
    const Address wanted = {options.host(), options.port()};
    if (doors_.empty() || wanted.host != address_.host ||
        (wanted.port != wanted_port_ && wanted.port != address_.port)) {
      // The old address may be part of the new one.
      doors_.clear();
      const uint64_t order = ++orders_;
      COVEY_ASSIGN_OR_RETURN(ListeningSockets sockets,
                             resolver_.Run([&] { return ListenForHttp(wanted); }));
      if (order != orders_) return absl::CancelledError("HTTP was stopped or moved as it started");
      for (Fd& fd : sockets.fds) doors_.emplace_back(std::move(fd), knocked_);
      address_ = {wanted.host, sockets.port};
    }
    wanted_port_ = wanted.port;
    return address_.ToString();
  }

  void StopListening() override {
    ++orders_;
    doors_.clear();
    while (!fresh_.empty()) Close(fresh_.front());
    while (!idle_.empty()) Close(idle_.front());
    for (Client& client : busy_) client.connection.CloseSoon();
  }

  bool HasConnections() const override { return connections() > 0; }

  void OnPiece(uint64_t ticket, internal::HttpPiece piece, bool is_last) override {
    const auto found = commons_.waiting.find(ticket);
    if (found == commons_.waiting.end()) return;
    found->second->OnPiece(piece, is_last);
    if (is_last) commons_.waiting.erase(found);
  }

  void OnBroken(uint64_t ticket) override {
    if (const auto entry = commons_.waiting.extract(ticket)) entry.mapped()->OnBroken();
  }

 private:
  struct Client;

  // The one that has been there longest is first.
  using Clients = std::list<Client>;

  struct Client {
    Client(HttpCommons& commons, AcceptedSocket socket, const HttpRefusal* refusal)
        : connection(commons, std::move(socket.fd), std::move(socket.client),
                     std::move(socket.server), refusal) {}

    HttpConnection connection;
    Clients* list = nullptr;
    Clients::iterator place;
    Instant idle_since = Clock::now();
  };

  struct Door {
    Door(Fd listening, Event& knocked) : fd(std::move(listening)), watch(fd.get(), knocked) {}

    Fd fd;
    FdWatch watch;
  };

  enum class Queue { kEmpty, kHasMore, kNoRoom };

  static void Move(Client& client, Clients& list) {
    list.splice(list.end(), *std::exchange(client.list, &list), client.place);
  }

  size_t connections() const { return fresh_.size() + idle_.size() + busy_.size(); }

  void Close(Client& client) {
    // Closing is not enough while a child that has yet to exec has the descriptor too.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, client.connection.socket().fd(), nullptr);
    client.list->erase(client.place);
  }

  void Poll() {
    std::array<epoll_event, 64> events;
    while (!closing_) {
      const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
      for (int i = 0; i < count; ++i) {
        Client& client = *static_cast<Client*>(events[i].data.ptr);
        client.connection.socket().OnEvents(events[i].events);
        if (client.list != &busy_ && client.connection.socket().readable()) {
          Move(client, busy_);
          hands_.Start([this, &client] { Serve(client); });
        }
      }
      if (count == static_cast<int>(events.size())) {
        Yield();
      } else {
        polled_.Wait();
      }
    }
  }

  void Serve(Client& client) {
    if (client.connection.Serve()) {
      client.idle_since = Clock::now();
      Move(client, idle_);
    } else {
      Close(client);
    }
  }

  // Lets clients in, and shows idle ones out.
  void KeepDoor() {
    while (!closing_) {
      Queue queue = Queue::kEmpty;
      for (const Door& door : doors_) queue = std::max(queue, AcceptSome(door));
      const Instant now = Clock::now();
      const Instant next = std::min(CloseIdle(fresh_, commons_.slow_client_timeout, now),
                                    CloseIdle(idle_, keep_alive_timeout_, now));
      if (queue == Queue::kHasMore) {
        Yield();
      } else if (queue == Queue::kNoRoom) {
        knocked_.Wait(now + kShortestPause);
      } else {
        knocked_.Wait(connections() == 0 ? kNever : std::max(next, now + kShortestPause));
      }
    }
  }

  Queue AcceptSome(const Door& door) {
    constexpr int kMostInARound = 32;
    for (int i = 0; i < kMostInARound; ++i) {
      if (!MakeRoomToAccept()) return Queue::kNoRoom;
      AcceptedSocket socket = AcceptFrom(door.fd.get());
      if (socket.fd.valid()) {
        Admit(std::move(socket), /*refusal=*/nullptr);
      } else if (errno == EAGAIN) {
        return Queue::kEmpty;
      } else if (errno != ECONNABORTED) {
        EvictOne();
        return Queue::kNoRoom;
      }
    }
    return Queue::kHasMore;
  }

  bool MakeRoomToAccept() {
    return connections() < commons_.capacity.connections + kMostTurnedAway || EvictOne();
  }

  void Admit(AcceptedSocket socket, const HttpRefusal* refusal) {
    if (connections() >= commons_.capacity.connections && !EvictOne()) refusal = &too_many_;
    Client& client = fresh_.emplace_back(commons_, std::move(socket), refusal);
    client.list = &fresh_;
    client.place = std::prev(fresh_.end());
    epoll_event interest = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                            .data = {.ptr = &client}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, client.connection.socket().fd(), &interest) != 0) {
      fresh_.pop_back();
    }
  }

  // Closes the connection that has been idle longest, if it can be spared.
  bool EvictOne() {
    const auto since = [](const Clients& list) {
      return list.empty() ? kNever : list.front().idle_since;
    };
    return CloseOldest(since(fresh_) < since(idle_) ? fresh_ : idle_,
                       Clock::now() - kShortestIdleToEvict);
  }

  // Unless it became idle after `latest`, or has sent a request that a busy loop has yet to hear
  // of.
  bool CloseOldest(Clients& list, Instant latest) {
    if (list.empty()) return false;
    Client& client = list.front();
    if (client.idle_since > latest || client.connection.socket().IsReadableNow()) return false;
    Close(client);
    return true;
  }

  // Returns a time before which no other is due, not even one that joins the list later. So a
  // request sets no timer.
  Instant CloseIdle(Clients& list, Duration timeout, Instant now) {
    constexpr int kMostInARound = 256;
    for (int i = 0; i < kMostInARound; ++i) {
      if (!CloseOldest(list, now - timeout)) break;
    }
    return (list.empty() ? now : list.front().idle_since) + timeout;
  }

  static Fd NewEpoll() {
    Fd epoll(epoll_create1(EPOLL_CLOEXEC));
    COVEY_CHECK(epoll.valid());
    return epoll;
  }

  const HttpRefusal too_many_ = {503, "the server has too many connections; try again"};
  HttpCommons commons_;
  Duration keep_alive_timeout_{};
  bool closing_ = false;

  // Counts the orders to move or to stop, since one may come while an earlier one waits.
  uint64_t orders_ = 0;
  ThreadPool resolver_{1};
  Address address_;
  int wanted_port_ = 0;
  Event knocked_;
  std::list<Door> doors_;

  Fd epoll_ = NewEpoll();
  Event polled_;
  FdWatch watch_{epoll_.get(), polled_};

  // Those that have sent nothing yet, those between requests, and those that have a fiber.
  Clients fresh_;
  Clients idle_;
  Clients busy_;

  FiberPool hands_;
  FiberGroup fibers_;
};

}  // namespace

std::unique_ptr<HttpServer> HttpServer::Create(Backend& backend, HttpCapacity capacity) {
  return std::make_unique<EpollHttpServer>(backend, capacity);
}

}  // namespace covey
