#include "common/resources.h"

#include <gtest/gtest.h>

namespace covey {
namespace {

absl::StatusOr<Resources> Parse(const std::map<std::string, double>& amounts) {
  return Resources::FromMap(ResourceMap(amounts.begin(), amounts.end()));
}

TEST(Resources, TenthsAddUpExactly) {
  Resources free = *Parse({{"CPU", 1}});
  const Resources tenth = *Parse({{"cpu", 0.1}});
  for (int i = 0; i < 10; ++i) {
    ASSERT_TRUE(free.Covers(tenth));
    free -= tenth;
  }
  EXPECT_EQ(free, Resources());
}

TEST(Resources, SurviveBothOfTheirMessages) {
  const Resources all = *Parse({{"ASIC", 3}, {"memory", 1 << 30}, {"GPU", 0.5}, {"CPU", 2}});
  EXPECT_EQ(Resources::FromProto(all.ToProto()), all);
  EXPECT_EQ(*Resources::FromMap(all.ToMap()), all);
  EXPECT_EQ(FormatResources(all.ToMap()), "2 CPU, 0.5 GPU, 1 GiB memory, 3 ASIC");
}

TEST(Resources, BadAmountsAreRefusedByName) {
  EXPECT_EQ(Parse({{"CPU", -1}}).status().message(), "CPU is -1, but must be 0 or more");
  EXPECT_EQ(Parse({{"CPU", 1e-6}}).status().message(),
            "CPU is 1e-06, but the smallest amount is 0.0001");
  EXPECT_EQ(Parse({{"gpu", 1.5}}).status().message(),
            "GPU is 1.5, but must be a share of one device or a whole number of devices");
  EXPECT_FALSE(Parse({{"CPU", 1}, {"cpu", 2}}).ok());
  EXPECT_FALSE(Parse({{"two words", 1}}).ok());
}

}  // namespace
}  // namespace covey
