#include "sdk/cpp/client/replica.h"

#include <sys/eventfd.h>

#include <future>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/protocol.h"
#include "sdk/cpp/client/poller.h"
#include "sdk/cpp/client/replica_state.h"
#include "tests/support/proto.h"
#include "tests/unit/client/scripted_worker.h"

namespace covey::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class AReplica : public testing::Test {
 protected:
  using Kind = Replica::Chore::Kind;

  void SetUp() override {
    worker.Send(R"(assignment { actor { serial: 9 } replica { name: "Model#1" } }
                   calls { id { serial: 9 } } recall: true)");
    replica = client->NextCall().value().replica;
    ASSERT_NE(replica, nullptr);
    client->Finish(Id(9), {Payload()});
    EXPECT_THAT(worker.NextText(), HasSubstr("finish { call { serial: 9 }"));
  }

  void TearDown() override { client->SetCurrentCall({}, 0); }

  void StartRequest() {
    worker.Send("calls { id { serial: 1 } }");
    EXPECT_EQ(client->NextCall().value().replica, nullptr);
    EXPECT_THAT(worker.Rest(), ElementsAre("replica { started { serial: 1 } }"));
  }

  // The pieces up to the end of the call, as one.
  internal::HttpPiece Response() {
    internal::HttpPiece whole;
    for (bool ended = false; !ended;) {
      const internal::FromProcess message = worker.Next();
      ended = message.has_finish();
      const internal::Value& value = ended ? message.finish().results(0) : message.yield().item();
      EXPECT_LE(value.data().size(), kLargestInlineValue);
      const std::string before = whole.body();
      whole.clear_body();
      EXPECT_TRUE(whole.MergeFromString(value.data()));
      whole.set_body(before + whole.body());
    }
    return whole;
  }

  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  std::shared_ptr<Client> client = Client::Adopt(std::move(socket)).value();
  Replica* replica = nullptr;
};

TEST_F(AReplica, GivesBackWhatItHasNotStartedAtARecallButNotWhenItBlocks) {
  StartRequest();
  worker.Send("calls { id { serial: 2 } } calls { id { serial: 3 } }");
  worker.SetScript([&end = worker](internal::FromProcess& message) {
    if (message.has_block()) end.Send("ready { id { serial: 100 } }");
    return !message.has_give_back();
  });
  auto call = Proto<internal::Call>("returns: 1 deployment: 'app/Child'");
  EXPECT_TRUE(client->Read(client->Submit(call, {}).value(), {}).ok());
  EXPECT_THAT(worker.Rest(), ElementsAre());
  worker.Send("recall: true");
  EXPECT_EQ(worker.NextText(), "give_back { ids { serial: 2 } ids { serial: 3 } }");
}

TEST_F(AReplica, AnswersProbesWhileItsHandlerRuns) {
  StartRequest();
  const auto probe = [&] {
    worker.Send("replica { probe: true }");
    return worker.Next().replica().vitals().longest_run_ms();
  };
  EXPECT_EQ(probe(), 0);
  replica->Run(Id(1));
  while (probe() == 0) continue;
  client->Finish(Id(1), {Payload()});
  EXPECT_TRUE(worker.Next().has_finish());
  EXPECT_EQ(probe(), 0);
}

TEST_F(AReplica, DoesChoresUntilItQuits) {
  worker.Send("replica { check: true reconfigure: '7' }");
  EXPECT_EQ(replica->NextChore(Kind::kReconfigure).value().user_config, "7");
  replica->EndChore(Kind::kReconfigure, "");
  EXPECT_EQ(worker.NextText(), R"(replica { reconfigured: "" })");
  EXPECT_TRUE(replica->NextChore(Kind::kCheck));
  replica->EndChore(Kind::kCheck, "no disk");
  EXPECT_EQ(worker.NextText(), R"(replica { checked: "no disk" })");

  replica->PassChecks();
  worker.Send("replica { check: true }");
  EXPECT_EQ(worker.NextText(), R"(replica { checked: "" })");
  worker.Send("quit: true");
  EXPECT_FALSE(replica->NextChore(Kind::kCheck));
}

