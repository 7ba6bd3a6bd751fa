#include "worker/process/kept_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "worker/process/folders.h"

namespace covey::worker {
namespace {

class Chooser {
 public:
  Chooser(const std::string& root, ArchiveLimits limits) : root_(root), limits_(limits) {}

  // Shallow paths come first, so that one crowded folder does not displace the results beside it.
  KeptFiles Choose(const std::vector<std::string>& written) && {
    // An archive's limit also counts the folders that its paths imply.
    absl::flat_hash_set<absl::string_view> parents;
    for (const std::string& path : written) {
      for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
        parents.emplace(path.data(), end);
      }
    }
    room_ = limits_.entries - std::ssize(parents);
    for (const std::string& path : written) Enqueue(path);
    for (; !unseen_.empty(); unseen_.pop_front()) Visit(unseen_.front());
    TakeFiles();
    if (!any_file_) kept_.paths.clear();
    return std::move(kept_);
  }

 private:
  void Enqueue(const std::string& path) {
    // The empty path is the working directory, replaced by something else.
    if (path.empty() || path.ends_with("/__pycache__")) return;
    if (--room_ >= 0) {
      unseen_.push_back(path);
    } else if (kept_.warning.empty()) {
      Drop(path, absl::StrCat("a trial may keep at most ", limits_.entries, " files and folders"));
    }
  }

  void Visit(const std::string& path) {
    const std::string full = root_ + path;
    struct stat info{};
    if (lstat(full.c_str(), &info) != 0) return Drop(path, "it is nested too deeply");
    if (S_ISLNK(info.st_mode)) return files_.push_back({0, path});
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) return;

    const mode_t needed = S_ISDIR(info.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((info.st_mode & needed) != needed) chmod(full.c_str(), (info.st_mode & ALLPERMS) | needed);
    if (access(full.c_str(), R_OK) != 0) return Drop(path, "the worker may not read it");
    if (S_ISREG(info.st_mode)) return files_.push_back({info.st_size, path});

    const absl::StatusOr<std::vector<std::string>> names = ListFolder(AT_FDCWD, full);
    if (!names.ok()) return Drop(path, names.status().message());
    kept_.paths.push_back(path.substr(1));
    for (const std::string& name : *names) Enqueue(absl::StrCat(path, "/", name));
  }

  // The smallest first, which keeps the most.
  void TakeFiles() {
    std::ranges::sort(files_);
    int64_t room = limits_.bytes;
    for (const auto& [size, path] : files_) {
      if (size > room) {
        return Drop(path, absl::StrCat("a trial may keep at most ", FormatBytes(limits_.bytes)));
      }
      room -= size;
      kept_.paths.push_back(path.substr(1));
      any_file_ = true;
    }
  }

  void Drop(absl::string_view path, absl::string_view why) {
    constexpr size_t kShownBytes = 100;
    if (!kept_.warning.empty()) return;
    kept_.warning =
        absl::StrCat("not every file was kept, starting with \"",
                     absl::Utf8SafeCEscape(ToUtf8(path.substr(1, kShownBytes))), "\": ", why);
  }

  const std::string& root_;
  const ArchiveLimits limits_;
  int64_t room_ = 0;
  std::deque<std::string> unseen_;
  std::vector<std::pair<int64_t, std::string>> files_;
  bool any_file_ = false;
  KeptFiles kept_;
};

}  // namespace

KeptFiles ChooseKeptFiles(const std::string& root, const std::vector<std::string>& written,
                          ArchiveLimits limits) {
  return Chooser(root, limits).Choose(written);
}

}  // namespace covey::worker
