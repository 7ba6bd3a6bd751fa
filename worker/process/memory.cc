#include "worker/process/memory.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/trees/descendants.h"
#include "common/trees/process_trees.h"
#include "worker/process/cgroup.h"

namespace covey::worker {
namespace {

// With less shared memory than this, it is not worth finding out how much of it is the store.
constexpr int64_t kLittleSharedBytes = 1 << 20;

// Empty if it cannot be read, as when its process has gone.
std::string ReadKernelFile(const fs::path& file) {
  constexpr size_t kLargestMap = size_t{256} << 20;
  return ReadFile(file, kLargestMap).value_or("");
}

std::string ReadProcessFile(pid_t pid, const char* name) {
  return ReadKernelFile(absl::StrCat("/proc/", pid, "/", name));
}

// The bytes in a line "NAME 123" or "NAME 123 kB".
std::optional<int64_t> FindBytes(absl::string_view text, absl::string_view name) {
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::ConsumePrefix(&line, name)) continue;
    const int64_t unit = absl::ConsumeSuffix(&line, " kB") ? 1024 : 1;
    if (int64_t number = 0; absl::SimpleAtoi(line, &number)) return number * unit;
  }
  return std::nullopt;
}

// The lists of files' pages are the cache that can be reclaimed. Shared memory is not on them,
// though the kernel's own total of the cache has it.
std::optional<MemoryUse> ReadCgroupUse(const fs::path& folder) {
  for (const auto& [limit_file, usage_file, prefix] :
       {std::tuple("memory.max", "memory.current", ""),
        std::tuple("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")}) {
    const std::optional<int64_t> limit = FindBytes(ReadKernelFile(folder / limit_file), "");
    if (!limit || *limit <= 0) continue;
    const std::optional<int64_t> usage = FindBytes(ReadKernelFile(folder / usage_file), "");
    const std::string stat = ReadKernelFile(folder / "memory.stat");
    const std::optional<int64_t> inactive = FindBytes(stat, absl::StrCat(prefix, "inactive_file "));
    if (!usage || !inactive) return std::nullopt;
    // Version 1 does not say how much of the kernel's memory is cache, and most of it is.
    const int64_t slabs =
        FindBytes(stat, "slab_reclaimable ")
            .value_or(
                FindBytes(ReadKernelFile(folder / "memory.kmem.usage_in_bytes"), "").value_or(0));
    const int64_t active = FindBytes(stat, absl::StrCat(prefix, "active_file ")).value_or(0);
    return MemoryUse{MemoryUse::Limit::kCgroup, *limit,
                     std::max<int64_t>(*usage - *inactive - active - slabs, 0)};
  }
  return std::nullopt;
}

// Counts a page in full for each process that has it.
int64_t ResidentBytes(pid_t pid) {
  const std::string status = ReadProcessFile(pid, "status");
  return FindBytes(status, "RssAnon:").value_or(0) + FindBytes(status, "RssShmem:").value_or(0);
}

int64_t ShareOfStore(pid_t pid) {
  int64_t bytes = 0;
  const std::string maps = ReadProcessFile(pid, "smaps");
  constexpr absl::string_view kStore = "/memfd:covey-objects";
  for (size_t at = maps.find(kStore.data()); at != std::string::npos;
       at = maps.find(kStore.data(), at + 1)) {
    bytes += FindBytes(absl::string_view(maps).substr(at), "Pss:").value_or(0);
  }
  return bytes;
}

int64_t ShareOf(pid_t pid) {
  const std::string totals = ReadProcessFile(pid, "smaps_rollup");
  const std::optional<int64_t> own = FindBytes(totals, "Pss_Anon:");
  // The kernel is old, or the process is another user's.
  if (!own) return FindBytes(ReadProcessFile(pid, "status"), "RssAnon:").value_or(0);
  const int64_t shared = FindBytes(totals, "Pss_Shmem:").value_or(0);
  if (shared < kLittleSharedBytes) return *own;
  return *own + std::max<int64_t>(shared - ShareOfStore(pid), 0);
}

// Calls `visit(pid, parent)` for each process below `top`, parents first.
void WalkBelow(pid_t top, absl::FunctionRef<void(pid_t, pid_t)> visit) {
  absl::flat_hash_set<pid_t> seen = {top};
  for (std::vector<pid_t> parents = {top}; !parents.empty();) {
    const pid_t parent = parents.back();
    parents.pop_back();
    for (const pid_t child : ChildrenOf(parent)) {
      if (!seen.insert(child).second) continue;
      visit(child, parent);
      parents.push_back(child);
    }
  }
}

}  // namespace

MemoryGauge::MemoryGauge(const fs::path& root) : meminfo_(root / "proc/meminfo") {
  const int64_t installed = FindBytes(ReadKernelFile(meminfo_), "MemTotal:").value_or(INT64_MAX);
  for (const fs::path& folder : FindCgroups(root)) {
    const std::optional<MemoryUse> use = ReadCgroupUse(folder);
    if (use && use->limit_bytes < installed) cgroups_.push_back(folder);
  }
}

std::optional<MemoryUse> MemoryGauge::Read() const {
  std::optional<MemoryUse> tightest;
  const std::string meminfo = ReadKernelFile(meminfo_);
  const std::optional<int64_t> total = FindBytes(meminfo, "MemTotal:");
  const std::optional<int64_t> available = FindBytes(meminfo, "MemAvailable:");
  if (total && available) tightest = {MemoryUse::Limit::kHost, *total, *total - *available};
  for (const fs::path& folder : cgroups_) {
    const std::optional<MemoryUse> use = ReadCgroupUse(folder);
    if (use && (!tightest || use->room_bytes() < tightest->room_bytes())) tightest = use;
  }
  return tightest;
}

TreeMemory MeasureTrees(pid_t launcher, const absl::flat_hash_set<pid_t>& leaders) {
  struct Account {
    pid_t leader = 0;
    std::optional<uint64_t> mark;
  };
  TreeMemory memory;
  absl::flat_hash_map<pid_t, Account> accounts;
  WalkBelow(launcher, [&](pid_t pid, pid_t parent) {
    Account account = parent == launcher ? Account{.mark = MarkOf(pid)} : accounts.at(parent);
    if (leaders.contains(pid)) account = {.leader = pid};
    accounts[pid] = account;
    // Between vfork and exec, all that a child seems to have is its parent's.
    if (syscall(SYS_kcmp, pid, parent, KCMP_VM, 0, 0) == 0) return;
    const int64_t bytes = ShareOf(pid);
    memory.total_bytes += bytes;
    if (account.leader != 0) memory.by_leader[account.leader] += bytes;
    if (account.mark) memory.by_mark[*account.mark] += bytes;
  });
  return memory;
}

int64_t MostBytesBelow(pid_t launcher) {
  int64_t bytes = 0;
  WalkBelow(launcher, [&](pid_t pid, pid_t /*parent*/) { bytes += ResidentBytes(pid); });
  return bytes;
}

int64_t OwnBytes() {
  return FindBytes(ReadProcessFile(getpid(), "status"), "RssAnon:").value_or(0);
}

}  // namespace covey::worker
