#include "tests/support/scratch.h"

#include <cstdlib>

#include "common/check.h"

namespace covey {

Scratch::Scratch() {
  std::string name = fs::temp_directory_path() / "covey-test-XXXXXX";
  COVEY_CHECK(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::Write(const fs::path& relative, absl::string_view contents, mode_t mode) const {
  fs::path file = path_ / relative;
  COVEY_CHECK(MakeFolders(file.parent_path()).ok());
  COVEY_CHECK(WriteFile(file, contents, mode).ok());
  return file;
}

std::string Contents(const fs::path& path) {
  return ReadFile(path, size_t{1} << 30).value_or("(unreadable)");
}

}  // namespace covey
