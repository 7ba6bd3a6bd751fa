#include "common/release.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>

#include "common/protocol.h"

namespace covey {

std::string DescribeMismatch(uint32_t protocol, absl::string_view release, absl::string_view self) {
  constexpr size_t kLongestRelease = 40;
  const std::string theirs = release.empty()
                                 ? "an unnamed release of Covey"
                                 : "Covey " + absl::CHexEscape(release.substr(0, kLongestRelease));
  return absl::StrFormat(
      "runs %s (protocol %d), but %s runs Covey %s (protocol %d); they cannot work together, so "
      "upgrade the older and run the same release on both",
      theirs, protocol, self, COVEY_VERSION, kProtocolVersion);
}

}  // namespace covey
