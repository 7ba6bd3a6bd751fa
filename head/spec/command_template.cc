#include "head/spec/command_template.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/value.h"

namespace covey::head {

CommandTemplate::CommandTemplate(const v1::Experiment& experiment)
    : experiment_name_(experiment.name()) {
  const Slots slots(experiment);
  parameter_count_ = slots.names().size();
  const auto add_case = [&](const v1::Command& command) -> Case& {
    absl::StatusOr<CompiledCommand> compiled = CompileCommand(command, slots);
    COVEY_CHECK(compiled.ok());
    return cases_.emplace_back(Case{.command = *std::move(compiled)});
  };
  for (const v1::CommandCase& given : experiment.command_cases()) {
    Case& added = add_case(given.command());
    for (const auto& [name, text] : given.when()) added.when.emplace_back(*slots.Find(name), text);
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
  COVEY_CHECK(std::cmp_equal(point.values_size(), parameter_count_));
  std::vector<std::string> values;
  values.reserve(parameter_count_ + 1);
  for (const v1::Assignment& given : point.values()) values.push_back(ValueText(given.value()));
  values.push_back(absl::StrCat(experiment_name_, "-", trial));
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
