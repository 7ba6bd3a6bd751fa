#include "head/rpc/kept_blobs.h"

namespace covey::head {

absl::Status KeptBlobs::Recover() {
  ObjectDirectory& objects = change_();
  COVEY_ASSIGN_OR_RETURN(const std::set<BlobId> found,
                         folder_.Sweep([&](BlobId blob) { return objects.HasFile(blob); }));
  objects.ForgetFilesBut(found);
  return absl::OkStatus();
}

absl::Status KeptBlobs::Add(ObjectId object, BlobId blob, const fs::path& staged) {
  const auto arrival = arriving_.insert(blob);
  absl::Status status = disk_.Run([&] { return folder_.Place(staged, blob); });
  if (status.ok()) change_().OnUploaded(object, blob);
  arriving_.erase(arrival);
  Remove(blob);
  return status;
}

void KeptBlobs::Remove(BlobId blob) {
  if (arriving_.contains(blob) || change_().HasFile(blob)) return;
  disk_.Run([&] { folder_.Remove(blob); });
}

}  // namespace covey::head
