#include "cli/files/settings.h"

#include <algorithm>
#include <array>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "cli/files/form.h"
#include "cli/files/methods.h"
#include "cli/files/objectives.h"
#include "cli/files/space.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/value.h"

namespace covey::cli {
namespace {

// The keys that have one scalar each, and set the field of their name.
constexpr absl::string_view kScalarKeys =
    "name trials parallel timeout grace placement_timeout time_budget retries failure_limit seed "
    "log_limit keep_files";

constexpr absl::string_view kOtherKeys =
    "command env directory parameters points objective search early_stopping stop checkpoints "
    "metrics_file resources include exclude";

constexpr auto kKeyHints = std::to_array<KeyHint>({
    {"num_samples maxTrialCount n_trials num_trials max_trials run_cap budget",
     "did you mean \"trials\"?"},
    {"parallelTrialCount max_concurrent_trials max_concurrent concurrency n_jobs jobs workers",
     "did you mean \"parallel\"?"},
    {"maxFailedTrialCount max_failed_trials", "did you mean \"failure_limit\"?"},
    {"max_failures max_retries backoffLimit retry", "did you mean \"retries\"?"},
    {"param_space search_space space config params hyperparameters",
     "did you mean \"parameters\"?"},
    {"algorithm method sampler search_alg strategy", "did you mean \"search\"?"},
    {"program script cmd run entrypoint args", "did you mean \"command\"?"},
    {"cwd workdir workingDir working_dir", "did you mean \"directory\"?"},
    {"random_state", "did you mean \"seed\"?"},
    {"time_limit", "did you mean \"timeout\"?"},
    {"metric mode direction maximize minimize goal", "write \"objective: {maximize: NAME}\""},
    {"cpu cpus gpu gpus memory resources_per_trial", "write \"resources: {cpu: 1, gpu: 1}\""},
    {"scheduler pruner early_terminate", "did you mean \"early_stopping\"?"},
    {"objectives", "write \"objective: {maximize: [NAME, NAME], minimize: NAME}\""},
    {"stop_at stopper", "did you mean \"stop\"?"},
    {"time_budget_s max_time max_duration", "did you mean \"time_budget\"?"},
    {"checkpoint_config keep_checkpoints_num", "write \"checkpoints: {keep: N}\""},
});

google::protobuf::Duration ReadDuration(Draft& draft, const Node& node) {
  return ToProto(ReadWith(draft, node, ParseDuration).value_or(Duration()));
}

void ReadTrials(Draft& draft, const Node& node) {
  v1::Experiment& experiment = draft.experiment();
  experiment.clear_trials();
  experiment.set_endless(absl::EqualsIgnoreCase(node.text, "endless"));
  if (experiment.endless()) return draft.Record("endless", node.place);
  if (!ParseNumber(node.text)) return WrongForm(draft, node, "a whole number or \"endless\"");
  if (const auto trials = ReadInt64(draft, &node)) experiment.set_trials(*trials);
}

void ReadScalarKey(Draft& draft, absl::string_view key, const Node& node) {
  v1::Experiment& out = draft.experiment();
  draft.Read(std::string(key), node.place, [&] {
    if (key == "name") out.set_name(ReadText(draft, &node).value_or(""));
    if (key == "trials") ReadTrials(draft, node);
    if (key == "parallel") out.set_parallel(ReadInt32(draft, &node).value_or(0));
    if (key == "timeout") *out.mutable_timeout() = ReadDuration(draft, node);
    if (key == "grace") *out.mutable_grace() = ReadDuration(draft, node);
    if (key == "placement_timeout") *out.mutable_placement_timeout() = ReadDuration(draft, node);
    if (key == "time_budget") *out.mutable_time_budget() = ReadDuration(draft, node);
    if (key == "retries") out.set_retries(ReadInt32(draft, &node).value_or(0));
    if (key == "failure_limit") out.set_failure_limit(ReadInt64(draft, &node).value_or(0));
    if (key == "seed") out.set_seed(ReadSeed(draft, &node).value_or(0));
    if (key == "log_limit") out.set_log_limit(ReadWith(draft, node, ParseBytes).value_or(0));
    if (key == "keep_files") out.set_discard_files(!ReadBool(draft, &node).value_or(true));
  });
}

// The standard resource that `name` is a slip for, if any. "tpu" and "gpu_memory" are not slips.
const char* MeantResource(const std::string& name) {
  static const RE2 kCpus("(?i)(num_?|n_?|v)?(cpuu?|cup|pcu|core|thread)s?(_per_trial)?");
  static const RE2 kGpus("(?i)(num_?|n_?|nvidia.com/)?(gpuu?|gup|pgu)s?(_per_trial)?");
  if (RE2::FullMatch(name, kCpus)) return "cpu";
  if (RE2::FullMatch(name, kGpus)) return "gpu";
  const bool like_memory =
      name.size() <= kMemory.size() + 1 && !DidYouMean(name, {"memory"}).empty();
  return like_memory || absl::EqualsIgnoreCase(name, "ram") ? "memory" : nullptr;
}

// Returns the resource's standard name.
std::string ReadResource(Draft& draft, const Node& member) {
  std::string name = member.key;
  const char* meant = MeantResource(name);
  for (const absl::string_view standard : {kCpu, kGpu, kMemory}) {
    if (!absl::EqualsIgnoreCase(name, standard)) continue;
    name = std::string(standard);
    meant = nullptr;
  }
  std::optional<double> amount;
  if (meant) {
    draft.Fault(member.place, absl::StrCat("unknown resource ", Quoted(name), "; did you mean ",
                                           Quoted(meant), "?"));
  } else if (member.kind == Node::kNull && ParseNumber(name)) {
    draft.Fault(member.place, kDecimalCommaAdvice);
  } else if (name == kMemory) {
    amount = ReadWith(draft, member, ParseBytes);
  } else {
    amount = ReadNumber(draft, &member);
  }
  if (amount) SetResource(draft, member.place, name, *amount, draft.experiment());
  return name;
}

void ReadResources(Draft& draft, const Node& resources) {
  std::set<std::string> seen;
  for (const Node& member : ReadMap(draft, &resources)) {
    if (!seen.insert(ReadResource(draft, member)).second) {
      draft.Fault(member.place, absl::StrCat(Quoted(member.key), " is there twice; keep one"));
    }
  }
}

void ReadVariable(Draft& draft, const Node& member) {
  const std::string value = ReadText(draft, &member).value_or("");
  if (draft.experiment().command().env().empty()) draft.Record("command.env", member.place);
  (*draft.experiment().mutable_command()->mutable_env())[member.key] = value;
  for (v1::CommandCase& other : *draft.experiment().mutable_command_cases()) {
    (*other.mutable_command()->mutable_env())[member.key] = value;
  }
}

void ReadProgram(Draft& draft, const Node& node) {
  v1::Command& command = *draft.experiment().mutable_command();
  command.clear_shell();
  command.clear_args();
  draft.Record("command.shell", node.place);
  draft.Record("command.args", node.place);
  if (node.kind != Node::kList) return command.set_shell(ReadText(draft, &node).value_or(""));
  for (const Node& item : node.items) {
    draft.Record(absl::StrCat("command.args[", command.args_size(), "]"), item.place);
    command.add_args(ReadText(draft, &item).value_or(""));
  }
}

void ReadCommand(Draft& draft, const Fields& fields) {
  if (const Node* program = fields.Get("command")) {
    draft.Read("command", program->place, [&] { ReadProgram(draft, *program); });
  }
  for (const Node& member : ReadMap(draft, fields.Get("env"))) ReadVariable(draft, member);
  if (const auto directory = ReadText(draft, fields.Get("directory"))) {
    draft.Record("command.directory", fields.Get("directory")->place);
    draft.experiment().mutable_command()->set_directory(*directory);
  }
}

std::vector<std::string> ReadPatterns(Draft& draft, const Node* node) {
  std::vector<std::string> patterns;
  for (const Node& item : OneOrMore(node)) {
    patterns.push_back(ReadText(draft, &item).value_or(""));
  }
  return patterns;
}

// Options by their keys in a file. One that is given twice counts the last time.
class Options {
 public:
  Options(Draft& draft, const RunFlags& flags) {
    for (const auto& [name, value] : flags.options) {
      nodes_.push_back({.kind = Node::kScalar,
                        .key = FoldKey(name),
                        .place = draft.Flag(absl::StrCat("--", name, " ", value)),
                        .text = value});
    }
  }

