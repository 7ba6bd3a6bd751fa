// Files and descriptors. All of it may block: on a loop's thread, go through a ThreadPool.

#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <utility>

#include <absl/strings/string_view.h>

#include "common/status.h"

namespace covey {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// open(2), with O_CLOEXEC added.
absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, mode_t mode = 0666);

// Up to `most` bytes from where `fd` stands. Fewer only at the end of the file.
absl::StatusOr<std::string> ReadUpTo(int fd, size_t most);

// All of it, or OUT_OF_RANGE if it has more than `limit` bytes.
absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t limit);

absl::Status WriteAll(int fd, absl::string_view data);

// Creates or replaces the file. It is not synced.
absl::Status WriteFile(const fs::path& path, absl::string_view data, mode_t mode = 0666);

// Makes a file's contents, or a folder's entries, survive a power cut.
absl::Status SyncPath(const fs::path& path);

// Creates the folder and its missing parents, each closed to other users.
absl::Status MakeFolders(const fs::path& path);

// Takes the kernel's exclusive lock on a file (created if missing), which lasts until the result is
// closed or its process dies. FAILED_PRECONDITION if it is held already.
absl::StatusOr<Fd> LockFile(const fs::path& path);

// Whether someone holds that lock. Asking never makes a LockFile fail.
bool IsLocked(const fs::path& path);

// Lets this process open as many files as it may. Returns the limit as it first was.
rlimit RaiseDescriptorLimit();

// This host's name.
std::string HostName();

}  // namespace covey
