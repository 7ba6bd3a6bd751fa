#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "head/store/store.h"
#include "tests/support/scratch.h"
#include "tests/unit/serve/serve_stage.h"
#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

// The sample has an application in mid-rollout: Model has taken a new user_config, and a new
// version of Api loads beside the old one, which is sick and has a replacement loading too.
TEST(Formats, AHeadGoesOnFromAFolderOfFormat3) {
  const Scratch scratch;
  UnpackSample("format-3.tar.gz", scratch.path());
  ClusterOptions options;
  ASSERT_TRUE(Store::Open(scratch.path())->Load(options).ok());
  Core core(options, false, Instant());
  core.EndRecovery();
  EXPECT_THAT(core.Flush().log, testing::IsEmpty());
  core.CheckInvariants();

  const v1::ServeStatus status = core.DescribeServing();
  EXPECT_EQ(status.http().port(), 8000);
  ASSERT_EQ(status.applications_size(), 1);
  const v1::ApplicationStatus& application = status.applications(0);
  EXPECT_EQ(application.state(), v1::ApplicationStatus::DEPLOYING);
  EXPECT_EQ(application.route_prefix(), "/a");
  Names replicas;
  for (const v1::DeploymentStatus& deployment : application.deployments()) {
    for (const v1::ReplicaStatus& replica : deployment.replicas()) {
      replicas.push_back(absl::StrCat(replica.name(), " v", replica.version(), " ",
                                      v1::ReplicaStatus::State_Name(replica.state())));
    }
  }
  EXPECT_THAT(replicas, testing::ElementsAre("Api#1 v1 UNHEALTHY", "Api#2 v1 STARTING",
                                             "Api#3 v2 STARTING", "Model#1 v1 RUNNING"));
  EXPECT_EQ(application.deployments(1).options().user_config(), "2");
}

}  // namespace
}  // namespace covey::head
