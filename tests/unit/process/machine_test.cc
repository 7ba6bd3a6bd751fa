#include "worker/process/machine.h"

#include <sched.h>

#include <cstdlib>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/scratch.h"
#include "worker/process/cgroup.h"

namespace covey::worker {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> GpusGiven(const char* visible) {
  setenv("CUDA_VISIBLE_DEVICES", visible, 1);
  std::vector<std::string> gpus = FindMachine().gpus;
  unsetenv("CUDA_VISIBLE_DEVICES");
  return gpus;
}

TEST(Machine, HasOnlyTheCpusOfItsAffinityMask) {
  Machine machine;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    machine = FindMachine();
  }).join();
  EXPECT_EQ(machine.cpus, std::min(1.0, ReadCgroupLimits("/").cpus));
  EXPECT_GT(machine.memory_bytes, 0);
}

TEST(Machine, PassesOnTheVisibleDevicesUnchanged) {
  EXPECT_THAT(GpusGiven("GPU-8f2a,MIG-77c1"), ElementsAre("GPU-8f2a", "MIG-77c1"));
  EXPECT_THAT(GpusGiven("3, 1,-1,2"), ElementsAre("3", "1"));
  for (const char* none : {"", "-1", "NoDevFiles"}) EXPECT_THAT(GpusGiven(none), IsEmpty());
}

TEST(Cgroups, TheTightestAncestorCountsInVersion2) {
  const Scratch root;
  root.Write("proc/self/cgroup", "0::/job/step\n");
  root.Write("proc/self/mountinfo",
             "20 1 8:1 / / rw - ext4 /dev/sda rw\n"
             "30 20 0:26 / /my\\040cgroups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  root.Write("my cgroups/job/cpu.max", "150000 100000\n");
  root.Write("my cgroups/job/memory.max", "8000\n");
  root.Write("my cgroups/job/step/cpu.max", "max 100000\n");
  root.Write("my cgroups/job/step/memory.max", "4000\n");
  root.Write("my cgroups/other/memory.max", "1\n");
  const CgroupLimits limits = ReadCgroupLimits(root.path());
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 4000);
}

TEST(Cgroups, AContainerSeesItsOwnAtTheTopInVersion1) {
  const Scratch root;
  root.Write("proc/self/cgroup", "4:memory:/box/1/sub\n3:cpu,cpuacct:/box/1\n0::/\n");
  root.Write("proc/self/mountinfo",
             "31 20 0:27 /box/1 /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
             "32 20 0:28 /box/1 /cg/memory ro - cgroup cgroup rw,memory\n");
  root.Write("cg/cpu/cpu.cfs_quota_us", "50000\n");
  root.Write("cg/cpu/cpu.cfs_period_us", "100000\n");
  root.Write("cg/memory/memory.limit_in_bytes", "2000\n");
  root.Write("cg/memory/sub/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(ReadCgroupLimits(root.path()).cpus, 0.5);
  EXPECT_EQ(ReadCgroupLimits(root.path()).memory_bytes, 2000);

  root.Write("cg/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(ReadCgroupLimits(root.path()).cpus, CgroupLimits().cpus);
}

}  // namespace
}  // namespace covey::worker
