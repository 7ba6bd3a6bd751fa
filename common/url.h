#pragma once

#include <string>

#include <absl/strings/string_view.h>

namespace covey {

// A part of a URL, with a byte for each escape such as "%20". One that is malformed stays as it is.
std::string WithoutEscapes(absl::string_view text);

// `text` as a part of a URL, with all but letters, digits and "-._~/" escaped.
std::string WithEscapes(absl::string_view text);

}  // namespace covey
