#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "covey/internal/work.pb.h"

namespace covey::client {

// Output that a driver has been sent and has not taken. Any thread may use it.
class OutputQueue {
 public:
  void Add(google::protobuf::RepeatedPtrField<internal::Output>& outputs);
  void Close();

  // See Client::TakeOutput. The caller does not read the socket meanwhile: it would be the one to
  // do so for good, and every result would pass through its thread.
  std::vector<internal::Output> Take();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<internal::Output> outputs_;
  size_t kept_bytes_ = 0;
  size_t dropped_bytes_ = 0;
  bool closed_ = false;
};

}  // namespace covey::client
