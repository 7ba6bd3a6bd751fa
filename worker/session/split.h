#pragma once

#include <absl/functional/function_ref.h>

#include "covey/internal/session.pb.h"

namespace covey::worker {

// Calls `send` with messages of at most `limit` bytes that, in that order, say what `message` says.
// Each call, value, reply and so on must fit in one by itself.
void Split(const internal::ToProcess& message, size_t limit,
           absl::FunctionRef<void(const internal::ToProcess&)> send);

}  // namespace covey::worker
