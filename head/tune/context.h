#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "head/cluster/cluster.h"
#include "head/cluster/parents.h"
#include "head/search/searcher.h"

namespace covey::head {

// One question for a searcher that learns. An experiment has at most one out at a time.
struct SearchJob {
  std::string folder;
  uint64_t ticket = 0;

  // Touches nothing of the core's.
  std::function<Suggestion()> run;
};

// What all the experiments of one head share.
struct TuneContext {
  Cluster& cluster;
  Parents& parents;

  // No more nodes will join, so what does not fit now never will.
  bool is_private = false;

  // The date, as of the present event.
  absl::Time date;

  std::vector<SearchJob> searches;
  uint64_t last_ticket = 0;
};

}  // namespace covey::head
