#include "head/spec/command_check.h"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/text.h"
#include "common/value.h"
#include "head/spec/compiled_command.h"
#include "head/spec/shell_line.h"

namespace covey::head {
namespace {

// execve(2): one argument or variable is under 128 KiB, and all together usually under 2 MiB. Half
// of that is left for the worker's own environment and for COVEY_PARAMETERS.
constexpr size_t kArgumentLimit = 128 * 1024;
constexpr size_t kCommandLimit = 1024 * 1024;
constexpr size_t kMostCases = 10'000;
constexpr size_t kLongestPlaceholder = 200;
constexpr size_t kLongestNumber = 24;
constexpr size_t kMostLookalikes = 50;
constexpr absl::string_view kParametersVariable = "COVEY_PARAMETERS";

// What the check needs to know about one slot.
struct SlotFacts {
  size_t longest_text = kLongestNumber;
  size_t longest_json = kLongestNumber;
  std::optional<std::string> not_a_number;  // One such value.
  bool used = false;
  std::string shell_variable_field;  // Where ${name} was seen.

  void Add(const v1::Value& value) {
    const std::string text = ValueText(value);
    longest_text = std::max(longest_text, text.size());
    longest_json = std::max(longest_json, ValueJson(value).size());
    if (!not_a_number && !ParseNumber(text)) not_a_number = text;
  }
};

// A Protobuf map has another order in each process.
std::map<std::string, std::string> Sorted(
    const google::protobuf::Map<std::string, std::string>& map) {
  return {map.begin(), map.end()};
}

bool IsVariableName(absl::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isgraph(c) && c != '='; });
}

class CommandChecker {
 public:
  CommandChecker(const v1::Experiment& experiment, const Slots& slots, Problems& problems)
      : experiment_(experiment), slots_(slots), problems_(problems), facts_(slots.size()) {
    for (const v1::Parameter& parameter : experiment.parameters()) AddValues(parameter);
    for (const v1::Parameter& mutation : experiment.scheduler().population().mutations()) {
      AddValues(mutation);
    }
    for (const v1::Point& point : experiment.points()) {
      for (const v1::Assignment& given : point.values()) {
        if (const std::optional<int> slot = slots.Find(given.name())) {
          facts_[*slot].Add(given.value());
        }
      }
    }
    facts_[slots.trial_name()] = {.longest_text = kLongestName + kLongestNumber,
                                  .not_a_number = experiment.name() + "-1"};
    facts_[slots.metrics_folder()] = facts_[slots.checkpoint_folder()] = {
        .longest_text = PATH_MAX, .not_a_number = "a folder's path"};
  }

  void CheckCommand(const v1::Command& command, const std::string& field) {
    // Reading it takes many times its size.
    if (!CheckSize(command.ByteSizeLong(), field) || !CheckProgram(command, field) ||
        !CheckPlaceholders(command, field)) {
      all_read_ = false;
      return;
    }
    CheckEnvironment(command, field);
    if (std::filesystem::path(command.directory()).lexically_normal().native().starts_with("../") ||
        command.directory() == "..") {
      problems_.Error(
          field + ".directory",
          "the directory leads out of the trial's own; give one inside it, or an absolute path");
    }
    const absl::StatusOr<CompiledCommand> compiled = CompileCommand(command, slots_);
    if (!compiled.ok()) {
      problems_.Error(field, compiled.status().message());
      all_read_ = false;
      return;
    }
    if (std::ranges::any_of(compiled->directory.gaps,
                            [&](const auto& gap) { return gap.slot > slots_.trial_name(); })) {
      problems_.Error(field + ".directory",
                      "a trial cannot start in its metrics or checkpoint folder; use cd in the "
                      "command instead");
    }
    size_t size = CheckText(compiled->directory, field);
    for (const TextTemplate& text : compiled->args) size += CheckText(text, field);
    for (const TextTemplate& text : compiled->env) size += CheckText(text, field);
    CheckSize(size, field);
  }

  void CheckCase(const v1::CommandCase& given, const std::string& field) {
    for (const auto& [name, text] : Sorted(given.when())) {
      if (const std::optional<int> slot = slots_.Find(name)) {
        facts_[*slot].used = true;
      } else {
        problems_.Undeclared(field + ".when", "a command case tests the", name, slots_.names());
      }
    }
    CheckCommand(given.command(), field + ".command");
  }

