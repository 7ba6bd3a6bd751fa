#include "cli/files/katib_job.h"

#include <cmath>
#include <map>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include "cli/files/form.h"
#include "cli/files/settings.h"
#include "common/resources.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// Each lists the keys that are read or refused, then those that mean nothing to a process.
constexpr Schema kObject = {.keys = "apiVersion kind spec metadata status", .lenient = true};
constexpr Schema kJobSpec = {
    .keys =
        "template backoffLimit activeDeadlineSeconds parallelism completions podFailurePolicy "
        "successPolicy ttlSecondsAfterFinished selector manualSelector completionMode suspend "
        "podReplacementPolicy managedBy backoffLimitPerIndex maxFailedIndexes",
    .lenient = true};
constexpr Schema kPodSpec = {
    .keys =
        "containers initContainers ephemeralContainers volumes resourceClaims "
        "activeDeadlineSeconds terminationGracePeriodSeconds restartPolicy imagePullSecrets "
        "serviceAccount serviceAccountName automountServiceAccountToken securityContext "
        "nodeSelector nodeName affinity tolerations topologySpreadConstraints schedulerName "
        "schedulingGates priority priorityClassName preemptionPolicy runtimeClassName overhead "
        "hostNetwork hostIPC hostPID hostUsers hostAliases hostname subdomain setHostnameAsFQDN "
        "dnsPolicy dnsConfig enableServiceLinks shareProcessNamespace readinessGates os",
    .lenient = true};
constexpr Schema kContainer = {
    .keys =
        "name image command args env workingDir resources envFrom volumeMounts volumeDevices "
        "lifecycle imagePullPolicy securityContext ports livenessProbe readinessProbe "
        "startupProbe terminationMessagePath terminationMessagePolicy stdin stdinOnce tty "
        "resizePolicy restartPolicy",
    .lenient = true};

// `node`, unless it holds a placeholder, which is a fault: these are the same for every trial.
const Node* Constant(Draft& draft, const Node* node) {
  const auto varies = [](absl::string_view text) {
    return absl::StrContains(text, kParameterOpener) ||
           absl::StrContains(text, kTrialNamePlaceholder);
  };
  if (!node || (!varies(node->key) && !varies(node->text))) return node;
  draft.Fault(node->place, absl::StrCat("a trial parameter in ", Quoted(node->key),
                                        " is not supported; parameters work in command, args, env "
                                        "values and workingDir"));
  return nullptr;
}

// Kubernetes' own substitution: $(NAME) is an earlier variable of the container, and $$ is $.
class Variables {
 public:
  explicit Variables(Draft& draft) : draft_(draft) {}

  const std::map<std::string, std::string>& all() const { return values_; }
  void Set(const std::string& name, std::string value) { values_[name] = std::move(value); }

  std::string Expand(const Node* node) {
    const std::string text = ReadText(draft_, node).value_or("");
    std::string expanded;
    for (absl::string_view rest = text; !rest.empty();) {
      const auto [length, replacement] = Next(rest);
      expanded.append(replacement.data(), replacement.size());
      rest.remove_prefix(length);
      size_ += replacement.size();
      if (size_ > kLargestCommand) {
        draft_.Fault(node->place, "the command and env come to over 2 MiB; move some into a file");
        return "";
      }
    }
    return expanded;
  }

 private:
  static constexpr size_t kLargestCommand = 2 << 20;
  static constexpr size_t kLongestName = 256;

  // The length of the first piece of `text`, and what it stands for.
  std::pair<size_t, absl::string_view> Next(absl::string_view text) const {
    // Katib fills its placeholders in first, so their "$" escapes nothing.
    if (absl::StartsWith(text, "$$") && !absl::StartsWith(text.substr(1), kParameterOpener) &&
        !absl::StartsWith(text.substr(1), kTrialNamePlaceholder)) {
      return {2, "$"};
    }
    if (absl::StartsWith(text, "$(")) {
      const size_t end = text.substr(0, kLongestName).find(')');
      if (end != absl::string_view::npos) {
        const auto found = values_.find(std::string(text.substr(2, end - 2)));
        if (found != values_.end()) return {end + 1, found->second};
      }
    }
    return {1, text.substr(0, 1)};
  }

  Draft& draft_;
  std::map<std::string, std::string> values_;
  size_t size_ = 0;
};

Variables ReadEnv(Draft& draft, const Node* env) {
  Variables variables(draft);
  if (env) draft.Record("command.env", env->place);
  for (const Node& item : ReadList(draft, env)) {
    const Fields fields(draft, &item, {.keys = "name value valueFrom", .lenient = true});
    fields.Refuse("valueFrom", "give a literal value, or set the variable for the workers");
    if (const auto name = ReadText(draft, Constant(draft, fields.Need("name")))) {
      variables.Set(*name, variables.Expand(fields.Get("value")));
    }
  }
  variables.Set("KATIB_TRIAL_NAME", std::string(kTrialNamePlaceholder));
  return variables;
}

