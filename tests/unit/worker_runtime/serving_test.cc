#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tests/support/proto.h"
#include "tests/unit/worker_runtime/bench.h"

namespace covey::worker {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

// One deployment at "/", whose replicas are on this worker. Requests are known by their tickets.
class Serving : public ::testing::Test {
 protected:
  void Deploy(int replicas, const std::string& more = "") {
    options_.MergeFrom(Proto<v1::DeploymentOptions>(more));
    for (int i = 0; i < replicas; ++i) {
      replicas_.push_back(bench_.StartActor(absl::StrCat(
          "constructor { id { node: 9 serial: ", i + 1, " } name: 'Model' } replica { options {",
          options_.ShortDebugString(), "} }")));
      bench_.Finish(replicas_.back());
    }
    Route(replicas_);
    bench_.Tell("serving { gateway { deployments { key: '/' value: 'app/Model' } } }");
  }

  void Route(const std::vector<LeaseId>& leases, std::string more = "") {
    for (const LeaseId lease : leases) {
      absl::StrAppend(&more, " replicas { host { node: 1 } lease: ", Raw(lease), " }");
    }
    bench_.Tell(absl::StrCat("serving { route { deployment: 'app/Model' options {",
                             options_.ShortDebugString(), "} ", more, "} }"));
  }

  void Order(int replica, const std::string& order) {
    bench_.Tell(
        absl::StrCat("serving { replica { lease: ", Raw(replicas_[replica]), " ", order, "} }"));
  }

  void Request(std::initializer_list<uint64_t> tickets) {
    for (const uint64_t ticket : tickets) {
      bench_.runtime.gateway().Submit(ticket, Proto<internal::HttpRequest>("path: '/x'"), {});
      bench_.Settle();
    }
  }

  void HangUp(uint64_t ticket) {
    bench_.runtime.gateway().Abandon(ticket);
    bench_.Settle();
  }

  static std::string IdOf(uint64_t ticket) {
    return absl::StrCat("{ node: 1 serial: ", kFirstHttpSerial + ticket, " }");
  }

  static std::string Piece(const std::string& piece) {
    const std::string bytes = Proto<internal::HttpPiece>(piece).SerializeAsString();
    return absl::StrCat("{ data: '", absl::CEscape(bytes), "' }");
  }

  void Say(int replica, const std::string& message) { bench_.Say(replicas_[replica], message); }

  void Answer(int replica, uint64_t ticket) {
    Say(replica, absl::StrCat("finish { call ", IdOf(ticket), " results ",
                              Piece("status: 200 body: 'ok'"), "}"));
  }

  internal::ToProcess& Got(int replica) { return bench_.ProcessOf(replicas_[replica]).got; }

  std::vector<uint64_t> Given(int replica) {
    std::vector<uint64_t> tickets;
    for (const internal::Call& call : Got(replica).calls()) {
      if (call.has_http()) tickets.push_back(call.id().serial() - kFirstHttpSerial);
    }
    return tickets;
  }

  // Lets time pass for a first replica that answers each probe, and each check unless that is null.
  void Live(Duration time, const char* check, int longest_run_ms = 0) {
    for (const Instant end = bench_.now + time; bench_.now < end;) {
      bench_.Pass(100ms);
      const internal::ToReplica asked = std::exchange(*Got(0).mutable_replica(), {});
      if (asked.probe())
        Say(0, absl::StrCat("replica { vitals { longest_run_ms: ", longest_run_ms, "} }"));
      if (asked.check() && check) Say(0, absl::StrCat("replica { checked: '", check, "' }"));
    }
  }

  // The latest that the head has heard.
  internal::ServingNews Heard(internal::ServingNews::NewsCase kind) {
    internal::ServingNews latest;
    for (const internal::ToHead& item : bench_.told) {
      if (item.serving().news_case() == kind) latest = item.serving();
    }
    return latest;
  }
  internal::ServingNews::Replica State() {
    return Heard(internal::ServingNews::kReplica).replica();
  }
  internal::ServingNews::Load Load() { return Heard(internal::ServingNews::kLoad).load(); }

