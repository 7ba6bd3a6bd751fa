#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/serve/serve_stage.h"

namespace covey::head {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Rollouts, AFirstVersionIsRoutedToAsEachReplicaLoads) {
  ServeStage stage({Cpus(2), Cpus(2)});
  const ObjectId done =
      stage.Deploy({Version("Model", "1", "num_replicas: 2"), Version("Api", "1")});
  EXPECT_THAT(stage.Routed("Model"), IsEmpty());
  EXPECT_EQ(stage.Status().state(), v1::ApplicationStatus::DEPLOYING);
  EXPECT_NE(stage.ProcessOf("Model#1").node, stage.ProcessOf("Model#2").node);

  stage.Load("Model#2");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  stage.Load("Api#1");
  EXPECT_EQ(stage.Status().reason(), "1 of the 2 replicas of Model has loaded");

  stage.slow = {1};
  stage.Load("Model#1");
  EXPECT_EQ(stage.Outcome(done), "waiting") << "a worker may not have the routes yet";
  stage.CatchUp();
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_EQ(stage.Status().state(), v1::ApplicationStatus::RUNNING);
  EXPECT_EQ(stage.Status().ingress(), "Api");
}

TEST(Rollouts, NewReplicasGetNoRequestsUntilAllHaveStayedUpForTwoSeconds) {
  ServeStage stage({Cpus(6)});
  stage.Launch({Version("Model", "1"), Version("Same", "1"), Version("Api", "1")});
  stage.busy = true;
  const ObjectId done =
      stage.Deploy({Version("Model", "2"), Version("Same", "1"), Version("Api", "2")});
  stage.Load("Model#2");
  stage.RunFor(5s);
  stage.Load("Api#2");
  stage.RunFor(1900ms);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1"));
  EXPECT_THAT(stage.Routed("Api"), ElementsAre("Api#1"));
  EXPECT_THAT(stage.Draining(), IsEmpty());

  stage.RunFor(400ms);
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  EXPECT_THAT(stage.Routed("Same"), ElementsAre("Same#1"));
  EXPECT_THAT(stage.Routed("Api"), ElementsAre("Api#2"));
  EXPECT_THAT(stage.Draining(), ElementsAre("Api#1", "Model#1"));
}

TEST(Rollouts, AStallOfTheHeadProvesNothing) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1")});
  stage.Deploy({Version("Model", "2")});
  stage.RunFor(1s);
  stage.Load("Model#2");
  stage.Stall(1min);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1"));
}

TEST(Rollouts, AVersionThatCannotStartFailsWithItsCauseAndTheOldOneServesThroughout) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1")});
  const int changes = stage.view(0).changes;
  const ObjectId done = stage.Deploy({Version("Model", "2")});
  for (const char* replica : {"Model#2", "Model#3", "Model#4"}) {
    EXPECT_EQ(stage.Outcome(done), "waiting");
    stage.Crash(replica, "ValueError: no weights");
    stage.RunFor(1s);
  }
  EXPECT_EQ(stage.Outcome(done),
            "the rollout of application \"app\" failed, so its old version serves on: Model failed "
            "to start 3 times. The last: ValueError: no weights");
  EXPECT_EQ(stage.ValueOf(done)->failure().kind(), internal::Failure::DEPLOY_FAILED);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1"));
  EXPECT_EQ(stage.view(0).changes, changes);
  EXPECT_EQ(stage.Status().state(), v1::ApplicationStatus::DEPLOY_FAILED);
  EXPECT_EQ(stage.Status("Model").options().version(), "1");
}

TEST(Rollouts, ADeathWithinTheTwoSecondsFailsItButTheLossOfANodeDoesNot) {
  ServeStage stage({Cpus(2), Cpus(1)});
  stage.Launch({Version("Model", "1")});
  const ObjectId done = stage.Deploy({Version("Model", "2")});
  stage.Load("Model#2");
  ASSERT_NE(stage.ProcessOf("Model#1").node, stage.ProcessOf("Model#2").node);
  stage.AddNode(Cpus(1));
  stage.LoseNode(stage.ProcessOf("Model#2").node);
  stage.Load("Model#3");
  stage.RunFor(1s);
  EXPECT_EQ(stage.Outcome(done), "waiting");

  stage.Crash("Model#3", "it ran out of memory");
  EXPECT_THAT(stage.Outcome(done), HasSubstr("did not stay up: it ran out of memory"));
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1"));
}