// Katib joins the words with spaces, unquoted, and gives them to a shell.
void SetProgram(std::span<const std::string> words, PathMap& paths, v1::Command& command) {
  static const RE2 kShell("(/bin/|/usr/bin/)?(ba)?sh");
  // Katib does not know a shell by its full path, so authors put such a script in quotes.
  const bool own_shell =
      words.size() > 2 && RE2::FullMatch(words[0], kShell) && words[1] == "-c" &&
      !(words[0].starts_with('/') && (words[2].starts_with('\'') || words[2].starts_with('"')));
  const std::string script = paths.InScript(absl::StrJoin(words.subspan(own_shell ? 2 : 0), " "));
  if (!own_shell) return command.set_shell(script);
  command.add_args(words[0]);
  command.add_args("-c");
  command.add_args(script);
}

v1::Command ReadCommand(Draft& draft, const Node& node, const Fields& container, PathMap& paths) {
  Variables variables = ReadEnv(draft, container.Get("env"));
  std::vector<std::string> words;
  for (const char* key : {"command", "args"}) {
    for (const Node& word : ReadList(draft, container.Get(key))) {
      words.push_back(variables.Expand(&word));
    }
  }
  const Node* program = container.Get("command");
  if (!program || (program->kind == Node::kList && program->items.empty())) {
    draft.Fault(node.place,
                "the container has no \"command\", and the image's entrypoint cannot "
                "be used; add the command that the image runs");
  }
  v1::Command command;
  SetProgram(words, paths, command);
  for (const auto& [name, value] : variables.all()) {
    (*command.mutable_env())[name] = paths.InText(value);
  }
  command.set_directory(paths.InText(ReadText(draft, container.Get("workingDir")).value_or("")));
  paths.DeclareIn(command);
  return command;
}

// "2", "500m", "1Gi".
std::optional<double> ReadQuantity(Draft& draft, const Node& node) {
  const absl::string_view text = node.text;
  if (const std::optional<double> plain = ParseNumber(text)) return plain;
  if (absl::EndsWith(text, "m")) {
    if (const auto milli = ParseNumber(text.substr(0, text.size() - 1))) return *milli / 1000;
  } else if (const absl::StatusOr<int64_t> scaled = ParseBytes(text); scaled.ok()) {
    return *scaled;
  }
  WrongForm(draft, node, "a quantity such as 2, 500m or 1Gi");
  return std::nullopt;
}

void ReadResource(Draft& draft, const Node& member, v1::Experiment& out) {
  std::string name = member.key;
  if (name == "ephemeral-storage" || name.starts_with("hugepages-")) return;
  if (!Constant(draft, &member)) return;
  if (name == "cpu" || name == "nvidia.com/gpu") {
    name = std::string(name == "cpu" ? kCpu : kGpu);
  } else if (name != kMemory && !absl::StrContains(name, '/')) {
    const std::string advice = absl::StartsWith(name, "gpu")
                                   ? "; did you mean \"nvidia.com/gpu\"?"
                                   : DidYouMean(name, {"cpu", "memory", "ephemeral-storage"});
    return draft.Fault(member.place, absl::StrCat("unknown resource ", Quoted(name), advice));
  }
  if (const std::optional<double> amount = ReadQuantity(draft, member)) {
    SetResource(draft, member.place, name, name == kMemory ? std::ceil(*amount) : *amount, out);
  }
}

void ReadResources(Draft& draft, const Node* resources, v1::Experiment& out) {
  const Fields fields(draft, resources, {.keys = "limits requests claims", .lenient = true});
  fields.Refuse("claims", "ask for the resource under \"limits\"");
  // A limit stands unless a request replaces it.
  for (const char* key : {"limits", "requests"}) {
    for (const Node& member : ReadMap(draft, fields.Get(key))) ReadResource(draft, member, out);
  }
}

