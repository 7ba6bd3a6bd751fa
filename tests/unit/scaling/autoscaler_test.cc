#include "head/serve/autoscaler.h"

#include <gmock/gmock.h>

#include "common/latency.h"
#include "common/serve_options.h"
#include "tests/support/proto.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;
using Load = internal::ServingNews::Load;
using ::testing::ElementsAre;

constexpr NodeId kFirst{1};
constexpr NodeId kSecond{2};

// A deployment whose one worker reports as workers do.
class Scaling {
 public:
  explicit Scaling(const std::string& text)
      : options_(
            Completed(Proto<v1::DeploymentOptions>("autoscaling {" + text + "}"))->autoscaling()),
        replicas(options_.initial_replicas()) {}

  // So many requests are unfinished for so long.
  void Keep(int requests, Duration duration) {
    for (const Instant end = now_ + duration; now_ < end;) {
      Wait(Traffic::kReportInterval);
      if (requests == 0 && last_requests_ == 0) continue;
      Load load;
      load.set_ongoing(requests);
      load.set_request_seconds(requests * 0.25);
      Report(load);
    }
  }

  // The worker says nothing, and the head looks at other times than it would report.
  void Wait(Duration duration) {
    const Instant end = now_ + duration;
    while ((now_ += 70ms) < end) Decide();
    now_ = end;
  }

  void Report(const Load& load) {
    last_requests_ = load.queued() + load.ongoing();
    traffic_.OnLoad(kFirst, load, now_);
    Decide();
  }

 private:
  void Decide() {
    if (const auto decision = autoscaler_.Decide(options_, traffic_, replicas, now_)) {
      goals.push_back(replicas = decision->replicas);
      why = decision->why;
    }
  }

  v1::Autoscaling options_;
  Traffic traffic_;
  Autoscaler autoscaler_;
  Instant now_{};
  int64_t last_requests_ = 0;

 public:
  int replicas;
  std::vector<int> goals;
  std::string why;
};

TEST(Autoscaler, AYoungDeploymentScalesUpAfterTheDelayAlone) {
  Scaling scaling("max_replicas: 10 upscale_delay_s: 2 look_back_period_s: 600");
  scaling.Keep(0, 20s);
  scaling.Keep(10, 2s);
  EXPECT_EQ(scaling.replicas, 1);
  scaling.Keep(10, 500ms);
  EXPECT_EQ(scaling.why,
            "scaled from 1 to 5 replicas for 10 requests at once, with a target of 2 for each");
}

TEST(Autoscaler, AnExactFitIsLeftAloneEvenWithNoDelay) {
  Scaling scaling("max_replicas: 10 upscale_delay_s: 0 downscale_delay_s: 0 look_back_period_s: 1");
  scaling.Keep(6, 60s);
  EXPECT_THAT(scaling.goals, ElementsAre(3));
}

TEST(Autoscaler, TheLoadMustPointOneWayForTheWholeDelay) {
  Scaling scaling("max_replicas: 3 upscale_delay_s: 10 look_back_period_s: 1");
  for (int spike = 0; spike < 5; ++spike) {
    scaling.Keep(100, 6s);
    scaling.Keep(1, 3s);
  }
  EXPECT_EQ(scaling.replicas, 1);
  scaling.Keep(100, 11s);
  EXPECT_THAT(scaling.goals, ElementsAre(3));
}

TEST(Autoscaler, ABurstBetweenTwoReportsCounts) {
  Scaling scaling("max_replicas: 4 upscale_delay_s: 0.5 look_back_period_s: 2");
  scaling.Keep(1, 10s);
  scaling.Report(Proto<Load>("request_seconds: 40 counts { answered: 400 }"));
  scaling.Keep(0, 1s);
  EXPECT_THAT(scaling.goals, ElementsAre(4));
}

TEST(Autoscaler, ItStopsAtOneOnTheWayToZeroAndWakesAtOnce) {
  Scaling scaling(R"(min_replicas: 0 initial_replicas: 4 max_replicas: 4 look_back_period_s: 5
                     upscale_delay_s: 3 downscale_delay_s: 10 downscale_to_zero_delay_s: 100)");
  scaling.Keep(8, 10s);
  scaling.Keep(0, 100s);
  EXPECT_THAT(scaling.goals, ElementsAre(1));
  scaling.Keep(0, 200s);
  EXPECT_EQ(scaling.why, "scaled from 1 to 0 replicas after 1 min 51 s with no request");

  scaling.Report(Proto<Load>("queued: 1"));
  EXPECT_EQ(scaling.why, "scaled from 0 to 1 replica because a request came");
  scaling.Keep(8, 4s);
  EXPECT_THAT(scaling.goals, ElementsAre(1, 0, 1, 4));
}

