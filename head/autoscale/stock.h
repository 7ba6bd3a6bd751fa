#pragma once

#include <string>
#include <vector>

#include "head/autoscale/fleet.h"
#include "head/autoscale/forecast.h"

namespace covey::head {

// Whether a launch's node is on its way or in the cluster, and is not known to be leaving.
bool Stays(const Launch& launch, const Membership& members);

// What there is of each type at one moment, what may be added, and so what a request can hope for.
class Stock {
 public:
  // The references must outlive this.
  Stock(const AutoscalerSettings& settings, const Fleet& fleet, const Cluster& cluster);

  struct Prospect {
    Outlook outlook = Outlook::kUnknown;

    // The type that it turns on, for kStalled and kComing.
    size_t type = 0;
  };
  Prospect Assess(const Request& request) const;

  // See Supplier::ExplainOutlook.
  std::string Explain(const Request& request) const;

  // The types that may be launched for `request`. Work that needs no GPU gets no node with GPUs
  // unless no other would do. Empty if it is hopeless.
  std::vector<bool> EligibleFor(const Request& request) const;

  // What may be asked for now.
  const Allowance& allowance() const { return allowance_; }

  // See Stays.
  int staying(size_t type) const { return counts_[type].staying; }

  // Whether the type has its `max`, and whether some launch is about to free its place.
  bool IsFull(size_t type) const { return counts_[type].all >= settings_.types[type].max; }
  bool some_leave() const { return some_leave_; }

  // The same to anyone who asks.
  bool operator==(const Stock& other) const {
    return counts_ == other.counts_ && allowance_.of_type == other.allowance_.of_type &&
           allowance_.in_all == other.allowance_.in_all;
  }

 private:
  struct Counts {
    int all = 0;
    int staying = 0;
    int starting = 0;

    // Of the oldest that is starting, and of a failure that is in the way of more.
    std::string progress;
    std::string error;

    bool operator==(const Counts&) const = default;
  };

  // A forecast with what matters of the present nodes, in which to place `request` once.
  Forecast Begin(const Request& request, Allowance allowance, bool from_scratch) const;

  const AutoscalerSettings& settings_;
  const Cluster& cluster_;
  std::vector<Counts> counts_;
  bool some_leave_ = false;

  // Now; if nothing failed; and if there were only the nodes that `min` keeps.
  Allowance allowance_;
  Allowance if_mended_;
  Allowance ceiling_;
};

}  // namespace covey::head
