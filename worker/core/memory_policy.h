#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "common/ids.h"
#include "common/memory_use.h"
#include "common/object_id.h"

namespace covey::worker {

// A process tree that could be killed for its memory.
struct Suspect {
  // A command has no process of the runtime's, and a process that is only kept warm has no lease.
  LeaseId lease{};
  ProcessId process{};

  // Its own share of the pages that it uses, and the `memory` that its lease has.
  int64_t bytes = 0;
  int64_t declared_bytes = 0;
};

// Chooses whom to kill when memory runs short, with no I/O. Not thread-safe.
//
// Leases are to blame only if little of the memory is outside Covey, or if it is they that are
// growing; and only if what they hold is enough to matter. Otherwise nobody is killed, and the
// shortage lasts until whoever has the memory lets go.
class MemoryPolicy {
 public:
  struct Verdict {
    Suspect victim;

    // With the numbers, reading on from the victim's name.
    std::string why;
  };

  // A reading that is not short.
  void OnRoom();

  // One that is. `covey_bytes` of it are the suspects', the templates', the store's and the
  // worker's. A victim is to be among the suspects until its tree is gone, and no other is chosen
  // meanwhile.
  std::optional<Verdict> OnShortage(const MemoryUse& use, int64_t covey_bytes,
                                    std::vector<Suspect> suspects, Instant now);

  // As Heartbeat.memory_shortage. It changes only when the numbers have moved far.
  const std::string& shortage() const { return shortage_; }

 private:
  using Key = std::pair<LeaseId, ProcessId>;

  // How things stood when the shortage was first seen, or the last victim had gone.
  struct Baseline {
    Instant time;
    MemoryUse use;
    std::map<Key, int64_t> bytes;
  };

  struct Dying {
    Key key;
    Instant since;
  };

  static Key KeyOf(const Suspect& suspect);
  int64_t Growth(const Suspect& suspect) const;
  void Describe(const MemoryUse& use, int64_t covey_bytes);
  const Suspect* Choose(const MemoryUse& use, int64_t covey_bytes,
                        const std::vector<Suspect>& suspects, Instant now) const;

  std::optional<Baseline> baseline_;

  // The last is the latest. The others have taken too long to wait for.
  std::vector<Dying> dying_;

  std::string shortage_;
  int64_t described_bytes_ = 0;
};

}  // namespace covey::worker
