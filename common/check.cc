#include "common/check.h"

#include <cstdio>
#include <cstdlib>

namespace covey {

void Crash(absl::string_view what, std::source_location where) {
  std::fprintf(stderr, "covey: a bug at %s:%u: %.*s\n", where.file_name(), where.line(),
               static_cast<int>(what.size()), what.data());
  std::abort();
}

}  // namespace covey
