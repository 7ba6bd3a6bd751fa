#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/status.h"

namespace covey::head {

// The part of a URL after its "?". Each error is INVALID_ARGUMENT, and names the parameter.
class Query {
 public:
  explicit Query(absl::string_view text);

  // UTF-8. Empty if it is not there.
  std::string Text(const std::string& name) const;
  absl::StatusOr<std::string> RequiredText(const std::string& name) const;

  absl::StatusOr<std::optional<int64_t>> Number(
      const std::string& name, int64_t least,
      int64_t most = std::numeric_limits<int64_t>::max()) const;

  // Numbers from 1, as "1,5,9". There must be at least one.
  absl::StatusOr<std::vector<int64_t>> Ids(const std::string& name, size_t most) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace covey::head
