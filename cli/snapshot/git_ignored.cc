#include "cli/snapshot/git_ignored.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/process.h"

namespace covey::cli {
namespace {

using Paths = absl::flat_hash_set<std::string>;

// Nothing if git fails.
std::optional<Paths> AskGit(const fs::path& folder, const std::vector<std::string>& options) {
  std::vector<std::string> args = {"git", "-C", folder, "-c", "core.fsmonitor=false"};
  args.insert(args.end(), options.begin(), options.end());
  args.insert(args.end(),
              {"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"});
  absl::StatusOr<Pipe> listing = MakePipe();
  const absl::StatusOr<Fd> null = OpenFile("/dev/null", O_RDWR);
  if (!listing.ok() || !null.ok()) return std::nullopt;
  // Under a git hook, these point at the hook's repository, whichever folder is asked about.
  auto environment = OwnEnvironment({"GIT_DIR=", "GIT_WORK_TREE=", "GIT_INDEX_FILE="});
  const absl::StatusOr<pid_t> git = Spawn("git", std::move(args),
                                          {.descriptors = {{STDOUT_FILENO, listing->writer.get()},
                                                           {STDIN_FILENO, null->get()},
                                                           {STDERR_FILENO, null->get()}},
                                           .environment = std::move(environment)});
  if (!git.ok()) return std::nullopt;
  listing->writer = Fd();
  const std::string text = ReadUpTo(listing->reader.get(), SIZE_MAX).value_or("");
  int wait_status = 0;
  TEMP_FAILURE_RETRY(waitpid(*git, &wait_status, 0));
  if (wait_status != 0) return std::nullopt;

  Paths paths;
  for (const absl::string_view path : absl::StrSplit(text, '\0', absl::SkipEmpty())) {
    paths.emplace(absl::StripSuffix(path, "/"));
  }
  return paths;
}

// Git reads .gitignore files only for a repository, so it is lent the least that passes for one.
std::optional<Paths> AskGitWithoutRepository(const fs::path& folder) {
  std::error_code error;
  std::string name = fs::temp_directory_path(error) / "covey-git-XXXXXX";
  if (error || !mkdtemp(name.data())) return std::nullopt;
  const fs::path repository = fs::absolute(name, error);
  const absl::Cleanup remove = [&] { fs::remove_all(repository, error); };
  if (!MakeFolders(repository / "objects").ok() || !MakeFolders(repository / "refs").ok() ||
      !WriteFile(repository / "HEAD", "ref: refs/heads/main\n").ok()) {
    return std::nullopt;
  }
  return AskGit(folder, {"--git-dir", repository, "--work-tree", folder});
}

bool Exists(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

bool InRepository(fs::path folder) {
  while (!Exists(folder / ".git")) {
    if (!folder.has_relative_path()) return false;
    folder = folder.parent_path();
  }
  return true;
}

}  // namespace

Paths GitIgnoredPaths(const fs::path& folder) {
  if (InRepository(folder)) {
    // For an ignored folder git prints "./", and for one below an ignored folder it fails.
    std::optional<Paths> paths = AskGit(folder, {});
    if (paths && !paths->contains(".")) return *std::move(paths);
  }
  if (!Exists(folder / ".gitignore")) return {};
  return AskGitWithoutRepository(folder).value_or(Paths());
}

}  // namespace covey::cli
