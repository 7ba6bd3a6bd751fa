#include "worker/process/output_pipes.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "common/check.h"

namespace covey::worker {

OutputPipes::Stream::Stream(OutputPipes& pipes, Fd pipe, absl::AnyInvocable<bool()> is_wanted,
                            absl::AnyInvocable<void(absl::string_view)> on_output)
    : pipes_(pipes),
      pipe_(std::move(pipe)),
      is_wanted_(std::move(is_wanted)),
      on_output_(std::move(on_output)) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
  epoll_event interest = {.events = EPOLLIN | EPOLLET, .data = {.ptr = this}};
  COVEY_CHECK(epoll_ctl(pipes_.epoll_.get(), EPOLL_CTL_ADD, fd(), &interest) == 0);
}

OutputPipes::Stream::~Stream() {
  epoll_ctl(pipes_.epoll_.get(), EPOLL_CTL_DEL, fd(), nullptr);
  pipes_.unread_.erase(this);
}

// No more than is there now, since a writer that lives on could keep the pipe from running dry.
void OutputPipes::Stream::Drain() {
  int held = 0;
  ioctl(fd(), FIONREAD, &held);
  const std::string bytes = ReadUpTo(fd(), held).value_or("");
  if (!bytes.empty()) on_output_(bytes);
}

OutputPipes::OutputPipes() : epoll_(epoll_create1(EPOLL_CLOEXEC)) { COVEY_CHECK(epoll_.valid()); }

void OutputPipes::Serve() {
  const FdWatch watch(epoll_.get(), wake_);
  while (!closing_) {
    FindUnread();
    if (ReadOnce()) {
      Yield();
    } else {
      wake_.Wait();
    }
  }
}

void OutputPipes::Close() {
  closing_ = true;
  wake_.Notify();
}

void OutputPipes::Resume() {
  if (!unread_.empty()) wake_.Notify();
}

void OutputPipes::FindUnread() {
  constexpr int kBatch = 64;
  std::array<epoll_event, kBatch> events;
  const int count = epoll_wait(epoll_.get(), events.data(), kBatch, 0);
  for (int i = 0; i < count; ++i) {
    if (events[i].events & EPOLLIN) unread_.insert(static_cast<Stream*>(events[i].data.ptr));
  }
  if (count == kBatch) wake_.Notify();
}

// A block from each stream that is wanted. False if there was none.
bool OutputPipes::ReadOnce() {
  bool any = false;
  for (Stream* stream : std::vector<Stream*>(unread_.begin(), unread_.end())) {
    if (!stream->is_wanted_()) continue;
    const ssize_t count = read(stream->fd(), block_.data(), block_.size());
    // A short read has emptied the pipe.
    if (count < std::ssize(block_)) unread_.erase(stream);
    if (count <= 0) continue;
    any = true;
    stream->on_output_(absl::string_view(block_.data(), count));
  }
  return any;
}

}  // namespace covey::worker
