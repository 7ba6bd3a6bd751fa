#include "head/store/blob_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <absl/cleanup/cleanup.h>

#include "common/secrets.h"

namespace covey::head {

absl::StatusOr<std::set<BlobId>> BlobFolder::Sweep(absl::FunctionRef<bool(BlobId)> wanted) const {
  std::set<BlobId> kept;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
    const std::optional<BlobId> blob = BlobId::FromHex(entry->path().filename().native());
    if (blob && wanted(*blob)) {
      kept.insert(*blob);
    } else {
      unlink(entry->path().c_str());
    }
  }
  if (!error || error == std::errc::no_such_file_or_directory) return kept;
  return absl::ErrnoToStatus(error.value(), "cannot list " + path_.native());
}

absl::StatusOr<fs::path> BlobFolder::Stage(
    uint64_t size, absl::FunctionRef<absl::StatusOr<absl::string_view>()> next) const {
  COVEY_RETURN_IF_ERROR(MakeFolders(path_));
  fs::path staged = path_ / (RandomKey() + ".partial");
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(staged, O_WRONLY | O_CREAT | O_EXCL, 0600));
  absl::Cleanup remove = [&] { unlink(staged.c_str()); };
  while (size > 0) {
    COVEY_ASSIGN_OR_RETURN(const absl::string_view piece, next());
    if (piece.size() > size) return absl::InvalidArgumentError("the value has another size");
    COVEY_RETURN_IF_ERROR(WithContext(WriteAll(file.get(), piece), "in " + path_.native()));
    size -= piece.size();
  }
  COVEY_RETURN_IF_ERROR(SyncPath(staged));
  std::move(remove).Cancel();
  return staged;
}

absl::Status BlobFolder::Place(const fs::path& staged, BlobId blob) const {
  std::error_code error;
  fs::rename(staged, path_ / blob.Hex(), error);
  if (error) {
    unlink(staged.c_str());
    return absl::ErrnoToStatus(error.value(), "cannot rename " + staged.native());
  }
  COVEY_RETURN_IF_ERROR(SyncPath(path_));
  return SyncPath(path_.parent_path());
}

absl::StatusOr<Fd> BlobFolder::Open(BlobId blob) const {
  return OpenFile(path_ / blob.Hex(), O_RDONLY);
}

void BlobFolder::Remove(BlobId blob) const { unlink((path_ / blob.Hex()).c_str()); }

}  // namespace covey::head
