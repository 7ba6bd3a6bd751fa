#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/serve/serve_stage.h"

namespace covey::head {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr char kSick[] = "sickness: 'no database'";
constexpr char kSickAtRest[] = "sickness: 'no database' sick_at_rest: true";
constexpr char kElastic[] = R"(autoscaling {
    min_replicas: 0 max_replicas: 3 target_ongoing_requests: 1 look_back_period_s: 1
    upscale_delay_s: 1 downscale_delay_s: 2 })";

TEST(Replicas, OneThatCrashesOrIsKilledIsReplacedAtOnce) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.Crash("Model#1", "it was ended by signal 11");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  EXPECT_EQ(stage.Status().reason(), "Model has 1 of its 2 replicas: it was ended by signal 11");
  stage.Load("Model#3");
  EXPECT_EQ(stage.Status("Model").state(), v1::DeploymentStatus::HEALTHY);

  v1::KillActorRequest kill;
  kill.set_actor(stage.core().ListActors({}).actors(0).id());
  kill.set_may_restart(true);
  ASSERT_TRUE(stage.core().KillActor(kill).ok());
  stage.Settle();
  EXPECT_THAT(stage.Running(), ElementsAre("Model#3", "Model#4"));
}

TEST(Replicas, ADeploymentThatWouldGrowTakesNoRoomThatAnotherNeeds) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1"), Version("Api", "1", kElastic)});
  stage.Press("Api", 20, 3s);
  stage.Crash("Model#1");
  EXPECT_THAT(stage.Running(), ElementsAre("Api#1", "Model#2"));
}

TEST(Replicas, OneThatCanBeSparedMakesRoomForADeploymentThatWakes) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1", kElastic), Version("Api", "1", kElastic)});
  stage.Press("Api", 20, 3s);
  stage.LoadAll();
  ASSERT_THAT(stage.Running(), ElementsAre("Api#1", "Api#2"));
  stage.Press("Model", 1, 500ms);
  EXPECT_THAT(stage.Running(), ElementsAre("Api#1", "Model#1"));
}

TEST(Replicas, OnesThatKeepDyingSoonAfterTheyLoadAreStartedLessOften) {
  ServeStage stage({Cpus(1)});
  stage.Launch({Version("Model", "1")});
  for (int i = 0; i < 4; ++i) {
    stage.LoadAll();
    stage.Crash(stage.Running().at(0));
  }
  EXPECT_THAT(stage.Running(), IsEmpty());
  EXPECT_THAT(stage.Trouble("Model"), IsEmpty());
  stage.RunFor(1s);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#5"));
}

TEST(Replicas, SickOnesServeOnWhileFewerThanHalfAreHealthy) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", "num_replicas: 4")});
  for (const char* name : {"Model#1", "Model#2"}) stage.Tell(name, kSick);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#3", "Model#4"));
  stage.Tell("Model#3", kSick);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2", "Model#3", "Model#4"));
}

TEST(Replicas, ScalingDownSparesOneWithALongRequest) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.Tell("Model#2", "has_long_request: true");
  stage.Launch({Version("Model", "1")});
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2"));
}

TEST(Replicas, OneWhoseWorkerShutsDownIsReplacedWhileItFinishes) {
  ServeStage stage({Cpus(1), Cpus(1)});
  stage.Launch({Version("Model", "1")});
  stage.busy = true;
  stage.DrainNode(stage.ProcessOf("Model#1").node);
  stage.RunFor(250ms);
  stage.Load("Model#2");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  EXPECT_THAT(stage.Draining(), ElementsAre("Model#1"));
}

TEST(Replicas, TheyHangFromTheirApplicationAndOutliveItsDriver) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1")});
  stage.EndJob(stage.driver());
  const v1::Owner application = stage.core().Describe().owners(0);
  EXPECT_EQ(application.kind() + " " + application.name(), "application app");
  EXPECT_EQ(application.children(0).kind(), "deployment");
  EXPECT_EQ(application.children(0).children(0).name(), "Model#1");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1"));
}

TEST(Replicas, WhileStartsFailItBacksOffAndRequestsAreToldWhy) {
  ServeStage stage({Cpus(1)});
  stage.Launch({Version("Model", "1")});
  stage.Crash("Model#1");
  for (int number = 2; number <= 7; ++number) {
    EXPECT_EQ(stage.Trouble("Model").empty(), number <= 4);
    stage.Crash("Model#" + std::to_string(number), "no weights");
    const Duration wait = 250ms * (1 << (number - 2));
    stage.RunFor(wait - 1ms);
    EXPECT_THAT(stage.Running(), IsEmpty());
    stage.RunFor(250ms);
  }
  EXPECT_EQ(stage.Trouble("Model"), "its replicas fail to start: no weights");
  EXPECT_EQ(stage.Status().state(), v1::ApplicationStatus::UNHEALTHY);

  stage.Load("Model#8");
  EXPECT_EQ(stage.Trouble("Model"), "");
  stage.Crash("Model#8");
  EXPECT_THAT(stage.Running(), ElementsAre("Model#9"));
}

TEST(Replicas, OneThatIsStuckLeavesTheRouteAndIsKilledOnceItHasDrained) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1")});
  stage.busy = stage.stops_hang = true;
  stage.Tell("Model#1", "fault: 'was stuck: it ran for 9 s'");
  EXPECT_THAT(stage.Routed("Model"), IsEmpty());
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2"));
  EXPECT_EQ(stage.Status("Model").last_change(), "replica Model#1 was stuck: it ran for 9 s");
  EXPECT_EQ(stage.ProcessOf("Model#1").by_force, std::nullopt);
  stage.Drained("Model#1");
  EXPECT_EQ(stage.ProcessOf("Model#1").by_force, true);
}

