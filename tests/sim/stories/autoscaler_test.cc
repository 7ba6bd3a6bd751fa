// Nodes that come when work waits, and go when it is done.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/sim/sim_provider.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using LaunchStatus = v1::AutoscalerStatus::Launch;

constexpr const char* kOneGpu = "resources { key: 'GPU' value: 1 } ";

head::AutoscalerSettings Offering(std::vector<head::NodeType> types) {
  return {
      .provider = "sim", .types = std::move(types), .idle_timeout = 1min, .survey_interval = 2s};
}

head::NodeType CpuType(int max, int min = 0) { return TypeOf("cpu", {{"CPU", 4}}, max, min); }
head::NodeType GpuType(int max) { return TypeOf("gpu", {{"CPU", 8}, {"GPU", 2}}, max); }

class Autoscaling : public testing::Test {
 protected:
  Autoscaling() { SetTrialTime(30s); }

  SimProvider& Provide(const head::AutoscalerSettings& settings) {
    return provider.emplace(cluster, settings);
  }

  void SetTrialTime(Duration time) {
    cluster.program = [time](const Started& trial) {
      return Script{.last_output = "y=" + trial.x, .runs_for = time};
    };
  }

  void SetFate(const SimProvider::Fate& fate) {
    provider->fate = [fate](const head::LaunchKey&) { return fate; };
  }

  void ExpectEveryPoint(const std::string& name, int points) {
    cluster.RunToEnd(name);
    EXPECT_EQ(Results(cluster, name), OneTo(points)) << cluster.Status(name).state_reason();
  }

  void ExpectAllGivenBack() {
    cluster.RunUntil([&] { return provider->jobs().empty() && cluster.Leftovers().empty(); });
    EXPECT_THAT(Launches(), IsEmpty());
  }

  // A node with no resources, and a program on it.
  void Drive(const Body& main) { cluster.StartDriver(cluster.AddNode({}), main); }

  std::vector<LaunchStatus> Launches() const {
    const v1::AutoscalerStatus status = cluster.Describe().autoscaler();
    return {status.launches().begin(), status.launches().end()};
  }
  std::string Why(const std::string& name) const { return cluster.Status(name).wait_reason(); }

  SimCluster cluster{{.nodes = 0}};
  std::optional<SimProvider> provider;
  bool done = false;
};

TEST_F(Autoscaling, ASweepBringsAsManyNodesAsItCanUseAndThenGivesThemBack) {
  Provide(Offering({CpuType(10)}));
  cluster.RunFor(1min);
  EXPECT_THAT(provider->starts(), IsEmpty());

  cluster.Submit("sweep", 9);
  EXPECT_THAT(Why("sweep"), HasSubstr(R"(a node of type "cpu" is on its way)"));
  ExpectEveryPoint("sweep", 9);
  EXPECT_THAT(provider->starts(), SizeIs(3));

  cluster.RunFor(50s);
  EXPECT_EQ(provider->Count("cpu"), 3);
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, ParallelAndTheBoundsLimitIt) {
  Provide(Offering({CpuType(3)}));
  cluster.Submit("narrow", 30, "parallel: 5");
  ExpectEveryPoint("narrow", 30);
  EXPECT_THAT(provider->starts(), SizeIs(2));

  cluster.Submit("wide", 100, "search: 'random' trials: 100");
  cluster.RunFor(20s);
  EXPECT_EQ(provider->Count("cpu"), 3);
  EXPECT_THAT(Why("wide"), HasSubstr("the autoscaler has the `max` of each node type that fits"));
}

TEST_F(Autoscaling, ASearcherThatChoosesLateStillShowsItsWholeDemand) {
  Provide(Offering({CpuType(10)}));
  cluster.Submit("tpe", 100, "search: 'tpe' trials: 40 parallel: 12");
  cluster.RunFor(15s);
  EXPECT_EQ(cluster.Status("tpe").counts().running(), 12);
  EXPECT_THAT(provider->starts(), SizeIs(3));
}

TEST_F(Autoscaling, MinIsKeptAndReplaced) {
  Provide(Offering({CpuType(4, 2)}));
  cluster.RunFor(10min);
  EXPECT_THAT(provider->starts(), SizeIs(2));
  cluster.KillNode(0);
  cluster.RunFor(1min);
  EXPECT_THAT(provider->starts(), SizeIs(3));
  EXPECT_EQ(cluster.Total().at("CPU"), 8);
}

