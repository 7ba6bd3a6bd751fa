#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <absl/strings/string_view.h>

#include "common/ids.h"
#include "covey/internal/work.pb.h"

namespace covey {

// Names an object, and so also a call (by its first result), an actor and a placement group. Any
// process can make one without asking, and it tells which worker knows how the object is made.
struct ObjectId {
  NodeId node{};
  uint64_t serial = 0;

  static ObjectId Of(const internal::Id& id) { return {NodeId{id.node()}, id.serial()}; }
  void WriteTo(internal::Id* id) const {
    id->set_node(Raw(node));
    id->set_serial(serial);
  }

  ObjectId Plus(uint64_t steps) const { return {node, serial + steps}; }

  // 32 digits.
  std::string Hex() const;
  static std::optional<ObjectId> FromHex(absl::string_view hex);

  auto operator<=>(const ObjectId&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ObjectId& id) {
    return Hash::combine(std::move(hash), Raw(id.node) + id.serial);
  }
};

// Blobs take their ids from the same serials.
using BlobId = ObjectId;

// Among a blob's copies, the one on the head's disk.
inline constexpr NodeId kHeadsCopy{0};

// A node's or a job's id as people see it: 16 digits.
std::string Hex(uint64_t id);

// The value of an object that has failed. `message` may hold any bytes.
internal::Value FailedValue(internal::Failure::Kind kind, absl::string_view message);

// The objects that must be there for a call to run.
template <typename Visit>
void ForEachInput(const internal::Call& call, Visit visit) {
  if (call.has_code()) visit(ObjectId::Of(call.code()));
  for (const auto& dependency : call.dependencies()) visit(ObjectId::Of(dependency.id()));
  for (const internal::Id& id : call.contained()) visit(ObjectId::Of(id));
}

}  // namespace covey