TEST(Replicas, OneThatIsSickIsStoppedOnlyAtRestAndOnceItsReplacementIsReady) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.Tell("Model#1", kSickAtRest);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2", "Model#3"));
  stage.Load("Model#3");
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2", "Model#3"));

  stage.Tell("Model#2", kSick);
  stage.Load("Model#4");
  stage.RunFor(1min);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2", "Model#3", "Model#4"));
  stage.Tell("Model#2", kSickAtRest);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#3", "Model#4"));
}

TEST(Replicas, WhenAllAreSickAllServeAndOneThatRecoversIsKept) {
  ServeStage stage({Cpus(8)});
  stage.Launch({Version("Model", "1", "num_replicas: 3")});
  for (const std::string& replica : stage.Running()) stage.Tell(replica, kSickAtRest);
  stage.RunFor(1min);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2", "Model#3"));
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2", "Model#3", "Model#4"));
  EXPECT_EQ(stage.Status().reason(), "replica Model#1 is unhealthy: no database");

  for (const char* replica : {"Model#1", "Model#2", "Model#3"}) stage.Recover(replica);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2", "Model#3"));
}

TEST(Replicas, WithoutRoomOneThatIsSickAtRestGoesFirstButNeverTheLast) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.Tell("Model#1", kSick);
  stage.Tell("Model#2", kSick);
  stage.RunFor(5s);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2"));

  stage.Tell("Model#1", kSickAtRest);
  stage.Tell("Model#2", kSickAtRest);
  stage.RunFor(5s);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2", "Model#3"));
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  stage.Load("Model#3");
  EXPECT_THAT(stage.Running(), ElementsAre("Model#3", "Model#4"));
}

TEST(Replicas, ScalingDownTakesThoseThatWaitOrLoadFirstAndThenDrains) {
  ServeStage stage({Cpus(3)});
  stage.Launch({Version("Model", "1", "num_replicas: 3")});
  stage.Crash("Model#1");
  stage.busy = stage.stops_hang = true;
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  EXPECT_EQ(stage.ProcessOf("Model#4").by_force, true);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2", "Model#3"));

  stage.Launch({Version("Model", "1")});
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  EXPECT_EQ(stage.ProcessOf("Model#3").by_force, std::nullopt);
  stage.Drained("Model#3");
  EXPECT_EQ(stage.ProcessOf("Model#3").by_force, false) << "it exits in good order";
}

TEST(Replicas, OneThatDoesNotDrainInItsTimeIsKilled) {
  ServeStage stage({Cpus(1)});
  stage.Launch({Version("Model", "1", "graceful_shutdown_timeout_s: 5")});
  stage.busy = true;
  const ObjectId done = stage.Send("remove: 'app'");
  stage.RunFor(4900ms);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("gone"));
  EXPECT_EQ(stage.Status().state(), v1::ApplicationStatus::DELETING);
  EXPECT_EQ(stage.Outcome(done), "waiting");
  stage.RunFor(400ms);
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_FALSE(stage.core().HasApplication("app"));
}

TEST(Replicas, TheFirstRequestWakesADeploymentAtOnceAndItSleepsAgain) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", kElastic)});
  EXPECT_THAT(stage.Running(), IsEmpty());
  stage.Press("Model", 1, 0s);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1"));
  EXPECT_EQ(stage.Status("Model").state(), v1::DeploymentStatus::UPSCALING);

  stage.Load("Model#1");
  stage.Press("Model", 9, 5s);
  stage.LoadAll();
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2", "Model#3"));

  stage.Press("Model", 0, 0s);
  stage.RunFor(10s);
  EXPECT_THAT(stage.Running(), IsEmpty());
  EXPECT_EQ(stage.Status("Model").state(), v1::DeploymentStatus::HEALTHY);
}

TEST(Replicas, TheRequestsOfALostWorkerKeepNoneAwake) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", kElastic)});
  stage.Press("Model", 1, 1s);
  stage.Load("Model#1");
  stage.LoseNode(stage.driver().node);
  EXPECT_EQ(stage.Status("Model").queued(), 0);
  stage.RunFor(4s);
  EXPECT_THAT(stage.Running(), IsEmpty());
}

TEST(Replicas, ALateReportOfADeletedNamesakeWakesNone) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", kElastic)});
  stage.Press("Model", 1, 0s);
  stage.Send("remove: 'app'");
  stage.Launch({Version("Model", "1", kElastic)});
  internal::ServingNews::Load& late = *stage.Say(0).mutable_serving()->mutable_load();
  late.set_deployment("app/Model");
  late.mutable_counts()->set_answered(1);
  stage.RunFor(500ms);
  EXPECT_THAT(stage.Running(), IsEmpty());
  EXPECT_EQ(stage.Status("Model").counts().answered(), 0);
}

TEST(Replicas, ANewVersionOfOneThatSleepsIsTriedAllTheSame) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", kElastic)});
  const ObjectId done = stage.Deploy({Version("Model", "2", kElastic)});
  stage.RunFor(10s);
  stage.Load("Model#1");
  stage.RunFor(3s);
  EXPECT_EQ(stage.Outcome(done), "done");
  stage.RunFor(5s);
  EXPECT_THAT(stage.Running(), IsEmpty());
}

}  // namespace
}  // namespace covey::head
