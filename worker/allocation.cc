#include "worker/allocation.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/process.h"
#include "common/program.h"
#include "common/text.h"
#include "common/time_limit.h"

namespace covey::worker {
namespace {

// The shell that salloc starts has a job's id too, but is not on that job's node.
bool IsInAllocation() { return !EnvironmentVariable("SLURMD_NODENAME").empty(); }

// 0 if it is not set.
int64_t CountIn(const char* variable) {
  uint32_t count = 0;
  return absl::SimpleAtoi(EnvironmentVariable(variable), &count) ? count : 0;
}

// `srun covey worker` may start several on a node.
int64_t CountSharers() {
  const int64_t nodes = std::max<int64_t>(CountIn("SLURM_STEP_NUM_NODES"), 1);
  return std::max<int64_t>((CountIn("SLURM_STEP_NUM_TASKS") + nodes - 1) / nodes, 1);
}

// Each of a node's tasks sees all of the step's GPUs, unless Slurm was told to bind them.
std::vector<std::string> ShareOfGpus(std::vector<std::string> seen, int64_t sharers) {
  const bool is_bound = absl::StrContains(EnvironmentVariable("SLURMD_TRES_BIND"), "gpu");
  if (is_bound || std::ssize(seen) < CountIn("SLURM_GPUS_ON_NODE")) return seen;
  std::vector<std::string> share;
  for (int64_t i = CountIn("SLURM_LOCALID") % sharers; i < std::ssize(seen); i += sharers) {
    share.push_back(std::move(seen[i]));
  }
  return share;
}

}  // namespace

Machine WithinAllocation(Machine machine) {
  constexpr double kMebibyte = 1 << 20;
  if (!IsInAllocation()) return machine;
  const int64_t sharers = CountSharers();
  const double cpus = CountIn("SLURM_CPUS_ON_NODE");
  const double gpus = CountIn("SLURM_GPUS_ON_NODE");
  if (cpus > 0) machine.cpus = cpus / sharers;

  // Slurm names the GPUs that it grants there, and leaves it unset if it grants none.
  if (gpus == 0 && EnvironmentVariable("CUDA_VISIBLE_DEVICES").empty()) machine.gpus.clear();
  machine.gpus = ShareOfGpus(std::move(machine.gpus), sharers);

  // Only one of them is set. None, or 0, means all of the node's.
  const double mebibytes = CountIn("SLURM_MEM_PER_NODE") + CountIn("SLURM_MEM_PER_CPU") * cpus +
                           CountIn("SLURM_MEM_PER_GPU") * gpus;
  if (mebibytes > 0) {
    machine.memory_bytes = std::min<double>(machine.memory_bytes, mebibytes * kMebibyte / sharers);
  }
  return machine;
}

absl::StatusOr<std::optional<Duration>> AllocationTimeLeft() {
  constexpr Duration kLongestAnswer = std::chrono::seconds(30);
  if (!IsInAllocation()) return std::nullopt;
  // Slurm sets it since 23.02.
  if (const int64_t end = CountIn("SLURM_JOB_END_TIME"); end > 0) {
    return std::chrono::seconds(std::max<int64_t>(end - absl::ToUnixSeconds(absl::Now()), 0));
  }
  ProgramCall call = {.args = {"squeue", "--noheader", "--format=%L",
                               absl::StrCat("--jobs=", EnvironmentVariable("SLURM_JOB_ID"))},
                      .environment = OwnEnvironment({"SQUEUE_", "SLURM_CLUSTERS="})};
  const absl::StatusOr<std::string> answer = RunProgram(std::move(call), kLongestAnswer);
  if (!answer.ok()) {
    return absl::UnavailableError(absl::StrCat("squeue ", answer.status().message()));
  }
  const absl::string_view text = absl::StripAsciiWhitespace(*answer);
  const std::optional<Duration> left = ParseSlurmTime(text);
  if (left || text == "UNLIMITED") return left;
  return absl::UnknownError("squeue gave no time, but " + JsonQuote(ToUtf8(text.substr(0, 200))));
}

}  // namespace covey::worker
