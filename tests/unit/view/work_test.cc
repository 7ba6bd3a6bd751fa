#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/view/actors.h"
#include "cli/view/cluster.h"
#include "cli/view/owners.h"
#include "tests/support/proto.h"

namespace covey::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

Work Training() {
  return {Proto<v1::ClusterStatus>(R"(
    cluster [{key: "object_store_memory" value: 2147483648}, {key: "ASIC" value: 1},
             {key: "memory" value: 1024}]
    nodes {name: "n1" id: "0a" state: READY host: "lab" pid: 40 total {key: "CPU" value: 4}}
    nodes {name: "n2" state: READY host: "desk" pid: 7 for_driver: true}
    owners {kind: "job" name: "train.py" id: "01" held {key: "CPU" value: 4}
      children {kind: "actor" name: "boss" id: "a1" held {key: "CPU" value: 2}
        leases {node: "n1" resources {key: "CPU" value: 1} lent: true}
        children {kind: "tasks" name: "load" held {key: "CPU" value: 1}
          leases {node: "n1" resources {key: "CPU" value: 0.5}}
          leases {node: "n3" resources {key: "CPU" value: 0.5}}}
        children {kind: "actor" name: "Learner" id: "a2"
          wait_reason: "actor Learner waits for 1 GPU"}}
      children {kind: "group" id: "b1" held {key: "CPU" value: 2}
        leases {node: "n1" resources {key: "CPU" value: 2}}}
      children {kind: "actor" name: "Feeder" id: "a3"
        leases {node: "n1" resources {key: "CPU" value: 1} in_group: true}}})"),
          Proto<v1::ListActorsResponse>(R"(
    actors {id: "a0" class_name: "Old" state: DEAD reason: "it was killed\nby covey kill"}
    actors {id: "a1" class_name: "Parent" name: "boss" name_space: "lab" job: "01" detached: true
            state: ALIVE node: "n1" resources {key: "CPU" value: 1} restarts: 2}
    actors {id: "a2" class_name: "Learner" state: PENDING reason: "it waits for 1 GPU"})")};
}

TEST(StatusView, ShowsTheTreeOfJobsActorsTasksAndGroups) {
  EXPECT_EQ(FormatClusterStatus(Training().status), R"(resource             available  total
memory               0 B        1 KiB
object_store_memory  0 B        2 GiB
ASIC                 0          1

node  state  host  pid  available
n1    ready  lab   40   0/4 CPU
n2    ready  desk  7    none: it serves a driver

job train.py holds 4 CPU  [01]
  actor boss holds 1 CPU on n1 (1 CPU lent), and 1 CPU below  [a1]
    tasks load hold 1 CPU on n1 and n3
    actor Learner holds nothing  [a2]
      actor Learner waits for 1 GPU
  group holds 2 CPU on n1  [b1]
  actor Feeder holds 1 CPU on n1 (1 CPU from a group)  [a3]
)");
  const std::string json = ClusterStatusJson(Training().status);
  EXPECT_THAT(json, HasSubstr(R"("id": "0a", "for_driver": false, "launch": null, )"));
  EXPECT_THAT(json, HasSubstr(R"({"kind": "actor", "name": "boss", "id": "a1", )"));
  EXPECT_THAT(json, HasSubstr(R"("lent": true, "in_group": false, "reserved": false})"));
}

// A job with 10,000 actors, each of which has a child that waits.
v1::Owner Crowd(bool named) {
  const auto worker = Proto<v1::Owner>(R"(
      kind: "actor" name: "Worker" leases {resources {key: "CPU" value: 0.1}}
      children {kind: "actor" name: "Helper" wait_reason: "actor Helper waits for 1 GPU"})");
  auto job = Proto<v1::Owner>(R"(kind: "job" name: "crowd.py" held {key: "CPU" value: 1000})");
  for (int i = 0; i < 10'000; ++i) {
    v1::Owner& actor = *job.add_children() = worker;
    actor.mutable_leases(0)->set_node(absl::StrCat("n", i % 50 + 1));
    if (named) actor.set_name(absl::StrCat("worker-", i));
  }
  return job;
}

TEST(StatusView, FoldsSiblingsThatAreAlike) {
  const v1::Owner job = Crowd(false);
  EXPECT_EQ(FormatOwners({&job}), R"(job crowd.py holds 1000 CPU
  10000 actors Worker hold 1000 CPU on n1, n2, n3, n4 and 46 more
    10000 actors Helper hold nothing
      actor Helper waits for 1 GPU (and 9999 more like it)
)");
}

TEST(StatusView, FoldsAllButTheFirstOfManyThatDiffer) {
  const v1::Owner job = Crowd(true);
  EXPECT_THAT(FormatOwners({&job}), EndsWith(R"(
  actor worker-31 holds 0.1 CPU on n32
    actor Helper holds nothing
      actor Helper waits for 1 GPU
  9968 more actors hold 996.8 CPU on n33, n34, n35, n36 and 46 more
    9968 actors Helper hold nothing
      actor Helper waits for 1 GPU (and 9967 more like it)
)"));
  EXPECT_EQ(FormatReasons({"a", "b", "c", "d", "e", "f", "f", "g"}), "a\nb\nc\nd\ne\nand 3 more\n");
}

TEST(ActorsView, ListsThemAsATableAndAsJson) {
  EXPECT_EQ(FormatActors(Training().actors),
            "id  class    name  namespace  state            node  resources  restarts  reason\n"
            "a0  Old                       dead                              0         it was "
            "killed by covey kill\n"
            "a1  Parent   boss  lab        alive, detached  n1    1 CPU      2\n"
            "a2  Learner                   pending                           0         it waits "
            "for 1 GPU\n");
  EXPECT_THAT(
      ActorsJson(Training().actors),
      HasSubstr(R"({"id": "a1", "class_name": "Parent", "name": "boss", )"
                R"("namespace": "lab", "detached": true, "job": "01", "state": "alive", )"
                R"("reason": null, "node": "n1", "resources": {"CPU": 1}, "restarts": 2})"));
  EXPECT_EQ(ActorsJson({}), "{\"actors\": []}\n");
}

TEST(WhyView, TakesANameAClassOrAnIdAndLooksBelowIt) {
  const Work work = Training();
  for (const char* name : {"Learner", "A2", "boss", "Parent", "train.py", "01"}) {
    EXPECT_EQ(work.Why(name), "actor Learner waits for 1 GPU\n") << name;
  }
  EXPECT_EQ(work.Why("load"), "nothing waits to start\ntasks load hold 1 CPU on n1 and n3\n");
  EXPECT_EQ(work.Why("Old"), "it was killed\nby covey kill\n");
  EXPECT_EQ(work.Why("other"), "");
  EXPECT_THAT(work.Names(),
              ElementsAre("Feeder", "Learner", "Old", "Parent", "boss", "load", "train.py"));
}

TEST(WhyView, UsersTextStaysText) {
  const Work work = {
      Proto<v1::ClusterStatus>(R"(owners {kind: "job" name: "\033[2J" wait_reason: "a\033b\nc"})"),
      Proto<v1::ListActorsResponse>(R"(actors {class_name: "\033A" name: "\007" reason: "\033"})")};
  for (const std::string& text : {FormatClusterStatus(work.status), FormatActors(work.actors),
                                  ActorsJson(work.actors), work.Why("\033[2J"), work.Why("\007")}) {
    EXPECT_NE(text, "");
    EXPECT_EQ(text.find_first_of("\033\007"), std::string::npos) << text;
  }
}

TEST(StatusView, ATrialsOwnShareAndItsChildrensAddUp) {
  const auto experiment = Proto<v1::Owner>(R"(
    kind: "experiment" name: "rl/1" held {key: "CPU" value: 4}
    children {kind: "trial" name: "1" held {key: "CPU" value: 4}
      leases {node: "n1" resources {key: "CPU" value: 1}}
      leases {node: "n1" resources {key: "CPU" value: 1} reserved: true}
      leases {node: "n2" resources {key: "CPU" value: 2} reserved: true}
      children {kind: "actor" name: "Sampler"
        leases {node: "n2" resources {key: "CPU" value: 2} in_group: true}}})");
  EXPECT_EQ(FormatOwners({&experiment}), R"(experiment rl/1 holds 4 CPU
  trial 1 holds 1 CPU on n1, and 3 CPU on n1 and n2 as a group for children
    actor Sampler holds 2 CPU on n2 (2 CPU from a group)
)");
}

}  // namespace
}  // namespace covey::cli
