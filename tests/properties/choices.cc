#include "tests/properties/choices.h"

#include <array>
#include <cstdlib>

namespace covey {
namespace {

// RapidCheck reads the variable when the first property runs.
[[maybe_unused]] const int kDefaultParameters =
    setenv("RC_PARAMS", "seed=1 max_success=300", /*replace=*/0);

}  // namespace

int64_t Between(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

int64_t UpToDigits(int digits) {
  int64_t limit = 1;
  for (int64_t count = Between(1, digits); count > 0; --count) limit *= 10;
  return Between(0, limit - 1);
}

std::string AwkwardText() {
  // The last two letters have bytes that dash uses as marks of its own.
  static constexpr std::array kPieces = {
      "a",   " ", "  ",    "\t",          "\n",         "\r",   "'",  "\"",      "\\",
      "\\n", "$", "$HOME", "$(echo ran)", "`echo ran`", "`",    ";",  "*",       "~",
      "#",   ")", "}",     "{x}",         "{y}",        "-n",   "%s", "\nEOF\n", "\n_END\n",
      ",",   "=", "+",     "-1",          "@",          "日本", "ā",  "Ĉ"};
  std::string text;
  for (int64_t count = Between(0, 6); count > 0; --count) {
    if (OneIn(4)) {
      const char c = static_cast<char>(Between(1, 127));
      if (c != '/') text += c;
    } else {
      text += OneOf(kPieces);
    }
  }
  return text;
}

}  // namespace covey
