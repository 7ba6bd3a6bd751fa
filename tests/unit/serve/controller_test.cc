#include <algorithm>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "head/objects/object_directory.h"
#include "tests/unit/serve/serve_stage.h"

namespace covey::head {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A deployment whose code is a blob on the driver's worker, and holds another object.
struct Program {
  explicit Program(ServeStage& stage)
      : code(stage.NewId(stage.driver().node)), weights(stage.NewId(stage.driver().node)) {
    for (const ObjectId id : {weights, code}) {
      stage.Hold(stage.driver().node, id);
      internal::ToHead::Keep& keep = *stage.Say(stage.driver().node).mutable_keep();
      id.WriteTo(keep.mutable_id());
      id.WriteTo(keep.mutable_value()->mutable_blob()->mutable_id());
      keep.mutable_value()->mutable_blob()->add_copies()->set_node(Raw(id.node));
      if (id == code) weights.WriteTo(keep.mutable_value()->add_contained());
    }
    code.WriteTo(spec.mutable_actor()->mutable_constructor()->mutable_code());
  }

  ObjectId code;
  ObjectId weights;
  internal::DeploymentSpec spec = Version("Model", "1");
};

int CountFrees(const ServeStage& stage) {
  return std::ranges::count_if(stage.Heard(stage.driver().node), &internal::FromHead::has_free);
}

TEST(Requests, BadOnesAreRefusedAndChangeNothing) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1")}, "route_prefix: '/a'");
  const auto rows = stage.rows();
  const auto refusal = [&](const internal::Control& request) {
    return stage.Ask(stage.driver(), request).failure().message();
  };
  const internal::DeploymentSpec good = Version("Model", "2");
  EXPECT_THAT(refusal(stage.Request({Version("Model", "2", "num_replicas: 0")})),
              HasSubstr("deployment Model: num_replicas"));
  EXPECT_THAT(refusal(stage.Request({good, good})), HasSubstr("two deployments are named"));
  EXPECT_THAT(refusal(stage.Request({good}, "name: 'a/b'")), HasSubstr("a/b"));
  EXPECT_THAT(refusal(stage.Request({good}, "route_prefix: 'b'")), HasSubstr("route"));
  EXPECT_THAT(refusal(stage.Request("deploy { name: 'app' }")), HasSubstr("deployments, not 0"));
  EXPECT_THAT(refusal(stage.Request({good}, "name: 'other' route_prefix: '/a'")),
              HasSubstr("is taken by application \"app\""));
  EXPECT_THAT(refusal(stage.Request("start { port: 70000 }")), HasSubstr("port"));
  EXPECT_THAT(refusal(stage.Request("remove: 'ap'")), HasSubstr("there is no application \"ap\""));
  EXPECT_EQ(stage.rows(), rows);
}

TEST(Requests, OneThatComesTwiceIsDoneOnceEvenAfterARestart) {
  ServeStage stage({Cpus(4)});
  const internal::Control first = stage.Request({Version("Model", "1")});
  const ObjectId done = stage.Send(first);
  stage.Send(first);
  stage.Load("Model#1");
  EXPECT_EQ(stage.Outcome(done), "done");

  const internal::Control removal = stage.Request("remove: 'app'");
  stage.Send(removal);
  stage.RestartHead();
  stage.Send(first);
  stage.Send(removal);
  EXPECT_FALSE(stage.core().HasApplication("app"));
}

TEST(Requests, AShutdownEndsHttpLastAndLeavesNothing) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1"), Version("Api", "1")}, "route_prefix: '/'");
  EXPECT_EQ(stage.view(0).gateway.deployments().at("/"), "app/Api");
  stage.busy = true;
  const ObjectId done = stage.Send("shut_down: true");
  stage.RestartHead();
  stage.Drained("Api#1");
  EXPECT_TRUE(stage.view(0).gateway.listens());
  stage.Drained("Model#1");
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_FALSE(stage.view(0).gateway.listens());

  stage.Forget(done);
  stage.EndJob(stage.driver());
  EXPECT_THAT(stage.rows(), IsEmpty());
  EXPECT_TRUE(stage.core().Describe().owners().empty());
  EXPECT_TRUE(stage.core().ListActors({}).actors().empty());
}

