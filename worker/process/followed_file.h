#pragma once

#include <sys/types.h>

#include <string>

#include "common/file.h"

namespace covey::worker {

// Reads the lines that a program writes to a file, each once, as they come. The file may appear
// late, and be cut short, written anew or replaced: as long as it has what was last read in the
// same place, reading goes on from there, and otherwise from its start.
class FollowedFile {
 public:
  static constexpr size_t kPiece = 256 * 1024;

  explicit FollowedFile(fs::path path) : path_(std::move(path)) {}

  // What is new, or about kPiece bytes of it. Blocks.
  std::string Read();

 private:
  std::string ReadOpenFile();

  const fs::path path_;
  Fd file_;

  // How far it has been read, and the last bytes before that.
  off_t offset_ = 0;
  std::string tail_;
};

}  // namespace covey::worker
