#include "cli/files/methods.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "cli/files/form.h"
#include "cli/files/objectives.h"
#include "cli/files/space.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// Its rungs are at 1, 3 and 9.
constexpr double kHyperBandTime = 27;

constexpr auto kSearchHints = std::to_array<KeyHint>({
    {"n_startup_trials n_initial_points initial_points warmup", "did you mean \"startup_trials\"?"},
    {"n_ei_candidates", "did you mean \"candidates\"?"},
    {"gamma", "did you mean \"good_fraction\"?"},
    {"eta", "did you mean \"reduction_factor\"?"},
    {"seed random_state", "write \"seed: N\" beside \"search\", not in it"},
    {"trials n_trials", "write \"trials: N\" beside \"search\", not in it"},
});

constexpr auto kStoppingHints = std::to_array<KeyHint>({
    {"max_t max_iter max_steps max_resource", "asha and hyperband have \"max_time\""},
    {"min_iter min_resource warmup", "asha and median have \"grace_period\""},
    {"eta", "asha and hyperband have \"reduction_factor\""},
    {"time_attr", "did you mean \"clock\"?"},
    {"min_samples_required min_trials_required", "median has \"min_trials\""},
    {"perturbation_interval", "pbt has \"interval\""},
    {"hyperparam_mutations", "pbt has \"mutations\""},
    {"metric mode objective", "write \"maximize: NAME\" or \"minimize: NAME\""},
});

constexpr auto kCheckpointHints = std::to_array<KeyHint>({
    {"num_to_keep max_to_keep keep_last last", "did you mean \"keep\"?"},
    {"best rank_by metric mode", "write \"maximize: NAME\" or \"minimize: NAME\""},
});

// "tpe,candidates=8" as the map {name: tpe, candidates: 8}, and a name alone likewise.
Node AsMethodMap(Draft& draft, const Node& node) {
  Node map = {.kind = Node::kMap, .key = node.key, .place = node.place};
  std::vector<std::string> parts = {node.text};
  if (!node.place.flag.empty()) parts = absl::StrSplit(node.text, ',');
  for (const std::string& part : parts) {
    std::pair<std::string, std::string> member = absl::StrSplit(part, absl::MaxSplits('=', 1));
    if (map.items.empty()) member = {"name", part};
    if (member.second.empty() && !map.items.empty()) {
      draft.Fault(node.place, "write a name, and then any settings as ,KEY=VALUE");
      break;
    }
    map.items.push_back({.kind = Node::kScalar,
                         .key = std::string(absl::StripAsciiWhitespace(member.first)),
                         .place = node.place,
                         .text = member.second});
  }
  return map;
}

// A method's name and its settings, however they were written.
class Method {
 public:
  Method(Draft& draft, const Node& node, absl::string_view example)
      : map_(node.kind == Node::kScalar ? AsMethodMap(draft, node) : node) {
    const auto is_name = [](const Node& member) { return FoldKey(member.key) == "name"; };
    const auto found = std::ranges::find_if(map_.items, is_name);
    if (found == map_.items.end()) {
      draft.Fault(
          node.place,
          absl::StrCat(Quoted(node.key),
                       " takes a name, or a map of \"name\" and settings such as ", example));
      return;
    }
    name_ = *found;
    name_->key = node.key;
  }

  // Null after a fault.
  const Node* name() const { return name_ ? &*name_ : nullptr; }
  const Node* map() const { return &map_; }

 private:
  Node map_;
  std::optional<Node> name_;
};

// Reads those of the space-separated `keys` that `fields` has into `message`, which is `field`.
void ReadFields(Draft& draft, const Fields& fields, absl::string_view keys,
                google::protobuf::Message& message, absl::string_view field) {
  for (const absl::string_view key : absl::StrSplit(keys, ' ')) {
    if (const Node* node = fields.Get(key)) {
      ReadField(draft, *node, message, absl::StrCat(field, ".", key));
    }
  }
}

void ReadSearchOptions(Draft& draft, const Method& method) {
  v1::Experiment& experiment = draft.experiment();
  const auto read = [&](absl::string_view keys, auto& message, absl::string_view field) {
    const Fields fields(draft, method.map(), {absl::StrCat("name ", keys), kSearchHints});
    ReadFields(draft, fields, keys, message, field);
  };
  v1::SearchOptions options;
  if (experiment.search() == "brackets") {
    read("parameter max_budget reduction_factor", *options.mutable_brackets(),
         "search_options.brackets");
  } else if (experiment.search() == "generations") {
    read("population replaced_fraction resample_probability", *options.mutable_generations(),
         "search_options.generations");
  } else {
    read(
        "startup_trials candidates multivariate good_fraction prior_weight sigma restarts "
        "acquisition",
        options, "search_options");
  }
  if (options.ByteSizeLong() > 0) *experiment.mutable_search_options() = std::move(options);
}