TEST_F(Autoscaling, GpuNodesComeOnlyForGpuWorkWhichOtherWorkThenShares) {
  Provide(Offering({GpuType(5), CpuType(1)}));
  cluster.Submit("plain", 20);
  ExpectEveryPoint("plain", 20);
  EXPECT_EQ(provider->Count("gpu"), 0);
  ExpectAllGivenBack();

  cluster.Submit("light", 6);
  cluster.Submit("heavy", 2, kOneGpu);
  cluster.RunFor(20s);
  EXPECT_EQ(provider->Count("gpu"), 1);
  EXPECT_EQ(provider->Count("cpu"), 0);
}

TEST_F(Autoscaling, LittleWorkGetsASmallNodeAndMuchWorkALargeOne) {
  Provide(Offering({TypeOf("large", {{"CPU", 64}}, 5), CpuType(50)}));
  cluster.Submit("sweep", 67);
  cluster.RunFor(10s);
  EXPECT_EQ(provider->Count("large"), 1);
  EXPECT_EQ(provider->Count("cpu"), 1);
}

TEST_F(Autoscaling, WhatNoTypeFitsFailsAtOnce) {
  Provide(Offering({CpuType(3)}));
  cluster.Submit("sweep", 3, kOneGpu);
  EXPECT_EQ(cluster.Status("sweep").state(), v1::ExperimentStatus::FAILED);
  EXPECT_THAT(cluster.Status("sweep").state_reason(),
              AllOf(HasSubstr(R"(can bring no node that fits: "cpu" has 4 CPU (max 3))"),
                    HasSubstr("give the autoscaler a node type that fits")));
  cluster.RunFor(1min);
  EXPECT_THAT(provider->starts(), IsEmpty());
}

TEST_F(Autoscaling, NoTimeoutRunsWhileAJobIsInTheQueue) {
  Provide(Offering({CpuType(1)}));
  SetFate({.queue_time = 2h});
  cluster.Submit("sweep", 3);
  cluster.RunFor(1h);
  EXPECT_THAT(Why("sweep"), HasSubstr("is on its way: it is in the queue"));
  ExpectEveryPoint("sweep", 3);
  EXPECT_THAT(provider->starts(), SizeIs(1));
}

TEST_F(Autoscaling, QueuedJobsAreCancelledOnceNothingWaitsForThem) {
  Provide(Offering({CpuType(5)}));
  provider->fate = [](const head::LaunchKey& key) {
    return SimProvider::Fate{.queue_time = key.index == 0 ? 0h : 100h};
  };
  cluster.Submit("sweep", 20);
  ExpectEveryPoint("sweep", 20);
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, FailedLaunchesBackOffShowTheirErrorAndEndTheWait) {
  Provide(Offering({CpuType(5)}));
  SetFate({.error = "quota exceeded", .is_made = false});
  cluster.Submit("sweep", 20);
  cluster.RunFor(100s);
  EXPECT_THAT(Why("sweep"), HasSubstr(R"(cannot launch a node of type "cpu": quota exceeded)"));
  EXPECT_EQ(cluster.Describe().autoscaler().types(0).error(), "quota exceeded");

  cluster.RunToEnd("sweep");
  EXPECT_THAT(cluster.Status("sweep").state_reason(), HasSubstr("quota exceeded"));
  // Five at first, and then one at a time.
  const auto& starts = provider->starts();
  ASSERT_THAT(starts, SizeIs(12));
  for (size_t i = 7; i < starts.size(); ++i) {
    EXPECT_GT(starts[i].first - starts[i - 1].first, starts[i - 1].first - starts[i - 2].first);
  }

  SetFate({});
  cluster.Resume("sweep");
  ExpectEveryPoint("sweep", 20);
  EXPECT_EQ(cluster.Describe().autoscaler().types(0).error(), "");
}

TEST_F(Autoscaling, AJobThatDiesOrNeverJoinsIsAFailureAndItsPlaceIsUsedLast) {
  Provide(Offering({CpuType(3)}));
  provider->fate = [](const head::LaunchKey& key) {
    return std::vector<SimProvider::Fate>{
        {.death = "covey: not found"}, {.boot_time = 100h}, {}}[key.index];
  };
  cluster.Submit("sweep", 1);
  cluster.RunFor(1min);
  EXPECT_THAT(Why("sweep"), HasSubstr("an earlier one failed: covey: not found"));
  cluster.RunUntil([&] { return provider->starts().size() == 3; });
  EXPECT_EQ(cluster.Describe().autoscaler().types(0).error(),
            "its worker did not join within 10 min");
  ExpectEveryPoint("sweep", 1);
}