  Bench bench_;
  std::vector<LeaseId> replicas_;
  v1::DeploymentOptions options_ = Proto<v1::DeploymentOptions>(
      "max_ongoing_requests: 1 max_queued_requests: 2 health_check_period_s: 1 "
      "health_check_timeout_s: 1");
};

TEST_F(Serving, FillsSlotsThenTheQueueAndRefusesTheRest) {
  Deploy(2);
  Request({1, 2, 3, 4, 5});
  EXPECT_THAT(Given(0), ElementsAre(1));
  EXPECT_THAT(Given(1), ElementsAre(2));
  EXPECT_THAT(bench_.responses, ElementsAre(::testing::Pair(5, StartsWith("503"))));

  Answer(1, 2);
  EXPECT_EQ(bench_.responses[2], "200 ok end");
  EXPECT_THAT(Given(1), ElementsAre(2, 3));
  bench_.Pass(250ms);
  EXPECT_EQ(Load().queued(), 1);
  EXPECT_EQ(Load().ongoing(), 2);
  EXPECT_DOUBLE_EQ(Load().request_seconds(), 0.75);
  EXPECT_EQ(Load().counts().ShortDebugString(), "answered: 1 refused: 1");
}

TEST_F(Serving, ARequestThatExpiresOrIsLeftInTheQueueNeverRuns) {
  Deploy(1, "request_timeout_s: 2");
  Request({1, 2, 3});
  HangUp(2);
  Live(2s, "");
  EXPECT_THAT(bench_.responses[1], StartsWith("408"));
  EXPECT_THAT(bench_.responses[3], StartsWith("408"));
  EXPECT_EQ(Got(0).cancels_size(), 1);

  // The first keeps its slot until its handler ends, and its late answer goes nowhere.
  Request({4});
  EXPECT_THAT(Given(0), ElementsAre(1));
  const std::string first = bench_.responses[1];
  Answer(0, 1);
  EXPECT_EQ(bench_.responses[1], first);
  EXPECT_THAT(Given(0), ElementsAre(1, 4));
  EXPECT_THAT(State().fault(), IsEmpty());
}

TEST_F(Serving, AQueueLongerThanCallersWaitStillDoesUsefulWork) {
  Deploy(1, "request_timeout_s: 1 max_queued_requests: 1000 health_check_timeout_s: 100");
  // Five come in the time that one takes.
  constexpr int kTurns = 300;
  uint64_t ticket = 0;
  for (int turn = 0; turn < kTurns; ++turn) {
    for (int i = 0; i < 5; ++i) {
      Request({++ticket});
      bench_.Pass(20ms);
    }
    Answer(0, Given(0).back());
  }
  const auto is_answered = [](const auto& entry) { return entry.second == "200 ok end"; };
  EXPECT_GT(std::ranges::count_if(bench_.responses, is_answered), 0.9 * kTurns);
}

TEST_F(Serving, ARequestLeavesAReplicaThatOtherWorkersHaveFilled) {
  Deploy(2);
  options_.set_max_ongoing_requests(2);  // The first request stands for another worker's.
  Route({replicas_[0]});
  Request({1, 2});
  Route(replicas_);
  EXPECT_THAT(Given(1), IsEmpty());
  bench_.Pass(25ms);
  EXPECT_THAT(Given(1), ElementsAre(2));

  Answer(0, 1);
  bench_.Pass(1s);
  Request({3});
  EXPECT_THAT(Given(0), ElementsAre(1, 3));
}

TEST_F(Serving, OnlyStartedRequestsDieWithTheirReplica) {
  Deploy(2, "max_ongoing_requests: 2");
  Request({1, 2, 3});
  Say(0, "replica { started " + IdOf(1) + "}");
  bench_.Exit(replicas_[0], "signal: 11");
  EXPECT_EQ(bench_.responses[1], "500 Internal Server Error end");
  EXPECT_THAT(Given(1), ElementsAre(2, 3));

  // The head has yet to take it out of the route.
  Request({4});
  Answer(1, 2);
  EXPECT_THAT(Given(1), ElementsAre(2, 3, 4));
}

TEST_F(Serving, TheHostKeepsToTheLimitAndGivesBackWhatWaitsWhenItDrains) {
  Deploy(2);
  options_.set_max_ongoing_requests(3);  // As if three workers each sent one.
  Route({replicas_[0]});
  Request({1, 2, 3});
  HangUp(2);
  EXPECT_THAT(Given(0), ElementsAre(1));

  Route(replicas_);
  Order(0, "drain: true");
  EXPECT_THAT(Given(1), ElementsAre(3));
  EXPECT_FALSE(State().drained());
  Answer(0, 1);
  EXPECT_TRUE(State().drained());
  EXPECT_THAT(Given(0), ElementsAre(1));
}

TEST_F(Serving, AFirstRequestWakesADeploymentAtOnceAndFailsIfThatIsHopeless) {
  Deploy(0);
  Request({1});
  EXPECT_EQ(Load().queued(), 1);
  Route({}, "trouble: 'it does not load'");
  EXPECT_THAT(bench_.responses[1], StartsWith("503"));
  bench_.Pass(1s);
  EXPECT_EQ(Load().queued(), 0);
  EXPECT_TRUE(bench_.runtime.IsEmpty());
}

TEST_F(Serving, ADeploymentIsUnknownOnlyOnceTheHeadHasCaughtUp) {
  bench_.Tell("serving { gateway { deployments { key: '/' value: 'app/Model' } } }");
  Request({1});
  Request({2});
  bench_.Tell("serving { synced: 1 }");
  EXPECT_THAT(bench_.responses, ElementsAre(::testing::Pair(1, StartsWith("503"))));
  Deploy(1);
  bench_.Tell("serving { synced: 2 }");
  EXPECT_THAT(Given(0), ElementsAre(2));
}

TEST_F(Serving, RoutesOutlastTheHeadUntilTheNextHasSaidItsOwn) {
  Deploy(1);
  bench_.Disconnect();
  Request({1, 2});
  Answer(0, 1);
  bench_.told.clear();
  bench_.Connect();
  EXPECT_EQ(State().lease(), Raw(replicas_[0]));
  EXPECT_EQ(Load().ongoing(), 1);

  Request({3});
  bench_.Tell("serving { gateway { completes_routes: true } }");
  EXPECT_THAT(bench_.responses[3], StartsWith("503"));
  Answer(0, 2);
  EXPECT_EQ(bench_.responses[2], "200 ok end");
}

TEST_F(Serving, AStreamGetsCreditAndIsCutShortByAFailure) {
  Deploy(1);
  Request({1});
  Say(0, "yield { call " + IdOf(1) + " item " + Piece("status: 200 body: 'a'") + "}");
  bench_.runtime.gateway().Credit(1, 1);
  bench_.Settle();
  EXPECT_EQ(Got(0).replica().credits(0).bytes(), 1);
  Say(0, "finish { call " + IdOf(1) + " results { failure { kind: RAISED message: 'secret' } } }");
  EXPECT_EQ(bench_.responses[1], "200 a broken");
}

TEST_F(Serving, TheLongestPrefixOfWholeSegmentsWins) {
  Deploy(1);
  bench_.Tell(
      "serving { gateway { deployments { key: '/a b' value: 'app/Model' } "
      "deployments { key: '/a b/c' value: 'other/Model' } } }");
  const auto status_of = [&](const std::string& path) {
    internal::HttpRequest request;
    request.set_path(path);
    return bench_.runtime.gateway().Screen(request).value_or(internal::HttpPiece()).status();
  };
  EXPECT_EQ(status_of("/a%20b"), 0);
  EXPECT_EQ(status_of("/a%20bc"), 404);
  EXPECT_EQ(status_of("/a%2"), 404);
  EXPECT_EQ(status_of("/-/routes"), 200);
  bench_.runtime.gateway().Submit(1, Proto<internal::HttpRequest>("path: '/a%20b/cd/'"), {});
  bench_.Settle();
  EXPECT_EQ(Got(0).calls(1).http().route_prefix(), "/a b");
}

TEST_F(Serving, ACheckIsTimedOnlyWhileTheReplicaIsIdle) {
  Deploy(1);
  Request({1});
  Live(60s, nullptr, 60'000);
  EXPECT_EQ(State().ShortDebugString(), "lease: 1 pid: 100 has_long_request: true");
  Answer(0, 1);
  Live(3s, nullptr);
  EXPECT_EQ(State().sickness(), "check_health did not return within 1 s");
  Say(0, "replica { checked: '' }");
  EXPECT_THAT(State().sickness(), IsEmpty());
}

TEST_F(Serving, AReplicaIsSickAtRestOnlyIfItsCheckFailsOnceItHasDrained) {
  Deploy(1);
  Request({1});
  Live(2500ms, "ill");
  EXPECT_THAT(State().sickness(), IsEmpty());
  Live(1s, "ill");
  EXPECT_EQ(State().sickness(), "ill");
  Answer(0, 1);
  Live(300ms, "ill");
  EXPECT_FALSE(State().sick_at_rest());
  Live(1s, "ill");
  EXPECT_TRUE(State().sick_at_rest());
}

TEST_F(Serving, AStuckReplicaGivesBackWhatItHasNotStarted) {
  Deploy(1, "max_ongoing_requests: 2 request_timeout_s: 5");
  Request({1});
  Live(4s, "", 4000);
  Request({2});
  EXPECT_THAT(State().fault(), IsEmpty());
  Live(1500ms, "", 5001);
  EXPECT_THAT(State().fault(), HasSubstr("request_timeout_s of 5 s"));
  EXPECT_TRUE(Got(0).recall());
  Say(0, "give_back { ids " + IdOf(2) + "}");
  EXPECT_TRUE(State().drained());
  Live(300ms, "");
  EXPECT_EQ(Load().queued(), 1);
}

TEST_F(Serving, ASilentProcessIsKilledButNotForAStallOfItsWorker) {
  Deploy(1);
  bench_.Pass(1100ms);
  bench_.now += 1h;
  bench_.Settle();
  EXPECT_FALSE(bench_.ProcessOf(replicas_[0]).killed);
  bench_.Pass(5s);
  EXPECT_TRUE(bench_.ProcessOf(replicas_[0]).killed);
}

TEST_F(Serving, OnlyAChangedUserConfigReachesTheProcess) {
  Deploy(1, "user_config: '1'");
  Order(0, "revision: 2 options {" + options_.ShortDebugString() + "}");
  EXPECT_FALSE(Got(0).replica().has_reconfigure());
  EXPECT_EQ(State().revision(), 2);

  options_.set_user_config("2");
  Order(0, "revision: 3 options {" + options_.ShortDebugString() + "}");
  EXPECT_EQ(Got(0).replica().reconfigure(), "2");
  EXPECT_EQ(State().revision(), 2);
  Say(0, "replica { reconfigured: 'no' }");
  EXPECT_EQ(State().revision(), 3);
  EXPECT_EQ(State().revision_error(), "no");
}

TEST_F(Serving, AReconfigureIsStuckOnlyIfItHoldsUpANewerOne) {
  Deploy(1, "user_config: '1'");
  for (const char* config : {"2", "1"}) {
    EXPECT_THAT(State().fault(), IsEmpty());
    options_.set_user_config(config);
    Order(0, "revision: 2 options {" + options_.ShortDebugString() + "}");
    Live(10s, "");
  }
  EXPECT_THAT(State().fault(), HasSubstr("reconfigure had not returned"));
}

TEST_F(Serving, WhatAReplicaPrintsWithNoDriverGoesToTheLog) {
  Deploy(1);
  bench_.runtime.OnOutput(bench_.process_of.at(replicas_[0]), true, "Traceback\n");
  EXPECT_EQ(bench_.log, "Traceback\n");
}

TEST_F(Serving, WhatACallPrintedIsReadWithEachOfItsResults) {
  Deploy(1, "max_ongoing_requests: 2");
  Request({1, 2});
  std::string& pipe = bench_.ProcessOf(replicas_[0]).unread_output;

  pipe = "yields\n";
  Say(0, absl::StrCat("yield { call ", IdOf(2), " item ", Piece("status: 200"), "}"));
  EXPECT_EQ(bench_.log, "yields\n");

  pipe = "returns\nstill ";
  Answer(0, 1);
  EXPECT_EQ(bench_.log, "yields\nreturns\n");

  pipe = "open";
  Answer(0, 2);
  EXPECT_EQ(bench_.log, "yields\nreturns\nstill open\n");
}

}  // namespace
}  // namespace covey::worker
