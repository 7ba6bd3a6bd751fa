#include "worker/runtime/http_answers.h"

namespace covey::worker {

internal::HttpPiece AnswerFor(internal::Failure::Kind kind) {
  switch (kind) {
    case internal::Failure::BACK_PRESSURE:
    case internal::Failure::STORE_FULL:
      return PlainAnswer(503, "Too many requests are waiting. Try again later.\n");
    case internal::Failure::DEPLOYMENT_UNAVAILABLE:
      return PlainAnswer(503, "The deployment is unavailable. Its status says why.\n");
    case internal::Failure::EXPIRED:
      return PlainAnswer(408, "The request had no answer within request_timeout_s.\n");
    default:
      return PlainAnswer(500, "Internal Server Error");
  }
}

}  // namespace covey::worker
