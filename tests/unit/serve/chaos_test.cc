// Random requests and faults. The core's invariants must hold throughout, every request must be
// answered, and a shutdown must leave nothing.

#include <random>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/serve/serve_stage.h"

namespace covey::head {
namespace {

class Storm {
 public:
  explicit Storm(int seed) : random_(seed) { stage_.bad_config = "2"; }

  void Step() {
    const Names running = stage_.Running();
    const int choice = Below(running.empty() ? 9 : 20);
    if (choice < 2) return dones_.push_back(stage_.Deploy(Application(), "route_prefix: '/'"));
    if (choice < 5) return stage_.RunFor(Below(25) * 100ms);
    if (choice == 5) return stage_.RestartHead();
    if (choice == 6) return stage_.Press(Below(2) == 0 ? "A" : "B", Below(5), 1s);
    if (choice == 7) stage_.busy = !stage_.busy;
    if (choice == 8 && Below(3) == 0) dones_.push_back(stage_.Send("shut_down: true"));
    if (choice > 8) Befall(running[Below(std::ssize(running))]);
  }

  // Once the faults are over, the last version is rolled out whatever came before.
  void Calm() {
    stage_.busy = false;
    while (!stage_.Draining().empty()) stage_.Drained(stage_.Draining().front());
    stage_.Launch({Version("A", "last", "num_replicas: 2"), Version("B", "last")});
    EXPECT_THAT(stage_.Routed("A"), testing::SizeIs(2));
    EXPECT_EQ(stage_.Status().state(), v1::ApplicationStatus::RUNNING);

    dones_.push_back(stage_.Send("shut_down: true"));
    for (const ObjectId done : dones_) {
      EXPECT_NE(stage_.Outcome(done), "waiting");
      stage_.Forget(done);
    }
    stage_.EndJob(stage_.driver());
    EXPECT_THAT(stage_.rows(), testing::IsEmpty());
    EXPECT_EQ(stage_.Available(), stage_.Total());
    EXPECT_TRUE(stage_.core().Describe().owners().empty());
  }

 private:
  int Below(int64_t bound) { return static_cast<int>(random_() % bound); }

  std::vector<internal::DeploymentSpec> Application() {
    std::vector<internal::DeploymentSpec> deployments;
    for (const char* name : {"A", "B", "C"}) {
      if (Below(3) == 0 && !deployments.empty()) continue;
      const std::string count =
          Below(3) == 0 ? "autoscaling { min_replicas: 0 max_replicas: 5 upscale_delay_s: 0 "
                          "downscale_delay_s: 1 look_back_period_s: 1 }"
                        : absl::StrCat("num_replicas: ", 1 + Below(2));
      const std::string fingerprint = absl::StrCat(Below(2));
      deployments.push_back(
          Version(name, fingerprint, absl::StrCat(count, " user_config: '", Below(3), "'")));
    }
    return deployments;
  }

  void Befall(const std::string& replica) {
    const int choice = Below(20);
    if (choice < 2) return stage_.Crash(replica);
    if (choice == 2) return stage_.Tell(replica, "fault: 'was stuck'");
    if (choice == 3) return stage_.Tell(replica, "sickness: 'ill'");
    if (choice == 4) return stage_.Tell(replica, "sickness: 'ill' sick_at_rest: true");
    if (choice == 5) {
      stage_.LoseNode(stage_.ProcessOf(replica).node);
      stage_.AddNode(Cpus(2));
      return;
    }
    if (choice < 10) return stage_.LoadAll();
    stage_.Load(replica);
    const Names draining = stage_.Draining();
    if (!draining.empty()) stage_.Drained(draining.front());
  }

  std::mt19937 random_;
  ServeStage stage_{{Cpus(2), Cpus(2)}};
  std::vector<ObjectId> dones_;
};

TEST(Storms, EveryRequestIsAnsweredAndNothingIsLeft) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Storm storm(seed);
    for (int step = 0; step < 100; ++step) storm.Step();
    storm.Calm();
  }
}

}  // namespace
}  // namespace covey::head
