#include "cli/view/autoscaler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"

namespace covey::cli {
namespace {

TEST(AutoscalerView, ShowsTypesLaunchesAndErrors) {
  const auto status = Proto<v1::AutoscalerStatus>(R"text(
    provider: "slurm"
    types {name: "cpu" resources {key: "CPU" value: 8} min: 1 max: 4}
    types {name: "gpu" resources {key: "GPU" value: 1} max: 2
           error: "no such partition" failures: 3 retry_seconds: 19.2}
    launches {name: "covey-a-1" type: "cpu" state: JOINED handle: "811" node: "n1" age_seconds: 200}
    launches {name: "covey-a-2" type: "cpu" state: STARTING handle: "812" age_seconds: 4
              state_reason: "Slurm job 812 is pending (Priority)"})text");
  EXPECT_EQ(FormatAutoscaler(status), R"(type (slurm)  nodes  min  max  each has
cpu           2      1    4    8 CPU
gpu           0      0    2    1 GPU
gpu has failed to launch 3 times, and may try again in 20 s: no such partition

launch     type  state     node  job  age
covey-a-1  cpu   joined    n1    811  3 min 20 s
covey-a-2  cpu   starting        812  4 s         Slurm job 812 is pending (Priority)
)");
  EXPECT_THAT(AutoscalerJson(status), testing::HasSubstr(R"("state": "starting")"));
}

}  // namespace
}  // namespace covey::cli
