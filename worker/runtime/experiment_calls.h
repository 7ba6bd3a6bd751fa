#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "worker/runtime/objects.h"

namespace covey::worker {

// Processes' calls to the head's experiments, from when they are made until they are answered or
// their process goes.
class ExperimentCalls {
 public:
  ExperimentCalls(Mail& mail, Objects& objects, World& world)
      : mail_(mail), objects_(objects), world_(world) {}

  // `number` is the request's, and `origin` that of the trials which the call may start.
  void Ask(ProcessId process, uint64_t number, const internal::Origin& origin,
           internal::ExperimentCall call);

  // See World::Ask. Does nothing if the call was cancelled.
  void OnAnswer(uint64_t ticket, internal::ExperimentAnswer answer);

  void OnProcessGone(ProcessId process);

 private:
  struct Pending {
    ProcessId process{};
    uint64_t number = 0;
    std::vector<ObjectId> pins;
  };

  Pending Take(uint64_t ticket);

  Mail& mail_;
  Objects& objects_;
  World& world_;
  std::map<uint64_t, Pending> pending_;
  uint64_t last_ticket_ = 0;
};

}  // namespace covey::worker
