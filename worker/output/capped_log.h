#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <absl/strings/string_view.h>

namespace covey::worker {

// Decides what goes into one log. Output that fits the limit is kept byte for byte. Of more, the
// log has the start, a marker and the end, which together fit the limit.
class CappedLog {
 public:
  // 0 is no limit.
  explicit CappedLog(int64_t limit_bytes);

  // Adds to `log` what is sure to stay, and holds back what only the end of the output can decide.
  void Append(absl::string_view bytes, std::string& log);
  void Finish(std::string& log);

 private:
  uint64_t limit_;
  size_t reserve_;  // The last part of the limit: room for the marker and the end.
  uint64_t total_ = 0;
  std::string held_;  // Ends with the latest `reserve_` bytes that were not passed on.
};

}  // namespace covey::worker
