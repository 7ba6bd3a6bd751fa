#include "worker/store/backing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {
namespace {

// Files are read and written in pieces, between which the work can be given up.
constexpr size_t kPieceBytes = 32 << 20;

// Logs, checkpoints and the head's database may be on the same disk: 2% of it is left to them.
absl::Status CheckRoom(int fd, uint64_t bytes) {
  constexpr uint64_t kLargestReserve = uint64_t{20} << 30;
  struct statvfs disk = {};
  if (fstatvfs(fd, &disk) != 0) return ErrnoError("cannot ask how full the disk is");
  const uint64_t reserve = std::min<uint64_t>(disk.f_blocks * disk.f_frsize / 50, kLargestReserve);
  const uint64_t available = disk.f_bavail * disk.f_frsize;
  if (available >= bytes + reserve) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk has ", FormatBytes(available), " free, of which ",
                   FormatBytes(std::min(reserve, available)), " is left to other uses"));
}

}  // namespace

uint64_t LargestFile() {
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

absl::StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Create(uint64_t size) {
  Fd fd(memfd_create("covey-objects", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || ftruncate(fd.get(), size) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoError("cannot create shared memory");
  }
  void* const base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (base == MAP_FAILED) return ErrnoError("cannot map shared memory");
  // A core dump would bring every page of the sparse file into being.
  madvise(base, size, MADV_DONTDUMP);
  return std::unique_ptr<SharedMemory>(
      new SharedMemory(std::move(fd), {static_cast<char*>(base), size}));
}

SharedMemory::~SharedMemory() { munmap(bytes_.data(), bytes_.size()); }

void SharedMemory::GiveBack(Extent pages) const {
  fallocate(fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, pages.offset, pages.size);
}

SpillFolder::~SpillFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

absl::Status SpillFolder::Write(uint64_t number, absl::string_view bytes) const {
  COVEY_RETURN_IF_ERROR(MakeFolders(path_));
  COVEY_ASSIGN_OR_RETURN(const Fd file,
                         OpenFile(PathOf(number), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  const absl::Status status = Fill(file.get(), bytes);
  if (!status.ok()) Remove(number);
  return WithContext(status, path_.native());
}

absl::Status SpillFolder::Fill(int fd, absl::string_view bytes) const {
  if (bytes.size() > LargestFile()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("ulimit -f allows files of up to ", FormatBytes(LargestFile())));
  }
  while (!bytes.empty()) {
    if (interrupted_) return absl::CancelledError();
    COVEY_RETURN_IF_ERROR(CheckRoom(fd, bytes.size()));
    const absl::string_view piece = bytes.substr(0, kPieceBytes);
    COVEY_RETURN_IF_ERROR(WriteAll(fd, piece));
    bytes.remove_prefix(piece.size());
  }
  return absl::OkStatus();
}

absl::Status SpillFolder::Read(uint64_t number, absl::Span<char> into) const {
  const fs::path path = PathOf(number);
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  while (!into.empty()) {
    if (interrupted_) return absl::CancelledError();
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file.get(), into.data(), std::min(into.size(), kPieceBytes)));
    if (count < 0) return WithContext(ErrnoError("cannot read"), path.native());
    if (count == 0) return absl::NotFoundError(absl::StrCat(path.native(), " has been cut short"));
    into.remove_prefix(count);
  }
  return absl::OkStatus();
}

void SpillFolder::Remove(uint64_t number) const { unlink(PathOf(number).c_str()); }

fs::path SpillFolder::PathOf(uint64_t number) const { return path_ / absl::StrCat(number); }

}  // namespace covey::worker
