// What holds a store's bytes: a file of shared memory, and a folder on disk.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include <absl/strings/string_view.h>
#include <absl/types/span.h>

#include "common/file.h"
#include "worker/store/extents.h"

namespace covey::worker {

// What `ulimit -f` allows, in memory as on disk. A process that goes past it is killed.
uint64_t LargestFile();

// A sparse file in memory, mapped here. No process that is given it can change its size.
class SharedMemory {
 public:
  static absl::StatusOr<std::unique_ptr<SharedMemory>> Create(uint64_t size);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  int fd() const { return fd_.get(); }
  absl::Span<char> At(Extent extent) const { return bytes_.subspan(extent.offset, extent.size); }

  // Returns the pages to the system. It blocks. Any thread may call it.
  void GiveBack(Extent pages) const;

 private:
  SharedMemory(Fd fd, absl::Span<char> bytes) : fd_(std::move(fd)), bytes_(bytes) {}

  const Fd fd_;
  const absl::Span<char> bytes_;
};

// Numbered files in a folder of their own. All but Interrupt block. Any thread may call them.
class SpillFolder {
 public:
  explicit SpillFolder(fs::path path) : path_(std::move(path)) {}

  // Removes the folder.
  ~SpillFolder();

  // Leaves the last of the disk to others. If it fails, there is no file.
  absl::Status Write(uint64_t number, absl::string_view bytes) const;

  // NOT_FOUND if the file is missing or short.
  absl::Status Read(uint64_t number, absl::Span<char> into) const;

  void Remove(uint64_t number) const;

  // Makes reads and writes fail soon, now and later.
  void Interrupt() { interrupted_ = true; }

 private:
  fs::path PathOf(uint64_t number) const;
  absl::Status Fill(int fd, absl::string_view bytes) const;

  const fs::path path_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace covey::worker
