#include "common/installation.h"

namespace covey {

fs::path OwnProgram() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored);
}

std::string PreferOwnEnvironment(const std::string& name) {
  const fs::path folder = OwnProgram().parent_path();
  std::error_code ignored;
  const bool is_there = fs::exists(folder.parent_path() / "pyvenv.cfg", ignored) &&
                        fs::exists(folder / name, ignored);
  return is_there ? (folder / name).native() : name;
}

}  // namespace covey
