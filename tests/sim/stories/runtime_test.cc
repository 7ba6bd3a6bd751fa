// Tasks, actors and objects, on the real cores of a head and its workers.

#include <gmock/gmock.h>

#include "tests/sim/sim_cluster.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

using internal::Failure;
using testing::HasSubstr;
using Inputs = std::vector<Datum>;

Routine Sum(SimProcess& /*process*/, Inputs inputs) {
  Datum sum;
  for (const Datum& input : inputs) sum.number += input.number;
  co_return sum;
}

Routine LargeSum(SimProcess& /*process*/, Inputs inputs) {
  Datum sum = {.large = true};
  for (const Datum& input : inputs) sum.number += input.number;
  co_return sum;
}

Routine Count(SimProcess& process, Inputs /*inputs*/) {
  const Datum count = {++process.state.number};
  co_return count;
}

Routine Crashes(SimProcess& process, Inputs /*inputs*/) {
  co_await process.Crash();
  co_return Datum();
}

Routine Sleeps(SimProcess& process, Inputs inputs) {
  co_await process.Sleep(std::chrono::milliseconds(inputs[0].number));
  co_return inputs[0];
}

// Of "app/Model", which answers with the number that it is given.
internal::ServeRequest Deploy(SimProcess& driver) {
  internal::ServeRequest request;
  request.mutable_deploy()->set_name("app");
  internal::DeploymentSpec& deployment = *request.mutable_deploy()->add_deployments();
  deployment.set_name("Model");
  driver.SetConstructor(deployment, 1, [](SimProcess& replica, Inputs) -> Routine {
    replica.handler = Sum;
    co_return Datum();
  });
  return request;
}

Datum Number(int64_t number) { return {number}; }
Datum Holding(const Ref& ref) { return {.refs = {ref}}; }
std::vector<Ref> Only(const Ref& ref) { return {ref}; }
CallOptions Near(const std::string& node, int retries = 0) { return {0, 0, node, retries}; }
CallOptions Needs(double cpus, double gpus = 0) { return {cpus, gpus}; }

// Three nodes, each with 2 CPUs and a resource named "a", "b" or "c". The driver is on the first.
class Runtime : public testing::Test {
 protected:
  Runtime() {
    for (const char* name : {"a", "b", "c"}) cluster.AddNode({{"CPU", 2}, {name, 1}});
  }

  void Start(const Body& main) { cluster.StartDriver(0, main); }

  // The driver sets `done` as its last step.
  void ExpectCleanEnd() {
    cluster.RunUntil([&] { return done; });
    cluster.RunUntil([&] { return cluster.Leftovers().empty(); });
    EXPECT_EQ(cluster.Available(), cluster.Total());
  }

  // Lets the test act in the middle of the driver's program.
  SimProcess::Step<bool> Pause(SimProcess& process) {
    paused = true;
    return process.Until([this] { return !paused; });
  }
  void RunToPause() {
    cluster.RunUntil([&] { return paused; });
  }

  SimCluster cluster{{.nodes = 0}};
  bool done = false;
  bool paused = false;
};

TEST_F(Runtime, ShortTasksDoNotWaitBehindALongOne) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    for (int i = 0; i < 5; ++i) co_await p.Get(p.Task(Sleeps, Needs(1), Number(0)));
    const Instant start = cluster.now();
    const Ref slow = p.Task(Sleeps, Needs(1), Number(60'000));
    std::vector<Ref> quick;
    quick.reserve(100);
    for (int i = 0; i < 100; ++i) quick.push_back(p.Task(Sleeps, Needs(1), Number(0)));
    for (const Ref& ref : quick) co_await p.Get(ref);
    EXPECT_LT(cluster.now() - start, 1s);
    done = true;
    co_return Datum();
  });
  ExpectCleanEnd();
}

