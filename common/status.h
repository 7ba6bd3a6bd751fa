// Passing errors up. A status's message is for the user: it names the cause and, where there is
// one, the way out, in lower case and with no final period.

#pragma once

#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#define COVEY_RETURN_IF_ERROR(expression)                                                  \
  do {                                                                                     \
    if (absl::Status covey_status = (expression); !covey_status.ok()) return covey_status; \
  } while (false)

// COVEY_ASSIGN_OR_RETURN(int n, Parse(text));
#define COVEY_ASSIGN_OR_RETURN(target, expression) \
  COVEY_ASSIGN_OR_RETURN_AS(COVEY_JOIN(covey_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define COVEY_ASSIGN_OR_RETURN_AS(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return std::move(result).status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define COVEY_JOIN(a, b) COVEY_JOIN_EXPANDED(a, b)
#define COVEY_JOIN_EXPANDED(a, b) a##b

namespace covey {

// The same error, with "CONTEXT: " before its message. Leaves an OK status alone.
absl::Status WithContext(const absl::Status& status, absl::string_view context);

// "ACTION: No such file or directory", from errno. Call it before anything else can change errno.
absl::Status ErrnoError(absl::string_view action);

}  // namespace covey
