#include <gmock/gmock.h>

#include "tests/support/proto.h"
#include "tests/unit/worker_runtime/bench.h"

namespace covey::worker {
namespace {

using ::testing::HasSubstr;

constexpr const char* kForeignHello = "hello { pid: 100 protocol_version: 99 release: '9.1.0' }";
constexpr const char* kBothReleases =
    "runs Covey 9.1.0 (protocol 99), but its worker runs Covey " COVEY_VERSION;

TEST(AnotherRelease, ADriverIsToldWhyItIsRefused) {
  Bench bench;
  const ProcessId driver = bench.runtime.processes().AddDriver();
  bench.processes[driver];
  bench.Say(driver, Proto<internal::FromProcess>(kForeignHello));
  EXPECT_THAT(bench.processes[driver].got.ended().message(), HasSubstr(kBothReleases));
  EXPECT_THAT(bench.log, HasSubstr(kBothReleases));
}

TEST(AnotherRelease, ATrialFailsWithTheReason) {
  Bench bench;
  bench.greets = false;
  const LeaseId lease = bench.StartTrial();
  bench.Say(lease, kForeignHello);
  EXPECT_TRUE(bench.ProcessOf(lease).killed);
  bench.Exit(lease);
  EXPECT_THAT(bench.heard[lease].exit->ShortDebugString(), HasSubstr(kBothReleases));
}

}  // namespace
}  // namespace covey::worker
