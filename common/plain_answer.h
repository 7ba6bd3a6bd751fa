#pragma once

#include <cstdint>
#include <string>

#include "covey/internal/http.pb.h"

namespace covey {

// A whole HTTP response.
internal::HttpPiece PlainAnswer(uint32_t status, std::string body,
                                const char* type = "text/plain; charset=utf-8");

}  // namespace covey
