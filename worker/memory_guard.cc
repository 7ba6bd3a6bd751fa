#include "worker/memory_guard.h"

#include <algorithm>
#include <ctime>

#include <absl/time/time.h>
#include <spdlog/spdlog.h>

namespace covey::worker {
namespace {

// About the fastest that programs can fill fresh pages.
constexpr double kFastestBytesPerSecond = 8e9;

constexpr Duration kShortestLookInterval = std::chrono::milliseconds(10);
constexpr Duration kLongestLookInterval = std::chrono::seconds(1);

// Looking takes a twentieth of a processor at most, but for the start of a shortage.
constexpr int kRestForEachCost = 20;
constexpr Duration kEmergency = std::chrono::seconds(2);

Duration ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::ToChronoNanoseconds(absl::DurationFromTimespec(time));
}

}  // namespace

MemoryGuard::MemoryGuard(int64_t limit_bytes, Core& core, RuntimeShell& runtime,
                         const Runner& runner)
    : limit_bytes_(limit_bytes), core_(core), runtime_(runtime), runner_(runner) {
  fibers_.Spawn([this] { Watch(); });
}

MemoryGuard::~MemoryGuard() {
  closing_ = true;
  woken_.Notify();
  fibers_.Join();
}

void MemoryGuard::Wake() {
  if (core_.HasLeases() && std::exchange(dozing_, false)) woken_.Notify();
}

void MemoryGuard::Watch() {
  while (!closing_) {
    const int64_t room_bytes = Look();
    if (closing_) return;
    if (core_.SetMemoryShortage(policy_.shortage())) runtime_.Change();

    const Instant now = Clock::now();
    if (room_bytes >= 0) last_relief_ = now;
    const bool is_emergency = room_bytes < 0 && now - last_relief_ < kEmergency;
    const auto time_to_fill = std::chrono::duration_cast<Duration>(
        std::chrono::duration<double>(room_bytes / kFastestBytesPerSecond));
    woken_.Wait(now +
                std::max(std::clamp(time_to_fill, kShortestLookInterval, kLongestLookInterval),
                         is_emergency ? cost_ : kRestForEachCost * cost_));
    dozing_ = !core_.HasLeases() && !is_emergency;
    if (dozing_ && !closing_) woken_.Wait(now + kLongestLookInterval);
    dozing_ = false;
  }
}

int64_t MemoryGuard::Look() {
  cost_ = {};
  const pid_t launcher = runner_.launcher_pid();
  const int64_t store_bytes = runtime_.StoreResidentBytes();
  std::optional<MemoryUse> use;
  RunAside([&] {
    use = gauge_.Read();
    if (limit_bytes_ == 0) return;
    // While the whole node uses little, there is no need to go through the processes.
    const bool is_far = use && use->used_bytes < limit_bytes_ / 2;
    use = Tighter(use,
                  is_far ? use->used_bytes : MostBytesBelow(launcher) + OwnBytes() + store_bytes);
  });
  if (use && use->room_bytes() < 0 && !closing_) {
    absl::flat_hash_set<pid_t> leaders;
    for (const auto& [process, executor] : runtime_.executors()) leaders.insert(executor.pid);
    TreeMemory memory;
    int64_t covey_bytes = 0;
    RunAside([&] {
      memory = MeasureTrees(launcher, leaders);
      covey_bytes = memory.total_bytes + OwnBytes() + store_bytes;
      use = Tighter(gauge_.Read(), covey_bytes);
    });
    if (use && use->room_bytes() < 0 && !closing_) {
      const auto verdict =
          policy_.OnShortage(*use, covey_bytes, NameSuspects(memory), Clock::now());
      if (verdict) Carry(*verdict);
      return use->room_bytes();
    }
  }
  policy_.OnRoom();
  return use ? use->room_bytes() : int64_t{1} << 40;
}

std::optional<MemoryUse> MemoryGuard::Tighter(std::optional<MemoryUse> node,
                                              int64_t covey_bytes) const {
  const MemoryUse own = {MemoryUse::Limit::kWorker, limit_bytes_, covey_bytes};
  return limit_bytes_ > 0 && (!node || own.room_bytes() < node->room_bytes()) ? own : node;
}

// Those that run now, which need not be all that were measured.
std::vector<Suspect> MemoryGuard::NameSuspects(const TreeMemory& memory) const {
  const auto bytes_of = [](const auto& amounts, auto key) {
    const auto found = amounts.find(key);
    return found == amounts.end() ? 0 : found->second;
  };
  std::vector<Suspect> suspects;
  for (const auto& [lease, mark] : runner_.CommandMarks()) {
    suspects.push_back({lease, {}, bytes_of(memory.by_mark, mark), core_.DeclaredBytes(lease)});
  }
  for (const auto& [process, executor] : runtime_.executors()) {
    if (executor.pid == 0) continue;
    suspects.push_back({executor.lease, process, bytes_of(memory.by_leader, executor.pid),
                        core_.DeclaredBytes(executor.lease)});
  }
  return suspects;
}

void MemoryGuard::Carry(const MemoryPolicy::Verdict& verdict) {
  last_relief_ = Clock::now();
  const Suspect& victim = verdict.victim;
  if (victim.lease != LeaseId{}) spdlog::warn("a process {}", verdict.why);
  Runtime& runtime = runtime_.Change();
  if (victim.process == ProcessId{})
    return core_.KillForMemory(victim.lease, verdict.why, last_relief_);
  runtime.executors().KillForMemory(victim.process, verdict.why);
}

void MemoryGuard::RunAside(absl::FunctionRef<void()> work) {
  cost_ += thread_.Run([&] {
    const Duration before = ThreadTime();
    work();
    return ThreadTime() - before;
  });
}

}  // namespace covey::worker
