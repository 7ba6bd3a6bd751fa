#pragma once

#include <cstddef>
#include <cstdint>

namespace covey {

// Of the messages between head, worker and user process. Raise it when programs on either side of a
// change could not work together.
inline constexpr uint32_t kProtocolVersion = 4;

// A value up to this size travels in messages, and a larger one is a blob in shared memory.
inline constexpr size_t kLargestInlineValue = 64 << 10;

// Of a message between a worker and one of its processes.
inline constexpr size_t kLargestFrame = size_t{64} << 20;

// A worker gives each of its processes serials for ids in blocks of this many.
inline constexpr uint64_t kSerialsInABlock = uint64_t{1} << 32;

// In a command's arguments and environment, these stand for two folders that only its worker knows.
inline constexpr const char* kMetricsFolderMark = "\x01metrics\x01";
inline constexpr const char* kCheckpointFolderMark = "\x01checkpoint\x01";

}  // namespace covey
