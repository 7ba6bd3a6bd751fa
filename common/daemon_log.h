// Where spdlog's lines go in a head or a worker: to standard error, and to a file that rotates.
//
// Each of the two has a thread and a short queue of its own. So a reader that stalls, or a disk
// that is slow or full, costs lines, which are counted in a notice, and holds up neither the daemon
// nor the other. Join strings are blanked out.

#pragma once

#include <string>

#include "common/clock.h"
#include "common/file.h"

namespace covey {

struct LogOptions {
  // For a daemon that shares another program's standard error.
  bool errors_only = false;

  // Of its LogFile (common/log_file.h), or empty for none.
  fs::path folder;
  bool is_worker = false;
};

// A process has one at most. Its threads last as long as the process does.
class DaemonLog {
 public:
  explicit DaemonLog(const LogOptions& options);
  DaemonLog(const DaemonLog&) = delete;
  DaemonLog& operator=(const DaemonLog&) = delete;

  // Waits up to a second for the lines that are queued.
  ~DaemonLog();
};

// Adds a line to the file alone, for what standard error is told in another way.
void LogToFile(const std::string& line);

// For a thread that logs in bulk. Blocks until a line would push no other out, or until `deadline`.
void AwaitRoomInLog(Instant deadline);

}  // namespace covey