TEST(Autoscaler, OneLongRequestOrRareQuickOnesKeepTheLastReplica) {
  Scaling scaling(R"(min_replicas: 0 initial_replicas: 1 target_ongoing_requests: 1000
                     downscale_delay_s: 1 look_back_period_s: 1)");
  scaling.Keep(1, 60s);
  for (int request = 0; request < 20; ++request) {
    scaling.Report(Proto<Load>("counts { answered: 1 }"));
    scaling.Wait(1500ms);
  }
  EXPECT_THAT(scaling.goals, ElementsAre());
}

TEST(Autoscaler, ASilentWorkersQueueNeitherKeepsNorWakesAReplica) {
  Scaling scaling("min_replicas: 0 downscale_delay_s: 1 look_back_period_s: 1");
  scaling.Report(Proto<Load>("queued: 50"));
  scaling.Wait(60s);
  EXPECT_THAT(scaling.goals, ElementsAre(1, 0));
}

TEST(Autoscaler, FactorsShortenEachStepButNeverToNothing) {
  Scaling scaling(R"(max_replicas: 20 upscaling_factor: 0.5 downscaling_factor: 0.01
                     upscale_delay_s: 2 downscale_delay_s: 2 look_back_period_s: 1)");
  scaling.Keep(18, 20s);
  scaling.Keep(12, 20s);
  EXPECT_THAT(scaling.goals, ElementsAre(5, 7, 8, 9, 8, 7, 6));
}

TEST(Autoscaler, NewLimitsApplyWithNoDelay) {
  Scaling scaling("min_replicas: 2 max_replicas: 3");
  scaling.replicas = 8;
  scaling.Wait(100ms);
  EXPECT_EQ(scaling.why, "scaled from 8 to 3 replicas to stay within max_replicas");
}

TEST(Traffic, ALostOrSilentWorkersRequestsGoButItsCountsStay) {
  const Instant start{};
  Traffic traffic;
  traffic.OnLoad(kFirst, Proto<Load>("queued: 9 ongoing: 9 counts { answered: 2 }"), start);
  traffic.OnLoad(kFirst, Proto<Load>("queued: 3 ongoing: 1 counts { answered: 5 }"), start);
  traffic.OnLoad(kSecond, Proto<Load>("queued: 4 ongoing: -7 counts { refused: 1 }"), start);
  EXPECT_EQ(traffic.Unfinished(start), 8);
  traffic.Forget(kSecond);
  EXPECT_EQ(traffic.Unfinished(start), 4);

  v1::DeploymentStatus status;
  traffic.Describe(start + Traffic::kLongestSilence, status);
  EXPECT_EQ(status.ShortDebugString(), "counts { answered: 7 refused: 1 }");
}

TEST(Traffic, PercentilesAreOfTheLastMinuteOverAllWorkers) {
  const auto took = [](Duration latency, int count) {
    Load load;
    (*load.mutable_latencies())[LatencyBucket(latency)] = count;
    return load;
  };
  const Instant start{};
  Traffic traffic;
  traffic.OnLoad(kFirst, took(9s, 1000), start);
  traffic.OnLoad(kFirst, took(2ms, 80), start + 30s);
  traffic.OnLoad(kSecond, took(40ms, 18), start + 40s);
  traffic.OnLoad(kSecond, took(700ms, 2), start + 50s);

  v1::DeploymentStatus status;
  traffic.Describe(start + 70s, status);
  EXPECT_NEAR(status.latency().p50_ms(), 2, 0.1);
  EXPECT_NEAR(status.latency().p90_ms(), 40, 2);
  EXPECT_NEAR(status.latency().p99_ms(), 700, 35);
  traffic.Describe(start + 120s, status);
  EXPECT_FALSE(status.has_latency());
}

}  // namespace
}  // namespace covey::head
