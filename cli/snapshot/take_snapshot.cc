#include "cli/snapshot/take_snapshot.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/snapshot/git_ignored.h"
#include "cli/snapshot/path_pattern.h"
#include "common/archive.h"
#include "common/secrets.h"
#include "common/text.h"

namespace covey::cli {
namespace {

using Match = PathPattern::Match;

// How much further to walk once past a limit, to learn which parts are to blame.
constexpr int64_t kEntriesPastLimit = 10'000;
constexpr size_t kPartsNamed = 3;

// Of the whole snapshot, or of one entry at its top.
struct Size {
  // How much of the nearer limit it uses.
  double Share() const {
    return std::max(static_cast<double>(bytes) / kSnapshotLimits.bytes,
                    static_cast<double>(entries) / kSnapshotLimits.entries);
  }

  std::string name;
  int64_t bytes = 0;
  int64_t entries = 0;
};

absl::Status TooLarge(const fs::path& folder, std::vector<Size> parts) {
  std::ranges::stable_sort(parts, std::greater(), &Size::Share);
  std::vector<std::string> largest;
  for (const Size& part : parts) {
    if (largest.size() == kPartsNamed || part.Share() < parts.front().Share() / 100) break;
    largest.push_back(
        absl::StrCat(JsonQuote(ToUtf8(part.name)), " (", FormatBytes(part.bytes),
                     part.entries > 1 ? absl::StrCat(" in ", part.entries, " entries") : "", ")"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      folder.native(), " is past a snapshot's limit of ", FormatBytes(kSnapshotLimits.bytes),
      " and ", kSnapshotLimits.entries,
      " entries. The largest of what was seen: ", JoinWords(largest),
      ". List large parts under `exclude` (or give --exclude); trials on this host still reach "
      "them at the same paths"));
}

absl::StatusOr<std::vector<PathPattern>> ParsePatterns(const std::vector<std::string>& texts,
                                                       const fs::path& folder,
                                                       absl::string_view key) {
  std::vector<PathPattern> patterns;
  for (const std::string& text : texts) {
    absl::StatusOr<PathPattern> pattern = PathPattern::Parse(text, folder);
    if (!pattern.ok()) return WithContext(pattern.status(), key);
    patterns.push_back(*std::move(pattern));
  }
  return patterns;
}

// Sorted, so that the same folder gives the same archive.
absl::StatusOr<std::vector<std::string>> SortedNames(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + folder.native());
  std::ranges::sort(names);
  return names;
}

// Sorts a folder's entries into those to pack and those left out.
class Selection {
 public:
  Selection(fs::path folder, fs::path home, std::vector<PathPattern> include,
            std::vector<PathPattern> exclude)
      : folder_(std::move(folder)),
        home_(std::move(home)),
        include_(std::move(include)),
        exclude_(std::move(exclude)),
        ignored_(GitIgnoredPaths(folder_)) {}

