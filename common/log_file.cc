#include "common/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace covey {
namespace {

using Parts = spdlog::sinks::rotating_file_sink_st;

constexpr size_t kPartBytes = 4 << 20;
constexpr size_t kOlderParts = 3;
constexpr size_t kKeptEndedWorkers = 20;
constexpr const char* kWorkerPrefix = "worker-";

fs::path LockOf(const fs::path& log) { return log.native() + ".lock"; }

void RemoveOldWorkersLogs(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> ended;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kWorkerPrefix) || !name.ends_with(".log.lock") || IsLocked(*entry)) {
      continue;
    }
    // A worker that is just starting has a lock, which it has yet to take, and no log.
    const fs::path log = folder / entry->path().stem();
    ended.emplace_back(std::max(fs::last_write_time(log, error), entry->last_write_time(error)),
                       log);
  }
  std::ranges::sort(ended, std::greater());
  for (size_t i = kKeptEndedWorkers; i < ended.size(); ++i) {
    const fs::path& log = ended[i].second;
    for (size_t part = 0; part <= kOlderParts; ++part) {
      fs::remove(Parts::calc_filename(log, part), error);
    }
    fs::remove(LockOf(log), error);
  }
}

// By itself, spdlog would leave the file open to other users, and in the daemon's children.
spdlog::file_event_handlers KeepPrivate() {
  spdlog::file_event_handlers handlers;
  handlers.before_open = [](const fs::path& path) {
    absl::Status status = MakeFolders(path.parent_path());
    if (status.ok()) status = OpenFile(path, O_WRONLY | O_CREAT, 0600).status();
    if (!status.ok()) throw spdlog::spdlog_ex(std::string(status.message()));
  };
  handlers.after_open = [](const std::string&, std::FILE* file) {
    fcntl(fileno(file), F_SETFD, FD_CLOEXEC);
  };
  return handlers;
}

}  // namespace

absl::Status LogFile::Write(const spdlog::details::log_msg& line) {
  try {
    if (!sink_) COVEY_RETURN_IF_ERROR(Open());
    sink_->log(line);
    sink_->flush();
    return absl::OkStatus();
  } catch (const spdlog::spdlog_ex& error) {
    sink_.reset();
    return absl::UnavailableError(error.what());
  }
}

absl::Status LogFile::Open() {
  if (!is_worker_) {
    path_ = folder_ / "head.log";
  } else if (!lock_.valid()) {
    COVEY_ASSIGN_OR_RETURN(path_, ClaimWorkersName());
    RemoveOldWorkersLogs(folder_);
  }
  sink_ = std::make_unique<Parts>(path_, kPartBytes, kOlderParts, /*rotate_on_open=*/false,
                                  KeepPrivate());
  sink_->set_pattern(pattern_);
  return absl::OkStatus();
}

absl::StatusOr<fs::path> LogFile::ClaimWorkersName() {
  COVEY_RETURN_IF_ERROR(MakeFolders(folder_));
  const std::string name =
      absl::StrCat(kWorkerPrefix, absl::StrReplaceAll(HostName(), {{"/", "_"}}), "-", getpid());
  // Containers that share a folder may have the same host name and pid.
  for (int namesake = 1;; ++namesake) {
    fs::path path =
        folder_ / absl::StrCat(name, namesake > 1 ? absl::StrCat("-", namesake) : "", ".log");
    absl::StatusOr<Fd> lock = LockFile(LockOf(path));
    if (!lock.ok() && IsLocked(LockOf(path))) continue;
    COVEY_ASSIGN_OR_RETURN(lock_, std::move(lock));
    return path;
  }
}

}  // namespace covey
