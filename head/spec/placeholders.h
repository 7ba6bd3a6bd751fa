// Finding the placeholders in a command's text.

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include "covey/v1/experiment.pb.h"

namespace covey::head {

// A place where a command's text refers to a parameter, or seems to.
struct Mention {
  enum class Kind {
    kValue,           // It is replaced by the value.
    kOperand,         // The same, where the shell does arithmetic with it.
    kShellVariable,   // ${name}, which is left to the shell although a parameter has that name.
    kUndeclaredWord,  // An unknown {name}, placed as only a placeholder would be.
    kUndeclaredText,  // An unknown {name} within other text, such as a Python f-string.
  };

  Kind kind;
  int slot = 0;      // Unless it is undeclared.
  std::string name;  // If it is undeclared.
};

// A set of texts, each of which stands for a slot.
class Placeholders {
 public:
  struct Match {
    size_t length;
    int slot;
  };

  // With `braces`, the texts are "{NAME}": one that follows "$" is not a placeholder, and other
  // names in braces are worth a mention.
  explicit Placeholders(bool braces) : braces_(braces) {}

  void Add(absl::string_view text, int slot);

  // The longest placeholder that starts at `text[at]`.
  std::optional<Match> At(absl::string_view text, size_t at) const;

  // What `text[at]`, where no placeholder starts, could be mistaken for: a kShellVariable or a
  // kUndeclaredText.
  std::optional<Mention> LookalikeAt(absl::string_view text, size_t at) const;

 private:
  std::optional<Match> LongestPrefix(absl::string_view text) const;

  bool braces_;

  // A trie, so that the time to scan a text does not grow with the number of parameters.
  absl::flat_hash_map<std::pair<size_t, char>, size_t> children_;
  std::vector<std::optional<int>> slots_{1};
};

// Numbers all that a command can refer to: the parameters in their order, then the trial's name and
// the attempt's two folders.
class Slots {
 public:
  explicit Slots(const v1::Experiment& experiment);

  // Those of the parameters, or of the first point if there are none.
  const std::vector<std::string>& names() const { return names_; }
  std::optional<int> Find(absl::string_view name) const;
  int trial_name() const { return static_cast<int>(names_.size()); }
  int metrics_folder() const { return trial_name() + 1; }
  int checkpoint_folder() const { return trial_name() + 2; }
  int size() const { return trial_name() + 3; }

  // Nothing if it has no meaning, or names no parameter.
  std::optional<int> Find(const v1::Placeholder& placeholder) const;

  // "{NAME}" for each name.
  const Placeholders& in_braces() const { return in_braces_; }

 private:
  std::vector<std::string> names_;
  absl::flat_hash_map<std::string, int> slots_;
  Placeholders in_braces_{true};
};

// Whether `text`, its quotes aside, is empty or like "key=" or "--key=".
bool IsEmptyOrKey(absl::string_view text);

}  // namespace covey::head
