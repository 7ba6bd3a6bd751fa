#include "worker/process/machine.h"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "common/text.h"
#include "worker/process/cgroup.h"

namespace covey::worker {
namespace {

int CountAllowedCpus() {
  // The kernel refuses a mask that is smaller than its own.
  for (std::vector<cpu_set_t> mask(1);; mask.resize(2 * mask.size())) {
    const size_t bytes = mask.size() * sizeof(cpu_set_t);
    if (sched_getaffinity(0, bytes, mask.data()) == 0) return CPU_COUNT_S(bytes, mask.data());
    if (errno != EINVAL) return sysconf(_SC_NPROCESSORS_ONLN);
  }
}

// As for CUDA, the list ends at the first entry that names no device. Slurm writes "NoDevFiles".
std::vector<std::string> ParseVisibleDevices(absl::string_view list) {
  std::vector<std::string> gpus;
  for (const absl::string_view entry : absl::StrSplit(list, ',')) {
    const std::string name = ToUtf8(absl::StripAsciiWhitespace(entry));
    if (name.empty() || name.starts_with('-') || name == "NoDevFiles" || name == "none") break;
    if (!absl::c_linear_search(gpus, name)) gpus.push_back(name);
  }
  return gpus;
}

template <typename... Args>
bool CallNvml(void* library, const char* name, Args... args) {
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(library, name));
  return function && function(args...) == 0;
}

// UUIDs, since NVML and CUDA may number the same devices differently.
std::vector<std::string> AskNvml() {
  std::vector<std::string> gpus;
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) return gpus;
  if (CallNvml(library, "nvmlInit_v2")) {
    unsigned count = 0;
    CallNvml(library, "nvmlDeviceGetCount_v2", &count);
    for (unsigned index = 0; index < count; ++index) {
      // The count includes devices that this process may not open.
      void* device = nullptr;
      std::array<char, 96> uuid{};
      if (CallNvml(library, "nvmlDeviceGetHandleByIndex_v2", index, &device) &&
          CallNvml(library, "nvmlDeviceGetUUID", device, uuid.data(), unsigned{uuid.size()})) {
        gpus.emplace_back(uuid.data());
      }
    }
    CallNvml(library, "nvmlShutdown");
  }
  dlclose(library);
  return gpus;
}

}  // namespace

Machine FindMachine() {
  const CgroupLimits limits = ReadCgroupLimits("/");
  const int64_t installed_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return {.cpus = std::min<double>(CountAllowedCpus(), limits.cpus),
          .memory_bytes = std::min(installed_bytes, limits.memory_bytes),
          .gpus = visible ? ParseVisibleDevices(visible) : AskNvml()};
}

}  // namespace covey::worker
