#include "cli/commands/completion.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "cli/commands/catalog.h"
#include "cli/commands/console.h"

namespace covey::cli {
namespace {

struct ShellScript {
  const char* shell;
  const char* text;
};

// Bash alone cuts words at = and :, so its script takes them from the line.
constexpr ShellScript kShellScripts[] = {{"bash", R"sh(_covey() {
  local line=${COMP_LINE:0:COMP_POINT} words choice
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  COMPREPLY=()
  while IFS=$'\t' read -r choice _; do
    COMPREPLY+=("${choice#--*=}")
  done < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _covey covey
)sh"},
                                         {"fish", R"sh(function __covey_choices
    set -l words (commandline -opc) (commandline -ct | string collect --allow-empty)
    command $words[1] --complete $words[2..] 2>/dev/null
end
complete -c covey -f -n '__covey_choices | string length -q' -a '(__covey_choices)'
)sh"},
                                         {"zsh", R"sh(#compdef covey
_covey() {
  local -a choices
  choices=(${(f)"$(${~words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  choices=(${${choices//:/\\:}/$'\t'/:})
  if (($#choices)); then _describe covey choices; else _default; fi
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _covey; else compdef _covey covey; fi
)sh"}};

// Each word, with its help.
using Choices = std::map<std::string, std::string>;

// The words that can follow `words` in a command's name.
Choices NextInName(std::span<const std::string> words) {
  Choices choices = {{"--help", "Print the help"}};
  if (words.empty()) choices["--version"] = "Print the version";
  for (const CommandEntry& entry : Commands()) {
    const std::vector<std::string> name = absl::StrSplit(entry.name, ' ');
    if (!*entry.group || name.size() <= words.size()) continue;
    if (!std::equal(words.begin(), words.end(), name.begin())) continue;
    choices[name[words.size()]] = name.size() == words.size() + 1 ? entry.summary : entry.group;
  }
  return choices;
}

// Only what a shell takes as it is, since not every shell quotes what it inserts.
Choices ValuesOf(const CLI::Option* option, const Syntax& syntax, const std::string& prefix = "") {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  Choices choices;
  for (const std::string& value : syntax.SuggestionsFor(option)) {
    if (std::ranges::all_of(value, is_plain)) choices[prefix + value];
  }
  return choices;
}

Choices OptionsOf(const CLI::App& app) {
  Choices choices;
  for (const CLI::Option* option : app.get_options()) {
    if (option->nonpositional() && !option->get_group().empty()) {
      choices[option->get_name()] = option->get_description();
    }
  }
  return choices;
}

// `before` are the words between the command's name and `word`.
Choices NextInCommand(const CommandEntry& entry, std::span<const std::string> before,
                      const std::string& word) {
  CLI::App app;
  Options unused;
  Syntax syntax(app, unused);
  entry.declare(syntax, unused);

  size_t arguments = 0;
  const CLI::Option* lacks_value = nullptr;
  for (const std::string& earlier : before) {
    if (std::exchange(lacks_value, nullptr)) continue;
    if (earlier == "--") return {};
    if (!earlier.starts_with('-')) {
      ++arguments;
    } else if (const CLI::Option* option = app.get_option_no_throw(earlier);
               option && option->get_items_expected_max() > 0) {
      lacks_value = option;
    }
  }
  if (lacks_value) return ValuesOf(lacks_value, syntax);
  if (word.starts_with('-')) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) return OptionsOf(app);
    return ValuesOf(app.get_option_no_throw(word.substr(0, equals)), syntax,
                    word.substr(0, equals + 1));
  }
  for (const CLI::Option* option : app.get_options()) {
    if (!option->nonpositional() && arguments-- == 0) return ValuesOf(option, syntax);
  }
  return {};
}

Choices ChoicesAfter(std::span<const std::string> before, const std::string& word) {
  if (!before.empty() && before.front() == "help") return NextInName(before.subspan(1));
  for (const CommandEntry& entry : Commands()) {
    const std::vector<std::string> name = absl::StrSplit(entry.name, ' ');
    if (name.size() <= before.size() && std::equal(name.begin(), name.end(), before.begin())) {
      return NextInCommand(entry, before.subspan(name.size()), word);
    }
  }
  return NextInName(before);
}

}  // namespace

absl::StatusOr<int> PrintCompletionScript(const Options& options) {
  for (const ShellScript& script : kShellScripts) {
    if (options.name != script.shell) continue;
    Print(script.text);
    return kExitDone;
  }
  return Expected("bash, fish or zsh", options.name);
}

void DeclareCompletion(Syntax& syntax, Options& options) {
  syntax.Required("SHELL", "bash, fish or zsh", options.name);
  syntax.Suggest("SHELL", [] { return std::vector<std::string>{"bash", "fish", "zsh"}; });
}

std::string Complete(std::span<const std::string> words) {
  if (words.empty()) return "";
  const std::string& word = words.back();
  std::string lines;
  for (const auto& [choice, help] : ChoicesAfter(words.first(words.size() - 1), word)) {
    const bool is_wanted = word.empty() ? !choice.starts_with('-') : choice.starts_with(word);
    if (is_wanted) absl::StrAppend(&lines, choice, help.empty() ? "" : "\t", help, "\n");
  }
  return lines;
}

}  // namespace covey::cli
