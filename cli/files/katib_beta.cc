#include "cli/files/katib_beta.h"

#include <map>
#include <ranges>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "cli/files/form.h"
#include "cli/files/katib_job.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// The `trialParameters` of a v1beta1 template.
class TrialParameters {
 public:
  TrialParameters(Draft& draft, const Node* list, const Node& job, const std::string& name_space)
      : draft_(draft), job_(job), name_space_(name_space) {
    for (const v1::Parameter& parameter : draft.experiment().parameters()) {
      declared_.insert(parameter.name());
    }
    for (const Node& item : ReadList(draft, list)) Add(item);
  }

  // The Job with each reference to metadata filled in, in one pass.
  Node FillIn() {
    Node job = job_;
    EditText(job, [&](std::string& text, Place place) { text = FillIn(text, place); });
    return job;
  }

  void DeclareIn(v1::Command& command) const {
    for (const auto& [name, entry] : entries_) {
      if (!entry.parameter.empty()) DeclareParameter(command, name, entry.parameter);
    }
  }

  // After FillIn.
  void ReportUnused(Place list) const {
    for (const auto& [name, entry] : entries_) {
      if (entry.used) continue;
      draft_.Fault(entry.place, absl::StrCat("the template never uses ", PlaceholderFor(name),
                                             "; use it, or remove it"));
    }
    for (const std::string& name : declared_) {
      if (referenced_.contains(name)) continue;
      draft_.Fault(list, absl::StrCat("no item of \"trialParameters\" has the reference ",
                                      Quoted(name), "; add one, or remove that parameter"));
    }
  }

 private:
  struct Entry {
    Place place;

    // What its placeholder becomes: for a search parameter, itself.
    std::string text;
    std::string parameter;
    bool used = false;
  };

  void Add(const Node& item) {
    const Fields fields(draft_, &item, {.keys = "name reference description", .lenient = true});
    const std::optional<std::string> name = ReadText(draft_, fields.Need("name"));
    const Node* node = fields.Need("reference");
    const std::optional<std::string> reference = ReadText(draft_, node);
    if (!name || !reference) return;
    Entry entry = {.place = item.place};
    if (declared_.contains(*reference)) {
      entry.text = PlaceholderFor(*name);
      entry.parameter = *reference;
      referenced_.insert(*reference);
    } else if (const std::optional<std::string> text = Metadata(*reference)) {
      entry.text = *text;
    } else if (reference->starts_with("${")) {
      draft_.Fault(node->place, absl::StrCat("the trialSpec has nothing for ", Quoted(*reference),
                                             "; use Name, Namespace, Kind, APIVersion, or "
                                             "Labels[key] or Annotations[key] of its metadata"));
    } else {
      draft_.Fault(node->place,
                   absl::StrCat("the reference ", Quoted(*reference),
                                " is not a declared parameter", Suggest(*reference, declared_)));
    }
    if (name->empty() || name->find_first_of("{}") != std::string::npos) {
      draft_.Fault(item.place, "a trial parameter needs a name, with no braces");
    } else if (!entries_.emplace(*name, std::move(entry)).second) {
      draft_.Fault(item.place, absl::StrCat("the trial parameter ", Quoted(*name),
                                            " is there twice; keep one"));
    }
  }

  std::optional<std::string> Metadata(const std::string& reference) const {
    static const RE2 kKeyed(R"(\$\{trialSpec\.(Labels|Annotations)\[(.*)\]\})");
    if (reference == kTrialNamePlaceholder) return reference;
    if (reference == "${trialSpec.Namespace}") return name_space_;
    const Node* node = nullptr;
    if (reference == "${trialSpec.Kind}") node = job_.Find("kind");
    if (reference == "${trialSpec.APIVersion}") node = job_.Find("apiVersion");
    std::string map;
    std::string key;
    if (RE2::FullMatch(reference, kKeyed, &map, &key)) {
      node = job_.Find("metadata");
      if (node) node = node->Find(absl::AsciiStrToLower(map));
      if (node) node = node->Find(key);
    }
    return node ? std::optional(node->text) : std::nullopt;
  }