TEST(Workers, EachButADriversListensOrElseOnlyTheOldest) {
  ServeStage stage({Cpus(1), Cpus(1)});
  const auto listens = [&](int node) { return stage.view(node).gateway.listens(); };
  EXPECT_EQ(stage.Outcome(stage.Send("start {}")), "done");
  EXPECT_TRUE(listens(0) && listens(1) && !listens(stage.driver().node));
  EXPECT_EQ(stage.core().DescribeServing().listeners(1).address(), "worker1:8000");

  EXPECT_EQ(stage.Outcome(stage.Send("start { location: ONE_NODE }")), "done");
  EXPECT_TRUE(listens(0) && !listens(1));
  stage.LoseNode(0);
  EXPECT_TRUE(listens(1));
}

TEST(Workers, IfNoneCanListenAStartFailsAndSoDoesADeployWithARoute) {
  ServeStage stage({Cpus(2)});
  stage.taken_port = 8000;
  const ObjectId start = stage.Send("start {}");
  const ObjectId deploy = stage.Deploy({Version("Model", "1")}, "route_prefix: '/'");
  stage.Load("Model#1");
  stage.RunFor(2s);
  EXPECT_EQ(stage.Outcome(start), "no worker can take HTTP requests. On n1: the port is in use");
  EXPECT_THAT(stage.Outcome(deploy), HasSubstr("the port is in use"));
  EXPECT_THAT(stage.Running(), IsEmpty());

  stage.Launch({Version("Model", "1")});
  EXPECT_EQ(stage.Outcome(stage.Send("start { port: 8001 }")), "done");

  const ObjectId move = stage.Send("start {}");
  stage.RunFor(2s);
  EXPECT_THAT(stage.Outcome(move), HasSubstr("the port is in use"));
  EXPECT_EQ(stage.view(0).gateway.options().port(), 8001);
}

TEST(Workers, ANewOneGetsEveryRouteAndASyncIsAnswered) {
  ServeStage stage({Cpus(1)});
  stage.Launch({Version("Model", "1", "user_config: '1'")});
  const int node = stage.AddNode({}, "for_driver: true");
  EXPECT_TRUE(stage.view(node).gateway.completes_routes());
  EXPECT_EQ(stage.view(node).routes.at("app/Model").replicas_size(), 1);
  EXPECT_EQ(stage.view(node).routes.at("app/Model").options().user_config(), "");
  stage.Say(node).mutable_serving()->set_sync(7);
  stage.Settle();
  EXPECT_THAT(stage.view(node).synced, ElementsAre(7));
}

TEST(Code, TheHeadStoresItBeforeTheDeployIsDoneAndUntilTheApplicationGoes) {
  ServeStage stage({Cpus(1)});
  const Program program(stage);
  const ObjectId done = stage.Deploy({program.spec});
  stage.LoadAll();
  for (const ObjectId id : {program.code, program.weights}) {
    stage.RunFor(1s);
    EXPECT_EQ(stage.Outcome(done), "waiting");
    stage.core().objects().OnUploaded(id, id);
  }
  stage.RunFor(1s);
  EXPECT_EQ(stage.Outcome(done), "done");

  stage.Say(stage.ProcessOf("Model#1").node).set_constructed(Raw(stage.LeaseOf("Model#1")));
  stage.Release(stage.driver().node, program.code);
  stage.Release(stage.driver().node, program.weights);
  EXPECT_EQ(CountFrees(stage), 0);
  stage.Send("remove: 'app'");
  EXPECT_EQ(CountFrees(stage), 2);
  EXPECT_THAT(stage.core().objects().TakeSpareFiles(), ElementsAre(program.code, program.weights));
}

