#pragma once

#include <string>

#include <absl/strings/string_view.h>

namespace covey {

// Appends `text` as one field of a CSV row, in quotes if it needs them. Text that a spreadsheet
// would take for a formula gets a "'" in front.
void AppendCsvField(std::string* out, absl::string_view text);

}  // namespace covey
