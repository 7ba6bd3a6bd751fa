#include "head/store/file_pages.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "head/store/experiment_folder.h"

namespace covey::head {
namespace {

using PathNames = absl::Span<const std::string>;

// Each level takes a descriptor, and some of the stack.
constexpr size_t kDeepestFolder = 512;

bool IsPlainName(const std::string& name) {
  return name != "." && name != ".." && !absl::StrContains(name, '\0');
}

std::string PathBelow(const std::string& path, const std::string& name) {
  return path.empty() ? name : absl::StrCat(path, "/", name);
}

// Invalid for a link, a device and the like, and for a database of ours: see Database::WalPath.
absl::StatusOr<Fd> OpenBelow(const Fd& parent, const std::string& name) {
  struct stat info{};
  if (fstatat(parent.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
    return ErrnoError("cannot read");
  }
  if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) return Fd();
  if (absl::StartsWith(name, kDatabaseName) && faccessat(parent.get(), kLockName, F_OK, 0) == 0) {
    return Fd();
  }
  Fd fd(openat(parent.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!fd.valid()) return ErrnoError("cannot read");
  return fd;
}

absl::StatusOr<std::vector<std::string>> NamesAfter(const Fd& folder, absl::string_view last) {
  // By way of the descriptor, since its path may have changed.
  const int copy = openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(copy), closedir);
  if (!listing) return ErrnoError("cannot list");
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_name > last && IsPlainName(entry->d_name)) names.emplace_back(entry->d_name);
    errno = 0;
  }
  if (errno != 0) return ErrnoError("cannot list");
  std::ranges::sort(names);
  return names;
}

// Walks a tree until a page is full. The cursor is "OFFSET/PATH" of the first piece that is not on
// it.
class Pager {
 public:
  explicit Pager(int64_t offset) : offset_(offset) {}

  // `resume` leads from here to where the last page ended.
  absl::Status Visit(const Fd& fd, const std::string& path, PathNames resume, size_t depth) {
    struct stat info{};
    if (fstat(fd.get(), &info) != 0) return WithContext(ErrnoError("cannot read"), path);
    if (!S_ISDIR(info.st_mode)) return WithContext(AddFile(fd, path, info.st_size), path);
    if (depth > kDeepestFolder) return absl::InvalidArgumentError("its folders lie too deep");

    if (!resume.empty()) {
      COVEY_RETURN_IF_ERROR(VisitChild(fd, path, resume.front(), resume.subspan(1), depth));
    } else if (!path.empty()) {
      AddPiece(path).set_is_folder(true);
    }
    offset_ = 0;
    if (IsFull()) return absl::OkStatus();
    COVEY_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                           NamesAfter(fd, resume.empty() ? "" : resume.front()));
    for (const std::string& name : names) {
      if (bytes_ >= kPageBytes) EndAt(PathBelow(path, name), 0);
      if (!IsFull()) COVEY_RETURN_IF_ERROR(VisitChild(fd, path, name, {}, depth));
      if (IsFull()) break;
    }
    return absl::OkStatus();
  }

  v1::ReadFilesResponse& page() { return page_; }

 private:
  absl::Status VisitChild(const Fd& parent, const std::string& path, const std::string& name,
                          PathNames resume, size_t depth) {
    const std::string below = PathBelow(path, name);
    const absl::StatusOr<Fd> child = OpenBelow(parent, name);
    if (!child.ok()) return WithContext(child.status(), below);
    return child->valid() ? Visit(*child, below, resume, depth + 1) : absl::OkStatus();
  }

  absl::Status AddFile(const Fd& file, const std::string& path, int64_t size) {
    const int64_t offset = std::exchange(offset_, 0);
    const int64_t wanted = std::clamp<int64_t>(size - offset, 0, kPageBytes);
    if (lseek(file.get(), offset, SEEK_SET) < 0) return ErrnoError("cannot read");
    v1::ReadFilesResponse::Piece& piece = AddPiece(path);
    piece.set_offset(offset);
    COVEY_ASSIGN_OR_RETURN(*piece.mutable_data(), ReadUpTo(file.get(), wanted));
    bytes_ += piece.data().size();
    if (std::ssize(piece.data()) == wanted && offset + wanted < size) EndAt(path, offset + wanted);
    return absl::OkStatus();
  }

  v1::ReadFilesResponse::Piece& AddPiece(const std::string& path) {
    constexpr size_t kBytesBesidePath = 16;
    bytes_ += path.size() + kBytesBesidePath;
    v1::ReadFilesResponse::Piece& piece = *page_.add_pieces();
    piece.set_path(path);
    return piece;
  }

  void EndAt(const std::string& path, int64_t offset) {
    page_.set_cursor(absl::StrCat(offset, "/", path));
  }
  bool IsFull() const { return !page_.cursor().empty(); }

  // Into the file at which the last page ended.
  int64_t offset_;
  size_t bytes_ = 0;
  v1::ReadFilesResponse page_;
};

absl::StatusOr<Fd> OpenRequested(const fs::path& folder, const fs::path& path) {
  const fs::path relative = path.is_absolute() ? path.lexically_relative(folder) : path;
  COVEY_ASSIGN_OR_RETURN(Fd fd, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  for (const fs::path& part : relative) {
    const std::string& name = part.native();
    if (name.empty() || name == ".") continue;
    if (!IsPlainName(name)) {
      return absl::InvalidArgumentError("it is not within the experiment's folder");
    }
    COVEY_ASSIGN_OR_RETURN(fd, OpenBelow(fd, name));
    if (!fd.valid()) {
      return absl::InvalidArgumentError(name + " is a link, a device or the experiment's database");
    }
  }
  return fd;
}

}  // namespace

absl::StatusOr<v1::ReadFilesResponse> ReadFilePage(const fs::path& folder,
                                                   const v1::ReadFilesRequest& request) {
  const std::vector<std::string> cursor = absl::StrSplit(request.cursor(), '/', absl::SkipEmpty());
  int64_t offset = 0;
  if (!cursor.empty() && (!absl::SimpleAtoi(cursor.front(), &offset) || offset < 0 ||
                          !std::ranges::all_of(cursor, IsPlainName))) {
    return absl::InvalidArgumentError("the cursor is not from an answer of ReadFiles");
  }
  const absl::StatusOr<Fd> start = OpenRequested(folder, request.path());
  if (!start.ok()) return WithContext(start.status(), request.path());
  Pager pager(offset);
  const PathNames resume = cursor.empty() ? PathNames() : PathNames(cursor).subspan(1);
  COVEY_RETURN_IF_ERROR(WithContext(pager.Visit(*start, "", resume, 0), request.path()));
  return std::move(pager.page());
}

}  // namespace covey::head