TEST(Rollouts, AFailedFirstVersionLeavesOnlyItsStatus) {
  ServeStage stage({Cpus(2)});
  const ObjectId done =
      stage.Deploy({Version("Model", "1", "max_constructor_retry_count: 1")}, "route_prefix: '/'");
  stage.Crash("Model#1");
  EXPECT_THAT(stage.Outcome(done), HasSubstr("failed: Model failed to start 1 time."));
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("gone"));
  EXPECT_TRUE(stage.view(0).gateway.deployments().empty());
  EXPECT_EQ(stage.Status("Model").state(), v1::DeploymentStatus::DEPLOY_FAILED);
  stage.Launch({Version("Other", "1")}, "name: 'other' route_prefix: '/'");
}

TEST(Rollouts, OptionsChangeInPlaceAndGoBackIfReconfigureFails) {
  ServeStage stage({Cpus(4)});
  stage.bad_config = "3";
  stage.Launch({Version("Model", "1", "user_config: '1'")});
  stage.Launch({Version("Model", "1", "user_config: '2' num_replicas: 2 max_queued_requests: 7")});
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2"));
  EXPECT_EQ(stage.ConfigOf("Model#1"), "2");
  EXPECT_EQ(stage.view(0).routes.at("app/Model").options().max_queued_requests(), 7);

  const ObjectId done = stage.Deploy({Version("Model", "1", "user_config: '3' num_replicas: 3")});
  EXPECT_THAT(stage.Outcome(done), HasSubstr("new user_config: no such setting"));
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2"));
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2"));
  EXPECT_EQ(stage.ConfigOf("Model#1"), "2");
  EXPECT_EQ(stage.ConfigOf("Model#2"), "2");
}

TEST(Rollouts, AUserConfigWaitsForTheNewReplicasOfOtherDeployments) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", "user_config: '1'"), Version("Api", "1")});
  const ObjectId done =
      stage.Deploy({Version("Model", "1", "user_config: '2'"), Version("Api", "2")});
  stage.Load("Api#2");
  stage.RunFor(1s);
  EXPECT_EQ(stage.ConfigOf("Model#1"), "1");
  stage.RunFor(2s);
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_EQ(stage.ConfigOf("Model#1"), "2");

  stage.Launch({Version("Model", "1"), Version("Api", "2")});
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
}

TEST(Rollouts, AnAutoscaledVersionNeedsOnlyAsManyReplicasAsFit) {
  ServeStage stage({Cpus(2)}, true);
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.Launch({Version("Model", "2", "autoscaling { max_replicas: 4 }", Cpus(2))});
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#3"));
}

TEST(Rollouts, ANewShapeTakesNewReplicas) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1")});
  stage.Launch({Version("Model", "1", "", Cpus(2))});
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2"));
}

TEST(Rollouts, ADroppedDeploymentServesUntilItsOldCallersHaveDrained) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1"), Version("Api", "1")});
  stage.busy = true;
  const ObjectId done = stage.Deploy({Version("Api", "2")});
  stage.Load("Api#2");
  stage.RunFor(3s);
  EXPECT_THAT(stage.Draining(), ElementsAre("Api#1"));
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1"));

  stage.Drained("Api#1");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("gone"));
  EXPECT_THAT(stage.Draining(), ElementsAre("Model#1"));
  EXPECT_EQ(stage.Outcome(done), "done");
}

TEST(Rollouts, WithoutRoomOldReplicasGoOneAtATimeAndSomeAlwaysServe) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", "num_replicas: 4")});
  const ObjectId done = stage.Deploy({Version("Model", "2", "num_replicas: 4")});
  stage.RunFor(10s);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2", "Model#3", "Model#4", "Model#5"));

  stage.Load("Model#5");
  stage.Load("Model#6");
  stage.RunFor(1s);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#3", "Model#4"));
  stage.RunFor(2s);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#5", "Model#6"));
  EXPECT_EQ(stage.Outcome(done), "waiting");
  stage.LoadAll();
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#5", "Model#6", "Model#7", "Model#8"));
}

TEST(Rollouts, TheLastOldReplicaGoesOnlyIfNothingElseWillDoAndAFailureBringsItsVersionBack) {
  ServeStage stage({Cpus(1)});
  stage.Launch({Version("Model", "1")});
  const ObjectId done = stage.Deploy({Version("Model", "2", "max_constructor_retry_count: 1")});
  stage.RunFor(1s);
  EXPECT_THAT(stage.Running(), ElementsAre("Model#2"));
  EXPECT_THAT(stage.Routed("Model"), IsEmpty());
  EXPECT_EQ(stage.Trouble("Model"), "") << "its requests wait";
  EXPECT_THAT(stage.notices(), ElementsAre(HasSubstr("the last replica of app/Model stops first")));

  stage.Crash("Model#2");
  EXPECT_THAT(stage.Outcome(done), HasSubstr("it crashed"));
  stage.Load("Model#3");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#3"));
  EXPECT_EQ(stage.Status("Model").replicas(0).version(), "1");
}

