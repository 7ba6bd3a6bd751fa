#include "cli/files/autoscaler.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "cli/files/draft.h"
#include "cli/files/form.h"
#include "cli/files/settings.h"
#include "cli/files/yaml.h"
#include "common/text.h"
#include "common/time_limit.h"
#include "head/providers/slurm_text.h"

namespace covey::cli {
namespace {

constexpr size_t kMostNodeTypes = 100;
constexpr int kMostLaunches = 10'000;

// Slurm warns a job at half of its drain time, and can do so at most 18 hours ahead.
constexpr Duration kLongestDrainTime = std::chrono::hours(24);

// Slurm asks that its controller not be polled often. A worker that joins needs no survey.
constexpr Duration kSurveyInterval = std::chrono::seconds(10);

constexpr absl::string_view kFleetKeys =
    "provider nodes max_nodes idle_timeout launch_timeout head_address head_timeout shared_folder";
constexpr absl::string_view kTypeKeys = "resources min max hosts";

// At the top, these are for every type that does not have its own.
constexpr absl::string_view kRecipeKeys =
    "setup worker time_limit drain_time partition account sbatch_options start stop";

constexpr auto kFleetHints = std::to_array<KeyHint>({
    {"node_types types available_node_types workers", "did you mean \"nodes\"?"},
    {"resources min max hosts", "it belongs to a type of node, below \"nodes\""},
    {"max_workers", "did you mean \"max_nodes\"?"},
    {"idle_timeout_minutes", "write \"idle_timeout: 5m\""},
    {"time walltime", "did you mean \"time_limit\"?"},
    {"queue", "did you mean \"partition\"?"},
    {"setup_commands", "did you mean \"setup\"?"},
});

constexpr auto kTypeHints = std::to_array<KeyHint>({
    {"cpu cpus cores gpu gpus mem memory", "write \"resources: {cpu: 8, gpu: 1, memory: 32GiB}\""},
    {"min_workers min_nodes", "did you mean \"min\"?"},
    {"max_workers max_nodes count", "did you mean \"max\"?"},
    {"time walltime", "did you mean \"time_limit\"?"},
    {"queue", "did you mean \"partition\"?"},
    {"qos constraint gres reservation exclusive", "write \"sbatch_options: [--qos=long]\""},
    {"idle_timeout launch_timeout head_timeout", "it belongs at the top of the file"},
});

bool IsAnExperiment(const Node& document) {
  return !document.Find("provider") && (document.Find("command") || document.Find("apiVersion"));
}

class PlanReader {
 public:
  PlanReader(Draft& draft, const Node& document)
      : draft_(draft),
        top_(draft, &document, {absl::StrCat(kFleetKeys, " ", kRecipeKeys), kFleetHints}) {}

  head::AutoscalerPlan Read() && {
    head::AutoscalerSettings& settings = plan_.settings;
    settings.provider = ReadChoice(draft_, top_.Need("provider"), "slurm commands").value_or("");
    if (is_slurm()) settings.survey_interval = kSurveyInterval;
    RefuseOthersKeys(top_);
    settings.max_nodes = ReadCount(top_.Get("max_nodes"));
    settings.idle_timeout = ReadTime(top_.Get("idle_timeout")).value_or(settings.idle_timeout);
    settings.launch_timeout =
        ReadTime(top_.Get("launch_timeout")).value_or(settings.launch_timeout);
    plan_.head_timeout = ReadTime(top_.Get("head_timeout")).value_or(plan_.head_timeout);
    plan_.shared_folder = ReadWords(top_.Get("shared_folder"));
    if (plan_.shared_folder.starts_with('~')) {
      draft_.Fault(top_.Get("shared_folder")->place, "\"~\" is not expanded; write the whole path");
    }
    if (const Node* node = top_.Get("head_address")) {
      plan_.head_address =
          ReadWith(draft_, *node, +[](absl::string_view text) { return ParseAddress(text, 0); });
    }
    if (const Node* nodes = top_.Need("nodes")) ReadTypes(*nodes);
    return std::move(plan_);
  }

 private:
  bool is_slurm() const { return plan_.settings.provider == head::kSlurmProvider; }
  bool is_commands() const { return plan_.settings.provider == head::kCommandsProvider; }

  void RefuseOthersKeys(const Fields& fields) const {
    if (is_slurm()) fields.Refuse("start stop hosts", "it is for \"provider: commands\"");
    if (is_commands()) {
      fields.Refuse("partition account sbatch_options shared_folder",
                    "it is for \"provider: slurm\"");
    }
  }

  const Node* Inherited(const Fields& type, absl::string_view key) const {
    return type.Get(key) ? type.Get(key) : top_.Get(key);
  }

