#include "cli/files/katib_algorithm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::cli {
namespace {

constexpr int kSmallestPopulation = 5;

// A list of {name, value}. Those that nobody has asked for by the end are unknown.
class KatibSettings {
 public:
  // `owner` is the algorithm's name in the file.
  KatibSettings(Draft& draft, const Node* list, const Node& owner) : draft_(draft), owner_(owner) {
    for (const Node& item : ReadList(draft, list)) {
      const Fields fields(draft, &item, {.keys = "name value", .lenient = true});
      const std::optional<std::string> name = ReadText(draft, fields.Need("name"));
      const Node* value = fields.Need("value");
      if (!name || !value) continue;
      Node& kept = values_[FoldKey(*name)] = *value;
      kept.key = *name;
      kept.place = item.place;
    }
  }

  // Null if it is absent.
  const Node* Get(const std::string& name) {
    known_.push_back(name);
    const auto found = values_.find(name);
    return found == values_.end() ? nullptr : &found->second;
  }

  const Node* Need(const std::string& name) {
    const Node* node = Get(name);
    if (!node) {
      draft_.Fault(owner_.place, absl::StrCat(owner_.text, " needs the setting ", Quoted(name)));
    }
    return node;
  }

  // Sets `field` of the experiment, which lies in `message`, unless `node` is null.
  void Put(const Node* node, google::protobuf::Message& message, const std::string& field) {
    if (node) ReadField(draft_, *node, message, field);
  }

  void NoteUnused(const Node& node, absl::string_view why) {
    draft_.Notice(node.place,
                  absl::StrCat(node.key, " ", Quoted(node.text), " has no effect; ", why));
  }

  // Katib refuses them for some algorithms, and ignores them for others.
  void ReportUnknown(bool refuse) const {
    for (const auto& [name, node] : values_) {
      if (std::ranges::find(known_, name) != known_.end()) continue;
      std::string advice = DidYouMean(name, known_);
      if (advice.empty()) advice = absl::StrCat("; ", owner_.text, " takes ", JoinWords(known_));
      const std::string message =
          absl::StrCat("unknown setting ", Quoted(node.key), refuse ? "" : " is ignored", advice);
      refuse ? draft_.Fault(node.place, message) : draft_.Notice(node.place, message);
    }
  }

 private:
  Draft& draft_;
  const Node& owner_;
  std::map<std::string, Node> values_;
  std::vector<std::string> known_;
};

v1::SearchOptions& OptionsOf(Draft& draft) { return *draft.experiment().mutable_search_options(); }

// Katib can run either TPE on either of two libraries, so each takes the settings of both.
template <bool kMultivariate>
void ReadTpeSettings(Draft& draft, KatibSettings& settings, PathMap&) {
  v1::SearchOptions& options = OptionsOf(draft);
  options.set_multivariate(kMultivariate);
  settings.Put(settings.Get("n_startup_trials"), options, "search_options.startup_trials");
  settings.Put(settings.Get("n_ei_candidates"), options, "search_options.candidates");
  settings.Put(settings.Get("gamma"), options, "search_options.good_fraction");
  settings.Put(settings.Get("prior_weight"), options, "search_options.prior_weight");
}

void ReadBayesSettings(Draft& draft, KatibSettings& settings, PathMap&) {
  v1::SearchOptions& options = OptionsOf(draft);
  settings.Put(settings.Get("n_initial_points"), options, "search_options.startup_trials");
  const Node* estimator = settings.Get("base_estimator");
  if (ReadChoice(draft, estimator, "GP RF ET GBRT").value_or("GP") != "GP") {
    settings.NoteUnused(*estimator, "the model is always a Gaussian process");
  }
  const Node* optimizer = settings.Get("acq_optimizer");
  if (ReadChoice(draft, optimizer, "auto sampling lbfgs").value_or("auto") != "auto") {
    settings.NoteUnused(*optimizer, "it is always auto");
  }
  const Node* node = settings.Get("acq_func");
  const std::string function = ReadChoice(draft, node, "gp_hedge LCB EI PI EIps PIps").value_or("");
  if (function == "LCB") options.set_acquisition(v1::SearchOptions::LOWER_BOUND);
  if (function.starts_with("EI")) options.set_acquisition(v1::SearchOptions::EXPECTED_IMPROVEMENT);
  if (function.starts_with("PI")) {
    options.set_acquisition(v1::SearchOptions::PROBABILITY_OF_IMPROVEMENT);
  }
  if (function.ends_with("ps") || function == "gp_hedge") {
    draft.Notice(node->place, absl::StrCat("acq_func ", Quoted(function), " runs as ",
                                           function.starts_with("PI") ? "PI" : "EI"));
  }
}

void ReadCmaesSettings(Draft& draft, KatibSettings& settings, PathMap&) {
  v1::SearchOptions& options = OptionsOf(draft);
  if (const auto strategy =
          ReadChoice(draft, settings.Get("restart_strategy"), "none ipop bipop")) {
    options.set_restarts(strategy == "ipop"    ? v1::SearchOptions::GROWING
                         : strategy == "bipop" ? v1::SearchOptions::ALTERNATING
                                               : v1::SearchOptions::NONE);
  }
  settings.Put(settings.Get("sigma"), options, "search_options.sigma");
  if (options.sigma() <= 0) return;
  // Katib's is one length for all parameters, which has to suit the narrowest.
  double narrowest = std::numeric_limits<double>::infinity();
  for (const v1::Parameter& parameter : draft.experiment().parameters()) {
    const double width = parameter.range().max() - parameter.range().min();
    if (width > 0) narrowest = std::min(narrowest, width);
  }
  if (std::isinf(narrowest)) narrowest = 1;
  options.set_sigma(std::min(options.sigma() / narrowest, 1.0));
}

void ReadHyperbandSettings(Draft& draft, KatibSettings& settings, PathMap&) {
  v1::Brackets& brackets = *OptionsOf(draft).mutable_brackets();
  settings.Put(settings.Need("resource_name"), brackets, "search_options.brackets.parameter");
  settings.Put(settings.Need("r_l"), brackets, "search_options.brackets.max_budget");
  settings.Put(settings.Get("eta"), brackets, "search_options.brackets.reduction_factor");
}

void ReadPbtSettings(Draft& draft, KatibSettings& settings, PathMap& paths) {
  v1::Generations& generations = *OptionsOf(draft).mutable_generations();
  const std::string field = "search_options.generations.";
  const Node* population = settings.Need("n_population");
  settings.Put(population, generations, field + "population");
  if (generations.population() > 0 && generations.population() < kSmallestPopulation) {
    WrongForm(draft, *population, absl::StrCat(kSmallestPopulation, " or more"));
  }
  settings.Put(settings.Need("truncation_threshold"), generations, field + "replaced_fraction");
  settings.Put(settings.Get("resample_probability"), generations, field + "resample_probability");

  draft.experiment().mutable_checkpoints()->set_at_exit(true);
  const Node* folder = settings.Need("suggestion_trial_dir");
  if (const std::optional<std::string> path = ReadAbsolutePath(draft, folder)) {
    draft.Record("checkpoints", folder->place);
    paths.SetCheckpointFolder(*path, folder->place);
  }
}

struct KatibSearch {
  absl::string_view name;
  absl::string_view search;

