#include "worker/core/environment.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/resources.h"

namespace covey::worker {

absl::Status ConfineToGrant(const internal::Grant& grant, const internal::NodeInfo& node,
                            const std::vector<std::string>& preset, internal::Program& program) {
  std::vector<absl::string_view> devices;
  for (const int gpu : grant.gpus()) {
    if (gpu < 0 || gpu >= node.gpus_size()) {
      return absl::InvalidArgumentError(absl::StrCat("it has no GPU number ", gpu));
    }
    devices.emplace_back(node.gpus(gpu));
  }

  const auto user_set = [&](absl::string_view name) {
    return std::ranges::count(preset, name) > 0 ||
           std::any_of(program.env().begin(), program.env().end(), [&](absl::string_view entry) {
             return entry.substr(0, entry.find('=')) == name;
           });
  };
  google::protobuf::RepeatedPtrField<std::string> env;
  env.Add(absl::StrCat("CUDA_VISIBLE_DEVICES=", absl::StrJoin(devices, ",")));
  // Python holds back what it prints to a pipe, and would lose it in a crash.
  env.Add("PYTHONUNBUFFERED=1");
  // Most of the libraries fall back on OpenMP's count, so a user who sets that means it for all.
  if (!user_set(kThreadVariables.front())) {
    const int64_t threads = std::max<int64_t>(1, grant.amounts().cpu() / kWhole);
    for (const char* name : kThreadVariables) {
      if (!user_set(name)) env.Add(absl::StrCat(name, "=", threads));
    }
  }
  env.MergeFrom(program.env());
  program.mutable_env()->Swap(&env);
  return absl::OkStatus();
}

}  // namespace covey::worker