  void CheckParametersVariable() {
    size_t size = kParametersVariable.size() + 1;
    for (int slot = 0; slot < slots_.trial_name(); ++slot) {
      size += JsonQuote(slots_.names()[slot]).size() + facts_[slot].longest_json + 4;
    }
    if (size < kArgumentLimit) return;
    problems_.Error("parameters", absl::StrCat("a point can reach ", FormatBytes(size),
                                               " as JSON, but ", kParametersVariable,
                                               " must be under ", FormatBytes(kArgumentLimit),
                                               "; put long values in files and pass their names"));
  }

  // Once every command has been checked.
  void CheckUnusedParameters(absl::string_view declared_in) {
    if (!all_read_ || reads_parameters_variable_) return;
    std::vector<std::string> unused;
    for (int slot = 0; slot < slots_.trial_name(); ++slot) {
      const std::string& name = slots_.names()[slot];
      if (facts_[slot].used) continue;
      if (!facts_[slot].shell_variable_field.empty()) {
        problems_.Error(facts_[slot].shell_variable_field,
                        absl::StrCat("${", name, "} is a shell variable, not the parameter ",
                                     Quoted(name), "; write {", name, "} without the $"));
        continue;
      }
      unused.push_back(name);
      problems_.Notice(Indexed(declared_in, slot),
                       absl::StrCat("the command does not use parameter ", Quoted(name),
                                    "; a trial can still read it from ", kParametersVariable));
    }
    for (const auto& [name, field] : lookalikes_) {
      if (IsNearMiss(name, unused)) {
        problems_.Undeclared(field, "the command uses the", name, slots_.names(),
                             "; if the braces are literal, use or remove the unused parameter");
      }
    }
  }

 private:
  void AddValues(const v1::Parameter& parameter) {
    const std::optional<int> slot = slots_.Find(parameter.name());
    if (!slot) return;
    for (const v1::Value& value : parameter.values()) facts_[*slot].Add(value);
    if (parameter.has_otherwise()) facts_[*slot].Add(parameter.otherwise());
    for (const v1::Condition& condition : parameter.when()) {
      // It does its work by choosing which others apply.
      if (const std::optional<int> other = slots_.Find(condition.parameter())) {
        facts_[*other].used = true;
      }
    }
  }

  // Any name of a letter or two is one edit from many others, so there only the case may differ.
  static bool IsNearMiss(const std::string& name, std::vector<std::string> unused) {
    std::erase_if(unused, [&](const std::string& known) {
      return std::max(name.size(), known.size()) <= 2 && !absl::EqualsIgnoreCase(name, known);
    });
    return !DidYouMean(name, unused).empty();
  }

  bool CheckSize(size_t size, const std::string& field) {
    if (size <= kCommandLimit) return true;
    problems_.Error(field,
                    absl::StrCat("the command can reach ", FormatBytes(size), ", and the most is ",
                                 FormatBytes(kCommandLimit), "; move some of it into a file"));
    return false;
  }

  bool CheckProgram(const v1::Command& command, const std::string& field) {
    if (!command.shell().empty() && !command.args().empty()) {
      problems_.Error(field, "the command has both a shell line and arguments; keep one of them");
      return false;
    }
    if (absl::StripAsciiWhitespace(command.args().empty() ? command.shell() : command.args(0))
            .empty()) {
      problems_.Error(field, "there is no command; give a shell line or a list of arguments");
      return false;
    }
    return true;
  }

  bool CheckPlaceholders(const v1::Command& command, const std::string& command_field) {
    absl::flat_hash_set<absl::string_view> seen;
    for (int i = 0; i < command.placeholders_size(); ++i) {
      const v1::Placeholder& placeholder = command.placeholders(i);
      const std::string field = Indexed(command_field + ".placeholders", i);
      const std::string subject = absl::StrCat("the placeholder ", Quoted(placeholder.text()));
      if (!problems_.ExpectName(field, placeholder.text(), kLongestPlaceholder,
                                "the placeholder")) {
        return false;
      }
      if (!seen.insert(placeholder.text()).second) {
        problems_.Error(field, subject + " is declared twice; remove one");
        return false;
      }
      if (!slots_.Find(placeholder)) {
        problems_.Undeclared(field, subject + " stands for the", placeholder.parameter(),
                             slots_.names());
        return false;
      }
      if (placeholder.metrics_folder() && experiment_.metrics().file().empty()) {
        problems_.Error(field, subject + " stands for the metrics file's folder; set metrics.file");
      }
      if (placeholder.checkpoint_folder() && !experiment_.checkpoints().at_exit()) {
        problems_.Error(field,
                        subject + " stands for the checkpoint folder; set checkpoints.at_exit");
      }
    }
    return true;
  }

