// The responses that a worker makes itself.

#pragma once

#include "common/plain_answer.h"
#include "covey/internal/work.pb.h"

namespace covey::worker {

// It says what kind of failure it was and no more, since a message may hold a traceback.
internal::HttpPiece AnswerFor(internal::Failure::Kind kind);

}  // namespace covey::worker
