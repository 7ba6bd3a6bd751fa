// What a head's shell tells a worker's in the headers of their stream, where no core sees it.

#pragma once

namespace covey {

// Present if the head listens on every interface.
inline constexpr char kListensEverywhereHeader[] = "covey-listens-everywhere";

}  // namespace covey
