// Hash tables for ids that are made one after another and used in that order, as those of calls
// are.

#pragma once

#include <cstddef>
#include <cstdint>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>
#include <absl/hash/hash.h>

#include "common/object_id.h"

namespace covey {

// Gives each run of four serials the same place in a table, so that a large table costs one cache
// miss for the four. Abseil takes the place from all but a hash's low seven bits, and compares
// those.
struct SerialHash {
  size_t operator()(uint64_t serial) const { return absl::HashOf(serial >> 2) ^ (serial & 3); }
  size_t operator()(ObjectId id) const { return (*this)(Raw(id.node) + id.serial); }
};

template <typename Value>
using IdMap = absl::flat_hash_map<ObjectId, Value, SerialHash>;
using IdSet = absl::flat_hash_set<ObjectId, SerialHash>;

// Its values do not move.
template <typename Key, typename Value>
using StableIdMap = absl::node_hash_map<Key, Value, SerialHash>;

}  // namespace covey
