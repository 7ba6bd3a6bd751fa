#include "worker/process/cgroup.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <absl/algorithm/container.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace covey::worker {
namespace {

using Words = std::vector<std::string>;

Words ReadSplit(const fs::path& file, absl::string_view separators) {
  constexpr size_t kLargestFile = size_t{64} << 20;
  return absl::StrSplit(ReadFile(file, kLargestFile).value_or(""), absl::ByAnyChar(separators),
                        absl::SkipEmpty());
}

// Nothing for a missing file, and for "max" and -1, which mean no limit.
std::optional<int64_t> ReadLimit(const fs::path& file, size_t word = 0) {
  const Words words = ReadSplit(file, " \n");
  int64_t number = 0;
  if (word >= words.size() || !absl::SimpleAtoi(words[word], &number) || number <= 0) return {};
  return number;
}

// The two versions name their files differently, so a folder has those of one at most.
void Tighten(const fs::path& folder, CgroupLimits& limits) {
  const auto limit_cpus = [&](const char* quota_file, const char* period_file, size_t period_word) {
    const std::optional<int64_t> quota = ReadLimit(folder / quota_file);
    const std::optional<int64_t> period = ReadLimit(folder / period_file, period_word);
    if (quota && period) limits.cpus = std::min(limits.cpus, static_cast<double>(*quota) / *period);
  };
  limit_cpus("cpu.max", "cpu.max", 1);
  limit_cpus("cpu.cfs_quota_us", "cpu.cfs_period_us", 0);
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    const std::optional<int64_t> bytes = ReadLimit(folder / file);
    if (bytes) limits.memory_bytes = std::min(limits.memory_bytes, *bytes);
  }
}

struct Mount {
  // The cgroup that is at the top of the mount: in a container, often the container's own.
  fs::path top;
  fs::path point;

  // Version 2 has the one controller "", as in /proc/self/cgroup.
  Words controllers;
};

// Each line is "ID PARENT DEVICE TOP POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS".
std::vector<Mount> ReadMounts(const fs::path& root) {
  const auto unescape = [](const std::string& text) {
    std::string plain;
    absl::CUnescape(text, &plain);
    return fs::path(plain);
  };
  std::vector<Mount> mounts;
  for (const std::string& line : ReadSplit(root / "proc/self/mountinfo", "\n")) {
    const Words words = absl::StrSplit(line, ' ');
    if (words.size() < 10) continue;
    const std::string& type = words[words.size() - 3];
    if (type != "cgroup" && type != "cgroup2") continue;
    mounts.push_back({unescape(words[3]), root / unescape(words[4]).relative_path(),
                      absl::StrSplit(type == "cgroup" ? words.back() : "", ',')});
  }
  return mounts;
}

void AddAlong(const Mount& mount, const fs::path& cgroup, std::vector<fs::path>& folders) {
  const fs::path below = cgroup.lexically_relative(mount.top);
  if (below.empty() || *below.begin() == "..") return;
  folders.push_back(mount.point);
  for (const fs::path& name : below) {
    if (name != ".") folders.push_back(folders.back() / name);
  }
}

}  // namespace

std::vector<fs::path> FindCgroups(const fs::path& root) {
  const std::vector<Mount> mounts = ReadMounts(root);
  std::vector<fs::path> folders;
  // Each line is "ID:CONTROLLERS:PATH".
  for (const std::string& line : ReadSplit(root / "proc/self/cgroup", "\n")) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (const absl::string_view controller : absl::StrSplit(fields[1], ',')) {
      if (!controller.empty() && controller != "cpu" && controller != "memory") continue;
      for (const Mount& mount : mounts) {
        if (absl::c_linear_search(mount.controllers, controller)) {
          AddAlong(mount, fields[2], folders);
        }
      }
    }
  }
  return folders;
}

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  for (const fs::path& folder : FindCgroups(root)) Tighten(folder, limits);
  return limits;
}

}  // namespace covey::worker
