#include "common/status.h"

#include <cerrno>

#include <absl/strings/str_cat.h>

namespace covey {

absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

absl::Status ErrnoError(absl::string_view action) { return absl::ErrnoToStatus(errno, action); }

}  // namespace covey