TEST_F(Runtime, ACrashFailsOnlyTheTaskThatCausedIt) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    co_await p.Get(p.Task(Sum));
    std::vector<Ref> refs;
    refs.reserve(50);
    for (int i = 0; i < 50; ++i)
      refs.push_back(p.Task(i == 20 ? Crashes : Sum, Needs(2), Number(i)));
    for (int i = 0; i < 50; ++i) {
      const Datum got = co_await p.Get(refs[i]);
      EXPECT_EQ(got.failure.has_value(), i == 20);
      EXPECT_EQ(got.number, i == 20 ? 0 : i);
      EXPECT_THAT(got.failure.value_or(Failure()).message(), HasSubstr(i == 20 ? "SIGSEGV" : ""));
    }
    done = true;
    co_return Datum();
  });
  ExpectCleanEnd();
}

TEST_F(Runtime, ACallThatLacksAnArgumentHoldsBackLaterOnes) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref actor = co_await p.Actor(Near("b"));
    const Ref first = p.Call(actor, Count, Number(0), Only(p.Task(Sleeps, Needs(1), Number(5000))));
    const Datum second = co_await p.Get(p.Call(actor, Count));
    EXPECT_EQ(second.number, 2);
    done = true;
    co_return Datum();
  });
  ExpectCleanEnd();
}

TEST_F(Runtime, ASmallObjectOutlivesItsNodeAndThenTheHead) {
  const Body make = [](SimProcess& p, Inputs) -> Routine {
    const Ref ref = co_await p.Put(Number(7));
    co_return Holding(ref);
  };
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Datum outer = co_await p.Get(p.Task(make, Near("b")));
    co_await Pause(p);
    const Datum inner = co_await p.Get(outer.refs.at(0));
    EXPECT_EQ(inner.number, 7);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.KillNode(1);
  cluster.RunFor(1s);
  cluster.KillHead();
  cluster.StartHead();
  paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, AChainOfLostObjectsIsMadeAgain) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    Ref last = p.Task(LargeSum, Near("b", 3), Number(1));
    for (int i = 0; i < 4; ++i) last = p.Task(LargeSum, Near("b", 3), Number(1), Only(last));
    const Ref once = p.Task(LargeSum, Near("b", 0), Number(9));
    co_await p.Sleep(5s);
    co_await Pause(p);
    const Datum rebuilt = co_await p.Get(last);
    EXPECT_EQ(rebuilt.number, 5);
    const Datum lost = co_await p.Get(once);
    EXPECT_EQ(lost.failure.value_or(Failure()).kind(), Failure::OBJECT_LOST);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.KillNode(1);
  cluster.AddNode({{"b", 1}});
  paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, AReaderOfALostObjectLendsItsCpusToTheTaskThatMakesItAgain) {
  const CallOptions whole_node = {.cpus = 2, .near = "b", .retries = 1};
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref made = p.Task(LargeSum, whole_node, Number(6));
    co_await p.Sleep(1s);
    co_await Pause(p);
    const Datum read = co_await p.Get(p.Task(Sum, whole_node, Number(1), Only(made)));
    EXPECT_EQ(read.number, 7);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.KillNode(1);
  cluster.AddNode({{"CPU", 2}, {"b", 1}});
  paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, TheFirstCallToAnActorMayComeLongAfterItWasFound) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref actor = co_await p.Actor(Near("b"));
    const Ref slow = p.Task(Sleeps, Near("a"), Number(700'000));
    const Datum got = co_await p.Get(p.Call(actor, Sum, Number(0), Only(slow)));
    EXPECT_EQ(got.number, 700'000);
    done = true;
    co_return Datum();
  });
  ExpectCleanEnd();
}

