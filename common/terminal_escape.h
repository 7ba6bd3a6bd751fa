// Following a terminal's escapes (ECMA-48) through a program's output, a byte at a time.

#pragma once

#include <absl/strings/string_view.h>

namespace covey {

// How far into one the output is.
enum class Escape { kNone, kStarted, kIntermediate, kSequence, kString };

inline bool IsControl(char c) {
  return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == '\x7f';
}

// Any control character ends an escape, so a broken one cannot swallow the lines after it.
inline Escape AfterControl(char c) { return c == '\x1b' ? Escape::kStarted : Escape::kNone; }

// For any other byte, within an escape.
inline Escape AfterText(Escape escape, char c) {
  if (escape == Escape::kString) return Escape::kString;
  if (escape == Escape::kSequence) return c >= ' ' && c < '@' ? Escape::kSequence : Escape::kNone;
  if (escape == Escape::kStarted && c == '[') return Escape::kSequence;
  if (escape == Escape::kStarted && absl::string_view("]PX^_").find(c) != absl::string_view::npos) {
    return Escape::kString;
  }
  return c >= ' ' && c < '0' ? Escape::kIntermediate : Escape::kNone;
}

}  // namespace covey
