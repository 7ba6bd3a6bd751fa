#include "cli/files/objectives.h"

#include <algorithm>
#include <array>

#include <absl/strings/str_cat.h>

namespace covey::cli {
namespace {

constexpr auto kObjectiveHints = std::to_array<KeyHint>({
    {"metric name mode direction type objectiveMetricName",
     "write \"maximize: NAME\" or \"minimize: NAME\""},
    {"target", "did you mean \"goal\"?"},
});

v1::Objective Towards(Draft& draft, bool maximize, const Node& metric) {
  v1::Objective objective;
  *(maximize ? objective.mutable_maximize() : objective.mutable_minimize()) =
      ReadText(draft, &metric).value_or("");
  return objective;
}

bool HasDirection(const v1::Objective& objective) {
  return objective.direction_case() != v1::Objective::DIRECTION_NOT_SET;
}

v1::Objective& AddObjective(Draft& draft, bool maximize, const Node& metric) {
  v1::Experiment& experiment = draft.experiment();
  const bool first = !HasDirection(experiment.objective());
  const std::string field =
      first ? "objective"
            : absl::StrCat("more_objectives[", experiment.more_objectives_size(), "]");
  v1::Objective& objective =
      first ? *experiment.mutable_objective() : *experiment.add_more_objectives();
  draft.Read(field, metric.place, [&] { objective = Towards(draft, maximize, metric); });
  return objective;
}

void ReadObjectiveMap(Draft& draft, const Node& map) {
  if (map.kind != Node::kMap) return WrongForm(draft, map, "{maximize: NAME} or {minimize: NAME}");
  const Fields fields(draft, &map, {"maximize minimize goal", kObjectiveHints});
  v1::Objective* first = nullptr;
  for (const Node& member : map.items) {
    const bool maximize = &member == fields.Get("maximize");
    if (!maximize && &member != fields.Get("minimize")) continue;
    if (member.kind == Node::kList && member.items.empty()) WrongForm(draft, member, "a name");
    for (const Node& metric : OneOrMore(&member)) {
      v1::Objective& added = AddObjective(draft, maximize, metric);
      if (!first) first = &added;
    }
  }
  if (const std::optional<double> goal = ReadNumber(draft, fields.Get("goal"))) {
    (first ? first : draft.experiment().mutable_objective())->set_goal(*goal);
  }
}

bool IsDirectionFlag(const Node& option) {
  return option.key == "maximize" || option.key == "minimize";
}

void ReplaceObjectives(Draft& draft, std::span<const Node> options) {
  v1::Experiment& experiment = draft.experiment();
  const v1::Objective old = experiment.objective();
  experiment.clear_objective();
  experiment.clear_more_objectives();
  for (const Node& option : options) {
    if (!IsDirectionFlag(option)) continue;
    const bool maximize = option.key == "maximize";
    v1::Objective& added = AddObjective(draft, maximize, option);
    // The file's goal, and a Katib file's choice of report, hold only for the file's objective.
    if (option.text == (maximize ? old.maximize() : old.minimize())) {
      if (old.has_goal() && &added == &experiment.objective()) added.set_goal(old.goal());
    } else if (!experiment.metrics().picks().empty()) {
      (*experiment.mutable_metrics()->mutable_picks())[option.text] =
          maximize ? v1::MetricRules::MAX : v1::MetricRules::MIN;
    }
  }
  experiment.mutable_objective()->set_finish_running(old.finish_running());
}

}  // namespace

void ReadObjectives(Draft& draft, const Node& node) {
  draft.Record("more_objectives", node.place);
  draft.Read("objective", node.place, [&] {
    for (const Node& map : OneOrMore(&node)) ReadObjectiveMap(draft, map);
  });
}

void ReadObjectiveFlags(Draft& draft, std::span<const Node> options) {
  if (std::ranges::any_of(options, IsDirectionFlag)) ReplaceObjectives(draft, options);
  for (const Node& option : options) {
    if (option.key != "goal") continue;
    ReadField(draft, option, *draft.experiment().mutable_objective(), "objective.goal");
  }
}

std::optional<v1::Objective> ReadDirection(Draft& draft, const Fields& fields,
                                           const std::string& field) {
  const Node* maximize = fields.Get("maximize");
  const Node* minimize = fields.Get("minimize");
  if (maximize && minimize) draft.Fault(minimize->place, "keep either maximize or minimize here");
  const Node* metric = maximize ? maximize : minimize;
  if (!metric) return std::nullopt;
  draft.Record(field, metric->place);
  return Towards(draft, maximize != nullptr, *metric);
}

}  // namespace covey::cli
