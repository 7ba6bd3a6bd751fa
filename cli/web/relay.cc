#include "cli/web/relay.h"

#include <cerrno>
#include <utility>

namespace covey::cli {
namespace {

constexpr char kRelayHost[] = "127.0.0.1";

// More are closed at once.
constexpr size_t kMostRelayed = 128;

// For when the process is out of descriptors, of which no event tells the end.
constexpr Duration kAcceptRetry = std::chrono::milliseconds(100);

}  // namespace

absl::StatusOr<std::unique_ptr<Relay>> Relay::Open(int port, Address head, std::string pin,
                                                   OnTrouble on_trouble) {
  const Address wanted = {kRelayHost, port};
  absl::StatusOr<ListeningSockets> sockets = ListenOn(wanted);
  COVEY_RETURN_IF_ERROR(WithContext(sockets.status(), "cannot serve HTTP on " + wanted.ToString()));
  return std::unique_ptr<Relay>(
      new Relay(*std::move(sockets), std::move(head), std::move(pin), std::move(on_trouble)));
}

Relay::Relay(ListeningSockets sockets, Address head, std::string pin, OnTrouble on_trouble)
    : sockets_(std::move(sockets)),
      head_(std::move(head)),
      pin_(std::move(pin)),
      on_trouble_(std::move(on_trouble)) {
  fibers_.Spawn([this] { AcceptAll(); });
}

Relay::~Relay() {
  closing_ = true;
  knocked_.Notify();
}

Address Relay::address() const { return {kRelayHost, sockets_.port}; }

void Relay::AcceptAll() {
  const int listening = sockets_.fds.front().get();
  const FdWatch watch(listening, knocked_);
  while (!closing_) {
    Fd client = AcceptFrom(listening).fd;
    if (!client.valid()) {
      knocked_.Wait(errno == EAGAIN ? kNever : Clock::now() + kAcceptRetry);
      continue;
    }
    if (dialing_ + tunnels_.size() < kMostRelayed) {
      ++dialing_;
      fibers_.Spawn([this, client = std::move(client)]() mutable { Connect(std::move(client)); });
    }
    Yield();
  }
}

void Relay::Connect(Fd client) {
  absl::StatusOr<Stream> head = DialHead(head_, pin_, resolver_);
  --dialing_;
  const bool is_news = std::exchange(last_dial_, head.status()) != head.status();
  if (head.ok()) {
    tunnels_.Join(Stream(std::move(client)), *std::move(head));
  } else if (is_news) {
    on_trouble_(head.status());
  }
}

}  // namespace covey::cli