TEST_F(Runtime, ALinkThatStaysDownFailsTheCallsOnIt) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref actor = co_await p.Actor(Near("b"));
    const Ref slow = p.Call(actor, Sleeps, Number(10'000));
    co_await Pause(p);
    const Datum cut = co_await p.Get(slow);
    EXPECT_EQ(cut.failure.value_or(Failure()).kind(), Failure::ACTOR_UNAVAILABLE);
    cluster.to_peer = nullptr;
    co_await p.Sleep(1min);
    const Datum later = co_await p.Get(p.Call(actor, Count));
    EXPECT_EQ(later.number, 1);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.RunFor(2s);
  cluster.to_peer = [](const internal::Parcel&) { return SimCluster::Fate::kDrop; };
  paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, TasksThatAllWaitForTheLastOneLetItRun) {
  const Body waits = [](SimProcess& p, Inputs inputs) -> Routine {
    co_return co_await p.Get(inputs[0].refs.at(0));
  };
  size_t most = 0;
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref last = p.Task(Sum, Needs(1), Number(3), Only(p.Task(Sleeps, Needs(0), Number(300))));
    std::vector<Ref> refs;
    refs.reserve(300);
    for (int i = 0; i < 300; ++i) refs.push_back(p.Task(waits, Needs(1), Holding(last)));
    for (const Ref& ref : refs) {
      const Datum got = co_await p.Get(ref);
      EXPECT_EQ(got.number, 303);
      most = std::max(most, cluster.Processes());
    }
    done = true;
    co_return Datum();
  });
  ExpectCleanEnd();
  EXPECT_LT(most, 60);
}

TEST_F(Runtime, ADeadlockAcrossNodesFailsOneWait) {
  const Body bounce = [](SimProcess& p, Inputs inputs) -> Routine {
    co_return co_await p.Get(p.Call(inputs[0].refs.at(0), Count));
  };
  const Body relay = [&](SimProcess& p, Inputs inputs) -> Routine {
    const Datum back = Holding(inputs[0].refs.at(1));
    co_return co_await p.Get(p.Call(inputs[0].refs.at(0), bounce, back));
  };
  Start([&](SimProcess& p, Inputs) -> Routine {
    Datum ring;
    ring.refs.push_back(co_await p.Actor(Near("b")));
    ring.refs.push_back(co_await p.Actor(Near("c")));
    const Datum got = co_await p.Get(p.Call(ring.refs[1], relay, ring));
    EXPECT_EQ(got.failure.value_or(Failure()).kind(), Failure::DEADLOCK);
    for (const Ref& actor : ring.refs) {
      const Datum after = co_await p.Get(p.Call(actor, Sum, Number(4)));
      EXPECT_EQ(after.number, 4);
    }
    done = true;
    co_return Datum();
  });
  ExpectCleanEnd();
}

TEST_F(Runtime, AResultThatIsStillOnItsWayIsNoDeadlock) {
  const Body reads = [](SimProcess& p, Inputs inputs) -> Routine {
    co_return co_await p.Get(inputs[0].refs.at(0));
  };
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref actor = co_await p.Actor(Near("b"));
    const Ref first = p.Call(actor, Sleeps, Number(2000));
    const Ref second = p.Call(actor, reads, Holding(first));
    const Datum got = co_await p.Get(second);
    EXPECT_EQ(got.number, 2000) << got.failure.value_or(Failure()).message();
    done = true;
    co_return Datum();
  });
  cluster.RunFor(1s);
  cluster.is_cut = [](int from, int to) { return from == 1 && to == 0; };
  cluster.RunFor(10s);
  cluster.is_cut = nullptr;
  ExpectCleanEnd();
}

