#pragma once

#include <array>
#include <string>
#include <vector>

#include "common/status.h"
#include "covey/internal/link.pb.h"

namespace covey::worker {

// Each sizes the thread pool of a numerical library, which would otherwise use every core.
inline constexpr std::array kThreadVariables = {
    "OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS",    "LOKY_MAX_CPU_COUNT",
};

// Puts before the program's own variables those that keep it to its grant: CUDA_VISIBLE_DEVICES,
// and the thread counts, less those in `preset`, which the worker's own environment sets.
absl::Status ConfineToGrant(const internal::Grant& grant, const internal::NodeInfo& node,
                            const std::vector<std::string>& preset, internal::Program& program);

}  // namespace covey::worker
