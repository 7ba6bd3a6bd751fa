#include "head/autoscale/stock.h"

#include <algorithm>
#include <limits>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"

namespace covey::head {
namespace {

std::string DescribeType(const NodeType& type) {
  return absl::StrCat(JsonQuote(type.name), " has ", FormatResources(type.resources.ToMap()),
                      type.time_limit ? " for " + FormatDuration(*type.time_limit) : "", " (max ",
                      type.max, ")");
}

}  // namespace

bool Stays(const Launch& launch, const Membership& members) {
  if (launch.stage() != Launch::Stage::kJoined) return launch.stage() == Launch::Stage::kStarting;
  const Node* node = members.FindLive(launch.node());
  return node && !node->draining && !node->told_to_drain;
}

Stock::Stock(const AutoscalerSettings& settings, const Fleet& fleet, const Cluster& cluster)
    : settings_(settings), cluster_(cluster), counts_(settings.types.size()) {
  const int most = settings.max_nodes.value_or(std::numeric_limits<int>::max());
  allowance_.in_all = if_mended_.in_all = ceiling_.in_all = most;
  int kept = 0;
  for (const NodeType& type : settings.types) {
    if_mended_.of_type.push_back(type.max);
    kept += type.min;
  }

  // While a type fails, it is tried with one launch at a time.
  std::vector<bool> is_tried(counts_.size());
  std::string stop_error;
  for (const auto& [name, launch] : fleet.all()) {
    const bool stays = Stays(launch, cluster.members());
    const bool is_stuck = launch.failed_stops > 0;
    some_leave_ |= !stays && !is_stuck;
    --allowance_.in_all;
    if (is_stuck) {
      stop_error = absl::StrCat(name, " cannot be stopped: ", launch.reason);
    } else {
      --if_mended_.in_all;
    }
    if (!launch.type) continue;
    Counts& counts = counts_[*launch.type];
    ++counts.all;
    if (!is_stuck) --if_mended_.of_type[*launch.type];
    counts.staying += stays;
    if (launch.stage() != Launch::Stage::kStarting) continue;
    if (counts.starting++ == 0) counts.progress = launch.reason;
    if (launch.after_failures > 0) is_tried[*launch.type] = true;
  }

  for (size_t i = 0; i < counts_.size(); ++i) {
    const NodeType& type = settings.types[i];
    const TrackRecord& track = fleet.track_record(i);
    int allowed = type.max - counts_[i].all;
    if (track.failures > 0) {
      allowed = std::min(allowed, is_tried[i] || cluster.now() < track.retry_at ? 0 : 1);
    }
    allowance_.of_type.push_back(allowed);
    ceiling_.of_type.push_back(std::min(type.max, most - (kept - type.min)));
    counts_[i].error = track.failures > 0 ? track.error : stop_error;
    if (counts_[i].starting > 0 && !fleet.survey_error().empty()) {
      counts_[i].progress = fleet.survey_error();
    }
  }
}

Forecast Stock::Begin(const Request& request, Allowance allowance, bool from_scratch) const {
  Forecast forecast(settings_.types, std::move(allowance));
  // Only a group can have a part on the present nodes, which have refused it as a whole.
  if (!request.bundles.empty()) {
    for (const auto& [id, pool] : cluster_.table().nodes()) {
      if (!from_scratch) {
        if (pool.closed_reason.empty()) forecast.AddJoined(pool, cluster_.now());
      } else if (cluster_.members().FindLive(id)->record.info().launch().empty()) {
        forecast.AddEmptied(pool, cluster_.now());
      }
    }
  }
  const int useful = std::max<int>(1, request.bundles.size());
  for (size_t type = 0; type < counts_.size() && !from_scratch; ++type) {
    for (int i = 0; i < std::min(counts_[type].starting, useful); ++i) forecast.AddComing(type);
  }
  return forecast;
}

std::vector<bool> Stock::EligibleFor(const Request& request) const {
  for (const bool with_gpus : {false, true}) {
    std::vector<bool> eligible(counts_.size());
    for (size_t i = 0; i < eligible.size(); ++i) {
      const NodeType& type = settings_.types[i];
      eligible[i] = (with_gpus || type.resources.Get(kGpu) == 0) && ceiling_.of_type[i] > 0 &&
                    CouldServe(type, request);
    }
    if (std::ranges::count(eligible, true) == 0) continue;
    if (!with_gpus && request.amounts.Get(kGpu) > 0) continue;
    if (Begin(request, ceiling_, true).Hold(request, 1, eligible) > 0) return eligible;
  }
  return {};
}

Stock::Prospect Stock::Assess(const Request& request) const {
  if (!cluster_.table().ReachOf(request).any_node) return {};
  const std::vector<bool> eligible = EligibleFor(request);
  if (eligible.empty()) return {Outlook::kHopeless};
  for (const auto& [outlook, allowance] :
       {std::pair(Outlook::kComing, &allowance_), std::pair(Outlook::kStalled, &if_mended_)}) {
    Forecast forecast = Begin(request, *allowance, false);
    if (forecast.Hold(request, 1, eligible) == 0) continue;
    std::optional<size_t> type = forecast.FirstAwaited();
    // The present nodes will do, once they have room.
    if (!type) return {};
    for (const Forecast::Host& host : forecast.hosts()) {
      if (outlook == Outlook::kStalled && host.is_new && !counts_[*host.type].error.empty()) {
        type = host.type;
      }
    }
    return {outlook, *type};
  }
  return {Outlook::kAtLimit};
}

std::string Stock::Explain(const Request& request) const {
  const auto [outlook, type] = Assess(request);
  if (outlook == Outlook::kHopeless) {
    std::vector<std::string> types(settings_.types.size());
    std::ranges::transform(settings_.types, types.begin(), DescribeType);
    return "the autoscaler can bring no node that fits: " + absl::StrJoin(types, ", and ");
  }
  if (outlook == Outlook::kAtLimit) {
    if (some_leave_) return "the autoscaler can add a node once another has left";
    return allowance_.in_all > 0 ? "the autoscaler has the `max` of each node type that fits"
                                 : "the autoscaler has its `max_nodes`";
  }
  const Counts& counts = counts_[type];
  const std::string name = JsonQuote(settings_.types[type].name);
  if (outlook == Outlook::kStalled) {
    return absl::StrCat("the autoscaler cannot launch a node of type ", name, ": ", counts.error);
  }
  std::string text = absl::StrCat("a node of type ", name, " is on its way");
  if (!counts.progress.empty()) absl::StrAppend(&text, ": ", counts.progress);
  if (!counts.error.empty()) absl::StrAppend(&text, " (an earlier one failed: ", counts.error, ")");
  return text;
}

}  // namespace covey::head
