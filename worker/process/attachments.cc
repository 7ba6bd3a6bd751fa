#include "worker/process/attachments.h"

#include <unistd.h>

#include <absl/strings/str_cat.h>

#include "worker/process/folders.h"

namespace covey::worker {

absl::StatusOr<fs::path> Attachments::Take(JobId job, const Attachment& attachment) {
  Copy& copy = copies_[KeyOf(job, attachment)];
  ++copy.users;
  while (copy.fetching) fetch_ended_.Wait();
  if (copy.whole) return copy.path;

  copy.path = folder_ / absl::StrCat("attachment-", ++paths_made_);
  copy.fetching = true;
  absl::Status fetched = Fetch(attachment, copy.path);
  if (!fetched.ok()) disk_.Run([&] { RemoveTree(copy.path).IgnoreError(); });
  copy.fetching = false;
  copy.whole = fetched.ok();
  fetch_ended_.NotifyAll();
  if (copy.whole) return copy.path;
  Return(job, attachment);
  return fetched;
}

// What cannot be removed stays until the worker's whole folder goes.
void Attachments::Return(JobId job, const Attachment& attachment) {
  const auto found = copies_.find(KeyOf(job, attachment));
  if (--found->second.users > 0) return;
  const Copy copy = std::move(copies_.extract(found).mapped());
  if (copy.whole) disk_.Run([&] { RemoveTree(copy.path).IgnoreError(); });
}

Attachments::Key Attachments::KeyOf(JobId job, const Attachment& attachment) {
  return {job, ObjectId::Of(attachment.object()), attachment.form() == Attachment::EXECUTABLE};
}

// Linux will not run a file that some process has open for writing. So each goes to a new path, and
// is closed before it is run; and the launcher, which was forked long before, never has it open.
absl::Status Attachments::Fetch(const Attachment& attachment, const fs::path& path) {
  const bool is_executable = attachment.form() == Attachment::EXECUTABLE;
  const std::string file = absl::StrCat(path.native(), is_executable ? "" : ".tar");
  absl::Status written;
  const absl::Status read =
      source_.ReadAttachment(ObjectId::Of(attachment.object()), [&](absl::string_view bytes) {
        written = disk_.Run([&] { return WriteFile(file, bytes, 0700); });
        return absl::OkStatus();
      });
  // Another node would have no more luck with an object that cannot be had.
  if (!read.ok()) return absl::InvalidArgumentError(read.message());
  if (is_executable) return written;
  return disk_.Run([&] {
    absl::Status unpacked = written.ok() ? UnpackArchive(file, path, kAttachmentLimits) : written;
    unlink(file.c_str());
    return unpacked;
  });
}

}  // namespace covey::worker
