#include "worker/process/output_reader.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "common/check.h"

namespace covey::worker {

OutputReader::Stream::Stream(OutputReader& reader, Fd pipe, absl::AnyInvocable<bool()> is_wanted,
                             absl::AnyInvocable<void(absl::string_view)> on_output)
    : reader_(reader),
      pipe_(std::move(pipe)),
      is_wanted_(std::move(is_wanted)),
      on_output_(std::move(on_output)) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
  epoll_event interest = {.events = EPOLLIN | EPOLLET, .data = {.ptr = this}};
  COVEY_CHECK(epoll_ctl(reader_.epoll_.get(), EPOLL_CTL_ADD, fd(), &interest) == 0);
}

OutputReader::Stream::~Stream() {
  epoll_ctl(reader_.epoll_.get(), EPOLL_CTL_DEL, fd(), nullptr);
  reader_.unread_.erase(this);
}

// No more than is there now, since a writer that lives on could keep the pipe from running dry.
void OutputReader::Stream::Drain() {
  int held = 0;
  ioctl(fd(), FIONREAD, &held);
  const std::string bytes = ReadUpTo(fd(), held).value_or("");
  if (!bytes.empty()) on_output_(bytes);
}

OutputReader::OutputReader() : epoll_(epoll_create1(EPOLL_CLOEXEC)) { COVEY_CHECK(epoll_.valid()); }

void OutputReader::Serve() {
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

void OutputReader::Close() {
  closing_ = true;
  wake_.Notify();
}

void OutputReader::Resume() {
  if (!unread_.empty()) wake_.Notify();
}

void OutputReader::FindUnread() {
  constexpr int kBatch = 64;
  std::array<epoll_event, kBatch> events;
  const int count = epoll_wait(epoll_.get(), events.data(), kBatch, 0);
  for (int i = 0; i < count; ++i) {
    if (events[i].events & EPOLLIN) unread_.insert(static_cast<Stream*>(events[i].data.ptr));
  }
  if (count == kBatch) wake_.Notify();
}

// A block from each stream that is wanted. False if there was none.
bool OutputReader::ReadOnce() {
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
