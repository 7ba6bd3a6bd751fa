// Jobs and actors: how they start, how they end, and what a restart of the head keeps.

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"
#include "tests/unit/head_runtime/stage.h"

namespace covey::head {
namespace {

using internal::Failure;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// A parent on node 0, its child on node 1 and its grandchild on node 0, each with a CPU, and tasks.
class Family : public ::testing::Test {
 protected:
  void Grow(const std::string& parents_options = "") {
    parent_ = stage_.StartActor(driver_, "Parent", Wants({{"CPU", 1}, {"a", 1}}), parents_options);
    child_ = stage_.StartActor(stage_.In(parent_), "Child", Wants({{"CPU", 1}, {"b", 1}}));
    grandchild_ = stage_.StartActor(stage_.In(child_), "Grandchild", Wants(Cpus(1)));
    tasks_ = stage_.Demand(stage_.In(grandchild_), "chore", Wants(Cpus(1)), 1);
    for (const ObjectId id : {child_, grandchild_}) {
      stage_.Hold(driver_.node, id);
      id.WriteTo(stage_.Say(driver_.node).mutable_watch_actor());
    }
    stage_.Settle();
    ASSERT_THAT(stage_.processes(), SizeIs(4));
  }

  void ExpectAllGone() {
    EXPECT_THAT(stage_.processes(), IsEmpty());
    EXPECT_EQ(stage_.Available(), stage_.Total());
  }

