// The part of ObjectDirectory that has the head itself keep values.

#include <absl/algorithm/container.h>

#include "head/objects/object_directory.h"

namespace covey::head {

void ObjectDirectory::Preserve(ObjectId holder, const std::vector<ObjectId>& objects) {
  for (const ObjectId id : objects) preservers_.Add({Holder::Kind::kActor, holder}, id);
  std::vector<ObjectId> ids = objects;
  // There may be room by now.
  std::erase_if(uploads_, [&](const auto& entry) {
    if (!entry.second.outcome.ok()) ids.push_back(entry.first);
    return !entry.second.outcome.ok();
  });
  Save(std::move(ids));
}

absl::StatusOr<bool> ObjectDirectory::IsSaved(std::vector<ObjectId> objects) const {
  bool saved = true;
  Ids seen;
  while (!objects.empty() && !uploads_.empty()) {
    const ObjectId id = objects.back();
    objects.pop_back();
    const auto record = records_.find(id);
    if (record == records_.end() || !record->second.value || !seen.insert(id).second) continue;
    if (const auto upload = uploads_.find(id); upload != uploads_.end()) {
      if (!upload->second.outcome.ok()) return upload->second.outcome;
      saved = false;
    }
    for (const internal::Id& inner : record->second.value->contained()) {
      objects.push_back(ObjectId::Of(inner));
    }
  }
  return saved;
}

std::optional<uint64_t> ObjectDirectory::SizeIfWanted(ObjectId id, BlobId blob) const {
  if (!uploads_.contains(id)) return std::nullopt;
  const internal::Blob& wanted = records_.at(id).value->blob();
  return BlobId::Of(wanted.id()) == blob ? std::optional(wanted.size()) : std::nullopt;
}

void ObjectDirectory::OnUploaded(ObjectId id, BlobId blob) {
  if (!SizeIfWanted(id, blob)) return;
  uploads_.erase(id);
  files_[blob] = id;
  Store(id, records_.at(id));
}

void ObjectDirectory::OnNotUploaded(NodeId node, const internal::ToHead::NotUploaded& news) {
  const auto upload = uploads_.find(ObjectId::Of(news.object()));
  if (upload == uploads_.end() || upload->second.from != node) return;
  upload->second.outcome = absl::UnavailableError(news.why());
}

void ObjectDirectory::ForgetFilesBut(const std::set<BlobId>& found) {
  for (const auto& [blob, id] : std::map(files_)) {
    if (!found.contains(blob)) Unstore(id, records_.at(id));
  }
}

void ObjectDirectory::Save(std::vector<ObjectId> ids) {
  while (!ids.empty()) {
    const ObjectId id = ids.back();
    ids.pop_back();
    Record& record = records_.at(id);
    if (!record.IsReady() || record.adopted) continue;
    for (const internal::Id& contained : record.value->contained()) {
      const ObjectId inner = ObjectId::Of(contained);
      if (!preservers_.IsHeld(inner)) ids.push_back(inner);
      preservers_.Add({Holder::Kind::kValue, id}, inner);
    }
    if (record.stored || uploads_.contains(id)) continue;
    record.value->has_blob() ? OrderUpload(id, record.value->blob()) : Store(id, record);
  }
}

void ObjectDirectory::OrderUpload(ObjectId id, const internal::Blob& blob) {
  const NodeId from{blob.copies(0).node()};
  uploads_[id] = {.from = from};
  internal::FromHead::Upload& upload = *listener_.Tell(from).mutable_upload();
  id.WriteTo(upload.mutable_object());
  *upload.mutable_blob() = blob.id();
}

void ObjectDirectory::StopPreserving(ObjectId holder) {
  std::vector<ObjectId> ids = preservers_.Drop({Holder::Kind::kActor, holder});
  while (!ids.empty()) {
    const ObjectId id = ids.back();
    ids.pop_back();
    uploads_.erase(id);
    DropSpareFile(id, records_.at(id));
    absl::c_copy(preservers_.Drop({Holder::Kind::kValue, id}), std::back_inserter(ids));
  }
}

// The last copy stays for whoever else holds the object.
void ObjectDirectory::DropSpareFile(ObjectId id, Record& record) {
  if (record.stored && !record.value->blob().copies().empty() && !recovering()) Unstore(id, record);
}

void ObjectDirectory::Store(ObjectId id, Record& record) {
  record.stored = true;
  if (!record.value->has_blob()) return listener_.StoreObject(id, record.value.get());
  internal::Value value = *record.value;
  value.mutable_blob()->clear_copies();
  listener_.StoreObject(id, &value);
}

void ObjectDirectory::Unstore(ObjectId id, Record& record) {
  record.stored = false;
  listener_.StoreObject(id, nullptr);
  if (!record.value->has_blob()) return;
  const BlobId blob = BlobId::Of(record.value->blob().id());
  files_.erase(blob);
  spare_files_.push_back(blob);
}

}  // namespace covey::head
