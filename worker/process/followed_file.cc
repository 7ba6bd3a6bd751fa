#include "worker/process/followed_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace covey::worker {
namespace {

constexpr size_t kComparedBytes = 4096;

std::string ReadAt(const Fd& file, off_t offset, size_t most) {
  if (lseek(file.get(), offset, SEEK_SET) < 0) return "";
  return ReadUpTo(file.get(), most).value_or("");
}

}  // namespace

// A file that was moved aside is read to its end before the one that took its place.
std::string FollowedFile::Read() {
  if (std::string bytes = ReadOpenFile(); !bytes.empty()) return bytes;
  // Opening a pipe would wait for its writer.
  absl::StatusOr<Fd> file = OpenFile(path_, O_RDONLY | O_NONBLOCK);
  if (!file.ok()) return "";
  file_ = *std::move(file);
  return ReadOpenFile();
}

std::string FollowedFile::ReadOpenFile() {
  struct stat info{};
  // One that is empty may be about to get its old lines back.
  if (fstat(file_.get(), &info) != 0 || !S_ISREG(info.st_mode) || info.st_size == 0) return "";
  std::string line_break;
  std::string bytes = ReadAt(file_, offset_ - std::ssize(tail_), tail_.size() + kPiece);
  if (bytes.starts_with(tail_)) {
    bytes.erase(0, tail_.size());
  } else {
    line_break = "\n";
    offset_ = 0;
    tail_.clear();
    bytes = ReadAt(file_, 0, kPiece);
  }
  offset_ += std::ssize(bytes);
  tail_.append(bytes, bytes.size() - std::min(bytes.size(), kComparedBytes));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), kComparedBytes));
  return line_break + bytes;
}

}  // namespace covey::worker
