#pragma once

#include <deque>
#include <map>
#include <vector>

#include <absl/strings/str_cat.h>

#include "head/objects/object_directory.h"

namespace covey::head {

// What surrounds a directory: the cluster's members, what each is sent, and the disk.
struct FakeHead : ObjectDirectory::Listener {
  internal::FromHead& Tell(NodeId node) override {
    COVEY_CHECK(peers.contains(node));
    return told[node].emplace_back();
  }

  const internal::Peer* FindPeer(NodeId node) const override {
    const auto found = peers.find(node);
    return found == peers.end() ? nullptr : &found->second;
  }

  void StoreObject(ObjectId id, const internal::Value* value) override {
    COVEY_CHECK(value ? disk.emplace(id, *value).second : disk.erase(id) == 1);
  }

  void Join(NodeId node) {
    peers[node].set_node(Raw(node));
    peers[node].set_address(absl::StrCat("host", Raw(node), ":1"));
  }

  void Leave(NodeId node) {
    peers.erase(node);
    told.erase(node);
  }

  std::map<NodeId, internal::Peer> peers;
  std::map<NodeId, std::deque<internal::FromHead>> told;
  std::map<ObjectId, internal::Value> disk;
};

inline internal::Value Small(const std::string& data, const std::vector<ObjectId>& contained = {}) {
  internal::Value value;
  value.set_data(data);
  for (const ObjectId id : contained) id.WriteTo(value.add_contained());
  return value;
}

inline internal::Value Large(uint64_t blob, const std::vector<NodeId>& copies,
                             const std::vector<ObjectId>& contained = {}) {
  internal::Value value = Small("", contained);
  value.mutable_blob()->mutable_id()->set_serial(blob);
  for (const NodeId node : copies) value.mutable_blob()->add_copies()->set_node(Raw(node));
  return value;
}

inline internal::ToHead::Keep KeepOf(ObjectId id, const std::optional<internal::Value>& value) {
  internal::ToHead::Keep keep;
  id.WriteTo(keep.mutable_id());
  if (value) *keep.mutable_value() = *value;
  return keep;
}

inline internal::ToHead::Watch WatchOf(ObjectId id, uint32_t depth = 0) {
  internal::ToHead::Watch watch;
  id.WriteTo(watch.mutable_id());
  watch.set_depth(depth);
  return watch;
}

}  // namespace covey::head