  const std::vector<Node>& all() const { return nodes_; }

  const Node* Last(absl::string_view key) const {
    const auto found = std::ranges::find(nodes_.rbegin(), nodes_.rend(), key, &Node::key);
    return found == nodes_.rend() ? nullptr : &*found;
  }

 private:
  std::vector<Node> nodes_;
};

// The option "--env A=b" as the member "A: b".
std::optional<Node> AsMember(Draft& draft, Node option) {
  const size_t equals = option.text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    draft.Fault(option.place, "write NAME=VALUE");
    return std::nullopt;
  }
  option.key = option.text.substr(0, equals);
  option.text.erase(0, equals + 1);
  return option;
}

void ReadRepeatedOptions(Draft& draft, const Options& options) {
  if (options.Last("include")) draft.loaded().include.clear();
  if (options.Last("exclude")) draft.loaded().exclude.clear();
  for (const Node& option : options.all()) {
    if (option.key == "include") draft.loaded().include.push_back(option.text);
    if (option.key == "exclude") draft.loaded().exclude.push_back(option.text);
    if (option.key != "env" && option.key != "resource" && option.key != "stop") continue;
    const std::optional<Node> member = AsMember(draft, option);
    if (member && option.key == "env") ReadVariable(draft, *member);
    if (member && option.key == "resource") ReadResource(draft, *member);
    if (member && option.key == "stop") ReadStopRule(draft, *member);
  }
}

void ReadCommandWords(Draft& draft, const std::vector<std::string>& words) {
  const Place place = draft.Flag("the command after --");
  Node list = {.kind = Node::kList, .place = place};
  for (const std::string& word : words) {
    list.items.push_back({.kind = Node::kScalar, .place = place, .text = word});
  }
  const bool line = words.size() == 1 && std::ranges::any_of(words.front(), absl::ascii_isspace);
  ReadProgram(draft, line ? list.items.front() : list);

  // A Katib file's env still needs its placeholders, and they turn "{NAME}" off.
  v1::Experiment& experiment = draft.experiment();
  experiment.clear_command_cases();
  if (experiment.command().placeholders().empty()) return;
  for (const v1::Parameter& parameter : experiment.parameters()) {
    v1::Placeholder& placeholder = *experiment.mutable_command()->add_placeholders();
    placeholder.set_text(absl::StrCat("{", parameter.name(), "}"));
    placeholder.set_parameter(parameter.name());
  }
}

}  // namespace

