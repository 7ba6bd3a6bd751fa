#include "worker/process/memory.h"

#include <gtest/gtest.h>

#include "tests/support/scratch.h"

namespace covey::worker {
namespace {

constexpr const char* kRoomyHost = "MemTotal: 1000 kB\nMemFree: 10 kB\nMemAvailable:   900 kB\n";

TEST(MemoryGauge, CacheDoesNotCountInVersion2ButSharedMemoryDoes) {
  const Scratch root;
  root.Write("proc/meminfo", kRoomyHost);
  root.Write("proc/self/cgroup", "0::/job/step\n");
  root.Write("proc/self/mountinfo", "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
  root.Write("cg/job/step/memory.max", "max\n");
  root.Write("cg/job/memory.max", "10000\n");
  root.Write("cg/job/memory.current", "9990\n");
  root.Write("cg/job/memory.stat",
             "anon 500\nfile 9400\nshmem 400\ninactive_file 3000\nactive_file 6000\n"
             "slab_reclaimable 90\n");
  const MemoryGauge gauge(root.path());
  EXPECT_EQ(gauge.Read()->limit, MemoryUse::Limit::kCgroup);
  EXPECT_EQ(gauge.Read()->used_bytes, 900);
  EXPECT_EQ(gauge.Read()->room_bytes(), 8600);

  root.Write("cg/job/memory.stat", "anon 9890\nfile 100\ninactive_file 100\nactive_file 0\n");
  EXPECT_EQ(gauge.Read()->room_bytes(), -390);
}

TEST(MemoryGauge, CacheDoesNotCountInVersion1AndTheHostMayBeTighter) {
  const Scratch root;
  root.Write("proc/meminfo", kRoomyHost);
  root.Write("proc/self/cgroup", "4:memory:/box\n");
  root.Write("proc/self/mountinfo", "32 20 0:28 / /cg ro - cgroup cgroup rw,memory\n");
  root.Write("cg/box/memory.limit_in_bytes", "10000\n");
  root.Write("cg/box/memory.usage_in_bytes", "10000\n");
  root.Write("cg/box/memory.stat",
             "inactive_file 1\nactive_file 1\ntotal_inactive_file 7000\ntotal_active_file 2000\n");
  const MemoryGauge gauge(root.path());
  EXPECT_EQ(gauge.Read()->used_bytes, 1000);

  root.Write("proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 20 kB\n");
  EXPECT_EQ(gauge.Read()->limit, MemoryUse::Limit::kHost);
  EXPECT_EQ(gauge.Read()->used_bytes, 980 * 1024);
}

TEST(MemoryGauge, SaysNothingIfItCanReadNothing) {
  EXPECT_FALSE(MemoryGauge(Scratch().path()).Read());
}

}  // namespace
}  // namespace covey::worker