  // Null if it has no settings but random_state.
  void (*read_settings)(Draft&, KatibSettings&, PathMap&);
  bool refuses_unknown;
};

constexpr auto kKatibSearches = std::to_array<KatibSearch>({
    {"random", "random", nullptr, true},
    {"grid", "grid", nullptr, true},
    {"tpe", "tpe", ReadTpeSettings<false>, true},
    {"multivariate-tpe", "tpe", ReadTpeSettings<true>, true},
    {"bayesianoptimization", "gp", ReadBayesSettings, true},
    {"cmaes", "cmaes", ReadCmaesSettings, false},
    {"sobol", "sobol", nullptr, false},
    {"hyperband", "brackets", ReadHyperbandSettings, false},
    {"pbt", "generations", ReadPbtSettings, false},
});

const KatibSearch& FindKatibSearch(absl::string_view name) {
  return *std::ranges::find(kKatibSearches, name, &KatibSearch::name);
}

}  // namespace

KatibAlgorithm::KatibAlgorithm(Draft& draft, const Node* node)
    : draft_(draft),
      fields_(draft, node,
              {.keys = "algorithmName algorithmSettings earlyStopping", .lenient = true}) {
  if (const Node* unused = fields_.Get("earlyStopping"); unused && !unused->items.empty()) {
    draft.Notice(unused->place, "\"earlyStopping\" in \"algorithm\" has no effect, as in Katib");
  }
  const Node* name = fields_.Need("algorithmName");
  if (!name) return;
  if (absl::EqualsIgnoreCase(name->text, "enas") || absl::EqualsIgnoreCase(name->text, "darts")) {
    draft.Fault(name->place, absl::StrCat("the algorithm ", Quoted(name->text),
                                          " is not supported; it searches for architectures"));
    return;
  }
  std::string choices;
  for (const KatibSearch& known : kKatibSearches) {
    absl::StrAppend(&choices, choices.empty() ? "" : " ", known.name);
  }
  name_ = ReadChoice(draft, name, choices).value_or("");
  if (name_.empty()) return;
  draft.Record("search", name->place);
  draft.experiment().set_search(std::string(FindKatibSearch(name_).search));
}

void KatibAlgorithm::ReadSettings(PathMap& paths) const {
  if (name_.empty()) return;
  const KatibSearch& search = FindKatibSearch(name_);
  const Node& name = *fields_.Get("algorithmName");
  draft_.Read("search_options", name.place, [&] {
    KatibSettings settings(draft_, fields_.Get("algorithmSettings"), name);
    if (const auto seed = ReadSeed(draft_, settings.Get("random_state"))) {
      draft_.experiment().set_seed(*seed);
    }
    if (search.read_settings) search.read_settings(draft_, settings, paths);
    settings.ReportUnknown(search.refuses_unknown);
  });
}

void ReadKatibEarlyStopping(Draft& draft, const Node& node) {
  if (node.kind == Node::kMap && node.items.empty()) return;
  draft.Read("scheduler", node.place, [&] {
    const Fields fields(draft, &node, {.keys = "algorithmName algorithmSettings", .lenient = true});
    const Node* name = fields.Need("algorithmName");
    if (!ReadChoice(draft, name, "medianstop")) return;
    v1::Scheduler::Mean& mean = *draft.experiment().mutable_scheduler()->mutable_mean();
    KatibSettings settings(draft, fields.Get("algorithmSettings"), *name);
    settings.Put(settings.Get("min_trials_required"), mean, "scheduler.mean.min_trials");
    settings.Put(settings.Get("start_step"), mean, "scheduler.mean.step");
    settings.ReportUnknown(/*refuse=*/true);
  });
}

}  // namespace covey::cli