  void CheckEnvironment(const v1::Command& command, const std::string& field) {
    for (const auto& [name, value] : Sorted(command.env())) {
      if (!IsVariableName(name)) {
        problems_.Error(field + ".env", absl::StrCat(Quoted(name),
                                                     " cannot name an environment variable; use "
                                                     "letters, digits and \"_\", and no \"=\""));
      } else if (absl::StartsWith(name, kValueVariablePrefix)) {
        problems_.Error(field + ".env",
                        absl::StrCat("variables that start with ", kValueVariablePrefix,
                                     " carry the parameters' values; rename ", Quoted(name)));
      }
    }
  }

  void CheckCommonSlips(const std::string& text, const std::string& field) {
    static const LazyRE2 kParent = {R"((^|[\s='"])\.\.(/|$))"};
    static const LazyRE2 kFormatted = {R"((?:^|[^$])\{(\w+)(:[<>^+0-9.,_]*[defg%])\})"};
    if (RE2::PartialMatch(text, *kParent) && reported_.insert("..").second) {
      problems_.Notice(field,
                       "trials run in a copy of the experiment's folder, so ../ does not lead to "
                       "its parent; use an absolute path, or run from the parent");
    }
    std::string name;
    std::string format;
    if (RE2::PartialMatch(text, *kFormatted, &name, &format) && slots_.Find(name)) {
      problems_.Notice(field, absl::StrCat("{", name, format, "} is passed on as it is; only {",
                                           name, "} stands for the parameter"));
    }
  }

  // Returns the most room that `text` can take in a new process.
  size_t CheckText(const TextTemplate& text, const std::string& command_field) {
    const std::string field = absl::StrCat(command_field, ".", text.field);
    problems_.ExpectPassable(field, text.text, "the command");
    CheckCommonSlips(text.text, field);
    reads_parameters_variable_ |= absl::StrContains(text.text, kParametersVariable);
    for (const Mention& mention : text.mentions) CheckMention(mention, field, text.shell_line);

    size_t size = text.text.size();
    for (const TextTemplate::Gap& gap : text.gaps) size += facts_[gap.slot].longest_text;
    if (size >= kArgumentLimit) {
      problems_.Error(field, absl::StrCat("a part of the command can reach ", FormatBytes(size),
                                          ", but Linux needs each argument and variable under ",
                                          FormatBytes(kArgumentLimit), "; move it into a file"));
    }
    return size + 1 + sizeof(char*);
  }

  void CheckMention(const Mention& mention, const std::string& field, bool in_shell_line) {
    SlotFacts& facts = facts_[mention.slot];
    switch (mention.kind) {
      case Mention::Kind::kOperand:
        // There bash would evaluate a value such as a[$(command)].
        if (facts.not_a_number) {
          problems_.Error(
              field, absl::StrCat("the command does arithmetic with ", Quoted(*facts.not_a_number),
                                  ", which is not a number; use only numbers there"));
          facts.not_a_number.reset();
        }
        [[fallthrough]];
      case Mention::Kind::kValue:
        facts.used = true;
        break;
      case Mention::Kind::kShellVariable:
        facts.shell_variable_field = field;
        break;
      case Mention::Kind::kUndeclaredWord:
        if (!reported_.insert(mention.name).second) break;
        problems_.Undeclared(field, "the command uses the", mention.name, slots_.names(),
                             absl::StrCat("; for literal braces, quote them as \\{", mention.name,
                                          "\\}", in_shell_line ? "" : " in a shell line"));
        break;
      case Mention::Kind::kUndeclaredText:
        if (lookalikes_.size() < kMostLookalikes) lookalikes_.emplace(mention.name, field);
        break;
    }
  }

  const v1::Experiment& experiment_;
  const Slots& slots_;
  Problems& problems_;
  std::vector<SlotFacts> facts_;
  bool all_read_ = true;
  bool reads_parameters_variable_ = false;
  absl::flat_hash_set<std::string> reported_;
  std::map<std::string, std::string> lookalikes_;  // Names, each with its field.
};

}  // namespace

void CheckCommands(const v1::Experiment& experiment, const Slots& slots, Problems& problems) {
  if (!problems.ExpectAtMost("command_cases", experiment.command_cases_size(), kMostCases,
                             "command cases")) {
    return;
  }
  CommandChecker checker(experiment, slots, problems);
  checker.CheckCommand(experiment.command(), "command");
  for (int i = 0; i < experiment.command_cases_size(); ++i) {
    checker.CheckCase(experiment.command_cases(i), Indexed("command_cases", i));
  }
  checker.CheckParametersVariable();
  checker.CheckUnusedParameters(experiment.parameters().empty() ? "points[0].values"
                                                                : "parameters");
}

}  // namespace covey::head
