#include "cli/view/cluster.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/view/autoscaler.h"
#include "cli/view/json.h"
#include "cli/view/owners.h"
#include "common/clock.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/view/layout.h"
#include "common/view/phrases.h"

namespace covey::cli {
namespace {

double AmountOf(const ResourceMap& resources, const std::string& name) {
  const auto entry = resources.find(name);
  return entry == resources.end() ? 0 : entry->second;
}

std::string NodeState(const v1::Node& node) {
  return absl::AsciiStrToLower(v1::Node::State_Name(node.state()));
}

// "1/4 CPU, 6 GiB/8 GiB memory".
std::string DescribeFree(const v1::Node& node) {
  if (node.state() == v1::Node::LOST) return "";
  if (node.for_driver()) return "none: it serves a driver";
  return absl::StrJoin(ResourceNames(node.total()), ", ",
                       [&](std::string* out, const std::string& name) {
                         absl::StrAppend(out, FormatAmount(name, AmountOf(node.available(), name)),
                                         "/", FormatResource(name, node.total().at(name)));
                       });
}

// Such nodes come and go all day, and are no news.
bool WasGivenBack(const v1::Node& node, const v1::AutoscalerStatus& autoscaler) {
  return node.state() == v1::Node::LOST && !node.launch().empty() &&
         std::ranges::count(autoscaler.launches(), node.launch(),
                            &v1::AutoscalerStatus::Launch::name) == 0;
}

std::string FormatNodes(const v1::ClusterStatus& status) {
  if (status.nodes().empty()) {
    return status.has_autoscaler() ? "no worker has joined\n"
                                   : "no worker has joined; start one with `covey worker`\n";
  }
  const auto has_end = [](const v1::Node& node) {
    return node.has_seconds_left() && node.state() != v1::Node::LOST;
  };
  const auto differs = [&](const v1::Node& node) { return node.release() != status.release(); };
  const bool show_releases = std::ranges::any_of(status.nodes(), differs);
  std::vector<Row> rows = {{"node", "state", "host", "pid", show_releases ? "release" : "",
                            std::ranges::any_of(status.nodes(), has_end) ? "time left" : "",
                            "available"}};
  std::string reasons;
  int given_back = 0;
  for (const v1::Node& node : status.nodes()) {
    if (WasGivenBack(node, status.autoscaler())) {
      ++given_back;
      continue;
    }
    rows.push_back({node.name(), NodeState(node), node.host(), absl::StrCat(node.pid()),
                    show_releases ? node.release() : "",
                    has_end(node) ? FormatSeconds(node.seconds_left()) : "", DescribeFree(node)});
    if (node.state_reason().empty()) continue;
    absl::StrAppend(&reasons, Printable(node.name()), " is ", NodeState(node), ": ",
                    Printable(node.state_reason()), "\n");
  }
  if (show_releases) absl::StrAppend(&reasons, "the head is ", Printable(status.release()), "\n");
  if (given_back > 0) {
    absl::StrAppend(&reasons, "the autoscaler has lately let go of ", Plural(given_back, "node"),
                    "\n");
  }
  return (rows.size() > 1 ? FormatTable(rows) : "") + reasons;
}

std::string TablesJson(const v1::ClusterStatus& status) {
  return absl::StrCat(R"("cluster": )", AmountsJson(status.cluster()), R"(, "available": )",
                      AmountsJson(status.available()));
}

std::string NodeJson(const v1::Node& node) {
  return absl::StrCat(R"({"name": )", JsonQuote(node.name()), R"(, "state": ")", NodeState(node),
                      R"(", "state_reason": )", TextJson(node.state_reason()), R"(, "host": )",
                      JsonQuote(node.host()), R"(, "pid": )", node.pid(), R"(, "address": )",
                      JsonQuote(node.address()), R"(, "total": )", AmountsJson(node.total()),
                      R"(, "available": )", AmountsJson(node.available()), R"(, "id": )",
                      TextJson(node.id()), R"(, "for_driver": )", BoolJson(node.for_driver()),
                      R"(, "launch": )", TextJson(node.launch()), R"(, "seconds_left": )",
                      node.has_seconds_left() ? NumberJson(node.seconds_left()) : "null",
                      R"(, "release": )", TextJson(node.release()), "}");
}

