#pragma once

#include <string>

#include "covey/v1/experiments.pb.h"

namespace covey::cli {

// Merges the output of many trials, with "[4] " before each line of trial 4, or "[4.2] " in its
// second attempt. It holds nothing back: a line that another trial interrupts goes on as a new one.
class LogLabeller {
 public:
  std::string Add(const v1::LogChunk& chunk);

  // Ends the last line, if it is open.
  std::string Finish();

 private:
  std::string open_label_;
};

}  // namespace covey::cli