  // Text that can be an argument or part of a script.
  std::string ReadWords(const Node* node) {
    std::string text = ReadText(draft_, node).value_or("");
    if (absl::StrContains(text, '\0')) draft_.Fault(node->place, "this text has a NUL character");
    return text;
  }

  std::optional<int> ReadCount(const Node* node) {
    const std::optional<int> count = ReadInt32(draft_, node);
    if (!count || (*count >= 0 && *count <= kMostLaunches)) return count;
    WrongForm(draft_, *node, absl::StrCat("from 0 to ", kMostLaunches));
    return std::nullopt;
  }

  std::optional<Duration> ReadTime(const Node* node) {
    if (!node) return std::nullopt;
    // To Slurm, "30" is minutes; elsewhere in Covey it is seconds.
    if (is_slurm() && FoldKey(node->key) == "time_limit" && ParseNumber(node->text)) {
      WrongForm(draft_, *node, "a time with its unit, such as 30m or 4h");
      return std::nullopt;
    }
    std::optional<Duration> time = ParseSlurmTime(node->text);
    if (!time) time = ReadWith(draft_, *node, ParseDuration);
    if (!time || *time > Duration{}) return time;
    WrongForm(draft_, *node, "a time above 0");
    return std::nullopt;
  }

  void ReadTypes(const Node& nodes) {
    if (nodes.kind == Node::kMap && (nodes.items.empty() || nodes.items.size() > kMostNodeTypes)) {
      return draft_.Fault(nodes.place, absl::StrCat("\"nodes\" must have from 1 to ",
                                                    kMostNodeTypes, " types of node"));
    }
    for (const Node& member : ReadMap(draft_, &nodes)) ReadType(member);
    int least = 0;
    for (const head::NodeType& type : plan_.settings.types) least += type.min;
    if (least > plan_.settings.max_nodes.value_or(least)) {
      draft_.Fault(top_.Get("max_nodes")->place,
                   absl::StrCat("\"max_nodes\" is below the sum of the types' \"min\", ", least));
    }
  }

  void ReadType(const Node& member) {
    static const RE2 kName(R"(\w[\w.-]{0,62})");
    if (!RE2::FullMatch(member.key, kName)) {
      draft_.Fault(member.place, absl::StrCat(Quoted(member.key),
                                              " cannot name a type; use up to 63 letters, digits, "
                                              "\"_\", \"-\" and \".\""));
    }
    const Fields fields(draft_, &member, {absl::StrCat(kTypeKeys, " ", kRecipeKeys), kTypeHints});
    RefuseOthersKeys(fields);
    head::Recipe& recipe = plan_.recipes[member.key];
    head::NodeType& type = plan_.settings.types.emplace_back();
    type.name = member.key;
    if (const Node* node = fields.Need("resources")) recipe.resources = ReadOffer(*node);
    type.resources = recipe.resources;
    ReadWorker(fields, recipe);
    type.time_limit = ReadLifetime(fields, recipe);
    if (is_slurm()) ReadJob(fields, recipe);
    if (is_commands()) ReadCommands(fields, recipe);
    ReadBounds(fields, recipe, type);
  }

  Resources ReadOffer(const Node& node) {
    const size_t faults_before = draft_.fault_count();
    const absl::StatusOr<Resources> offer = Resources::FromMap(ReadResourceMap(draft_, node));
    if (draft_.fault_count() > faults_before) return {};
    if (!offer.ok()) {
      draft_.Fault(node.place, offer.status().message());
    } else if (offer->Get(kCpu) == 0) {
      draft_.Fault(node.place, "\"resources\" must say how many CPUs a node has, as in {cpu: 8}");
    } else if (offer->Get(kGpu) % kWhole != 0) {
      draft_.Fault(node.place, "a node has a whole number of GPUs");
    }
    return offer.value_or(Resources());
  }

  void ReadBounds(const Fields& fields, const head::Recipe& recipe, head::NodeType& type) {
    const int hosts = static_cast<int>(recipe.hosts.size());
    const std::optional<int> max =
        ReadCount(fields.Get("hosts") ? fields.Get("max") : fields.Need("max"));
    type.min = ReadCount(fields.Get("min")).value_or(0);
    type.max = max.value_or(hosts);
    type.hosts = hosts;
    if (hosts > 0 && type.max > hosts) {
      draft_.Fault(
          fields.Get("max")->place,
          absl::StrCat("\"max\" is ", type.max, ", but the list has only ", Plural(hosts, "host")));
    } else if ((max || hosts > 0) && type.min > type.max) {
      draft_.Fault(fields.Get("min")->place,
                   absl::StrCat("\"min\" is ", type.min, ", but there may be at most ", type.max));
    }
  }

