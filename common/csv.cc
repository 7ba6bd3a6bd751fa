#include "common/csv.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/text.h"

namespace covey {

void AppendCsvField(std::string* out, absl::string_view text) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text).substr(0, 1);
  const bool formula =
      !start.empty() && absl::StrContains("=+-@", start) && !ParseNumber(text) && text != "-inf";
  const absl::string_view guard = formula ? "'" : "";
  if (text.find_first_of(",\"\r\n") == absl::string_view::npos) {
    absl::StrAppend(out, guard, text);
  } else {
    absl::StrAppend(out, "\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  }
}

}  // namespace covey
