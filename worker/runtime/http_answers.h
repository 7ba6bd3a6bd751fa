// The responses that a worker makes itself.

#pragma once

#include <string>

#include "covey/internal/work.pb.h"

namespace covey::worker {

internal::HttpPiece PlainAnswer(uint32_t status, std::string body,
                                const char* type = "text/plain; charset=utf-8");

// It says what kind of failure it was and no more, since a message may hold a traceback.
internal::HttpPiece AnswerFor(internal::Failure::Kind kind);

}  // namespace covey::worker
