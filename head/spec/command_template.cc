#include "head/spec/command_template.h"

#include <algorithm>
#include <optional>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/protocol.h"
#include "common/value.h"

namespace covey::head {

CommandTemplate::CommandTemplate(const v1::Experiment& experiment)
    : experiment_name_(experiment.name()), slots_(experiment), fallbacks_(slots_.size()) {
  if (experiment.has_function()) return;
  for (int slot = 0; slot < experiment.parameters_size(); ++slot) {
    const v1::Parameter& parameter = experiment.parameters(slot);
    if (parameter.has_otherwise()) fallbacks_[slot] = ValueText(parameter.otherwise());
  }
  fallbacks_[slots_.metrics_folder()] = kMetricsFolderMark;
  fallbacks_[slots_.checkpoint_folder()] = kCheckpointFolderMark;

  const auto add_case = [&](const v1::Command& command) -> Case& {
    absl::StatusOr<CompiledCommand> compiled = CompileCommand(command, slots_);
    COVEY_CHECK(compiled.ok());
    return cases_.emplace_back(Case{.command = *std::move(compiled)});
  };
  for (const v1::CommandCase& given : experiment.command_cases()) {
    Case& added = add_case(given.command());
    for (const auto& [name, text] : given.when()) added.when.emplace_back(*slots_.Find(name), text);
  }
  add_case(experiment.command());
}

const CompiledCommand& CommandTemplate::Choose(const std::vector<std::string>& values) const {
  const auto holds = [&](const auto& wanted) { return values[wanted.first] == wanted.second; };
  const auto matches = [&](const Case& c) { return std::ranges::all_of(c.when, holds); };
  return std::ranges::find_if(cases_, matches)->command;
}

internal::Program CommandTemplate::Render(const v1::Point& point, int64_t trial,
                                          int attempt) const {
  COVEY_CHECK(!cases_.empty());
  std::vector<std::string> values = fallbacks_;
  for (const v1::Assignment& given : point.values()) {
    if (const std::optional<int> slot = slots_.Find(given.name())) {
      values[*slot] = ValueText(given.value());
    }
  }
  values[slots_.trial_name()] = absl::StrCat(experiment_name_, "-", trial);
  const CompiledCommand& command = Choose(values);

  internal::Program program;
  for (const TextTemplate& arg : command.args) program.add_args(arg.Fill(values));
  program.add_env(absl::StrCat("COVEY_EXPERIMENT=", experiment_name_));
  program.add_env(absl::StrCat("COVEY_TRIAL=", trial));
  program.add_env(absl::StrCat("COVEY_ATTEMPT=", attempt));
  program.add_env(absl::StrCat("COVEY_PARAMETERS=", PointJson(point)));
  for (const TextTemplate& variable : command.env) program.add_env(variable.Fill(values));
  program.set_directory(command.directory.Fill(values));
  return program;
}

}  // namespace covey::head
