// The files of dashboard/dist, which are part of the program.

#pragma once

#include <absl/strings/string_view.h>

namespace covey::head {

absl::string_view PageHtml();
absl::string_view PageScript();
absl::string_view PageStyle();

}  // namespace covey::head