std::string LeaseJson(const v1::Lease& lease) {
  return absl::StrCat(R"({"node": )", JsonQuote(lease.node()), R"(, "resources": )",
                      AmountsJson(lease.resources()), R"(, "gpus": )",
                      ArrayJson(lease.gpus(), JsonQuote), R"(, "lent": )", BoolJson(lease.lent()),
                      R"(, "in_group": )", BoolJson(lease.in_group()), R"(, "reserved": )",
                      BoolJson(lease.reserved()), "}");
}

std::string OwnerJson(const v1::Owner& owner) {
  return absl::StrCat(R"({"kind": )", JsonQuote(owner.kind()), R"(, "name": )",
                      JsonQuote(owner.name()), R"(, "id": )", TextJson(owner.id()), R"(, "held": )",
                      AmountsJson(owner.held()), R"(, "leases": )",
                      ArrayJson(owner.leases(), LeaseJson), R"(, "wait_reason": )",
                      TextJson(owner.wait_reason()), R"(, "ending": )", BoolJson(owner.ending()),
                      R"(, "children": )", ArrayJson(owner.children(), OwnerJson), "}");
}

}  // namespace

std::string FormatResourceTable(const v1::ClusterStatus& status) {
  std::vector<Row> rows = {{"resource", "available", "total"}};
  for (const std::string& name : ResourceNames(status.cluster())) {
    rows.push_back({name, FormatAmount(name, AmountOf(status.available(), name)),
                    FormatAmount(name, status.cluster().at(name))});
  }
  return FormatTable(rows);
}

std::string ResourcesJson(const v1::ClusterStatus& status) {
  return absl::StrCat("{", TablesJson(status), "}\n");
}

std::string FormatClusterStatus(const v1::ClusterStatus& status) {
  std::string text;
  if (!status.storage_error().empty()) {
    absl::StrAppend(&text, "no trial can start or end until the head can write to its disk: ",
                    Printable(status.storage_error()), "\n\n");
  }
  for (const v1::DamagedExperiment& damaged : status.damaged()) {
    absl::StrAppend(&text, "experiment ", Printable(damaged.id()), ": ",
                    Printable(damaged.reason()), "\n\n");
  }
  const Owners owners(status.owners().pointer_begin(), status.owners().pointer_end());
  absl::StrAppend(&text, FormatResourceTable(status), "\n", FormatNodes(status), "\n",
                  status.has_autoscaler() ? FormatAutoscaler(status.autoscaler()) + "\n" : "",
                  owners.empty() ? "nothing is running\n" : "");
  return text + FormatOwners(owners);
}

std::string ClusterStatusJson(const v1::ClusterStatus& status) {
  return absl::StrCat(
      "{", TablesJson(status), ",\n \"nodes\": ", ArrayJson(status.nodes(), NodeJson),
      ",\n \"owners\": ", ArrayJson(status.owners(), OwnerJson),
      ",\n \"damaged\": ", ArrayJson(status.damaged(), MessageJson), ",\n \"autoscaler\": ",
      status.has_autoscaler() ? AutoscalerJson(status.autoscaler()) : "null",
      ",\n \"release\": ", TextJson(status.release()),
      ",\n \"storage_error\": ", TextJson(status.storage_error()), "}\n");
}

std::string FormatExperiments(const std::vector<v1::ExperimentStatus>& experiments,
                              absl::TimeZone zone) {
  std::vector<Row> rows = {{"experiment", "state", "trials", "failed", "submitted", "best"}};
  for (const v1::ExperimentStatus& status : experiments) {
    rows.push_back({status.id(), StateName(status.state()), FinishedOfPlanned(status.counts()),
                    absl::StrCat(status.counts().failed()),
                    absl::FormatTime("%Y-%m-%d %H:%M", FromProto(status.submit_time()), zone),
                    DescribeBestValue(status)});
  }
  return FormatTable(rows);
}

}  // namespace covey::cli
