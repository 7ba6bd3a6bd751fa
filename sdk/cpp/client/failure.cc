#include <absl/strings/cord.h>

#include "sdk/cpp/client/client.h"

namespace covey::client {
namespace {

using internal::Failure;

constexpr absl::string_view kKindPayload = "covey/failure";

absl::StatusCode CodeOf(Failure::Kind kind) {
  switch (kind) {
    case Failure::RAISED:
      return absl::StatusCode::kUnknown;
    case Failure::WORKER_CRASHED:
    case Failure::NODE_DIED:
    case Failure::ACTOR_DIED:
    case Failure::OWNER_DIED:
    case Failure::DEADLOCK:
      return absl::StatusCode::kAborted;
    case Failure::ACTOR_UNAVAILABLE:
    case Failure::DEPLOYMENT_UNAVAILABLE:
      return absl::StatusCode::kUnavailable;
    case Failure::CANCELLED:
      return absl::StatusCode::kCancelled;
    case Failure::OBJECT_LOST:
      return absl::StatusCode::kDataLoss;
    case Failure::STORE_FULL:
    case Failure::OUT_OF_MEMORY:
    case Failure::TASK_UNSCHEDULABLE:
    case Failure::ACTOR_UNSCHEDULABLE:
    case Failure::BACK_PRESSURE:
      return absl::StatusCode::kResourceExhausted;
    case Failure::EXPIRED:
      return absl::StatusCode::kDeadlineExceeded;
    case Failure::GROUP_REMOVED:
    case Failure::ENVIRONMENT:
    case Failure::DEPLOY_FAILED:
      return absl::StatusCode::kFailedPrecondition;
    case Failure::NOT_FOUND:
      return absl::StatusCode::kNotFound;
    case Failure::ALREADY_EXISTS:
      return absl::StatusCode::kAlreadyExists;
    case Failure::INVALID:
      return absl::StatusCode::kInvalidArgument;
    default:
      return absl::StatusCode::kInternal;
  }
}

}  // namespace

absl::Status ToStatus(const Failure& failure) {
  absl::Status status(CodeOf(failure.kind()), failure.message());
  status.SetPayload(kKindPayload, absl::Cord(Failure::Kind_Name(failure.kind())));
  return status;
}

std::optional<Failure::Kind> FailureOf(const absl::Status& status) {
  const auto name = status.GetPayload(kKindPayload);
  Failure::Kind kind{};
  if (!name || !Failure::Kind_Parse(std::string(*name), &kind)) return std::nullopt;
  return kind;
}

}  // namespace covey::client
