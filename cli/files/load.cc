#include "cli/files/load.h"

#include <algorithm>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "cli/files/draft.h"
#include "cli/files/form.h"
#include "cli/files/grids.h"
#include "cli/files/katib.h"
#include "cli/files/settings.h"
#include "cli/files/space.h"
#include "cli/files/yaml.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// The stem of `path`, changed as far as an experiment's name requires.
std::string NameFrom(const std::string& path) {
  constexpr size_t kLongestName = 100;
  std::string name = std::filesystem::path(path).stem();
  std::ranges::replace_if(name, [](char c) { return c == ':' || absl::ascii_iscntrl(c); }, '-');
  name.erase(0, name.find_first_not_of(".- "));
  return name.empty() ? "experiment" : ToUtf8(name.substr(0, kLongestName));
}

// The script that a command runs, or else its program.
std::string MainFile(const v1::Command& command) {
  static const RE2 kAssignment(R"(\w+=.*)");
  static const RE2 kLauncher(
      R"((.*/)?(python[\d.]*|(ba|da|z)?sh|node|Rscript|julia|ruby|perl|lua|uv|env|torchrun))");
  static const RE2 kScript(R"([^-{][^{=]*\.(py|sh|js|R|jl|rb|pl|lua))");
  std::vector<std::string> words(command.args().begin(), command.args().end());
  if (words.empty()) {
    words = absl::StrSplit(command.shell(), absl::ByAnyChar(" \t\n;'\""), absl::SkipEmpty());
  }
  std::erase_if(words, [](const std::string& word) { return RE2::FullMatch(word, kAssignment); });
  if (words.empty()) return "";
  if (!RE2::FullMatch(words.front(), kLauncher)) return words.front();
  for (size_t i = 1; i < words.size(); ++i) {
    if (RE2::FullMatch(words[i], kScript)) return words[i];
    if (words[i - 1] == "-m") return words[i].substr(words[i].rfind('.') + 1);
  }
  return words.front();
}

// Whether the text of the flags can go into a message.
bool CheckUtf8(Draft& draft, const RunFlags& flags) {
  const auto check = [&](absl::string_view flag, const std::string& text) {
    if (ToUtf8(text) == text) return;
    draft.Fault(draft.Flag(absl::StrCat(flag, " ", text)), "this text is not UTF-8");
  };
  for (const std::string& parameter : flags.parameters) check("-p", parameter);
  for (const std::string& word : flags.command) check("--", word);
  for (const auto& [name, value] : flags.options) check("--" + name, value);
  for (const auto& [from, to] : flags.path_maps) check("--map-path", absl::StrCat(from, "=", to));
  return draft.fault_count() == 0;
}

// The one document that describes the experiment.
const Node* FindExperiment(Draft& draft, const std::vector<Node>& documents) {
  if (std::ranges::any_of(documents, IsKubernetesObject)) {
    return FindKatibExperiment(draft, documents);
  }
  if (documents.size() > 1) {
    draft.Fault(documents[1].place, "a second document starts here; a file holds one experiment");
  } else if (documents.empty() || documents.front().kind != Node::kMap) {
    draft.Fault({.line = 1},
                absl::StrCat("the file is ", documents.empty() ? "empty" : "not a YAML map",
                             "; it needs keys such as \"command: \" and \"parameters: \""));
  } else {
    return &documents.front();
  }
  return nullptr;
}

void ReadPlainFlags(Draft& draft, const RunFlags& flags) {
  ReadParameterFlags(draft, flags.parameters);
  if (!flags.path_maps.empty()) {
    draft.Notice(draft.Flag("--map-path"), "ignored, as it applies to Katib files only");
  }
}

void ReadFlags(Draft& draft, const RunFlags& flags) {
  if (!CheckUtf8(draft, flags)) return;
  ReadPlainFlags(draft, flags);
  ReadSettingFlags(draft, flags);
}

void ReadFile(Draft& draft, absl::string_view bytes, const RunFlags& flags) {
  if (bytes.size() > kLargestExperimentFile) {
    return draft.Fault({}, absl::StrCat("an experiment file may be at most ",
                                        FormatBytes(kLargestExperimentFile)));
  }
  const std::optional<std::vector<Node>> documents = ParseYaml(draft, bytes);
  const Node* document = documents ? FindExperiment(draft, *documents) : nullptr;
  if (!document) return;
  if (IsKubernetesObject(*document)) {
    ReadKatibExperiment(draft, *document, flags);
  } else {
    ReadCoveyFile(draft, *document);
    ReadPlainFlags(draft, flags);
  }
  ReadSettingFlags(draft, flags);
}

}  // namespace

absl::StatusOr<LoadedExperiment> LoadFile(const std::string& path, absl::string_view bytes,
                                          const RunFlags& flags) {
  Draft draft(path);
  draft.experiment().set_name(NameFrom(path));
  if (CheckUtf8(draft, flags)) ReadFile(draft, bytes, flags);
  return draft.Finish();
}

absl::StatusOr<LoadedExperiment> LoadFlags(const RunFlags& flags) {
  Draft draft("");
  if (flags.command.empty()) {
    draft.Fault({}, "there is no command; give an experiment file, or a command after --");
  } else if (flags.parameters.empty()) {
    draft.Fault({}, "there are no parameters; add one, as in -p lr=0.1,0.01");
  } else {
    ReadFlags(draft, flags);
  }
  v1::Experiment& experiment = draft.experiment();
  if (experiment.name().empty()) experiment.set_name(NameFrom(MainFile(experiment.command())));
  return draft.Finish();
}

absl::StatusOr<LoadedExperiment> LoadChanges(const v1::Experiment& stored, const RunFlags& flags) {
  Draft draft("");
  draft.experiment() = stored;
  if (RunsWholeGrid(stored)) draft.experiment().clear_trials();
  ReadFlags(draft, flags);
  return draft.Finish();
}

std::optional<int64_t> TrialsFlag(const RunFlags& flags) {
  Draft scratch("");
  std::optional<int64_t> trials;
  for (const auto& [name, value] : flags.options) {
    const Node option = {.kind = Node::kScalar, .text = value};
    if (name == "trials") trials = ReadInt64(scratch, &option);
  }
  return trials;
}

}  // namespace covey::cli