  absl::Status Walk() {
    COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> names, SortedNames(folder_));
    VisitAll(names, false);
    if (total_.Share() > 1) return TooLarge(folder_, std::move(parts_));
    if (std::ssize(left_out_) > kSnapshotLimits.entries) {
      return absl::InvalidArgumentError(
          absl::StrCat("a snapshot can link to at most ", kSnapshotLimits.entries,
                       " paths that it leaves out, and ", folder_.native(), " has more, such as ",
                       JsonQuote(ToUtf8(left_out_[left_out_.size() / 2])),
                       "; list their whole folder under `exclude` (or give --exclude)"));
    }
    if (!included_link_.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "include: ", JsonQuote(ToUtf8(included_link_)), " is a link that leads out of ",
          folder_.native(), ", so it cannot be shipped; put a copy there instead"));
    }
    for (const PathPattern& pattern : include_) {
      if (matched_.contains(&pattern) || pattern.Compare({}) == Match::kExact) continue;
      return absl::InvalidArgumentError(absl::StrCat("include: ", JsonQuote(ToUtf8(pattern.text())),
                                                     " matches nothing in ", folder_.native(),
                                                     DidYouMean(pattern.text(), names)));
    }
    return absl::OkStatus();
  }

  const std::vector<std::string>& packed() const { return packed_; }
  const std::vector<std::string>& left_out() const { return left_out_; }

 private:
  // `in_left_out`: the folder is left out, and is entered only for what `include` may name in it.
  void VisitAll(const std::vector<std::string>& names, bool in_left_out) {
    for (const std::string& name : names) {
      if (total_.Share() > 1 && ++past_limit_ > kEntriesPastLimit) return;
      if (trail_.empty()) parts_.push_back({.name = name});
      trail_.push_back(name);
      Visit(absl::StrJoin(trail_, "/"), in_left_out);
      trail_.pop_back();
    }
  }

  void Visit(const std::string& path, bool in_left_out) {
    const Match included = Inclusion();
    if (trail_.back() == "__pycache__" && included != Match::kExact) return;
    const fs::path full = folder_ / path;
    // Not even as left out, which would give a trial on this host a copy or a link.
    if (HoldsSecrets(full, home_)) return;
    struct stat info{};
    if (lstat(full.c_str(), &info) != 0 || IsHome(full) || !CanPack(path, info)) {
      if (included == Match::kExact && S_ISLNK(info.st_mode)) included_link_ = path;
      return left_out_.push_back(path);
    }
    const bool wanted = included >= Match::kInside || (!in_left_out && !IsUnwanted(path, info));
    if (!S_ISDIR(info.st_mode)) {
      return wanted ? Pack(path, S_ISREG(info.st_mode) ? info.st_size : 0)
                    : left_out_.push_back(path);
    }
    if (!wanted && included == Match::kNo) return left_out_.push_back(path);
    VisitFolder(path, wanted);
  }

  void VisitFolder(const std::string& path, bool wanted) {
    const absl::StatusOr<std::vector<std::string>> names = SortedNames(folder_ / path);
    if (!names.ok()) return left_out_.push_back(path);
    const size_t left_out_before = left_out_.size();
    Pack(path, 0);
    const size_t packed_before = packed_.size();
    VisitAll(*names, !wanted);
    if (wanted || packed_.size() > packed_before) return;
    // Nothing in it was included after all, so it is left out as a whole.
    packed_.pop_back();
    --total_.entries;
    --parts_.back().entries;
    left_out_.resize(left_out_before);
    left_out_.push_back(path);
  }

  void Pack(const std::string& path, int64_t bytes) {
    packed_.push_back(path);
    for (Size* size : {&total_, &parts_.back()}) {
      size->bytes += bytes;
      ++size->entries;
    }
  }

  Match Inclusion() {
    Match best = Match::kNo;
    for (const PathPattern& pattern : include_) {
      const Match match = pattern.Compare(trail_);
      if (match == Match::kExact) matched_.insert(&pattern);
      best = std::max(best, match);
    }
    return best;
  }

  // A folder that is itself the home folder still does not give away its state, or old runs.
  bool IsHome(const fs::path& full) const {
    if (folder_ != home_) return full == home_;
    const std::string& name = trail_.front();
    return name == "experiments" || name == "work" || name.starts_with("head.db");
  }

  // Whether a copy elsewhere would be the same thing.
  bool CanPack(const fs::path& path, const struct stat& info) const {
    const fs::path full = folder_ / path;
    if (S_ISREG(info.st_mode)) return access(full.c_str(), R_OK) == 0;
    if (S_ISDIR(info.st_mode)) return access(full.c_str(), R_OK | X_OK) == 0;
    if (!S_ISLNK(info.st_mode)) return false;
    std::error_code error;
    const fs::path target = (path.parent_path() / fs::read_symlink(full, error)).lexically_normal();
    return !error && *target.begin() != "..";
  }

  bool IsUnwanted(const std::string& path, const struct stat& info) const {
    const auto names_it = [&](const PathPattern& p) { return p.Compare(trail_) >= Match::kInside; };
    if (ignored_.contains(path) || std::ranges::any_of(exclude_, names_it)) return true;
    // A Python virtual environment has its own path written into it.
    return S_ISDIR(info.st_mode) && (trail_.back().starts_with('.') ||
                                     access((folder_ / path / "pyvenv.cfg").c_str(), F_OK) == 0);
  }

  const fs::path folder_;
  const fs::path home_;
  const std::vector<PathPattern> include_;
  const std::vector<PathPattern> exclude_;
  const absl::flat_hash_set<std::string> ignored_;

  // The names that lead to the entry being visited.
  std::vector<std::string> trail_;

  absl::flat_hash_set<const PathPattern*> matched_;
  std::vector<std::string> packed_;
  std::vector<std::string> left_out_;
  std::string included_link_;
  Size total_;
  std::vector<Size> parts_;
  int64_t past_limit_ = 0;
};

absl::StatusOr<std::string> PackInMemory(const fs::path& folder,
                                         const std::vector<std::string>& paths) {
  const Fd file(memfd_create("snapshot", MFD_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot make a snapshot");
  COVEY_RETURN_IF_ERROR(PackArchive(folder, paths, file.get()));
  const off_t size = lseek(file.get(), 0, SEEK_CUR);
  lseek(file.get(), 0, SEEK_SET);
  return ReadUpTo(file.get(), size);
}

}  // namespace

absl::StatusOr<v1::Snapshot> TakeSnapshot(const SnapshotRules& rules) {
  std::error_code error;
  const fs::path folder = fs::canonical(rules.folder.empty() ? "." : rules.folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + rules.folder.native());
  COVEY_ASSIGN_OR_RETURN(auto include, ParsePatterns(rules.include, folder, "include"));
  COVEY_ASSIGN_OR_RETURN(auto exclude, ParsePatterns(rules.exclude, folder, "exclude"));

  // A home folder that does not exist yet gives an empty path, which no entry has.
  Selection selection(folder, fs::canonical(rules.home, error), std::move(include),
                      std::move(exclude));
  COVEY_RETURN_IF_ERROR(selection.Walk());

  v1::Snapshot snapshot;
  COVEY_ASSIGN_OR_RETURN(*snapshot.mutable_archive(), PackInMemory(folder, selection.packed()));
  v1::SnapshotOrigin& origin = *snapshot.mutable_origin();
  origin.set_host(HostName());
  origin.set_folder(ToUtf8(folder.native()));
  for (const std::string& path : selection.left_out()) origin.add_left_out(ToUtf8(path));
  return snapshot;
}

}  // namespace covey::cli
