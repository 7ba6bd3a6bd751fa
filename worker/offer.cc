#include "worker/offer.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {

constexpr int64_t kMostGpus = 1024;

absl::StatusOr<internal::NodeInfo> MakeOffer(const Machine& machine, const ResourceMap& given) {
  COVEY_ASSIGN_OR_RETURN(Resources total, Resources::FromMap(given));
  const auto set_default = [&](absl::string_view name, int64_t amount) {
    const auto is_name = [&](const auto& entry) {
      return absl::EqualsIgnoreCase(entry.first, name);
    };
    if (std::none_of(given.begin(), given.end(), is_name)) total.Set(name, amount);
  };
  set_default(kCpu, std::llround(machine.cpus * kWhole));
  set_default(kGpu, std::ssize(machine.gpus) * kWhole);
  set_default(kMemory, machine.memory_bytes);

  const int64_t gpus = total.Get(kGpu) / kWhole;
  if (total.Get(kGpu) % kWhole != 0 || gpus > kMostGpus) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker offers a whole number of GPUs, up to ", kMostGpus));
  }
  if (!machine.gpus.empty() && gpus > std::ssize(machine.gpus)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot offer ", Plural(gpus, "GPU"), ": this process can see only ", machine.gpus.size(),
        "; to share one, give trials a fraction such as gpu: 0.5"));
  }
  internal::NodeInfo node;
  *node.mutable_total() = total.ToProto();
  for (int64_t gpu = 0; gpu < gpus; ++gpu) {
    node.add_gpus(machine.gpus.empty() ? absl::StrCat(gpu) : ToUtf8(machine.gpus[gpu]));
  }
  return node;
}

}  // namespace covey::worker