void ReadContainer(Draft& draft, const Node& node, const Node* primary, PathMap& paths,
                   v1::Experiment& out) {
  const Fields fields(draft, &node, kContainer);
  fields.Refuse("volumeMounts volumeDevices",
                "remove it, and point its path at a local one with --map-path");
  fields.Refuse("envFrom", "list the variables under \"env\"");
  fields.Refuse("lifecycle", "put the hooks in the command");
  const Node* name = fields.Get("name");
  if (primary && name && primary->text != name->text) {
    draft.Fault(primary->place, absl::StrCat("no container is named ", Quoted(primary->text),
                                             "; did you mean ", Quoted(name->text), "?"));
  }
  if (fields.Get("image")) {
    // With no line, the notice is the same for every rendering of a template, and is shown once.
    draft.Notice({},
                 "the image is ignored, and the command runs directly on the workers; use "
                 "--map-path FROM=TO to point a path in the image at a local one");
  }
  ReadResources(draft, fields.Get("resources"), out);
  const Node* program = fields.Get("command");
  draft.Record("command", program ? program->place : node.place);
  if (node.kind == Node::kMap) *out.mutable_command() = ReadCommand(draft, node, fields, paths);
}

// The Job and its pod may each have one.
void ReadDeadline(Draft& draft, const Fields& fields, v1::Experiment& out) {
  const Node* node = Constant(draft, fields.Get("activeDeadlineSeconds"));
  const std::optional<int32_t> seconds = ReadInt32(draft, node);
  if (!seconds || (out.has_timeout() && out.timeout().seconds() < *seconds)) return;
  draft.Record("timeout", node->place);
  out.mutable_timeout()->set_seconds(*seconds);
}

void ReadPod(Draft& draft, const Node* spec, const Node* primary, PathMap& paths,
             v1::Experiment& out) {
  const Fields fields(draft, spec, kPodSpec);
  fields.Refuse("initContainers ephemeralContainers", "move that work into the one command");
  fields.Refuse("volumes", "remove it, and point its paths at local ones with --map-path");
  fields.Refuse("resourceClaims", "ask for the resource under \"limits\"");
  ReadDeadline(draft, fields, out);
  const Node* grace = Constant(draft, fields.Get("terminationGracePeriodSeconds"));
  if (const auto seconds = ReadInt32(draft, grace)) {
    draft.Record("grace", grace->place);
    out.mutable_grace()->set_seconds(*seconds);
  }
  const Node* list = fields.Need("containers");
  const std::span<const Node> containers = ReadList(draft, list);
  if (containers.size() == 1) {
    ReadContainer(draft, containers.front(), primary, paths, out);
  } else if (list && list->kind == Node::kList) {
    draft.Fault(containers.empty() ? list->place : containers[1].place,
                absl::StrCat("\"containers\" has ", containers.size(),
                             " items, which is not supported; a trial has exactly one container"));
  }
}

void ReadJobSpec(Draft& draft, const Node* spec, const Node* primary, PathMap& paths,
                 v1::Experiment& out) {
  const Fields fields(draft, spec, kJobSpec);
  fields.Refuse("podFailurePolicy successPolicy", "a trial succeeds if its command exits 0");
  for (const char* key : {"parallelism", "completions"}) {
    if (ReadInt32(draft, Constant(draft, fields.Get(key))).value_or(1) != 1) {
      fields.Refuse(key, "a trial is one process, so use 1 or leave it out");
    }
  }
  const Node* backoff = Constant(draft, fields.Get("backoffLimit"));
  if (const auto retries = ReadInt32(draft, backoff)) {
    draft.Record("retries", backoff->place);
    out.set_retries(*retries);
  }
  ReadDeadline(draft, fields, out);
  const Fields pod(draft, fields.Need("template"), {.keys = "spec metadata", .lenient = true});
  ReadPod(draft, pod.Need("spec"), primary, paths, out);
}

}  // namespace

std::string PlaceholderFor(absl::string_view name) {
  return absl::StrCat(kParameterOpener, name, "}");
}

void DeclareParameter(v1::Command& command, const std::string& name, const std::string& parameter) {
  v1::Placeholder& placeholder = *command.add_placeholders();
  placeholder.set_text(PlaceholderFor(name));
  placeholder.set_parameter(parameter);
}

void DeclareTrialName(v1::Command& command) {
  v1::Placeholder& placeholder = *command.add_placeholders();
  placeholder.set_text(std::string(kTrialNamePlaceholder));
  placeholder.set_trial_name(true);
}

v1::Experiment ReadJob(Draft& draft, const Node& job, const Node* primary, PathMap& paths) {
  v1::Experiment out;
  const Fields fields(draft, &job, kObject);
  const Node* kind = fields.Need("kind");
  const Node* version = fields.Need("apiVersion");
  if (!kind || !version) return out;
  if (kind->text == "Job" && version->text == "batch/v1") {
    ReadJobSpec(draft, fields.Need("spec"), primary, paths, out);
  } else {
    draft.Fault(kind->place, absl::StrCat("a trial of kind ", Quoted(kind->text), " (",
                                          version->text, ") is not supported; use a batch/v1 Job"));
  }
  return out;
}

}  // namespace covey::cli
