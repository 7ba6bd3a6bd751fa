#include "cli/files/katib_alpha.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/util/message_differencer.h>

#include "cli/files/form.h"
#include "cli/files/go_template.h"
#include "cli/files/katib_job.h"
#include "common/text.h"
#include "common/value.h"

namespace covey::cli {
namespace {

constexpr size_t kMostCases = 1000;

// A v1alpha3 template may ask what value a parameter has. It is rendered once for each set of
// answers, depth first and "yes" before "no". A point then belongs to the first rendering whose
// "yes" answers hold for it, and the last rendering has none.
class Answers {
 public:
  explicit Answers(const v1::Experiment& experiment) : experiment_(experiment) {}

  bool HasValue(size_t index, const std::string& text) {
    const v1::Parameter& parameter = experiment_.parameters(index);
    if (const auto known = when_.find(parameter.name()); known != when_.end()) {
      return known->second == text;
    }
    std::set<std::string>& denied = denied_[index];
    const std::set<std::string>& possible = ValuesOf(index);
    if (denied.contains(text)) return false;
    if (parameter.has_range() ? !ParseNumber(text) : !possible.contains(text)) return false;
    // The last value left needs no question, which keeps impossible renderings out.
    if (!parameter.has_range() && denied.size() + 1 == possible.size()) return true;
    if (asked_ == path_.size()) path_.push_back(true);
    const bool yes = path_[asked_++];
    if (yes) when_[parameter.name()] = text;
    if (!yes) denied.insert(text);
    return yes;
  }

  const std::map<std::string, std::string>& when() const { return when_; }

  // Moves to the next set of answers, if there is one.
  bool Advance() {
    while (!path_.empty() && !path_.back()) path_.pop_back();
    if (path_.empty()) return false;
    path_.back() = false;
    asked_ = 0;
    when_.clear();
    denied_.clear();
    return true;
  }

 private:
  const std::set<std::string>& ValuesOf(size_t index) {
    const auto [entry, is_new] = values_.try_emplace(index);
    if (!is_new) return entry->second;
    for (const v1::Value& value : experiment_.parameters(index).values()) {
      entry->second.insert(ValueText(value));
    }
    return entry->second;
  }

  const v1::Experiment& experiment_;
  std::map<size_t, std::set<std::string>> values_;
  std::vector<bool> path_;
  size_t asked_ = 0;
  std::map<std::string, std::string> when_;
  std::map<size_t, std::set<std::string>> denied_;
};

// Renders a v1alpha3 template to Jobs. It prints plain words for what differs between trials, as
// those pass through YAML wherever they stand, and they become placeholders afterwards.
class RawTemplate {
 public:
  RawTemplate(Draft& draft, const Node& source, const std::string& name_space, PathMap& paths)
      : draft_(draft), source_(source), paths_(paths), answers_(draft.experiment()) {
    std::string marker = "coveyvalue";
    for (int i = 0; absl::StrContains(source.text, marker); ++i) {
      marker = absl::StrCat("coveyvalue", std::hash<std::string>()(source.text) + i, "n");
    }
    data_ = {.experiment = draft.experiment().name(),
             .trial = marker + "x",
             .name_space = name_space,
             .has_value = [this](size_t index, const std::string& text) {
               return answers_.HasValue(index, text);
             }};
    placeholders_.emplace_back(data_.trial, kTrialNamePlaceholder);
    for (const v1::Parameter& parameter : draft.experiment().parameters()) {
      const std::string word = absl::StrCat(marker, data_.parameters.size(), "x");
      data_.parameters.push_back({parameter.name(), word});
      placeholders_.emplace_back(word, PlaceholderFor(parameter.name()));
    }
  }

  void Read() {
    v1::Experiment result;
    std::optional<v1::Experiment> shared;
    do {
      std::optional<v1::Experiment> job = RenderJob();
      if (!job) return;
      v1::CommandCase& added = *result.add_command_cases();
      added.mutable_when()->insert(answers_.when().begin(), answers_.when().end());
      added.mutable_command()->Swap(job->mutable_command());
      if (!shared) shared = job;
      if (!google::protobuf::util::MessageDifferencer::Equals(*job, *shared)) {
        return Refuse(
            "resources, deadlines or backoffLimit that depend on a parameter are not "
            "supported; only command, args, env and workingDir may");
      }
      if (std::cmp_greater(result.command_cases_size(), kMostCases) ||
          bytes_ > kMostTemplateBytes) {
        return Refuse(
            "the template's comparisons give more than 1,000 forms or 4 MiB; pass the "
            "values to the program, and compare them there");
      }
    } while (answers_.Advance());
    *shared->mutable_command() = result.command_cases().rbegin()->command();
    result.mutable_command_cases()->RemoveLast();
    draft_.Record("command_cases", source_.place);
    draft_.experiment().MergeFrom(*shared);
    draft_.experiment().MergeFrom(result);
  }

 private:
  void Refuse(absl::string_view message) { draft_.Fault(source_.place, message); }

  std::optional<v1::Experiment> RenderJob() {
    const size_t faults_before = draft_.fault_count();
    const std::optional<Rendering> rendering = RenderGoTemplate(draft_, source_, data_);
    if (!rendering) return std::nullopt;
    bytes_ += std::max(source_.text.size(), rendering->text.size());
    std::optional<std::vector<Node>> documents =
        ParseYaml(draft_, rendering->text, rendering->lines);
    if (!documents) return std::nullopt;
    if (documents->size() != 1) {
      Refuse("the template must give one YAML document, a Job");
      return std::nullopt;
    }
    EditText(documents->front(),
             [&](std::string& text, Place) { absl::StrReplaceAll(placeholders_, &text); });
    v1::Experiment job = ReadJob(draft_, documents->front(), /*primary=*/nullptr, paths_);
    if (draft_.fault_count() > faults_before) return std::nullopt;
    DeclareTrialName(*job.mutable_command());
    for (const TemplateData::Parameter& parameter : data_.parameters) {
      DeclareParameter(*job.mutable_command(), parameter.name, parameter.name);
    }
    return job;
  }

  Draft& draft_;
  const Node& source_;
  PathMap& paths_;
  Answers answers_;
  TemplateData data_;
  std::vector<std::pair<std::string, std::string>> placeholders_;
  size_t bytes_ = 0;
};

}  // namespace

void ReadAlphaTemplate(Draft& draft, const Node& node, const std::string& name_space,
                       PathMap& paths) {
  const Fields fields(draft, &node, {.keys = "goTemplate retain", .lenient = true});
  draft.experiment().set_discard_files(!ReadBool(draft, fields.Get("retain")).value_or(false));
  const Fields go(draft, fields.Need("goTemplate"),
                  {.keys = "rawTemplate templateSpec", .lenient = true});
  go.Refuse("templateSpec", "copy the template from the ConfigMap into \"rawTemplate\"");
  const Node* source = go.Get("templateSpec") ? go.Get("rawTemplate") : go.Need("rawTemplate");
  if (!source) return;
  if (source->kind != Node::kScalar) return WrongForm(draft, *source, "text, after \"|\"");
  RawTemplate(draft, *source, name_space, paths).Read();
}

}  // namespace covey::cli
