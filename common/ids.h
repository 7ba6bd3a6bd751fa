// Ids, each of its own type, so that one cannot be passed for another. Zero means none.

#pragma once

#include <cstdint>

namespace covey {

// One life of one worker daemon. Random.
enum class NodeId : uint64_t {};

// Each life of a head counts up from a random number, so no two heads grant the same one.
enum class LeaseId : uint64_t {};

// A place in the ownership tree. Good until the head restarts.
enum class OwnerId : uint64_t {};

// One connection from a worker to the head.
enum class LinkId : uint64_t {};

// A driver, or a process that runs calls, as its worker knows it.
enum class ProcessId : uint64_t {};

// A driver and all that it starts. Random.
enum class JobId : uint64_t {};

// The number, for a message or a record.
template <typename Id>
constexpr uint64_t Raw(Id id) {
  return static_cast<uint64_t>(id);
}

}  // namespace covey
