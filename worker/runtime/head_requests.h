#pragma once

#include <map>
#include <optional>
#include <vector>

#include "worker/runtime/objects.h"

namespace covey::worker {

// Processes' requests to the head, from when they are made until they are answered, by whichever
// head does.
class HeadRequests {
 public:
  // Whom an answer is for. A driver's hello has the number 0.
  struct Asker {
    ProcessId process{};
    uint64_t number = 0;
  };

  HeadRequests(Mail& mail, Objects& objects) : mail_(mail), objects_(objects) {}

  void Ask(Asker asker, internal::Origin origin, internal::Control control);

  // Nothing if it has been answered already.
  std::optional<Asker> OnAnswer(uint64_t number);

  // The numbers of those that have no answer, oldest first.
  std::vector<uint64_t> Unanswered() const;

  void Resync();

 private:
  struct Pending {
    Asker asker;
    internal::ToHead::Ask ask;
    std::vector<ObjectId> pins;
  };

  void Send(const Pending& pending);

  Mail& mail_;
  Objects& objects_;
  std::map<uint64_t, Pending> pending_;
  uint64_t last_number_ = 0;
};

}  // namespace covey::worker