TEST_F(AReplica, SplitsALargeResponseAndRefusesALargeHead) {
  StartRequest();
  auto head = Proto<internal::HttpPiece>("status: 201");
  head.add_headers()->set_value(std::string(kLargestInlineValue, 'h'));
  EXPECT_THAT(replica->Respond(Id(1), head, "", true).ToString(), HasSubstr("over the limit"));

  head.mutable_headers(0)->set_value("small");
  const std::string body = absl::StrCat(std::string(2 * kResponseWindow, 'b'), "end");
  EXPECT_TRUE(replica->Respond(Id(1), head, body, true).ok());
  const internal::HttpPiece response = Response();
  EXPECT_EQ(response.status(), 201);
  EXPECT_EQ(response.headers_size(), 1);
  EXPECT_EQ(response.content_length(), body.size());
  EXPECT_TRUE(response.body() == body);
}

TEST_F(AReplica, HoldsAStreamBackUntilItsClientReadsOrLeaves) {
  StartRequest();
  const std::string window(kResponseWindow, 'b');
  const std::vector<std::string> releases = {
      absl::StrCat("replica { credits { call { serial: 1 } bytes: ", kResponseWindow, " } }"),
      "cancels { object { serial: 1 } }"};
  for (const std::string& release : releases) {
    EXPECT_TRUE(replica->HasRoom(Id(1), nullptr));
    EXPECT_TRUE(replica->Respond(Id(1), {}, window, false).ok());
    const auto woken = std::make_shared<std::promise<void>>();
    ASSERT_FALSE(replica->HasRoom(Id(1), [woken] { woken->set_value(); }));
    worker.Send(release);
    woken->get_future().wait();
  }
  EXPECT_TRUE(replica->HasRoom(Id(1), nullptr));
}

TEST_F(AReplica, AnEventLoopWaitsForCallsRingsAndItsOwnEventsTogether) {
  const Fd events(eventfd(0, EFD_CLOEXEC));
  Poller& poller = *client->StartPolling(events.get()).value();
  EXPECT_FALSE(poller.Take());
  worker.Send("calls { id { serial: 1 } }");
  while (poller.waiting_calls() == 0) EXPECT_FALSE(poller.Wait(kNever));
  EXPECT_EQ(poller.Take().value().call.id().serial(), 1);
  EXPECT_THAT(worker.Rest(), ElementsAre(HasSubstr("started")));

  const auto ringing = std::async(std::launch::async, [&] { poller.Ring(); });
  EXPECT_FALSE(poller.Wait(kNever));
  ringing.wait();
  eventfd_write(events.get(), 1);
  EXPECT_TRUE(poller.Wait(kNever));

  worker.Send("quit: true");
  while (!poller.is_stopped()) poller.Wait(kNever);
}

class OwnTime : public testing::Test {
 protected:
  OwnTime() {
    times.ExcuseTurns(false, At(0));
    times.Add(Id(1));
    times.Add(Id(2));
  }

  static Instant At(int second) { return Instant() + std::chrono::seconds(second); }
  int64_t LongestAt(int second) const { return ToMillis(times.Longest(At(second))) / 1000; }

  RunTimes times;
};

TEST_F(OwnTime, AddsUpAHandlersTurnsAndNoOthers) {
  times.Turn(Id(1), At(0));
  times.Turn(Id(2), At(3));
  times.Rest(At(5));
  EXPECT_EQ(LongestAt(100), 3);
  times.Turn(Id(2), At(100));
  EXPECT_EQ(LongestAt(104), 6);
  times.OnProgress(Id(2), At(104));
  EXPECT_EQ(LongestAt(105), 3);
}

TEST_F(OwnTime, CountsEachTurnOfOtherWorkByItselfUnlessItIsExcused) {
  times.Turn({}, At(0));
  times.Turn({}, At(4));
  EXPECT_EQ(LongestAt(9), 5);
  times.ExcuseTurns(true, At(9));
  EXPECT_EQ(LongestAt(50), 0);
  times.ExcuseTurns(false, At(50));
  EXPECT_EQ(LongestAt(51), 1);
}

TEST_F(OwnTime, CountsTheRestsAfterACancelButNotOthersTurns) {
  times.Rest(At(0));
  times.OnCancel(Id(1), At(10));
  times.Turn(Id(2), At(12));
  times.Remove(Id(2));
  times.Rest(At(30));
  times.OnProgress(Id(1), At(30));
  EXPECT_EQ(LongestAt(33), 5);
}

}  // namespace
}  // namespace covey::client
