// Finds NAME=NUMBER in a line of text.
//
// A name is letters of any script, digits and _ . / - @, and may end in brackets: val/loss, top-1,
// recall@5, mAP50(B). It has a letter, and does not start with "-", which makes it a flag.
//
// A number is decimal, or nan, inf or infinity. A unit of letters, "%" or punctuation may follow
// it, but nothing that makes it part of something else: 1.2.3, 3fa4, 0x10, 0,98, 2027-01-02.

#pragma once

#include <cstddef>
#include <optional>

#include <absl/strings/string_view.h>

namespace covey::worker {

struct Assignment {
  absl::string_view name;  // Within the line. Not always valid UTF-8.
  double value;
};

// The assignment whose "=" is `line[equals]`, if there is one.
std::optional<Assignment> AssignmentAt(absl::string_view line, size_t equals);

// `text` as a number, if it is one and nothing else but white space.
std::optional<double> OnlyNumber(absl::string_view text);

// Where a line says "covey-checkpoint=PATH", at its start or after a blank. PATH runs to the next
// word that starts with NAME=, or to the end of the line, and so may have blanks and "=" in it.
struct CheckpointMention {
  absl::string_view whole;  // Both within the line.
  absl::string_view path;
};
std::optional<CheckpointMention> FindCheckpoint(absl::string_view line);

// Whether a line can be cut after this byte without cutting a name.
bool SeparatesNames(char c);

}  // namespace covey::worker