  Stage stage_{{{{"CPU", 2}, {"a", 1}}, {{"CPU", 2}, {"b", 1}}}};
  Caller driver_ = stage_.StartJob(stage_.AddNode({}, "for_driver: true"));
  ObjectId parent_;
  ObjectId child_;
  ObjectId grandchild_;
  Queue tasks_;
};

TEST_F(Family, EndsWhenTheParentIsKilledThoughOthersHoldTheChildren) {
  Grow();
  stage_.Kill(driver_, parent_);
  ExpectAllGone();
  EXPECT_EQ(stage_.Death(parent_).message(), "actor Parent on n1 was killed with `kill`");
  EXPECT_EQ(stage_.Death(child_).message(),
            "actor Child on n2 ended with its owner: actor Parent was killed with `kill`");
  EXPECT_THAT(stage_.Death(grandchild_).message(),
              HasSubstr("with its owner, actor Child: actor Parent was killed"));
  EXPECT_EQ(stage_.RefusalOf(tasks_)->kind(), Failure::OWNER_DIED);
}

TEST_F(Family, EndsWhenTheParentCrashesAndItsHostSaysHow) {
  Grow();
  auto exit = Proto<internal::Exit>("signal: 11");
  exit.set_death(FailedValue(Failure::ACTOR_DIED, "segmentation fault").SerializeAsString());
  stage_.Exit(stage_.LeaseOf(parent_), exit);
  ExpectAllGone();
  EXPECT_EQ(stage_.Death(parent_).message(), "segmentation fault");
  EXPECT_THAT(stage_.Death(child_).message(), HasSubstr("actor Parent was ended by signal 11"));
}

TEST_F(Family, EndsWithTheParentsNode) {
  Grow();
  stage_.LoseNode(0);
  ExpectAllGone();
  EXPECT_EQ(stage_.Death(parent_).message(),
            "actor Parent on n1 ended when n1 was lost: its worker is gone");
}

TEST_F(Family, EndsWithItsJobAndLeavesNoRecord) {
  Grow();
  stage_.Say(1).set_serves_job(driver_.origin.job().id());
  stage_.Settle();
  stage_.EndJob(driver_);
  ExpectAllGone();
  EXPECT_THAT(stage_.Death(parent_).message(), HasSubstr("job train.py has ended"));
  EXPECT_EQ(std::ranges::count(stage_.Heard(1), driver_.origin.job().id(),
                               &internal::FromHead::job_ended),
            1);
  EXPECT_THAT(stage_.core().Describe().owners(), IsEmpty());

  for (int node = 0; node < 3; ++node) {
    for (const ObjectId id : {parent_, child_, grandchild_}) stage_.Release(node, id);
  }
  EXPECT_THAT(stage_.rows(), IsEmpty());
}

TEST_F(Family, EndsWithItsDriversNode) {
  Grow();
  stage_.LoseNode(driver_.node);
  ExpectAllGone();
  EXPECT_THAT(stage_.Death(child_).message(),
              HasSubstr("job train.py lost its driver when n3 was lost"));
}

TEST_F(Family, HoldsItsResourcesUntilItsProcessesAreGone) {
  Grow();
  const LeaseId lease = stage_.LeaseOf(child_);
  const Caller stray_thread = stage_.In(child_);
  stage_.stops_hang = true;
  stage_.Kill(driver_, parent_);
  EXPECT_EQ(stage_.Available()["CPU"], 0);
  EXPECT_TRUE(stage_.core().Describe().owners(0).children(0).ending());
  EXPECT_EQ(stage_.Ask(stray_thread, stage_.CreateActor(stray_thread, "Late", {})).failure().kind(),
            Failure::OWNER_DIED);
  stage_.Exit(lease, "cause: STOPPED");
  EXPECT_EQ(stage_.Available()["CPU"], 1);
}

TEST_F(Family, DoesNotOutliveARestartOfTheParent) {
  Grow("max_restarts: 1");
  const LeaseId first_life = stage_.LeaseOf(parent_);
  stage_.Exit(first_life, "status: 3");
  ASSERT_THAT(stage_.processes(), SizeIs(1));
  EXPECT_NE(stage_.LeaseOf(parent_), first_life);
  EXPECT_EQ(stage_.processes().at(stage_.LeaseOf(parent_)).hosting.restarts(), 1);
  EXPECT_THAT(stage_.Death(child_).message(), HasSubstr("actor Parent exited with status 3"));

  stage_.Exit(stage_.LeaseOf(parent_), "status: 3");
  EXPECT_EQ(stage_.Death(parent_).kind(), Failure::ACTOR_DIED);
}

TEST_F(Family, IsShownAsATree) {
  Grow();
  const v1::ClusterStatus status = stage_.core().Describe();
  const v1::Owner& job = status.owners(0);
  EXPECT_EQ(job.kind() + " " + job.name(), "job train.py");
  EXPECT_EQ(job.held().at("CPU"), 4);
  const v1::Owner& child = job.children(0).children(0);
  EXPECT_EQ(child.id(), child_.Hex());
  EXPECT_EQ(child.leases(0).node(), "n2");
  EXPECT_EQ(child.children(0).children(0).kind(), "tasks");
  EXPECT_TRUE(status.nodes(2).for_driver());
  EXPECT_EQ(status.nodes(2).state(), v1::Node::READY);
}

TEST_F(Family, CarriesOnThroughARestartOfTheHeadAndStillEndsTogether) {
  Grow();
  const LeaseId lease = stage_.LeaseOf(grandchild_);
  const internal::Welcome before = stage_.WelcomeOf(0);
  stage_.RestartHead();
  stage_.RunFor(20s);
  EXPECT_NE(stage_.WelcomeOf(0).session(), before.session());
  EXPECT_EQ(stage_.WelcomeOf(0).membership(), before.membership());
  EXPECT_THAT(stage_.processes(), SizeIs(4));
  EXPECT_EQ(stage_.LeaseOf(grandchild_), lease);
  EXPECT_EQ(stage_.Available()["CPU"], 0);

  stage_.Kill(driver_, parent_);
  ExpectAllGone();
}

TEST_F(Family, IsNotBroughtBackByARestartOfTheHead) {
  Grow();
  stage_.stops_hang = true;
  stage_.Kill(driver_, parent_);
  stage_.stops_hang = false;
  stage_.RestartHead();
  ExpectAllGone();
  EXPECT_THAT(stage_.Death(child_).message(), HasSubstr("actor Parent was killed"));
}

TEST_F(Family, EndsIfItsDriverWentWhileTheHeadWasAway) {
  Grow();
  stage_.RestartHead(/*absent=*/driver_.node);
  stage_.EndJob(driver_);
  stage_.RunFor(5s);
  EXPECT_THAT(stage_.processes(), SizeIs(4)) << "nobody has said that it holds the parent";
  stage_.BreakLink(driver_.node);
  ExpectAllGone();
}

TEST(Actors, ADetachedOneOutlivesItsJobAndGoesOnStartingWork) {
  Stage stage({Cpus(2)});
  const Caller first = stage.StartJob(0);
  const ObjectId actor =
      stage.StartActor(first, "Store", {}, "name: 's' detached: true handle: 'h'");
  const Caller inside = stage.In(actor);
  stage.Release(0, actor);
  stage.EndJob(first);
  stage.RestartHead();
  EXPECT_THAT(stage.LeasesOf(stage.Demand(inside, "chore", Wants(Cpus(1)), 1)), SizeIs(1));

  const Caller second = stage.StartJob(0, "name_space: 'other'");
  EXPECT_EQ(stage.Ask(second, "find_actor { name: 's' }").failure().message(),
            R"(no actor is named "s" in namespace "other"; there is one in namespace "home")");
  EXPECT_EQ(stage.Ask(second, "find_actor { name: 's' name_space: 'home' }").actor().handle(), "h");
  stage.Kill(second, actor);
  EXPECT_THAT(stage.processes(), IsEmpty());
}

TEST(Actors, ANameIsTakenUntilItsActorIsDead) {
  Stage stage({Cpus(1)});
  const Caller driver = stage.StartJob(0);
  const ObjectId first = stage.StartActor(driver, "A", {}, "name: 'a'");
  internal::Control again = stage.CreateActor(driver, "A", {}, "name: 'a'");
  EXPECT_EQ(stage.Ask(driver, again).failure().kind(), Failure::ALREADY_EXISTS);
  again.mutable_create_actor()->set_get_if_exists(true);
  EXPECT_EQ(ObjectId::Of(stage.Ask(driver, again).actor().id()), first);

  stage.stops_hang = true;
  stage.Kill(driver, first);
  const ObjectId second = ObjectId::Of(stage.Ask(driver, again).actor().id());
  EXPECT_NE(second, first);
  EXPECT_EQ(ObjectId::Of(stage.Ask(driver, again).actor().id()), second);
  EXPECT_THAT(stage.processes(), SizeIs(2));
}

TEST(Actors, OneThatNothingHoldsIsAskedToExitAndItsChildrenWaitForThat) {
  Stage stage({Cpus(1)});
  const ObjectId parent = stage.StartActor(stage.StartJob(0), "Parent", {});
  const ObjectId child = stage.StartActor(stage.In(parent), "Child", {});
  stage.stops_hang = true;
  stage.Release(0, parent);
  EXPECT_EQ(stage.processes().at(stage.LeaseOf(parent)).by_force, false);
  EXPECT_TRUE(stage.IsAlive(child));
  stage.Exit(stage.LeaseOf(parent), "cause: STOPPED");
  EXPECT_FALSE(stage.IsAlive(child));
  EXPECT_THAT(stage.core()
                  .ListActors(Proto<v1::ListActorsRequest>("include_dead: true"))
                  .actors(0)
                  .reason(),
              HasSubstr("every handle to it was dropped"));
}

TEST(Actors, ARestartIsUsedByAKillButNotByADrainAndAFinalExitHasNone) {
  Stage stage({Cpus(1), Cpus(1)});
  const Caller driver = stage.StartJob(1);
  const ObjectId actor = stage.StartActor(driver, "A", Wants(Cpus(1)), "max_restarts: 1");
  stage.Exit(stage.LeaseOf(actor), "cause: DRAINED");
  stage.Kill(driver, actor, /*may_restart=*/true);
  EXPECT_EQ(stage.core().ListActors({}).actors(0).restarts(), 2);
  EXPECT_TRUE(stage.IsAlive(actor));
  stage.Kill(driver, actor, /*may_restart=*/true);
  EXPECT_FALSE(stage.IsAlive(actor));

  const ObjectId leaver = stage.StartActor(driver, "A", {}, "max_restarts: -1");
  stage.Exit(stage.LeaseOf(leaver), "is_final: true");
  const ObjectId mortal = stage.StartActor(driver, "A", {});
  stage.Exit(stage.LeaseOf(mortal), "cause: DRAINED");
  EXPECT_THAT(stage.processes(), IsEmpty());
}

TEST(Actors, OneThatANodeFailsToStartMovesAtNoCost) {
  Stage stage({Cpus(1), Cpus(1)});
  const ObjectId actor = stage.StartActor(stage.StartJob(0), "A", Wants(Cpus(1)));
  stage.Exit(stage.LeaseOf(actor), "cause: NODE_FAULT error: 'cannot fork'");
  EXPECT_EQ(stage.Told(actor).host().address(), "worker1:1");
  EXPECT_EQ(stage.core().Describe().nodes(0).state_reason(), "is quarantined: cannot fork");
}

TEST(Actors, OneIsPlacedOnlyOnceItsArgumentsAreReadyAndDiesIfOneFails) {
  Stage stage({Cpus(2)});
  const Caller driver = stage.StartJob(0);
  const auto start_taking = [&](ObjectId argument) {
    stage.Hold(0, argument);
    return stage.StartActor(driver, "A", Wants(Cpus(1)),
                            absl::StrCat("constructor { dependencies { id { node: 1 serial: ",
                                         argument.serial, " }}}"));
  };
  const auto make = [&](ObjectId argument, const internal::Value& value) {
    internal::ToHead::Keep& keep = *stage.Say(0).mutable_keep();
    argument.WriteTo(keep.mutable_id());
    *keep.mutable_value() = value;
    stage.Settle();
  };
  const ObjectId good = stage.NewId(0);
  const ObjectId bad = stage.NewId(0);
  const ObjectId lucky = start_taking(good);
  const ObjectId unlucky = start_taking(bad);
  EXPECT_THAT(stage.processes(), IsEmpty());
  EXPECT_EQ(stage.core().ListActors({}).actors(0).reason(),
            "actor A waits for 1 argument of its constructor");

  make(good, Proto<internal::Value>("data: '7'"));
  make(bad, FailedValue(Failure::RAISED, "division by zero"));
  EXPECT_TRUE(stage.IsAlive(lucky));
  EXPECT_EQ(stage.Death(unlucky).message(),
            "actor A cannot start, since an argument failed: division by zero");
}

TEST(Actors, ThePublicCallKillsByNameOrIdAndAsksWhichOfTwo) {
  Stage stage({Cpus(1)});
  const Caller driver = stage.StartJob(0);
  const ObjectId first = stage.StartActor(driver, "A", {}, "name: 'a' name_space: 'x'");
  stage.StartActor(driver, "A", {}, "name: 'a' name_space: 'y'");
  const auto kill = [&](const std::string& actor) {
    v1::KillActorRequest request;
    request.set_actor(actor);
    return stage.core().KillActor(request).code();
  };
  EXPECT_EQ(kill("b"), absl::StatusCode::kNotFound);
  EXPECT_EQ(kill("a"), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(kill(first.Hex()), absl::StatusCode::kOk);
  EXPECT_EQ(kill("a"), absl::StatusCode::kOk);
  EXPECT_EQ(kill("a"), absl::StatusCode::kOk);
  stage.Settle();
  EXPECT_THAT(stage.processes(), IsEmpty());
  EXPECT_THAT(stage.core().ListActors({}).actors(), IsEmpty());
}

TEST(Actors, ALongChainIsShownAndEndsWithoutDeepRecursion) {
  Stage stage({Cpus(1)});
  stage.checks_invariants = false;
  const Caller driver = stage.StartJob(0);
  ObjectId last = stage.StartActor(driver, "Link", {});
  for (int i = 1; i < 2000; ++i) last = stage.StartActor(stage.In(last), "Link", {});
  v1::ClusterStatus status;
  EXPECT_TRUE(status.ParseFromString(stage.core().Describe().SerializeAsString()));
  stage.EndJob(driver);
  stage.core().CheckInvariants();
  EXPECT_THAT(stage.processes(), IsEmpty());
}

TEST(Actors, ThousandsThatWaitStartInOrder) {
  Stage stage({Cpus(1)}, /*is_private=*/true);
  stage.checks_invariants = false;
  const Caller driver = stage.StartJob(0);
  std::vector<ObjectId> actors(5000);
  for (ObjectId& actor : actors) actor = stage.StartActor(driver, "A", Wants(Cpus(1)));
  EXPECT_EQ(stage.core().ListActors({}).actors(4999).reason(),
            "actor A waits for 1 CPU: the only one is held by job train.py (actor A)");
  for (const ObjectId actor : actors) {
    ASSERT_TRUE(stage.IsAlive(actor));
    stage.Release(0, actor);
  }
  stage.core().CheckInvariants();
  EXPECT_THAT(stage.core().ListActors(Proto<v1::ListActorsRequest>("include_dead: true")).actors(),
              SizeIs(1000));
  EXPECT_THAT(stage.rows(), IsEmpty());
}

TEST(Sessions, WhatIsToldWhileTheLinkIsDownArrivesOnce) {
  Stage stage({Cpus(1)});
  const ObjectId actor = stage.StartActor(stage.StartJob(0), "A", {}, "name: 'a'");
  const uint64_t session = stage.WelcomeOf(0).session();
  const size_t heard = stage.Heard(0).size();
  ASSERT_TRUE(stage.core().KillActor(Proto<v1::KillActorRequest>("actor: 'a'")).ok());
  stage.BreakLink(0);
  stage.RunFor(5s);
  EXPECT_EQ(stage.WelcomeOf(0).session(), session);
  EXPECT_THAT(stage.Heard(0), SizeIs(heard + 1));
  EXPECT_TRUE(stage.Told(actor).has_death());
  EXPECT_THAT(stage.processes(), IsEmpty());
}

TEST(Sessions, NonsenseFromAWorkerHarmsNothing) {
  Stage stage({Cpus(1), Cpus(1)});
  const Caller driver = stage.StartJob(0);
  const ObjectId actor = stage.StartActor(driver, "A", Wants(Cpus(1)));
  const std::string lease = absl::StrCat(Raw(stage.LeaseOf(actor)));
  for (const std::string& item : std::vector<std::string>{
           "", "hosts: 5", "hosts: " + lease, "lend { lent: true lease: " + lease + " }",
           absl::StrCat("end_job: ", driver.origin.job().id()), "demand { leases: 1 }",
           "demand { leases: 1 origin {} }", "ask {}", "ask { control { create_actor {} } }",
           "ask { control { create_group {} } }", "ask { control { kill_actor {} } }",
           "ask { control { describe_group {} } }", "cancel {}", "watch_actor {}", "flushed: 9",
           "synced {}", "waits { stuck { lease: 1 } }"}) {
    stage.Say(1) = Proto<internal::ToHead>(item);
    stage.Settle();
  }
  EXPECT_TRUE(stage.IsAlive(actor));
  EXPECT_EQ(stage.Available(), Cpus(1));
  EXPECT_TRUE(stage.Told(ObjectId()).has_death());

  for (const char* amounts :
       {"cpu: -1", "gpu: 15000", "custom { key: 'object_store_memory' value: 1 }"}) {
    const auto shape = Proto<internal::Shape>(absl::StrCat("amounts {", amounts, "}"));
    EXPECT_EQ(stage.RefusalOf(stage.Demand(driver, "f", shape, 1))->kind(), Failure::INVALID);
    EXPECT_EQ(stage.Ask(driver, stage.CreateActor(driver, "A", shape)).failure().kind(),
              Failure::INVALID);
  }
  EXPECT_TRUE(stage.link_error().ok());
  stage.SayBytes(1, "\xff\xff");
  stage.Settle();
  EXPECT_THAT(std::string(stage.link_error().message()), HasSubstr("malformed"));
}

TEST(Sessions, TheObjectStoreIsInBothTables) {
  Stage stage({});
  stage.AddNode(Cpus(1), "store_bytes: 1000");
  stage.AddNode(Cpus(1), "store_bytes: 500");
  stage.SetStoredBytes(0, 300);
  stage.SetStoredBytes(1, 9000);
  EXPECT_EQ(stage.Total(), (Amounts{{"CPU", 2}, {"object_store_memory", 1500}}));
  EXPECT_EQ(stage.Available(), (Amounts{{"CPU", 2}, {"object_store_memory", 700}}));
}

}  // namespace
}  // namespace covey::head
