#include "head/spec/compiled_command.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "head/spec/shell_line.h"

namespace covey::head {
namespace {

using Args = google::protobuf::RepeatedPtrField<std::string>;

bool IsShell(absl::string_view path) {
  const absl::string_view name = path.substr(path.rfind('/') + 1);
  return name == "sh" || name == "bash" || name == "dash" || name == "zsh";
}

// Which argument is a shell's script: the first operand, if there is a -c among the options.
std::optional<int> FindScript(const Args& args) {
  if (args.empty() || !IsShell(args[0])) return std::nullopt;
  bool has_script = false;
  int i = 1;
  while (i < args.size() && (args[i].starts_with('-') || args[i].starts_with('+'))) {
    const std::string& option = args[i++];
    if (option == "--" || option == "-") break;
    if (option.starts_with("--")) {
      if (option == "--rcfile" || option == "--init-file") ++i;
    } else {
      has_script |= absl::StrContains(option, 'c');
      if (option.find_first_of("oO") != std::string::npos) ++i;  // As in -o pipefail.
    }
  }
  return has_script && i < args.size() ? std::optional(i) : std::nullopt;
}

TextTemplate CompileText(std::string field, std::string prefix, absl::string_view text,
                         const Placeholders& placeholders) {
  TextTemplate compiled{.text = std::move(prefix), .field = std::move(field)};
  for (size_t at = 0; at < text.size();) {
    if (const std::optional<Placeholders::Match> match = placeholders.At(text, at)) {
      compiled.gaps.push_back({compiled.text.size(), match->slot});
      compiled.mentions.push_back({.kind = Mention::Kind::kValue, .slot = match->slot});
      at += match->length;
      continue;
    }
    if (std::optional<Mention> mention = placeholders.LookalikeAt(text, at)) {
      if (mention->kind == Mention::Kind::kUndeclaredText &&
          at + mention->name.size() + 2 == text.size() && IsEmptyOrKey(text.substr(0, at))) {
        mention->kind = Mention::Kind::kUndeclaredWord;
      }
      compiled.mentions.push_back(*std::move(mention));
    }
    compiled.text += text[at++];
  }
  return compiled;
}

// Adds the script as an argument, and the variables that carry its values.
absl::Status AddScript(const std::string& field, absl::string_view script,
                       const Placeholders& placeholders, CompiledCommand& compiled) {
  COVEY_ASSIGN_OR_RETURN(ShellLine line, CompileShellLine(script, placeholders));
  std::set<int> used;
  for (const Mention& mention : line.mentions) {
    if (mention.kind == Mention::Kind::kValue || mention.kind == Mention::Kind::kOperand) {
      used.insert(mention.slot);
    }
  }
  for (const int slot : used) {
    const std::string prefix = absl::StrCat(kValueVariablePrefix, slot, "=");
    compiled.env.push_back({.text = prefix, .gaps = {{prefix.size(), slot}}, .field = field});
  }
  compiled.args.push_back({.text = std::move(line.text),
                           .field = field,
                           .mentions = std::move(line.mentions),
                           .shell_line = true});
  return absl::OkStatus();
}

}  // namespace

std::string TextTemplate::Fill(const std::vector<std::string>& values) const {
  std::string filled;
  size_t copied = 0;
  for (const Gap& gap : gaps) {
    filled.append(text, copied, gap.at - copied).append(values[gap.slot]);
    copied = gap.at;
  }
  filled.append(text, copied);
  return filled;
}

absl::StatusOr<CompiledCommand> CompileCommand(const v1::Command& command, const Slots& slots) {
  Placeholders own(/*braces=*/false);
  for (const v1::Placeholder& placeholder : command.placeholders()) {
    own.Add(placeholder.text(), *slots.Find(placeholder));
  }
  const Placeholders& placeholders = command.placeholders().empty() ? slots.in_braces() : own;

  CompiledCommand compiled;
  if (!command.shell().empty()) {
    compiled.args = {{.text = "/bin/sh", .field = "shell"}, {.text = "-c", .field = "shell"}};
    COVEY_RETURN_IF_ERROR(AddScript("shell", command.shell(), placeholders, compiled));
  }
  const std::optional<int> script = FindScript(command.args());
  for (int i = 0; i < command.args_size(); ++i) {
    const std::string field = absl::StrCat("args[", i, "]");
    if (i == script) {
      COVEY_RETURN_IF_ERROR(AddScript(field, command.args(i), placeholders, compiled));
    } else {
      compiled.args.push_back(CompileText(field, "", command.args(i), placeholders));
    }
  }
  const std::map<std::string, std::string> env(command.env().begin(), command.env().end());
  for (const auto& [name, value] : env) {
    compiled.env.push_back(CompileText("env", name + "=", value, placeholders));
  }
  compiled.directory = CompileText("directory", "", command.directory(), placeholders);
  return compiled;
}

}  // namespace covey::head
