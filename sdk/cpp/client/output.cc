#include "sdk/cpp/client/output.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace covey::client {

std::string FormatOutput(const internal::Output& output) {
  const std::string prefix = output.label().empty()
                                 ? "covey: "
                                 : absl::StrCat("(", output.label(), " pid=", output.pid(), ") ");
  std::string text;
  if (output.lines().empty()) return text;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripSuffix(output.lines(), "\n"), '\n')) {
    absl::StrAppend(&text, prefix, line, "\n");
  }
  return text;
}

bool IsForErrorStream(const internal::Output& output) {
  return output.is_error_stream() || output.label().empty();
}

}  // namespace covey::client