// CheckExperiment judges the resources as a whole, so it could not name the line of the bad one.
void SetResource(Draft& draft, Place place, const std::string& name, double amount,
                 v1::Experiment& experiment) {
  ResourceMap alone;
  alone[name] = amount;
  if (const absl::Status status = Resources::FromMap(alone).status(); !status.ok()) {
    return draft.Fault(place, status.message());
  }
  if (name == kMemory && amount > 0 && amount < 1e6) {
    draft.Notice(place, absl::StrCat("memory is only ", FormatBytes(amount),
                                     "; if that is a slip, write a size such as 512Mi or 2Gi"));
  }
  draft.Record("resources", place);
  (*experiment.mutable_resources())[name] = amount;
}

ResourceMap ReadResourceMap(Draft& draft, const Node& resources) {
  draft.experiment().clear_resources();
  ReadResources(draft, resources);
  return draft.experiment().resources();
}

void ReadCoveyFile(Draft& draft, const Node& document) {
  const std::string keys = absl::StrCat(kOtherKeys, " ", kScalarKeys);
  const Fields fields(draft, &document, {keys, kKeyHints});
  for (const absl::string_view key : absl::StrSplit(kScalarKeys, ' ')) {
    if (const Node* node = fields.Get(key)) ReadScalarKey(draft, key, *node);
  }
  ReadCommand(draft, fields);
  if (const Node* node = fields.Get("parameters")) ReadParameters(draft, *node);
  if (const Node* node = fields.Get("points")) ReadPoints(draft, *node);
  if (const Node* node = fields.Get("resources")) ReadResources(draft, *node);
  if (const Node* node = fields.Get("objective")) ReadObjectives(draft, *node);
  if (const Node* node = fields.Get("search")) ReadSearch(draft, *node);
  if (const Node* node = fields.Get("early_stopping")) ReadEarlyStopping(draft, *node);
  for (const Node& member : ReadMap(draft, fields.Get("stop"))) ReadStopRule(draft, member);
  if (const Node* node = fields.Get("checkpoints")) ReadCheckpoints(draft, *node);
  if (const Node* node = fields.Get("metrics_file")) {
    ReadField(draft, *node, *draft.experiment().mutable_metrics(), "metrics.file");
  }
  draft.loaded().include = ReadPatterns(draft, fields.Get("include"));
  draft.loaded().exclude = ReadPatterns(draft, fields.Get("exclude"));
}

void ReadSettingFlags(Draft& draft, const RunFlags& flags) {
  const Options options(draft, flags);
  for (const absl::string_view key : absl::StrSplit(kScalarKeys, ' ')) {
    if (const Node* option = options.Last(key)) ReadScalarKey(draft, key, *option);
  }
  if (!flags.command.empty()) ReadCommandWords(draft, flags.command);
  ReadRepeatedOptions(draft, options);
  ReadObjectiveFlags(draft, options.all());
  if (const Node* option = options.Last("search")) ReadSearch(draft, *option);
  if (const Node* option = options.Last("early_stopping")) ReadEarlyStopping(draft, *option);
}

}  // namespace covey::cli