  std::string FillIn(absl::string_view text, Place place) {
    std::string filled;
    for (size_t start = 0; (start = text.find(kParameterOpener)) != absl::string_view::npos;) {
      absl::StrAppend(&filled, text.substr(0, start));
      text.remove_prefix(start + kParameterOpener.size());
      const size_t end = text.find('}');
      const std::string name(text.substr(0, end));
      const auto found = entries_.find(name);
      if (end == absl::string_view::npos || found == entries_.end()) {
        draft_.Fault(place, absl::StrCat(Quoted(PlaceholderFor(name)),
                                         " is not declared in \"trialParameters\"",
                                         Suggest(name, std::views::keys(entries_))));
      } else if (added_bytes_ > kMostTemplateBytes) {
        draft_.Fault(job_.place, "the template's parameters expand to more than 4 MiB");
      } else {
        filled += found->second.text;
        added_bytes_ += found->second.text.size();
        found->second.used = true;
      }
      text = absl::ClippedSubstr(text, name.size() + 1);
    }
    return absl::StrCat(filled, text);
  }

  template <typename Names>
  std::string Suggest(const std::string& typed, const Names& names) const {
    // Past the faults that are shown, a suggestion would only take time.
    if (draft_.fault_count() >= Draft::kMostShown) return "";
    return DidYouMean(typed, std::vector<std::string>(names.begin(), names.end()));
  }

  Draft& draft_;
  const Node& job_;
  const std::string& name_space_;
  std::set<std::string> declared_;
  std::set<std::string> referenced_;
  std::map<std::string, Entry> entries_;
  size_t added_bytes_ = 0;
};

// A Job's default conditions are what an exit status means.
void CheckCondition(Draft& draft, const Fields& fields, const char* key, const char* type) {
  const std::string usual =
      absl::StrCat(R"(status.conditions.#(type==")", type, R"x(")#|#(status=="True")#)x");
  const std::string text = ReadText(draft, fields.Get(key)).value_or(usual);
  if (absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}}) != usual) {
    fields.Refuse(key, "remove it, and the command's exit status decides");
  }
}

}  // namespace

void ReadBetaTemplate(Draft& draft, const Node& node, const std::string& name_space,
                      PathMap& paths) {
  const Fields fields(draft, &node,
                      {.keys = "trialSpec configMap trialParameters primaryContainerName retain "
                               "successCondition failureCondition primaryPodLabels goTemplate",
                       .lenient = true});
  draft.experiment().set_discard_files(!ReadBool(draft, fields.Get("retain")).value_or(false));
  fields.Refuse("configMap", "copy the template from the ConfigMap into \"trialSpec\"");
  fields.Refuse("goTemplate", "it belongs to apiVersion kubeflow.org/v1alpha3");
  const bool elsewhere = fields.Get("configMap") || fields.Get("goTemplate");
  const Node* job = elsewhere ? fields.Get("trialSpec") : fields.Need("trialSpec");
  if (!job) return;

  const size_t faults_before = draft.fault_count();
  const Node* list = fields.Get("trialParameters");
  TrialParameters parameters(draft, list, *job, name_space);
  const Node filled = parameters.FillIn();
  if (draft.fault_count() == faults_before) parameters.ReportUnused((list ? *list : node).place);
  v1::Experiment read = ReadJob(draft, filled, fields.Get("primaryContainerName"), paths);
  if (!read.has_command()) return;
  CheckCondition(draft, fields, "successCondition", "Complete");
  CheckCondition(draft, fields, "failureCondition", "Failed");
  DeclareTrialName(*read.mutable_command());
  parameters.DeclareIn(*read.mutable_command());
  draft.experiment().MergeFrom(read);
}

}  // namespace covey::cli