TEST_F(Autoscaling, ANodeThatLacksWhatItsTypeHasIsNotAskedForWithoutEnd) {
  Provide(Offering({GpuType(2)}));
  SetFate({.resources = Amounts{{"CPU", 8}}});
  cluster.Submit("sweep", 1, kOneGpu);
  cluster.RunToEnd("sweep");
  EXPECT_THAT(cluster.Status("sweep").state_reason(),
              HasSubstr("joined with only 8 CPU, and its type has 8 CPU, 2 GPU"));
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, NorIsOneWithALittleTooLittleMemory) {
  Provide(Offering({TypeOf("cpu", {{"CPU", 4}, {"memory", 100e9}}, 2)}));
  SetFate({.resources = Amounts{{"CPU", 4}, {"memory", 97e9}}});
  cluster.Submit("small", 4);
  ExpectEveryPoint("small", 4);
  cluster.Submit("large", 1, "resources { key: 'memory' value: 99e9 }");
  cluster.RunToEnd("large");
  EXPECT_THAT(cluster.Status("large").state_reason(), HasSubstr("joined with only"));
}

TEST_F(Autoscaling, ALaunchThatCannotBeStoppedSaysSoAndIsStoppedLater) {
  Provide(Offering({CpuType(1)}));
  cluster.Submit("first", 1);
  cluster.RunToEnd("first");
  provider->outage = "no route to host";
  cluster.RunFor(2min);
  ASSERT_THAT(Launches(), SizeIs(1));
  EXPECT_EQ(Launches()[0].state(), LaunchStatus::STOPPING);

  cluster.Submit("second", 1);
  EXPECT_THAT(Why("second"), HasSubstr("cannot be stopped: no route to host"));
  provider->outage.clear();
  ExpectEveryPoint("second", 1);
}

TEST_F(Autoscaling, ARestartedHeadFindsItsNodesWhateverTheirStage) {
  Provide(Offering({CpuType(10)}));
  provider->fate = [](const head::LaunchKey& key) {
    return SimProvider::Fate{.call_time = key.index == 2 ? 1h : 0h, .queue_time = 20s * key.index};
  };
  SetTrialTime(5min);
  cluster.Submit("sweep", 12);
  cluster.RunFor(10s);
  cluster.CutHeadsPower();
  cluster.StartHead();
  ExpectEveryPoint("sweep", 12);
  EXPECT_THAT(provider->starts(), SizeIs(3));
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, NodesOfATypeThatIsGoneFinishTheirWorkFirst) {
  Provide(Offering({CpuType(1, 1)}));
  cluster.Submit("sweep", 4);
  cluster.RunFor(10s);
  provider->Reconfigure(Offering({GpuType(1)}));
  ExpectEveryPoint("sweep", 4);
  EXPECT_THAT(cluster.started(), SizeIs(4));
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, ASilentNodeHasTimeToReturn) {
  Provide(Offering({CpuType(1, 1)}));
  cluster.RunFor(1min);
  for (const auto& [silence, starts] : {std::pair(20s, 1), std::pair(60s, 2)}) {
    cluster.FreezeNode(0, true);
    cluster.RunFor(silence);
    cluster.FreezeNode(0, false);
    cluster.RunFor(2min);
    EXPECT_THAT(provider->starts(), SizeIs(starts));
    EXPECT_EQ(cluster.Total().at("CPU"), 4);
  }
}

TEST_F(Autoscaling, AWorkerThatNobodyWouldStopIsDrainedAndOneStartedByHandIsNot) {
  Provide(Offering({CpuType(1)}));
  const int stray = cluster.AddNode({{"CPU", 1}}, "covey-000000000000-1");
  const int by_hand = cluster.AddNode({{"CPU", 1}});
  cluster.RunFor(1h);
  EXPECT_EQ(cluster.world(stray), nullptr);
  EXPECT_NE(cluster.world(by_hand), nullptr);
}

TEST_F(Autoscaling, AnIdleNodeMakesWayForOneThatIsWanted) {
  head::AutoscalerSettings settings = Offering({CpuType(1), GpuType(1)});
  settings.max_nodes = 1;
  settings.idle_timeout = 100h;
  Provide(settings);
  SetTrialTime(10min);
  cluster.Submit("plain", 4);
  cluster.RunFor(10s);
  cluster.Submit("heavy", 1, kOneGpu);
  EXPECT_THAT(Why("heavy"), HasSubstr("the autoscaler has its `max_nodes`"));
  ExpectEveryPoint("heavy", 1);
  ExpectEveryPoint("plain", 4);
}

