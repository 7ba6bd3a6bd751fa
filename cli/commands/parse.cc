#include "cli/commands/parse.h"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "cli/commands/catalog.h"
#include "cli/commands/completion.h"
#include "common/text.h"

namespace covey::cli {
namespace {

class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(28);
    label("SUBCOMMAND", "COMMAND");
    label("Positionals", "Arguments");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_option_text().empty() ? "" : " " + option->get_option_text();
  }
};

std::string ExamplesText(absl::string_view examples) {
  return absl::StrCat("Examples:\n  ", absl::StrReplaceAll(examples, {{"\n", "\n  "}}));
}

CLI::App& AddCommand(CLI::App& root, const CommandEntry& entry, Options& options) {
  CLI::App& app = *root.add_subcommand("", entry.summary);
  app.name(entry.name);  // Only here does CLI11 take a name with a space.
  app.group(entry.group)->footer(ExamplesText(entry.examples))->allow_extras();
  Syntax syntax(app, options);
  entry.declare(syntax, options);
  return app;
}

absl::Status UsageError(absl::string_view fault, const std::string& suggestion,
                        absl::string_view program) {
  return absl::InvalidArgumentError(absl::StrCat(
      fault, suggestion.empty() ? absl::StrCat("; see `", program, " --help`") : suggestion));
}

bool AsksForHelp(const std::string& word) {
  return word == "--help" || word == "-h" || word == "help";
}

// The commands whose names start with `prefix`.
std::vector<CommandEntry> CommandsFrom(const std::string& prefix) {
  std::vector<CommandEntry> entries;
  for (const CommandEntry& entry : Commands()) {
    if (absl::StartsWith(entry.name, prefix)) entries.push_back(entry);
  }
  return entries;
}

// `family` is empty, or as "serve ".
absl::Status UnknownCommand(const std::string& family, const std::string& word) {
  std::vector<std::string> known = {"--help", "--version"};
  for (const CommandEntry& entry : CommandsFrom(family)) {
    const absl::string_view rest = entry.name + family.size();
    if (*entry.group) known.emplace_back(rest.substr(0, rest.find(' ')));
  }
  return UsageError(absl::StrCat("\"", family, word, "\" is not a command"),
                    DidYouMean(word, known), absl::StripTrailingAsciiWhitespace("covey " + family));
}

// What is wrong with a word that the command `app` has no place for.
absl::Status UnknownWord(const CLI::App& app, const std::string& word) {
  const std::string program = "covey " + app.get_name();
  if (!word.starts_with('-')) {
    return UsageError(absl::StrCat("unexpected argument \"", word, "\""),
                      app.get_name() == "run" ? "; a trial's command goes after --" : "", program);
  }
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    if (option->nonpositional()) known.push_back(option->get_name());
  }
  const std::string name = word.substr(0, word.find('='));
  return UsageError(absl::StrCat("unknown option \"", name, "\""), DidYouMean(name, known),
                    program);
}

// Reads `words`, which start with the command's name, into `invocation`.
absl::Status ParseCommand(CLI::App& root, const CommandEntry& entry, std::vector<std::string> words,
                          Invocation& invocation) {
  const CLI::App& app = AddCommand(root, entry, invocation.options);
  // What follows "--" is a trial's command, which CLI11 must not interpret.
  if (const auto mark = std::ranges::find(words, "--"); mark != words.end()) {
    if (entry.command == Run) invocation.options.run.command.assign(mark + 1, words.end());
    words.erase(mark, entry.command == Run ? words.end() : mark + 1);
  }
  std::ranges::reverse(words);
  absl::Status status;
  try {
    root.parse(words);
  } catch (const CLI::CallForHelp&) {
    invocation.answer = root.help();
    return status;
  } catch (const CLI::ParseError& error) {
    status = UsageError(error.what(), "", absl::StrCat("covey ", entry.name));
  }
  // A mistyped option is the likely cause of any other fault.
  if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    return UnknownWord(app, extras.front());
  }
  invocation.command = entry.command;
  return status;
}

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(std::vector<std::string> words) {
  if (!words.empty() && words[0] == "--complete") {
    return Invocation{.answer = Complete(std::span(words).subspan(1))};
  }
  if (words.size() > 1 && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::string family;
  if (!words.empty() && !CommandsFrom(words[0] + " ").empty()) {
    family = words[0] + " ";
    words.erase(words.begin());
  }
  Invocation invocation;
  CLI::App root("Covey runs sweeps of any program, on this machine or on a cluster.", "covey");
  root.formatter(std::make_shared<HelpFormatter>())->set_help_flag("-h,--help", "Print this help");
  root.require_subcommand(1);

  const std::string first = words.empty() ? "" : words.front();
  const std::vector<CommandEntry> entries = CommandsFrom(family);
  for (const CommandEntry& entry : entries) {
    if (family + first != entry.name) continue;
    words.front() = entry.name;
    COVEY_RETURN_IF_ERROR(ParseCommand(root, entry, std::move(words), invocation));
    return invocation;
  }
  if (first == "--version") return Invocation{.answer = "covey " COVEY_VERSION "\n"};
  if (!words.empty() && !AsksForHelp(first)) return UnknownCommand(family, first);
  for (const CommandEntry& entry : entries) AddCommand(root, entry, invocation.options);
  root.set_version_flag("--version", "", "Print the version");
  root.footer(ExamplesText(entries.front().examples) + "\n\nEach command has its own --help.");
  if (words.empty()) return absl::InvalidArgumentError("name a command\n\n" + root.help());
  return Invocation{.answer = root.help()};
}

}  // namespace covey::cli
