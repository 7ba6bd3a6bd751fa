// Reads an input as a shell line, as an argument, and as a Go template. What follows its first
// byte 1, if it has one, is the text of a placeholder that the command declares.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "cli/files/go_template.h"
#include "common/check.h"
#include "head/spec/command_template.h"
#include "head/spec/shell_line.h"
#include "tests/fuzz/target.h"

namespace covey {
namespace {

using head::Mention;

constexpr std::array<const char*, 2> kNames = {"x", "--lr"};

// Each would change a line that took it in, and has a placeholder that must not be filled in.
constexpr std::array<const char*, 2> kValues = {"'; \"$(a)` {--lr} \\", "\n{x}\nEOF\n"};

size_t Count(absl::string_view text, absl::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != absl::string_view::npos; at += part.size()) {
    ++count;
  }
  return count;
}

v1::Experiment ExperimentWith(absl::string_view placeholder) {
  v1::Experiment experiment;
  for (const char* name : kNames) experiment.add_parameters()->set_name(name);
  if (!placeholder.empty()) {
    v1::Placeholder& declared = *experiment.mutable_command()->add_placeholders();
    declared.set_text(std::string(placeholder));
    declared.set_parameter(kNames[0]);
  }
  return experiment;
}

internal::Program Render(const v1::Experiment& experiment) {
  v1::Point point;
  for (size_t slot = 0; slot < kNames.size(); ++slot) {
    v1::Assignment& assignment = *point.add_values();
    assignment.set_name(kNames[slot]);
    assignment.mutable_value()->set_text(kValues[slot]);
  }
  return head::CommandTemplate(experiment).Render(point, /*trial=*/1, /*attempt=*/1);
}

void CheckArgument(const std::string& text, absl::string_view placeholder) {
  v1::Experiment experiment = ExperimentWith(placeholder);
  experiment.mutable_command()->add_args(text);
  const std::string expected = placeholder.empty()
                                   ? absl::StrReplaceAll(text, {{"${x}", "${x}"},
                                                                {"${--lr}", "${--lr}"},
                                                                {"{x}", kValues[0]},
                                                                {"{--lr}", kValues[1]}})
                                   : absl::StrReplaceAll(text, {{placeholder, kValues[0]}});
  COVEY_CHECK(Render(experiment).args(0) == expected);
}

void CheckShellLine(const std::string& line, absl::string_view placeholder) {
  v1::Experiment experiment = ExperimentWith(placeholder);
  experiment.mutable_command()->set_shell(line);
  const absl::StatusOr<head::CompiledCommand> compiled =
      head::CompileCommand(experiment.command(), head::Slots(experiment));
  if (!compiled.ok()) {
    COVEY_CHECK(absl::StrContains(compiled.status().message(), "nests"));
    return;
  }
  const head::TextTemplate& script = compiled->args.back();
  COVEY_CHECK(script.text.size() <= 100 * line.size());

  // The values are in the environment, and only there.
  const internal::Program program = Render(experiment);
  COVEY_CHECK(program.args_size() == 3 && program.args(2) == script.text);
  size_t all_uses = 0;
  for (int slot = 0; slot < std::ssize(kNames); ++slot) {
    const size_t uses = std::ranges::count_if(script.mentions, [&](const Mention& mention) {
      return mention.slot == slot &&
             (mention.kind == Mention::Kind::kValue || mention.kind == Mention::Kind::kOperand);
    });
    const std::string variable = absl::StrCat(head::kValueVariablePrefix, slot);
    COVEY_CHECK(std::ranges::count(program.env(), absl::StrCat(variable, "=", kValues[slot])) ==
                (uses > 0 ? 1 : 0));
    COVEY_CHECK(absl::StrContains(line, head::kValueVariablePrefix) ||
                Count(script.text, absl::StrCat("${", variable, "}")) == uses);
    all_uses += uses;
  }
  COVEY_CHECK(all_uses > 0 || script.text == line);
}

constexpr int kFirstLine = 7;

std::optional<cli::Rendering> RenderGo(std::string source) {
  const cli::TemplateData data = {.experiment = "experiment",
                                  .trial = "trial",
                                  .parameters = {{"x", "1"}, {"--lr", "{{.Trial}}"}},
                                  .has_value = [](size_t parameter, const std::string& text) {
                                    COVEY_CHECK(parameter < 2);
                                    return text == "1";
                                  }};
  const cli::Node node = {.kind = cli::Node::kScalar,
                          .style = cli::Node::kLiteralBlock,
                          .place = {.line = kFirstLine - 1},
                          .text = std::move(source)};
  cli::Draft draft("file");
  std::optional<cli::Rendering> rendering = cli::RenderGoTemplate(draft, node, data);
  COVEY_CHECK(draft.fault_count() == (rendering ? 0 : 1));
  return rendering;
}

void CheckGoTemplate(const std::string& source) {
  const std::optional<cli::Rendering> rendering = RenderGo(source);
  if (!absl::StrContains(source, "{{")) COVEY_CHECK(rendering && rendering->text == source);
  if (!rendering) return;
  COVEY_CHECK(rendering->text.size() <= 1 << 20);

  // Each line of the result is traced to a line that the source has.
  COVEY_CHECK(rendering->lines.size() == Count(rendering->text, "\n") + 1);
  const int last_line = kFirstLine + Count(source, "\n");
  for (const int line : rendering->lines) COVEY_CHECK(kFirstLine <= line && line <= last_line);

  // A whole template means the same as a branch of another, unless that takes it past a limit.
  const std::optional<cli::Rendering> inside =
      RenderGo(absl::StrCat("{{if false}}no{{else}}", source, source.ends_with('{') ? " " : "",
                            source.ends_with('{') ? "{{- end}}" : "{{end}}"));
  COVEY_CHECK(inside
                  ? inside->text == rendering->text
                  : Count(source, "(") + Count(source, "{{") >= 100 || Count(source, "range") > 8);
}

}  // namespace
}  // namespace covey

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(
      absl::string_view(reinterpret_cast<const char*>(data), size), absl::MaxSplits('\1', 1));
  const auto& [text, placeholder] = parts;
  if (text.empty()) return 0;
  covey::CheckArgument(text, placeholder);
  covey::CheckShellLine(text, placeholder);
  covey::CheckGoTemplate(text);
  return 0;
}
