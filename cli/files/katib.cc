#include "cli/files/katib.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "cli/files/form.h"
#include "cli/files/katib_algorithm.h"
#include "cli/files/katib_alpha.h"
#include "cli/files/katib_beta.h"
#include "cli/files/katib_collector.h"
#include "cli/files/katib_space.h"
#include "cli/files/path_map.h"
#include "cli/files/space.h"
#include "common/text.h"

namespace covey::cli {
namespace {

constexpr int32_t kDefaultParallel = 3;

constexpr Schema kMetadata = {
    .keys =
        "name namespace generateName labels annotations uid resourceVersion generation "
        "creationTimestamp deletionTimestamp deletionGracePeriodSeconds finalizers "
        "managedFields ownerReferences selfLink",
    .lenient = true};
constexpr Schema kSpec = {
    .keys =
        "objective algorithm parameters trialTemplate parallelTrialCount maxTrialCount "
        "maxFailedTrialCount metricsCollectorSpec resumePolicy earlyStopping nasConfig",
    .lenient = true};
constexpr Schema kNamedValue = {.keys = "name value", .lenient = true};

void ReadCounts(Draft& draft, const Fields& spec, bool alpha) {
  v1::Experiment& out = draft.experiment();
  const auto read = [&](const char* key, int32_t least) -> std::optional<int32_t> {
    const std::optional<int32_t> count = ReadInt32(draft, spec.Get(key));
    if (!count || *count >= least) return count;
    WrongForm(draft, *spec.Get(key), absl::StrCat(least, " or more"));
    return std::nullopt;
  };
  out.set_parallel(read("parallelTrialCount", 1).value_or(kDefaultParallel));
  if (const auto trials = read("maxTrialCount", 1)) {
    draft.Record("trials", spec.Get("maxTrialCount")->place);
    out.set_trials(*trials);
  }
  out.set_endless(!out.has_trials());
  const std::optional<int64_t> failures = read("maxFailedTrialCount", 0);
  if (!failures) return;
  // v1alpha3 fails past the count, and v1beta1 at it.
  out.set_failure_limit(alpha ? *failures + 1 : std::max<int64_t>(*failures, 1));
  if (out.has_trials() && *failures > out.trials()) {
    draft.Notice(spec.Get("maxFailedTrialCount")->place,
                 "\"maxFailedTrialCount\" is above \"maxTrialCount\", so it cannot be reached");
  }
}

void ReadStrategies(Draft& draft, const Node* list) {
  auto& picks = *draft.experiment().mutable_metrics()->mutable_picks();
  for (const Node& item : ReadList(draft, list)) {
    const Fields fields(draft, &item, kNamedValue);
    const std::optional<std::string> name = ReadText(draft, fields.Need("name"));
    const auto pick = ReadChoice(draft, fields.Need("value"), "min max latest");
    if (!name || !pick) continue;
    if (!picks.contains(*name)) {
      draft.Notice(item.place, absl::StrCat("the strategy for ", Quoted(*name),
                                            " is ignored, as no such metric is declared"));
    } else if (pick == "latest") {
      picks[*name] = v1::MetricRules::LAST;
    } else {
      picks[*name] = pick == "max" ? v1::MetricRules::MAX : v1::MetricRules::MIN;
    }
  }
}

void ReadKatibObjective(Draft& draft, const Node& node) {
  const Fields fields(
      draft, &node,
      {.keys = "type objectiveMetricName goal additionalMetricNames metricStrategies",
       .lenient = true});
  const bool maximize = ReadChoice(draft, fields.Need("type"), "maximize minimize") == "maximize";
  const std::string metric = ReadText(draft, fields.Need("objectiveMetricName")).value_or("");
  v1::Objective& objective = *draft.experiment().mutable_objective();
  *(maximize ? objective.mutable_maximize() : objective.mutable_minimize()) = metric;
  if (const auto goal = ReadNumber(draft, fields.Get("goal"))) objective.set_goal(*goal);
  objective.set_finish_running(true);

  v1::MetricRules& rules = *draft.experiment().mutable_metrics();
  const auto declare = [&](const std::string& name) {
    if (name.empty() || rules.picks().contains(name)) return;
    rules.add_names(name);
    (*rules.mutable_picks())[name] = maximize ? v1::MetricRules::MAX : v1::MetricRules::MIN;
  };
  draft.Record("metrics", node.place);
  declare(metric);
  for (const Node& item : ReadList(draft, fields.Get("additionalMetricNames"))) {
    declare(ReadText(draft, &item).value_or(""));
  }
  ReadStrategies(draft, fields.Get("metricStrategies"));
}

void ReadSpec(Draft& draft, const Node* node, bool alpha, const std::string& name_space,
              const RunFlags& flags) {
  const Fields spec(draft, node, kSpec);
  spec.Refuse("nasConfig", "use \"parameters\"");
  ReadChoice(draft, spec.Get("resumePolicy"), "Never LongRunning FromVolume");
  const KatibAlgorithm algorithm(draft, spec.Need("algorithm"));
  if (const Node* stopping = spec.Get("earlyStopping")) ReadKatibEarlyStopping(draft, *stopping);
  ReadCounts(draft, spec, alpha);
  PathMap paths(flags.path_maps);
  if (const Node* objective = spec.Need("objective")) {
    draft.Read("objective", objective->place, [&] { ReadKatibObjective(draft, *objective); });
    ReadKatibCollector(draft, spec.Get("metricsCollectorSpec"), objective->place, paths);
  }

  const Node* parameters = spec.Get("nasConfig") ? nullptr : spec.Need("parameters");
  if (!parameters) return;
  ReadKatibParameters(draft, *parameters, /*half_open=*/alpha);
  ReadParameterFlags(draft, flags.parameters);
  algorithm.ReadSettings(paths);
  if (const Node* trial = spec.Need("trialTemplate")) {
    const auto read = alpha ? ReadAlphaTemplate : ReadBetaTemplate;
    draft.Read("command", trial->place, [&] { read(draft, *trial, name_space, paths); });
    paths.ReportUnused(draft);
  }
}

}  // namespace

bool IsKubernetesObject(const Node& document) {
  return document.Find("apiVersion") || (document.Find("kind") && document.Find("spec"));
}

const Node* FindKatibExperiment(Draft& draft, const std::vector<Node>& documents) {
  const Node* found = nullptr;
  for (const Node& document : documents) {
    const Node* kind = document.Find("kind");
    if (!kind || !IsKubernetesObject(document)) continue;
    if (!absl::EqualsIgnoreCase(kind->text, "Experiment")) continue;
    if (std::exchange(found, &document)) {
      draft.Fault(kind->place, "this is a second Experiment; give each a file of its own");
      return nullptr;
    }
  }
  if (!found) {
    const Node* kind = documents.front().Find("kind");
    draft.Fault((kind ? *kind : documents.front()).place,
                absl::StrCat("the file has no object with \"kind: Experiment\"",
                             kind ? "; this one is " + Quoted(kind->text) : ""));
  }
  return found;
}

void ReadKatibExperiment(Draft& draft, const Node& document, const RunFlags& flags) {
  const Fields fields(draft, &document,
                      {.keys = "apiVersion kind metadata spec status", .lenient = true});
  const std::optional<std::string> version =
      ReadChoice(draft, fields.Need("apiVersion"), "kubeflow.org/v1beta1 kubeflow.org/v1alpha3");
  if (!version) return;
  const Fields metadata(draft, fields.Get("metadata"), kMetadata);
  if (const auto name = ReadText(draft, metadata.Get("name"))) {
    draft.Record("name", metadata.Get("name")->place);
    draft.experiment().set_name(*name);
  }
  const std::string name_space = ReadText(draft, metadata.Get("namespace")).value_or("default");
  ReadSpec(draft, fields.Need("spec"), version->ends_with("v1alpha3"), name_space, flags);
}

}  // namespace covey::cli
