#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/strings/string_view.h>
#include <absl/types/span.h>

#include "common/status.h"

namespace covey::client {

// The worker's object store, as this process sees it. It is mapped when it is first needed, and for
// readers apart from writers, so that user code cannot change a value. Any thread may use it.
class SharedMemory {
 public:
  // `file` must stay open while this is used.
  explicit SharedMemory(int file) : file_(file) {}

  // The result keeps the mapping, even after this has gone.
  absl::StatusOr<std::shared_ptr<const char>> View(uint64_t offset, uint64_t size);

  // Joins `pieces`, which have `size` bytes in all.
  absl::Status Write(uint64_t offset, uint64_t size, absl::Span<const absl::string_view> pieces);

 private:
  absl::StatusOr<std::shared_ptr<char>> Locate(std::shared_ptr<char>& mapping, int protection,
                                               uint64_t offset, uint64_t size);

  // Whether this process has written to all of the range before. From now on it has.
  bool NoteWrite(uint64_t offset, uint64_t size);

  const int file_;

  std::mutex mutex_;
  uint64_t file_size_ = 0;
  std::shared_ptr<char> readable_;
  std::shared_ptr<char> writable_;
  std::vector<bool> written_;
};

}  // namespace covey::client
