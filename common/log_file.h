#pragma once

#include <memory>

#include <spdlog/sinks/rotating_file_sink.h>

#include "common/file.h"
#include "common/status.h"

namespace covey {

// A daemon's log on disk: NAME.log and up to three older parts, all closed to other users. Not
// thread-safe, and it blocks.
//
// A head's NAME is "head". A worker's is "worker-HOST-PID", and a lock on NAME.log.lock shows that
// it still runs. When it starts, it removes the logs of all but the latest 20 that have ended.
class LogFile {
 public:
  // Creates nothing yet.
  LogFile(fs::path folder, bool is_worker, std::string pattern)
      : folder_(std::move(folder)), is_worker_(is_worker), pattern_(std::move(pattern)) {}

  // After an error, the next call opens the file again.
  absl::Status Write(const spdlog::details::log_msg& line);

 private:
  absl::Status Open();
  absl::StatusOr<fs::path> ClaimWorkersName();

  const fs::path folder_;
  const bool is_worker_;
  const std::string pattern_;
  fs::path path_;
  Fd lock_;
  std::unique_ptr<spdlog::sinks::rotating_file_sink_st> sink_;
};

}  // namespace covey
