#include "common/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey {
namespace {

absl::Status PathError(absl::string_view action, const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path.native()));
}

}  // namespace

Fd::~Fd() {
  if (valid()) close(fd_);
}

absl::StatusOr<Fd> OpenFile(const fs::path& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd.valid()) return PathError("open", path);
  return fd;
}

absl::StatusOr<std::string> ReadUpTo(int fd, size_t most) {
  constexpr size_t kLeastRoom = 4096;
  // What a file has left, and a byte in which to find its end. Pipes and /proc tell no size.
  struct stat info{};
  const bool has_size = fstat(fd, &info) == 0 && info.st_size > 0;
  const size_t first_room =
      has_size ? std::max<off_t>(info.st_size - lseek(fd, 0, SEEK_CUR), 0) + 1 : 0;
  std::string data;
  size_t size = 0;
  while (size < most) {
    if (size == data.size())
      data.resize(std::min(most, std::max({kLeastRoom, first_room, 2 * size})));
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, data.data() + size, data.size() - size));
    if (count < 0) return ErrnoError("cannot read");
    if (count == 0) break;
    size += count;
  }
  data.resize(size);
  return data;
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t limit) {
  COVEY_ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  absl::StatusOr<std::string> data = ReadUpTo(fd.get(), limit + 1);
  if (!data.ok()) return WithContext(data.status(), path.native());
  if (data->size() > limit) {
    return absl::OutOfRangeError(
        absl::StrCat(path.native(), " is larger than the limit of ", FormatBytes(limit)));
  }
  return data;
}

absl::Status WriteAll(int fd, absl::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (count < 0) return ErrnoError("cannot write");
    data.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& path, absl::string_view data, mode_t mode) {
  COVEY_ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  return WithContext(WriteAll(fd.get(), data), path.native());
}

absl::Status SyncPath(const fs::path& path) {
  COVEY_ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  return fsync(fd.get()) == 0 ? absl::OkStatus() : PathError("sync", path);
}

absl::Status MakeFolders(const fs::path& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  if (errno != ENOENT || !path.has_parent_path()) return PathError("create", path);
  COVEY_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  return PathError("create", path);
}

// These are open file description locks: unlike flock(2), one can be tested without being taken,
// and unlike a plain fcntl(2) lock it is not lost when the process closes the file elsewhere.
absl::StatusOr<Fd> LockFile(const fs::path& path) {
  COVEY_ASSIGN_OR_RETURN(Fd fd, OpenFile(path, O_RDWR | O_CREAT, 0600));
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(fd.get(), F_OFD_SETLK, &lock) == 0) return fd;
  if (errno != EAGAIN && errno != EACCES) return PathError("lock", path);
  return absl::FailedPreconditionError(absl::StrCat(path.native(), " is locked"));
}

bool IsLocked(const fs::path& path) {
  const absl::StatusOr<Fd> fd = OpenFile(path, O_RDONLY);
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return fd.ok() && fcntl(fd->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

rlimit RaiseDescriptorLimit() {
  static const rlimit kOriginal = [] {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit;
  }();
  const rlimit raised = {kOriginal.rlim_max, kOriginal.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return kOriginal;
}

std::string HostName() {
  utsname names{};
  uname(&names);
  return ToUtf8(names.nodename);
}

}  // namespace covey
