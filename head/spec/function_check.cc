#include "head/spec/function_check.h"

#include <algorithm>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/limits.h"
#include "common/resources.h"
#include "common/text.h"
#include "head/optimize/sampling.h"

namespace covey::head {
namespace {

constexpr size_t kLongestKeyPrefix = 32;

// Both become part of each trial's folder name.
void CheckFunctionNames(const v1::Function& function, Problems& problems) {
  const std::string& name = function.name();
  if (!name.empty() &&
      problems.ExpectName("function.name", name, kLongestName, "the function's name") &&
      (absl::StrContains(name, '/') || name[0] == '.' || name[0] == '-')) {
    problems.Error("function.name",
                   absl::StrCat(Quoted(name), R"( cannot name the trials' folders; use no "/", )",
                                R"(and do not start with "." or "-")"));
  }
  const std::string& prefix = function.key_prefix();
  if (prefix.size() > kLongestKeyPrefix || !std::ranges::all_of(prefix, absl::ascii_isalnum)) {
    problems.Error("function.key_prefix",
                   absl::StrCat(Quoted(prefix), " cannot start the trials' keys; use up to ",
                                kLongestKeyPrefix, " letters and digits"));
  }
}

void CheckChildren(const v1::Reservation& children, Problems& problems) {
  if (!v1::Reservation::Strategy_IsValid(children.strategy())) {
    problems.Error("children.strategy",
                   "the strategy is unknown; use PACK, SPREAD, STRICT_PACK or STRICT_SPREAD");
  }
  if (!problems.ExpectAtMost("children.bundles", children.bundles_size(), kMostBundles,
                             "bundles for a trial's children")) {
    return;
  }
  for (int i = 0; i < children.bundles_size(); ++i) {
    const absl::StatusOr<Resources> bundle = Resources::FromMap(children.bundles(i).resources());
    if (bundle.ok() && !bundle->entries().empty()) continue;
    problems.Error(Indexed("children.bundles", i),
                   absl::StrCat("in bundle ", i + 1, " for a trial's children, ",
                                bundle.ok() ? "nothing is reserved; remove it, or ask for some CPU"
                                            : bundle.status().message()));
  }
}

}  // namespace

void CheckFunction(const v1::Experiment& experiment, Problems& problems) {
  const auto refuse_if = [&](bool given, absl::string_view field) {
    if (!given) return;
    problems.Error(field, absl::StrCat(field,
                                       experiment.has_function()
                                           ? " is for a command, and these trials run a function"
                                           : " is for a function, and these trials run a command",
                                       "; leave it out"));
  };
  if (!experiment.has_function()) {
    refuse_if(!experiment.children().bundles().empty(), "children");
    refuse_if(experiment.client().rules(), "client.rules");
    return;
  }
  if (experiment.has_command()) {
    problems.Error("command", "there is both a function and a command; keep one of them");
  }
  refuse_if(!experiment.command_cases().empty(), "command_cases");
  refuse_if(!experiment.metrics().patterns().empty(), "metrics.patterns");
  refuse_if(!experiment.metrics().file().empty(), "metrics.file");
  refuse_if(experiment.metrics().only_json(), "metrics.only_json");
  refuse_if(experiment.checkpoints().at_exit(), "checkpoints.at_exit");
  CheckFunctionNames(experiment.function(), problems);
  CheckChildren(experiment.children(), problems);
}

void CompleteFunction(v1::Experiment& experiment) {
  if (experiment.children().bundles().empty()) {
    experiment.clear_children();
  } else {
    for (v1::Reservation::Bundle& bundle : *experiment.mutable_children()->mutable_bundles()) {
      const absl::StatusOr<Resources> resources = Resources::FromMap(bundle.resources());
      COVEY_CHECK(resources.ok());
      *bundle.mutable_resources() = resources->ToMap();
    }
  }
  if (!experiment.has_function()) return;
  v1::Function& function = *experiment.mutable_function();
  if (function.name().empty()) function.set_name("trial");
  if (function.key_prefix().empty()) {
    const uint64_t five_digits = Random(experiment.seed()).Below(0x100000);
    function.set_key_prefix(absl::StrCat(absl::Hex(five_digits, absl::kZeroPad5)));
  }
}

bool ClientPrepares(const v1::Experiment& experiment) {
  return experiment.client().prepares() || absl::EqualsIgnoreCase(experiment.search(), "client");
}

}  // namespace covey::head
