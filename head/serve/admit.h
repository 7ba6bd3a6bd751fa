#pragma once

#include "common/status.h"
#include "covey/internal/serving.pb.h"

namespace covey::head {

// An application as a worker gives it, with its defaults filled in and each actor made fit to be a
// replica. INVALID_ARGUMENT names what is wrong with it.
absl::StatusOr<internal::ApplicationSpec> Admit(internal::ApplicationSpec spec);

}  // namespace covey::head