TEST_F(Autoscaling, NoTrialStartsThatItsNodeWouldNotOutlast) {
  head::NodeType type = CpuType(1);
  type.time_limit = 10min;
  head::AutoscalerSettings settings = Offering({type});
  settings.idle_timeout = 100h;
  Provide(settings);
  SetTrialTime(3min);
  const Instant start = cluster.now();
  cluster.Submit("sweep", 16, "timeout { seconds: 300 }");
  ExpectEveryPoint("sweep", 16);
  EXPECT_THAT(cluster.started(), SizeIs(16));
  EXPECT_THAT(provider->starts(), SizeIs(2));
  // The first node did not idle until its limit.
  EXPECT_LT(cluster.now() - start, 13min);

  cluster.Submit("long", 1, "timeout { seconds: 3600 }");
  EXPECT_THAT(cluster.Status("long").state_reason(), HasSubstr("has 4 CPU for 10 min"));
}

TEST_F(Autoscaling, ANodeWithTheOnlyCopyOfAnObjectStays) {
  Provide(Offering({CpuType(1)}));
  bool may_read = false;
  Drive([&](SimProcess& p, std::vector<Datum>) -> Routine {
    const Ref made = p.Task([](SimProcess&, std::vector<Datum>) -> Routine {
      const Datum large = {.number = 7, .large = true};
      co_return large;
    });
    co_await p.Until([&] { return may_read; });
    const Datum got = co_await p.Get(made);
    done = got.number == 7;
    co_return Datum();
  });
  cluster.RunFor(10min);
  ASSERT_THAT(Launches(), SizeIs(1));
  EXPECT_EQ(Launches()[0].state_reason(), "it is idle, but has the only copy of an object");
  may_read = true;
  cluster.RunUntil([&] { return done; });
  EXPECT_THAT(provider->starts(), SizeIs(1));
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, AGroupGetsAllItsNodesOrFailsAtOnce) {
  Provide(Offering({CpuType(3)}));
  const auto spread = [](int bundles) {
    internal::GroupSpec spec;
    spec.set_strategy(internal::GroupSpec::STRICT_SPREAD);
    for (int i = 0; i < bundles; ++i) {
      *spec.add_bundles() = TypeOf("", {{"CPU", 1}}, 0).resources.ToProto();
    }
    return spec;
  };
  Drive([&](SimProcess& p, std::vector<Datum>) -> Routine {
    const Ref too_many = co_await p.Group(spread(4));
    const Datum refused = co_await p.Get(too_many);
    EXPECT_THAT(refused.failure->message(), HasSubstr("can bring no node that fits"));
    EXPECT_THAT(provider->starts(), IsEmpty());
    const Ref group = co_await p.Group(spread(3));
    const Datum placed = co_await p.Get(group);
    done = !placed.failure;
    co_return Datum();
  });
  cluster.RunUntil([&] { return done; });
  EXPECT_THAT(provider->starts(), SizeIs(3));
  ExpectAllGivenBack();
}

TEST_F(Autoscaling, ADeploymentWaitsForTheNodesOfAllItsReplicas) {
  Provide(Offering({CpuType(5)}));
  SetFate({.queue_time = 20min});
  Drive([&](SimProcess& p, std::vector<Datum>) -> Routine {
    internal::ServeRequest request;
    request.mutable_deploy()->set_name("app");
    internal::DeploymentSpec& deployment = *request.mutable_deploy()->add_deployments();
    deployment.set_name("Model");
    deployment.mutable_options()->set_num_replicas(5);
    p.SetConstructor(deployment, 2,
                     [](SimProcess&, std::vector<Datum>) -> Routine { co_return Datum(); });
    SimProcess::Step<Datum> deploy = p.Serve(request);
    const Datum deployed = co_await deploy;
    EXPECT_FALSE(deployed.failure) << deployed.failure->message();
    done = true;
    co_return Datum();
  });
  cluster.RunUntil([&] { return done; });
  cluster.RunFor(10min);
  EXPECT_EQ(provider->Count("cpu"), 3);
  EXPECT_THAT(provider->starts(), SizeIs(3));
}

}  // namespace
}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