TEST_F(Runtime, ATaskLeavesANodeThatCannotReachItsCallerOrSaysWhyItWaits) {
  const auto is_apart = [](int one, int other) { return one == 0 && other == 1; };
  cluster.is_cut = [&](int from, int to) { return is_apart(from, to) || is_apart(to, from); };
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref own_node_is_full = co_await p.Actor(Needs(2));
    co_await p.Get(p.Call(own_node_is_full, Count));
    const Ref third_is_busier = co_await p.Actor(Near("c"));
    co_await p.Get(p.Call(third_is_busier, Count));
    const Datum moved = co_await p.Get(p.Task(Sum, Needs(2), Number(2)));
    EXPECT_EQ(moved.number, 2);
    EXPECT_GT(cluster.now() - SimCluster::kStart, 29s);
    const Ref bound = p.Task(Sum, Near("b"), Number(1));
    co_await Pause(p);
    const Datum waited = co_await p.Get(bound);
    EXPECT_EQ(waited.number, 1);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.RunFor(5min);
  EXPECT_THAT(cluster.Describe().DebugString(), HasSubstr("n2 could not reach n1"));
  cluster.is_cut = nullptr;
  paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, LeasesDoNotGoRoundWhileTheWithdrawalOfADemandIsLate) {
  bool is_cut_off = false;
  int starts = 0;
  const Body cuts_off = [&](SimProcess&, Inputs) -> Routine {
    is_cut_off = true;
    co_return Datum();
  };
  cluster.is_cut = [&](int from, int to) {
    return is_cut_off && from == 0 && to == SimCluster::kHead;
  };
  cluster.latency = [] { return 1ms; };
  cluster.to_worker = [&](const internal::HeadMessage& message) {
    starts += message.starts_size();
    return SimCluster::Fate::kDeliver;
  };
  Start([&](SimProcess& p, Inputs) -> Routine {
    co_await p.Get(p.Task(cuts_off, Near("b")));
    co_await Pause(p);
    const Datum later = co_await p.Get(p.Task(Sum, Near("b"), Number(4)));
    EXPECT_EQ(later.number, 4);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.RunFor(5s);
  EXPECT_LT(starts, 100);
  is_cut_off = paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, WhatALostNodeHadAskedIsNotDoneWhenItReturns) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    co_await Pause(p);
    SimProcess::Step<Datum> deploy = p.Serve(Deploy(p));
    done = true;
    co_await deploy;
    ADD_FAILURE() << "its job has ended";
    co_return Datum();
  });
  RunToPause();
  cluster.is_cut = [](int from, int /*to*/) { return from == 0; };
  paused = false;
  cluster.RunUntil([&] { return cluster.Describe().nodes(0).state() == v1::Node::LOST; });
  cluster.is_cut = nullptr;
  cluster.RunUntil([&] { return cluster.Describe().nodes(0).state() == v1::Node::READY; });
  cluster.RunFor(5s);
  ASSERT_FALSE(cluster.head().HasApplication("app"));
  ExpectCleanEnd();
}

TEST_F(Runtime, AnActorWhoseDeathAPowerCutTookFromTheHeadStaysDead) {
  Start([&](SimProcess& p, Inputs) -> Routine {
    const Ref actor = co_await p.Actor(Near("b"));
    co_await p.Get(p.Call(actor, Count));
    cluster.SyncDisk();
    co_await p.Get(p.Call(actor, Crashes));
    co_await Pause(p);
    EXPECT_EQ(cluster.Processes(), 1);
    EXPECT_THAT(cluster.head().ListActors({}).actors(), testing::IsEmpty());
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.CutHeadsPower();
  cluster.StartHead();
  cluster.RunFor(5s);
  paused = false;
  ExpectCleanEnd();
}

TEST_F(Runtime, AReplicaWhoseDrainAPowerCutTookFromTheHeadIsReplaced) {
  // The head orders the drain, and hears nothing more.
  cluster.is_cut = [&](int /*from*/, int to) {
    if (to != SimCluster::kHead) return false;
    const v1::ServeStatus status = cluster.head().DescribeServing();
    return paused = !status.applications().empty() &&
                    status.applications(0).state() == v1::ApplicationStatus::DELETING;
  };
  Start([&](SimProcess& p, Inputs) -> Routine {
    SimProcess::Step<Datum> deploy = p.Serve(Deploy(p));
    co_await deploy;
    internal::ServeRequest request;
    request.set_remove("app");
    SimProcess::Step<Datum> remove = p.Serve(request);
    const Datum removed = co_await remove;
    EXPECT_TRUE(removed.failure);
    const Ref ask = p.Ask("app/Model", 7);
    const Datum got = co_await p.Get(ask);
    EXPECT_EQ(got.number, 7);
    done = true;
    co_return Datum();
  });
  RunToPause();
  cluster.is_cut = nullptr;
  cluster.CutHeadsPower();
  cluster.StartHead();
  cluster.RunUntil([&] { return done; });
}

}  // namespace
}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