  void ReadWorker(const Fields& fields, head::Recipe& recipe) {
    for (const Node& line : OneOrMore(Inherited(fields, "setup"))) {
      absl::StrAppend(&recipe.setup, ReadWords(&line), "\n");
    }
    const Node* worker = Inherited(fields, "worker");
    recipe.worker = std::string(absl::StripAsciiWhitespace(ReadWords(worker)));
    if (absl::StrContains(recipe.worker, '\n')) {
      draft_.Fault(worker->place, "\"worker\" is one line; put what comes before it in \"setup\"");
    }
  }

  // Returns how long a worker takes work.
  std::optional<Duration> ReadLifetime(const Fields& fields, head::Recipe& recipe) {
    const Node* drain = Inherited(fields, "drain_time");
    recipe.time_limit = ReadTime(Inherited(fields, "time_limit"));
    recipe.drain_time = ReadTime(drain);
    const Duration bound = std::min(kLongestDrainTime, recipe.time_limit.value_or(Duration::max()));
    if (recipe.drain_time.value_or(Duration{}) >= bound) {
      WrongForm(draft_, *drain, "shorter than \"time_limit\", and than a day");
    }
    if (!recipe.time_limit) return std::nullopt;
    return *recipe.time_limit - recipe.drain_time.value_or(DefaultDrainTime(*recipe.time_limit));
  }

  void ReadJob(const Fields& fields, head::Recipe& recipe) {
    recipe.partition = ReadWords(Inherited(fields, "partition"));
    recipe.account = ReadWords(Inherited(fields, "account"));
    for (const Node& item : OneOrMore(Inherited(fields, "sbatch_options"))) {
      const std::string& option = recipe.sbatch_options.emplace_back(ReadWords(&item));
      if (const absl::Status status = head::CheckSbatchOption(option); !status.ok()) {
        draft_.Fault(item.place, status.message());
      }
    }
  }

  void ReadCommands(const Fields& fields, head::Recipe& recipe) {
    const Node* hosts = fields.Get("hosts");
    for (const Node& item : OneOrMore(hosts)) {
      const std::string& host = recipe.hosts.emplace_back(ReadWords(&item));
      // ssh would take it for an option.
      if (host.empty() || host.starts_with('-')) WrongForm(draft_, item, "a host's name");
    }
    if (hosts && (recipe.hosts.empty() || std::ssize(recipe.hosts) > kMostLaunches)) {
      draft_.Fault(hosts->place,
                   absl::StrCat("\"hosts\" must have from 1 to ", kMostLaunches, " hosts"));
    }
    recipe.start = ReadNodeCommand(fields, "start");
    recipe.stop = ReadNodeCommand(fields, "stop");
  }

  head::NodeCommand ReadNodeCommand(const Fields& fields, absl::string_view key) {
    const Node* node = top_.Get(key) ? Inherited(fields, key) : fields.Need(key);
    if (!node) return {};
    const size_t faults_before = draft_.fault_count();
    v1::Command command;
    if (node->kind == Node::kList) {
      for (const Node& item : node->items) command.add_args(ReadWords(&item));
    } else {
      command.set_shell(ReadWords(node));
    }
    absl::StatusOr<head::NodeCommand> compiled =
        head::NodeCommand::Compile(command, fields.Get("hosts") != nullptr);
    if (compiled.ok()) return *std::move(compiled);
    if (draft_.fault_count() == faults_before) {
      draft_.Fault(node->place, compiled.status().message());
    }
    return {};
  }

  Draft& draft_;
  const Fields top_;
  head::AutoscalerPlan plan_;
};

}  // namespace

absl::StatusOr<head::AutoscalerPlan> LoadAutoscalerFile(const std::string& path,
                                                        absl::string_view bytes) {
  Draft draft(path);
  head::AutoscalerPlan plan;
  const std::optional<std::vector<Node>> documents = ParseYaml(draft, bytes);
  const Node* top = documents && documents->size() == 1 ? &documents->front() : nullptr;
  const Node* provider = top ? top->Find("provider") : nullptr;
  if (provider && provider->Find("type")) {
    draft.Fault(provider->place,
                "this is a cluster file of Ray's, and Covey provisions nothing itself; write "
                "\"provider: commands\", with your cloud's client in \"start\" and \"stop\"");
  } else if (top && top->kind == Node::kMap && !IsAnExperiment(*top)) {
    plan = PlanReader(draft, *top).Read();
  } else if (documents) {
    draft.Fault({.line = 1},
                "an autoscaler file is one YAML map, with the keys \"provider: \" and \"nodes: \"");
  }
  COVEY_RETURN_IF_ERROR(draft.Faults());
  return plan;
}

}  // namespace covey::cli
