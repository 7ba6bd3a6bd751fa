#include "cli/commands/serving.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include <absl/strings/str_cat.h>

#include "cli/commands/heap_trimmer.h"
#include "common/process.h"
#include "common/signals.h"
#include "common/text.h"

namespace covey::cli {

// Follows the requests on the calling thread's loop.
class StopRequests::Watch {
 public:
  explicit Watch(const StopRequests& requests) : signals_(requests.signals_) {
    if (requests.has_lifeline_) lifeline_watch_.emplace(STDIN_FILENO, news_);
  }

  // Waits for the next request. False once Close has been called.
  bool Next() {
    for (; !closed_; news_.Wait()) {
      while (const int signal = TakeSignal(signals_)) {
        if (IsNews(signal == SIGUSR1 || signal == SIGUSR2)) return true;
      }
      if (TakeHangup()) return true;
    }
    return false;
  }

  void Close() {
    closed_ = true;
    news_.Notify();
  }

 private:
  bool IsNews(bool is_warning) {
    const bool is_first = !std::exchange(signalled_, true);
    return (!is_warning && std::exchange(told_to_end_, true)) || is_first;
  }

  bool TakeHangup() {
    if (!lifeline_watch_) return false;
    char byte = 0;
    ssize_t count = 1;
    while (count > 0) count = read(STDIN_FILENO, &byte, 1);
    if (count == 0) lifeline_watch_.reset();
    return count == 0;
  }

  const Fd& signals_;
  bool signalled_ = false;
  bool told_to_end_ = false;
  bool closed_ = false;
  Event news_;
  FdWatch signal_watch_{signals_.get(), news_};
  std::optional<FdWatch> lifeline_watch_;
};

absl::StatusOr<StopRequests> StopRequests::Catch(bool has_lifeline) {
  if (has_lifeline) {
    struct stat input{};
    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISFIFO(input.st_mode)) {
      return absl::InvalidArgumentError(
          "this runs until its standard input closes, so that must be a pipe");
    }
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
  }
  std::signal(SIGPIPE, SIG_IGN);
  return StopRequests(CatchSignals({SIGINT, SIGTERM, SIGUSR1, SIGUSR2}), has_lifeline);
}

void StopRequests::Wait() const {
  const HeapTrimmer trimmer;
  Watch(*this).Next();
}

absl::Status StopRequests::Supervise(worker::Daemon& worker,
                                     absl::FunctionRef<void()> on_request) const {
  const HeapTrimmer trimmer;
  Watch watch(*this);
  FiberGroup fibers;
  fibers.Spawn([&] {
    while (watch.Next()) on_request();
  });
  absl::Status status = worker.Wait();
  watch.Close();
  return status;
}

absl::StatusOr<worker::MemoryLimit> ChooseMemoryLimit(const std::string& given) {
  constexpr const char* kVariable = "COVEY_MEMORY_LIMIT";
  const absl::string_view text = given.empty() ? EnvironmentVariable(kVariable) : given;
  if (text.empty() || text == "off") return worker::MemoryLimit{.is_guarded = text.empty()};
  // A bare "16" is far more likely to lack its unit than to mean bytes.
  if (const int64_t bytes = ParseBytes(text).value_or(0); bytes >= 1 << 20) {
    return worker::MemoryLimit{.bytes = bytes};
  }
  return absl::InvalidArgumentError(absl::StrCat(given.empty() ? kVariable : "--memory-limit",
                                                 ": expected a size such as 16GiB, or off, not ",
                                                 JsonQuote(ToUtf8(text))));
}

void LeaveAtOnce(worker::Daemon& worker) {
  worker.Drain();
  worker.Drain();
}

internal::HeadRecord RecordOf(const std::string& address) {
  internal::HeadRecord record;
  record.set_address(address);
  record.set_host(HostName());
  return record;
}

}  // namespace covey::cli
