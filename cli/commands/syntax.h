// Declares the arguments of one command, and where their values go.

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "cli/commands/commands.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace covey::cli {

// `expected WHAT, not "GIVEN"`.
absl::Status Expected(absl::string_view what, absl::string_view given);

// The two sides of the first "=". `form` is for the error.
absl::StatusOr<std::pair<std::string, std::string>> SplitPair(const std::string& text,
                                                              absl::string_view form);

// `names` is as "-p,--parameter", or with no dash for an argument. `form` stands for the value in
// the help.
class Syntax {
 public:
  // Takes one value of an option.
  using Reader = std::function<absl::Status(const std::string&)>;
  using Suggester = std::function<std::vector<std::string>()>;

  Syntax(CLI::App& app, Options& options) : app_(app), options_(options) {}

  // `read` gets each value in turn.
  CLI::Option* Add(const std::string& names, const std::string& form, const std::string& help,
                   const Reader& read);

  CLI::Option* Text(const std::string& names, const std::string& form, const std::string& help,
                    std::string& text);
  void Required(const std::string& name, const std::string& help, std::string& text);
  void Flag(const std::string& names, const std::string& help, bool& flag);
  void HiddenFlag(const std::string& names, bool& flag);
  void HostAndPort(const std::string& names, const std::string& help, int default_port,
                   std::optional<Address>& address);

  // Of a resource that is offered.
  void Amount(const std::string& names, const std::string& help, absl::string_view resource);
  void CustomResources();

  // An option that is handed on as typed, to replace a key of the experiment file.
  void Setting(const std::string& name, const std::string& form, const std::string& help);

  // An option of another program, which gets it as typed. With no `form` it is a flag.
  void PassedOn(const std::string& name, const std::string& form, const std::string& help);

  // All the arguments that are left, each as KEY=VALUE.
  void Pairs(const std::string& help, std::vector<std::string>& pairs);

  // For shell completion: values for an option or an argument that has been declared.
  void Suggest(const std::string& name, Suggester values);
  std::vector<std::string> SuggestionsFor(const CLI::Option* option) const;

 private:
  CLI::App& app_;
  Options& options_;
  std::map<const CLI::Option*, Suggester> suggesters_;
};

}  // namespace covey::cli
