#pragma once

#include <string>

#include "head/cluster/ownership_tree.h"
#include "head/cluster/placement.h"
#include "head/cluster/resource_table.h"

namespace covey::head {

// A refusal in words that read on from the name of whoever asked:
// "waits for 1 GPU: both are held by experiment svm/1 (trial 7 and trial 8)".
// `refusal` must be what Place gives for `table` as it is now.
std::string Explain(const Refusal& refusal, const Request& request, const ResourceTable& table,
                    const OwnershipTree& tree);

// What follows that for a request that needs another node: "; it fails unless ...", or nothing.
std::string ExplainTimeout(Outlook outlook, Duration timeout);

// The way out once it has failed, as a sentence without its full stop. Null with no such outlook.
const char* AdviseOnSupply(Outlook outlook);

}  // namespace covey::head
