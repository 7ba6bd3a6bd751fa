#pragma once

#include <array>

#include <absl/container/flat_hash_set.h>
#include <absl/functional/any_invocable.h>
#include <absl/strings/string_view.h>

#include "common/file.h"
#include "common/loop.h"

namespace covey::worker {

// Reads the pipes to which processes print, all on one fiber. Used on one loop.
class OutputPipes {
 public:
  // While it exists, what comes through the pipe goes to `on_output`, but only when `is_wanted`.
  // Neither function may wait, or destroy a stream.
  class Stream {
   public:
    Stream(OutputPipes& pipes, Fd pipe, absl::AnyInvocable<bool()> is_wanted,
           absl::AnyInvocable<void(absl::string_view)> on_output);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    // Reading it does not block.
    int fd() const { return pipe_.get(); }

    // Passes on what the pipe holds now, wanted or not.
    void Drain();

   private:
    friend class OutputPipes;

    OutputPipes& pipes_;
    const Fd pipe_;
    absl::AnyInvocable<bool()> is_wanted_;
    absl::AnyInvocable<void(absl::string_view)> on_output_;
  };

  OutputPipes();

  // Reads until Close.
  void Serve();
  void Close();

  // Some stream's output may have become wanted. Cheap if none is held back.
  void Resume();

 private:
  void FindUnread();
  bool ReadOnce();

  // The loop's own can wake a fiber, but not tell it for which pipe.
  const Fd epoll_;

  absl::flat_hash_set<Stream*> unread_;
  std::array<char, 64 * 1024> block_;
  Event wake_;
  bool closing_ = false;
};

}  // namespace covey::worker
