// Tasks, actors and objects, on the real cores of a head and its workers.

#include <random>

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

// A random program, whose every value is known beforehand.
class RandomProgram {
 public:
  RandomProgram(int seed, bool may_fail) : random_(seed), may_fail_(may_fail) {}

  // Makes values in all the ways that there are, checks some, and returns one inside a list.
  Routine Work(SimProcess& p, Inputs inputs) {
    const int64_t depth = inputs[0].number;
    std::vector<std::pair<Ref, int64_t>> known;
    std::vector<Ref> actors;
    for (const Ref& ref : inputs[0].refs) known.emplace_back(ref, values_.at(*ref));
    const Ref first = co_await p.Put(Number(1));
    known.emplace_back(first, 1);
    for (int steps = depth == 0 ? 40 : 5; steps > 0; --steps) {
      const size_t pick = Below(known.size());
      const Ref input = known[pick].first;
      const int64_t value = known[pick].second;
      values_[*input] = value;
      const Body add = Below(2) == 0 ? Sum : LargeSum;
      const CallOptions options = {.cpus = 0.5 * Below(3), .retries = 3};
      const size_t choice = Below(depth < 2 ? 8 : 6);
      if (choice == 0) {
        const Datum datum = {.number = value + 2, .large = Below(2) == 0};
        const Ref stored = co_await p.Put(datum);
        known.emplace_back(stored, value + 2);
      } else if (choice == 1) {
        known.emplace_back(p.Task(add, options, Number(3), Only(input)), value + 3);
      } else if (choice == 2) {
        if (actors.size() < 2) actors.push_back(co_await p.Actor(Near("", 1)));
        known.emplace_back(p.Call(actors.back(), add, Number(5), Only(input)), value + 5);
      } else if (choice == 3) {
        Check(co_await p.Get(input), value);
      } else if (choice == 4) {
        co_await p.Sleep(std::chrono::milliseconds(Below(2000)));
      } else if (choice == 5) {
        if (known.size() > 1) known.erase(known.begin() + Below(known.size()));
      } else {
        Datum argument = Holding(input);
        argument.number = depth + 1;
        const Body work = std::bind_front(&RandomProgram::Work, this);
        const Datum got = co_await p.Get(p.Task(work, Anywhere(), argument));
        Check(got, 0);
        for (const Ref& ref : got.refs) known.emplace_back(ref, values_.at(*ref));
      }
    }
    for (size_t i = 0; depth == 0 && i < known.size(); ++i) {
      Check(co_await p.Get(known[i].first), known[i].second);
    }
    done |= depth == 0;
    // An actor ends with its last handle, once its calls have run.
    values_[*known.back().first] = known.back().second;
    Datum result = Holding(known.back().first);
    result.large = Below(2) == 0;
    co_return result;
  }

  size_t Below(size_t limit) { return random_() % limit; }

  bool done = false;
  int right_values = 0;

 private:
  CallOptions Anywhere() { return {.cpus = 1, .near = Below(2) == 0 ? "" : "far", .retries = 3}; }

  void Check(const Datum& got, int64_t want) {
    if (got.failure) {
      EXPECT_TRUE(may_fail_) << got.failure->message();
      EXPECT_NE(got.failure->kind(), Failure::DEADLOCK) << got.failure->message();
    } else {
      EXPECT_EQ(got.number, want);
      ++right_values;
    }
  }

  std::mt19937 random_;
  const bool may_fail_;
  std::map<ObjectId, int64_t> values_;
};

int AddFarNode(SimCluster& cluster) { return cluster.AddNode({{"CPU", 2}, {"far", 1}}); }

// A node that is killed is replaced.
void InjectFault(SimCluster& cluster, RandomProgram& program, int& node, bool kills) {
  cluster.RunFor(std::chrono::milliseconds(program.Below(4000)));
  const size_t fault = program.Below(kills ? 6 : 3);
  if (fault == 0) cluster.BreakLink(program.Below(2) * node);
  if (fault == 1) cluster.KillHead();
  if (fault == 2 || fault == 5) cluster.FreezeNode(node, true);
  if (fault == 3) cluster.KillExecutor(node, program.Below(100));
  if (fault == 4) cluster.KillNode(std::exchange(node, AddFarNode(cluster)));
  cluster.RunFor(std::chrono::milliseconds(program.Below(fault == 5 ? 20'000 : 2000)));
  if (fault == 1) cluster.StartHead();
  cluster.FreezeNode(node, false);
}

// Odd seeds also kill processes and nodes, after which a value may be a typed error, but never
// wrong.
TEST(RuntimeFaults, ValuesAreRightAndNothingIsLeft) {
  for (int seed = 0; seed < 100 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool kills = seed % 2 == 1;
    RandomProgram program(seed, kills);
    SimCluster cluster({.nodes = 1});
    std::vector<int> others = {AddFarNode(cluster), AddFarNode(cluster)};
    const auto fate = [&](const auto&) {
      const size_t roll = program.Below(40);
      return roll < 4 ? static_cast<SimCluster::Fate>(roll) : SimCluster::Fate::kDeliver;
    };
    cluster.to_worker = fate;
    cluster.to_head = fate;
    cluster.to_peer = fate;
    cluster.StartDriver(0, std::bind_front(&RandomProgram::Work, &program));
    for (int faults = 0; faults < 25 && !program.done; ++faults) {
      InjectFault(cluster, program, others[program.Below(2)], kills);
    }
    cluster.RunUntil([&] { return program.done; });
    EXPECT_GT(program.right_values, 0);
    cluster.RunUntil([&] { return cluster.Leftovers().empty(); });
    cluster.RunUntil([&] { return cluster.Available() == cluster.Total(); });
  }
}

}  // namespace
}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
