#include "common/daemon_log.h"

#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <spdlog/async.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "common/log_file.h"
#include "common/text.h"

namespace covey {
namespace {

using Line = spdlog::details::log_msg;

constexpr size_t kQueuedLines = 1024;
constexpr const char* kDatedPattern = "%Y-%m-%d %H:%M:%S %l: %v";

class FunctionSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit FunctionSink(std::function<void(const Line&)> take) : take_(std::move(take)) {}

 private:
  void sink_it_(const Line& line) override { take_(line); }
  void flush_() override {}

  const std::function<void(const Line&)> take_;
};

// A queue, and a thread that passes its lines to `write`, which says whether it could. Thread-safe.
class Outlet {
 public:
  explicit Outlet(std::function<bool(const Line&)> write) : write_(std::move(write)) {}

  void Add(spdlog::level::level_enum level, std::string text) {
    static const LazyRE2 kJoinString = {R"(covey1-[0-9a-f]{64}-\S+)", RE2::Latin1};
    if (text.find("covey1-") != std::string::npos) {
      RE2::GlobalReplace(&text, *kJoinString, "(a join string)");
    }
    logger_->log(level, text);
  }

  void AwaitQueueOf(size_t most_lines, Instant deadline) {
    while (queue_->queue_size() > most_lines && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  // The thread takes the order to flush only once it has written all before it.
  void Flush(Instant deadline) {
    logger_->flush();
    AwaitQueueOf(0, deadline);
  }

 private:
  void Deliver(const Line& line) {
    const size_t pushed_out = queue_->overrun_counter();
    lost_ += pushed_out - std::exchange(pushed_out_, pushed_out);
    if (lost_ > 0) {
      const std::string notice = absl::StrCat("this log has lost ", Plural(lost_, "line"), " here");
      if (write_(Line(line.time, {}, {}, spdlog::level::warn, notice))) lost_ = 0;
    }
    if (!write_(line)) ++lost_;
  }

  const std::function<bool(const Line&)> write_;
  size_t pushed_out_ = 0;
  size_t lost_ = 0;
  const std::shared_ptr<spdlog::details::thread_pool> queue_ =
      std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1);
  const std::shared_ptr<spdlog::logger> logger_ = std::make_shared<spdlog::async_logger>(
      "", std::make_shared<FunctionSink>([this](const Line& line) { Deliver(line); }), queue_,
      spdlog::async_overflow_policy::overrun_oldest);
};

// They are never destroyed, since a thread that is stuck in a write cannot be joined.
Outlet* to_standard_error = nullptr;
Outlet* to_file = nullptr;

Outlet* OpenStandardError(const char* pattern) {
  const auto sink = std::make_shared<spdlog::sinks::stderr_sink_st>();
  sink->set_pattern(pattern);
  return new Outlet([sink](const Line& line) {
    sink->log(line);
    return true;
  });
}

Outlet* OpenLogFile(const LogOptions& options) {
  const auto file = std::make_shared<LogFile>(options.folder, options.is_worker, kDatedPattern);
  return new Outlet([file, is_well = true](const Line& line) mutable {
    const absl::Status status = file->Write(line);
    if (std::exchange(is_well, status.ok()) && !is_well) {
      to_standard_error->Add(spdlog::level::warn,
                             absl::StrCat("going on without the log's file: ", status.message()));
    }
    return is_well;
  });
}

void ForEachOutlet(const std::function<void(Outlet&)>& use) {
  for (Outlet* outlet : {to_standard_error, to_file}) {
    if (outlet) use(*outlet);
  }
}

}  // namespace

DaemonLog::DaemonLog(const LogOptions& options) {
  to_standard_error = OpenStandardError(options.errors_only ? "covey: %v" : kDatedPattern);
  if (!options.folder.empty()) to_file = OpenLogFile(options);
  const auto to_both = std::make_shared<FunctionSink>([](const Line& line) {
    const std::string text(line.payload.data(), line.payload.size());
    ForEachOutlet([&](Outlet& outlet) { outlet.Add(line.level, text); });
  });
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("covey", to_both));
  spdlog::set_level(options.errors_only ? spdlog::level::err : spdlog::level::info);
}

DaemonLog::~DaemonLog() {
  const Instant deadline = Clock::now() + std::chrono::seconds(1);
  ForEachOutlet([&](Outlet& outlet) { outlet.Flush(deadline); });
}

void LogToFile(const std::string& line) {
  if (to_file) to_file->Add(spdlog::level::info, line);
}

void AwaitRoomInLog(Instant deadline) {
  ForEachOutlet([&](Outlet& outlet) { outlet.AwaitQueueOf(kQueuedLines / 2, deadline); });
}

}  // namespace covey
