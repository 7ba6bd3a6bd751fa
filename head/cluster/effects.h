#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/ids.h"
#include "covey/internal/link.pb.h"
#include "covey/internal/store.pb.h"

namespace covey::head {

// What the head's core asks of its shell. The shell commits `writes` before it does anything else
// here, and before the writes of any later Effects.
struct Effects {
  internal::StoreBatch writes;

  // Dropped if the link has closed meanwhile.
  std::vector<std::pair<LinkId, internal::HeadMessage>> sends;

  std::vector<LinkId> closes;

  // Nodes' addresses to connect to. The shell reports nothing if there is no answer.
  std::vector<std::pair<NodeId, std::string>> probes;

  // Lines for the daemon's log.
  std::vector<std::string> log;
};

}  // namespace covey::head