TEST(Code, IfItIsLostReplicasServeOnAndWithoutThemRequestsAreToldWhy) {
  ServeStage stage({Cpus(1)}, /*is_private=*/true);
  stage.Launch({Program(stage).spec});
  stage.LoseNode(stage.driver().node);
  EXPECT_THAT(stage.Status().reason(), HasSubstr("of Model are lost, so deploy it again"));
  EXPECT_EQ(stage.view(0).routes.at("app/Model").replicas_size(), 1);

  stage.Crash("Model#1");
  stage.RunFor(1s);
  EXPECT_THAT(stage.Running(), IsEmpty());
  EXPECT_THAT(stage.view(0).routes.at("app/Model").trouble(), HasSubstr("are lost"));
}

TEST(Restarts, NoReplicaIsRestartedAndNoRouteChangesThoughAWorkerIsLate) {
  ServeStage stage({Cpus(2), Cpus(2)});
  stage.Launch({Version("Model", "1", R"(autoscaling {
      initial_replicas: 3 max_replicas: 3 look_back_period_s: 1 downscale_delay_s: 2 })")},
               "route_prefix: '/'");
  stage.Tell("Model#1", "sickness: 'no database'");
  const ObjectId child = stage.StartActor(stage.In(stage.LeaseOf("Model#2")), "Cache", Wants({}));
  const Names running = stage.Running();
  const int changes = stage.view(0).changes;

  stage.RestartHead(1);
  stage.RunFor(8s);
  stage.BreakLink(1);
  EXPECT_EQ(stage.Running(), running);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2", "Model#3"));
  EXPECT_EQ(stage.view(0).changes, changes);
  EXPECT_EQ(stage.view(0).gateway.deployments().at("/"), "app/Model");
  EXPECT_TRUE(stage.IsAlive(child));
}

TEST(Restarts, ARolloutGoesOnFromEveryStepAndItsDriverIsAnswered) {
  ServeStage stage({Cpus(2)});
  stage.Launch({Version("Model", "1", "num_replicas: 2")});
  stage.busy = true;
  const ObjectId done = stage.Deploy({Version("Model", "2", "num_replicas: 2")});
  stage.RestartHead();
  stage.RunFor(1s);
  stage.RestartHead();
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
  stage.Drained("Model#1");
  stage.RestartHead();
  stage.Load("Model#3");
  stage.RunFor(1500ms);
  stage.RestartHead();
  stage.RunFor(1500ms);
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2")) << "the proof begins again";
  stage.RunFor(1s);
  stage.RestartHead();
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#3"));
  stage.Drained("Model#2");
  stage.slow = {0};
  stage.Load("Model#4");
  stage.RestartHead();
  EXPECT_EQ(stage.Outcome(done), "waiting");
  stage.CatchUp();
  EXPECT_EQ(stage.Outcome(done), "done");
  EXPECT_THAT(stage.Running(), ElementsAre("Model#3", "Model#4"));
}

TEST(Restarts, AFailureAfterOneStillBringsTheOldOptionsBack) {
  ServeStage stage({Cpus(4)});
  stage.Launch({Version("Model", "1", "user_config: '1'"), Version("Api", "1")});
  const ObjectId done = stage.Deploy({Version("Model", "1", "user_config: '2' num_replicas: 2"),
                                      Version("Api", "2", "max_constructor_retry_count: 2")});
  stage.Crash("Api#2");
  stage.RestartHead();
  EXPECT_EQ(stage.Status("Model").target_replicas(), 2);
  EXPECT_EQ(stage.ConfigOf("Model#1"), "1");
  stage.Crash("Api#3");
  EXPECT_EQ(stage.Status("Model").target_replicas(), 1);
  EXPECT_THAT(stage.Outcome(done), HasSubstr("Api failed to start 2 times"));
  EXPECT_EQ(stage.ConfigOf("Model#1"), "1");
}

TEST(Restarts, AReplicaWhoseNodeDidNotComeBackIsReplaced) {
  ServeStage stage({Cpus(1), Cpus(1)});
  stage.Launch({Version("Model", "1")});
  const int host = stage.ProcessOf("Model#1").node;
  stage.RestartHead(host);
  stage.LoseNode(host);
  stage.RunFor(11s);
  stage.Load("Model#2");
  EXPECT_THAT(stage.Routed("Model"), ElementsAre("Model#2"));
}

}  // namespace
}  // namespace covey::head
