#include "common/home.h"

#include <pwd.h>
#include <unistd.h>

#include "common/process.h"

namespace covey {

fs::path HomeFolder() {
  fs::path home = std::string(EnvironmentVariable("COVEY_HOME"));
  if (home.empty()) {
    home = std::string(EnvironmentVariable("HOME"));
    if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
    home /= ".covey";
  }
  std::error_code ignored;
  return (fs::absolute(home, ignored) / "").lexically_normal().parent_path();
}

}  // namespace covey
