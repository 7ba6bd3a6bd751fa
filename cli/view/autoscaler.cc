#include "cli/view/autoscaler.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "cli/view/json.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/view/layout.h"

namespace covey::cli {
namespace {

using Fleet = v1::AutoscalerStatus;

std::string FormatNodeTypes(const Fleet& status) {
  std::vector<Row> rows = {
      {absl::StrCat("type (", status.provider(), ")"), "nodes", "min", "max", "each has"}};
  std::string errors;
  for (const Fleet::NodeType& type : status.types()) {
    const auto count = std::ranges::count(status.launches(), type.name(), &Fleet::Launch::type);
    rows.push_back({type.name(), absl::StrCat(count), absl::StrCat(type.min()),
                    absl::StrCat(type.max()), FormatResources(type.resources())});
    if (type.error().empty()) continue;
    absl::StrAppend(
        &errors, Printable(type.name()), " has failed to launch ", Plural(type.failures(), "time"),
        type.retry_seconds() > 0 ? ", and may try again in " + FormatSeconds(type.retry_seconds())
                                 : "",
        ": ", Printable(type.error()), "\n");
  }
  return FormatTable(rows) + errors;
}

std::string FormatLaunches(const Fleet& status) {
  std::vector<Row> rows = {{"launch", "type", "state", "node",
                            status.provider() == "slurm" ? "job" : "host", "age", ""}};
  for (const Fleet::Launch& launch : status.launches()) {
    rows.push_back({launch.name(), launch.type(),
                    absl::AsciiStrToLower(Fleet::Launch::State_Name(launch.state())), launch.node(),
                    launch.handle(), FormatSeconds(launch.age_seconds()), launch.state_reason()});
  }
  return FormatTable(rows);
}

std::string NodeTypeJson(const Fleet::NodeType& type) {
  return absl::StrCat(R"({"name": )", JsonQuote(type.name()), R"(, "resources": )",
                      AmountsJson(type.resources()), R"(, "min": )", type.min(), R"(, "max": )",
                      type.max(), R"(, "error": )", TextJson(type.error()), R"(, "failures": )",
                      type.failures(), R"(, "retry_seconds": )", NumberJson(type.retry_seconds()),
                      "}");
}

}  // namespace

std::string FormatAutoscaler(const Fleet& status) {
  std::string text = FormatNodeTypes(status);
  if (!status.error().empty()) {
    absl::StrAppend(&text, "the autoscaler cannot tell what has become of its launches: ",
                    Printable(status.error()), "\n");
  }
  return status.launches().empty() ? text : absl::StrCat(text, "\n", FormatLaunches(status));
}

std::string AutoscalerJson(const Fleet& status) {
  return absl::StrCat(R"({"provider": )", JsonQuote(status.provider()), R"(, "types": )",
                      ArrayJson(status.types(), NodeTypeJson), R"(, "launches": )",
                      ArrayJson(status.launches(), MessageJson), R"(, "error": )",
                      TextJson(status.error()), "}");
}

std::string FormatSeconds(double seconds) {
  return FormatDuration(std::chrono::seconds(std::llround(std::ceil(seconds))));
}

}  // namespace covey::cli