// Names of parameters, or a map that gives each values of its own.
void ReadMutations(Draft& draft, const Node& node, v1::Scheduler::Population& population) {
  const bool map = node.kind == Node::kMap;
  for (const Node& item : map ? node.items : OneOrMore(&node)) {
    const std::string field =
        absl::StrCat("scheduler.population.mutations[", population.mutations_size(), "]");
    v1::Parameter& mutation = *population.add_mutations();
    draft.Read(field, item.place, [&] {
      if (map) return ReadParameter(draft, item, field, mutation);
      mutation.set_name(ReadText(draft, &item).value_or(""));
    });
  }
}

void ReadScheduler(Draft& draft, const Method& method, const std::string& name) {
  v1::Scheduler& scheduler = *draft.experiment().mutable_scheduler();
  const auto read = [&](absl::string_view keys, auto& message, absl::string_view field,
                        absl::string_view other_keys = "") {
    Fields fields(
        draft, method.map(),
        {absl::StrCat("name ", keys, other_keys, " clock maximize minimize"), kStoppingHints});
    ReadFields(draft, fields, keys, message, field);
    ReadFields(draft, fields, "clock", scheduler, "scheduler");
    if (auto objective = ReadDirection(draft, fields, "scheduler.objective")) {
      *scheduler.mutable_objective() = *std::move(objective);
    }
    return fields;
  };
  if (name == "asha") {
    read("grace_period reduction_factor brackets max_time finishes", *scheduler.mutable_asha(),
         "scheduler.asha");
  } else if (name == "hyperband") {
    v1::Scheduler::HyperBand& hyperband = *scheduler.mutable_hyperband();
    const Fields fields =
        read("max_time reduction_factor finishes", hyperband, "scheduler.hyperband");
    if (fields.Get("max_time")) return;
    // The command's length is unknown, so the rungs come early, and the best trials run to their
    // end.
    hyperband.set_max_time(kHyperBandTime);
    if (!fields.Get("finishes")) hyperband.set_finishes(true);
  } else if (name == "median") {
    read("grace_period min_trials min_time_slice pauses", *scheduler.mutable_median(),
         "scheduler.median");
  } else {
    v1::Scheduler::Population& population = *scheduler.mutable_population();
    population.set_clamps(true);
    const Fields fields =
        read("interval burn_in quantile resample_probability factors clamps synchronous",
             population, "scheduler.population", " mutations");
    if (const Node* node = fields.Get("mutations")) ReadMutations(draft, *node, population);
  }
}

}  // namespace

void ReadSearch(Draft& draft, const Node& node) {
  v1::Experiment& experiment = draft.experiment();
  experiment.clear_search_options();
  draft.Read("search", node.place, [&] {
    const Method method(draft, node, "{name: tpe, startup_trials: 20}");
    const std::optional<std::string> name = ReadText(draft, method.name());
    if (!name) return;
    experiment.set_search(absl::AsciiStrToLower(*name));
    if (experiment.search() == "client") {
      return draft.Fault(node.place, "the search \"client\" is for programs that use the gRPC API");
    }
    draft.Read("search_options", node.place, [&] { ReadSearchOptions(draft, method); });
  });
}

void ReadEarlyStopping(Draft& draft, const Node& node) {
  draft.experiment().clear_scheduler();
  draft.Read("scheduler", node.place, [&] {
    const Method method(draft, node, "{name: asha, max_time: 27}");
    const auto name = ReadChoice(draft, method.name(), "asha hyperband median pbt none");
    if (name && *name != "none") ReadScheduler(draft, method, *name);
  });
}

void ReadStopRule(Draft& draft, const Node& member) {
  if (member.kind == Node::kNull && ParseNumber(member.key)) {
    return draft.Fault(member.place, kDecimalCommaAdvice);
  }
  if (draft.experiment().stop_at().empty()) draft.Record("stop_at", member.place);
  if (const std::optional<double> limit = ReadNumber(draft, &member)) {
    (*draft.experiment().mutable_stop_at())[member.key] = *limit;
  }
}

void ReadCheckpoints(Draft& draft, const Node& node) {
  draft.Read("checkpoints", node.place, [&] {
    if (node.kind != Node::kMap) return WrongForm(draft, node, "a map such as {keep: 2}");
    v1::CheckpointRules& rules = *draft.experiment().mutable_checkpoints();
    const Fields fields(draft, &node, {"keep maximize minimize at_exit", kCheckpointHints});
    ReadFields(draft, fields, "keep at_exit", rules, "checkpoints");
    if (auto rank_by = ReadDirection(draft, fields, "checkpoints.rank_by")) {
      *rules.mutable_rank_by() = *std::move(rank_by);
    }
  });
}

}  // namespace covey::cli