TEST(Rollouts, AConstructorCanCallAChildWhoseOldVersionHadToMakeRoom) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1"), Version("Api", "1")});
  const ObjectId done = stage.Deploy({Version("Model", "2"), Version("Api", "2")});
  stage.RunFor(1s);
  stage.Load("Model#2");
  stage.RunFor(3s);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  stage.Load("Api#2");
  stage.RunFor(3s);
  EXPECT_EQ(stage.Outcome(done), "done");
}

TEST(Rollouts, AFirstReplicaThatLoadsSlowlyIsNotScaledAwayBeforeItHasLoaded) {
  ServeStage stage({Cpus(2)});
  const ObjectId done = stage.Deploy({Version(
      "Model", "1", "autoscaling { min_replicas: 0 initial_replicas: 1 downscale_delay_s: 1 }")});
  stage.RunFor(60s);
  EXPECT_EQ(stage.Outcome(done), "waiting");
  stage.Load("Model#1");
  stage.RunFor(60s);
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_THAT(stage.Running(), ElementsAre());
}

TEST(Rollouts, TheRoomThatIsMadeDoesNotGoToADeploymentThatWouldLikeToGrow) {
  ServeStage stage({Cpus(2)});
  const internal::DeploymentSpec model = Version(
      "Model", "1", "autoscaling { max_replicas: 9 upscale_delay_s: 0 look_back_period_s: 1 }");
  stage.Launch({model, Version("Api", "1")});
  stage.Press("Model", 20, 2s);
  ASSERT_GT(stage.Status("Model").replicas_size(), 1);
  stage.Launch({model, Version("Api", "2")});
  EXPECT_THAT(stage.Running(), ElementsAre("Api#2", "Model#1"));
  EXPECT_GT(stage.Status("Model").replicas_size(), 1);
}

TEST(Rollouts, NoOldReplicaGoesIfThatWouldNotHelp) {
  ServeStage stage({{{"CPU", 2}, {"GPU", 1}}});
  stage.StartActor(stage.driver(), "Trainer", Wants({{"GPU", 1}}));
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.Deploy({Version("Model", "2", "", {{"CPU", 1}, {"GPU", 1}})});
  stage.RunFor(20s);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2"));
  EXPECT_THAT(stage.notices(), ElementsAre(HasSubstr("replica Model#3 waits for")));
  EXPECT_THAT(stage.Status().reason(), HasSubstr("replica Model#3 waits for"));
}

TEST(Rollouts, ReplicasThatCouldNeverAllFitFailItAtOnceOnAPrivateCluster) {
  ServeStage stage({Cpus(2)}, true);
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  const ObjectId many = stage.Deploy({Version("Model", "2", "num_replicas: 3")});
  stage.RunFor(500ms);
  EXPECT_THAT(stage.Outcome(many), HasSubstr("its 3 replicas need 3 CPU in all"));
  const ObjectId large = stage.Deploy({Version("Model", "2", "", Cpus(3))});
  EXPECT_THAT(stage.Outcome(large), HasSubstr("needs 3 CPU"));
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#1", "Model#2"));
}

TEST(Rollouts, OnAStandingClusterTheyWaitAWhileForAWorker) {
  ServeStage stage({Cpus(2)});
  const ObjectId first = stage.Deploy({Version("Model", "1", "num_replicas: 3")});
  stage.RunFor(1s);
  EXPECT_THAT(stage.notices(), ElementsAre(HasSubstr("unless workers that fit join within 5 min")));
  stage.AddNode(Cpus(1));
  stage.LoadAll();
  EXPECT_EQ(stage.Outcome(first), "done");

  const ObjectId second = stage.Deploy({Version("Model", "1", "num_replicas: 4")});
  stage.RunFor(301s);
  EXPECT_THAT(stage.Outcome(second), HasSubstr("or add a worker"));
  EXPECT_EQ(stage.Status("Model").replicas_size(), 3);
}

TEST(Rollouts, ANewerDeployOrADeletionSupersedesOne) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1")});
  const ObjectId second = stage.Deploy({Version("Model", "2")});
  const ObjectId same = stage.Deploy({Version("Model", "2")});
  EXPECT_THAT(stage.Outcome(second), HasSubstr("superseded by a newer one"));
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#2")) << "what is loading loads on";

  const ObjectId third = stage.Deploy({Version("Model", "3")});
  EXPECT_THAT(stage.Outcome(same), HasSubstr("superseded"));
  EXPECT_THAT(stage.Running(), ElementsAre("Model#1", "Model#3"));

  const ObjectId removal = stage.Send("remove: 'app'");
  EXPECT_THAT(stage.Outcome(third), HasSubstr("superseded by its deletion"));
  EXPECT_EQ(stage.Outcome(removal), "done");
  EXPECT_THAT(stage.Running(), IsEmpty());
}

}  // namespace
}  // namespace covey::head
