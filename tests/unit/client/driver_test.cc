#include <csignal>
#include <cstring>
#include <future>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/protocol.h"
#include "tests/support/proto.h"
#include "tests/unit/client/scripted_worker.h"

namespace covey::client {
namespace {

using absl::StatusCode;
using internal::Failure;
using internal::FromProcess;
using internal::Value;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Driver : public testing::Test {
 protected:
  Ref Submit(absl::string_view arguments = "") {
    auto call = Proto<internal::Call>("returns: 1");
    return client->Submit(call, Bytes(arguments)).value()[0];
  }

  // Each call's result is its arguments.
  void Echo() {
    worker.SetScript([&end = worker](FromProcess& message) {
      if (!message.has_submit()) return message.body_case() == FromProcess::BODY_NOT_SET;
      internal::ToProcess answer;
      *answer.add_ready()->mutable_id() = message.submit().id();
      answer.mutable_ready(0)->mutable_value()->set_data(message.submit().arguments());
      end.Send(answer);
      return true;
    });
  }

  std::string Get(const Ref& ref) { return std::string(client->Read({ref}, {}).value()[0].bytes); }

  // Object 7, which is ready, and whose blob 8 has five bytes.
  Ref HoldBlob() {
    Ref ref = client->Hold(Id(7));
    worker.Send("ready { id { serial: 7 } value { blob { id { serial: 8 } size: 5 } } }");
    EXPECT_TRUE(client->Wait({ref}, 1, {}).ok());
    worker.Rest();
    return ref;
  }

  Contents OpenBlob(const Ref& ref) {
    std::memcpy(WorkerEnd::store() + 4096, "hello", 5);
    auto read = std::async([&] { return client->Read({ref}, {.deadline = Clock::now()}); });
    worker.Answer(NextRequest(), kOpened);
    return read.get().value()[0];
  }

  FromProcess NextRequest() {
    FromProcess message = worker.Next();
    while (!message.has_request()) message = worker.Next();
    return message;
  }

  static constexpr const char* kOpened = "offset: 4096 value { blob { id { serial: 8 } size: 5 } }";

  Fd socket;
  WorkerEnd& worker = WorkerEnd::Connect(socket);
  std::shared_ptr<Client> client = JoinOver(std::move(socket)).value();
};

TEST(Joining, GivesTheWorkersReasonForARefusal) {
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Connect(socket);
  worker.SetScript([&](FromProcess& message) {
    EXPECT_EQ(message.hello().job().name(), "test");
    EXPECT_EQ(message.hello().protocol_version(), kProtocolVersion);
    worker.Send("ended { message: 'the worker is draining' }");
    return true;
  });
  EXPECT_EQ(JoinOver(std::move(socket)).status(), absl::UnavailableError("the worker is draining"));
}

TEST(Joining, CanBeInterruptedWhileTheHeadIsAway) {
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Connect(socket);
  worker.SetScript([](FromProcess&) { return true; });
  EXPECT_EQ(JoinOver(std::move(socket), {.interrupted = [] { return true; }}).status().code(),
            StatusCode::kCancelled);
  EXPECT_EQ(worker.WhyClosed().code(), StatusCode::kUnavailable);
}

TEST(Failures, KeepTheirKindInAStatus) {
  const absl::Status status = ToStatus(Proto<Failure>("kind: STORE_FULL message: 'no room'"));
  EXPECT_EQ(status.code(), StatusCode::kResourceExhausted);
  EXPECT_EQ(status.message(), "no room");
  EXPECT_EQ(FailureOf(status), Failure::STORE_FULL);
  EXPECT_EQ(FailureOf(absl::CancelledError("interrupted")), std::nullopt);
}

TEST_F(Driver, ACallsResultsAreConsecutiveAndComeUnasked) {
  auto call = Proto<internal::Call>("name: 'f' returns: 2");
  const std::vector<Ref> results = client->Submit(call, {.pieces = {"a", "b"}}).value();
  EXPECT_EQ(worker.NextText(),
            R"(submit { id { serial: 100 } name: "f" arguments: "ab" returns: 2 })");
  worker.Send("ready { id { serial: 101 } value { data: 'second' } }");
  EXPECT_EQ(Get(results[1]), "second");
  EXPECT_FALSE(client->IsReady(results[0]));
  EXPECT_THAT(worker.Rest(), IsEmpty());
  EXPECT_EQ(Submit().id(), Id(102));
}

TEST_F(Driver, ASmallPutIsReadyWithoutTheWorker) {
  const Ref ref = client->Put(Bytes("small"), Value::CODE).value();
  EXPECT_EQ(client->Peek(ref)->bytes, "small");
  EXPECT_EQ(Get(ref), "small");
  EXPECT_EQ(worker.NextText(), R"(put { id { serial: 100 } value { data: "small" form: CODE } })");
}

TEST_F(Driver, AnIdleProcessReleasesWhatItDrops) {
  Submit();
  worker.Next();
  EXPECT_EQ(worker.NextText(), "releases { serial: 100 }");
}

TEST_F(Driver, ContentsHoldTheirObject) {
  Contents contents = *client->Peek(client->Put(Bytes("x"), Value::DATA).value());
  const Ref later = Submit();
  EXPECT_THAT(worker.Rest(), ElementsAre(HasSubstr("put"), HasSubstr("submit")));
  contents = {};
  EXPECT_EQ(worker.NextText(), "releases { serial: 100 }");
}

TEST_F(Driver, HoldsComeBeforeTheReleaseOfWhatContainedThem) {
  constexpr int kInner = 10'000;
  Ref outer = Submit();
  worker.Next();
  std::vector<Ref> inner(kInner);
  for (int i = 0; i < kInner; ++i) inner[i] = client->Hold(Id(1000 + i));
  outer = {};

  int holds = 0;
  FromProcess message;
  while (message.releases().empty()) holds += (message = worker.Next()).holds_size();
  EXPECT_EQ(holds, kInner);
}

TEST_F(Driver, AHoldThatEndsAtOnceIsNeverSent) {
  client->Hold(Id(7));
  const Ref result = Submit();
  EXPECT_THAT(worker.Rest(), ElementsAre(HasSubstr("submit")));
}

TEST_F(Driver, RacingHoldsAndReleasesLeaveTheWorkerWithTheTruth) {
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) {
    thread = std::async([&] {
      for (int i = 0; i < 20'000; ++i) {
        const Ref ref = client->Hold(Id(7));
        if (i % 50 == 0) client->Cancel(ref, false, false).IgnoreError();
      }
    });
  }
  threads.clear();
  const Ref last = Submit();

  bool held = false;
  for (FromProcess message; !message.has_submit();) {
    message = worker.Next();
    if (!message.holds().empty()) {
      ASSERT_FALSE(std::exchange(held, true));
    }
    ASSERT_TRUE(held || !message.has_cancel());
    if (!message.releases().empty()) {
      ASSERT_TRUE(std::exchange(held, false));
    }
  }
  EXPECT_FALSE(held);
}

TEST_F(Driver, ATimeoutOfZeroSeesWhatIsReadyAtTheWorker) {
  int wants = 0;
  worker.SetScript([&](FromProcess& message) {
    if (message.has_want())
      worker.Send(absl::StrCat("ready { id { serial: 7 } value { data: '", ++wants, "' } }"));
    return false;
  });
  const Patience none = {.deadline = Clock::now()};
  EXPECT_EQ(client->Read({client->Hold(Id(7))}, none).value()[0].bytes, "1");

  // It has let go, and so must ask again.
  EXPECT_EQ(client->Read({client->Hold(Id(7))}, none).value()[0].bytes, "2");
  EXPECT_EQ(client->Wait({Submit()}, 1, none).code(), StatusCode::kDeadlineExceeded);
}

TEST_F(Driver, WaitsForSomeOfMany) {
  const std::vector<Ref> refs = {Submit(), Submit(), Submit()};
  worker.Send("ready { id { serial: 102 } }");
  EXPECT_TRUE(client->Wait(refs, 1, {}).ok());
  EXPECT_EQ(client->Wait(refs, 2, {Clock::now() + std::chrono::milliseconds(5)}).code(),
            StatusCode::kDeadlineExceeded);
  worker.Send("ready { id { serial: 100 } }");
  EXPECT_TRUE(client->Wait(refs, 2, {}).ok());
  EXPECT_EQ(client->Wait(refs, 4, {}).code(), StatusCode::kInvalidArgument);
}

TEST_F(Driver, AnInterruptedCallbackMayUseTheClient) {
  const Ref never = Submit();
  worker.Next();
  Echo();
  const Patience patience = {.interrupted = [&] { return Get(Submit("stop")) == "stop"; }};
  EXPECT_EQ(client->Wait({never}, 1, patience).code(), StatusCode::kCancelled);
}

TEST_F(Driver, ASignalsHandlerCanEndAWait) {
  static std::atomic<pthread_t> handled_on;
  const auto before = signal(SIGUSR1, [](int) { handled_on = pthread_self(); });
  const pthread_t waiting = pthread_self();
  const Ref never = Submit();
  const auto sender = std::async([&] { pthread_kill(waiting, SIGUSR1); });
  EXPECT_EQ(client->Wait({never}, 1, {.interrupted = [&] { return handled_on == waiting; }}).code(),
            StatusCode::kCancelled);
  sender.wait();
  signal(SIGUSR1, before);
}

TEST_F(Driver, ManyThreadsEachGetTheirOwnResults) {
  Echo();
  std::vector<std::future<void>> threads(32);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::async([this, t] {
      for (int i = 0; i < 200; ++i) {
        const std::string text = absl::StrCat(t, ":", i);
        ASSERT_EQ(Get(Submit(text)), text);
      }
    });
  }
}

TEST_F(Driver, ReadsFiftyThousandResultsAtOnce) {
  Echo();
  auto call = Proto<internal::Call>("returns: 1");
  std::vector<Ref> refs(50'000);
  for (size_t i = 0; i < refs.size(); ++i) {
    refs[i] = client->Submit(call, Bytes(absl::StrCat(i))).value()[0];
  }
  const std::vector<Contents> all = client->Read(refs, {}).value();
  for (size_t i = 0; i < refs.size(); ++i) ASSERT_EQ(all[i].bytes, absl::StrCat(i));
}

TEST_F(Driver, CallsBackWhenReadyOrWhenTheSessionIsOver) {
  std::promise<std::string> first;
  const Ref ref = Submit();
  client->WhenReady(ref, [&] { first.set_value(std::string(client->Peek(ref)->bytes)); });
  bool second = false;
  client->WhenReady(Submit(), [&] { second = true; });

  worker.Send("ready { id { serial: 100 } value { data: 'one' } }");
  EXPECT_EQ(first.get_future().get(), "one");
  EXPECT_FALSE(second);
  client->Close();
  EXPECT_TRUE(second);
}

TEST_F(Driver, ACallbackMayDropTheLastReferenceToTheClient) {
  const Ref ref = Submit();
  Client& same = *client;
  same.WhenReady(ref, [last = std::move(client)] {});
  worker.Send("ready { id { serial: 100 } }");
  EXPECT_EQ(worker.WhyClosed().code(), StatusCode::kUnavailable);
}

TEST_F(Driver, LargeArgumentsAreStoredInSharedMemory) {
  std::string large(40 << 20, '\0');
  for (size_t i = 0; i < large.size(); i += 61) large[i] = static_cast<char>(i / 61);
  const Payload payload = {.pieces = {"odd", large, "", "end"}};
  auto call = Proto<internal::Call>("returns: 1");
  auto submitted = std::async([&] { return client->Submit(call, payload); });

  const FromProcess allocate = worker.Next();
  EXPECT_EQ(allocate.request().allocate().size(), large.size() + 6);
  worker.Answer(allocate, "offset: 8192 value { blob { id { serial: 101 } } }");
  EXPECT_EQ(worker.NextText(),
            "put { id { serial: 102 } value { blob { id { serial: 101 } size: 41943046 } } }");
  EXPECT_EQ(worker.NextText(),
            "submit { id { serial: 100 } arguments_are_stored: true "
            "dependencies { id { serial: 102 } } returns: 1 }");
  EXPECT_EQ(worker.NextText(), "releases { serial: 102 }");
  EXPECT_TRUE(submitted.get().ok());
  EXPECT_TRUE(absl::string_view(WorkerEnd::store() + 8192, large.size() + 6) ==
              "odd" + large + "end");
  EXPECT_THAT(call.dependencies(), IsEmpty());
}

TEST_F(Driver, ABlobIsPinnedOnceForAllWhoReadIt) {
  const Ref ref = HoldBlob();
  Contents first = OpenBlob(ref);
  EXPECT_EQ(first.bytes, "hello");
  EXPECT_EQ(client->Read({ref}, {}).value()[0].bytes.data(), first.bytes.data());
  EXPECT_THAT(worker.Rest(), IsEmpty());
  first = {};
  EXPECT_EQ(worker.NextText(), "unpins { serial: 8 }");
}

TEST_F(Driver, AnOpenThatWasAbandonedIsUnpinned) {
  const Ref ref = HoldBlob();
  EXPECT_EQ(client->Read({ref}, {.interrupted = [] { return true; }}).status().code(),
            StatusCode::kCancelled);
  worker.Answer(NextRequest(), kOpened);
  EXPECT_EQ(worker.NextText(), "unpins { serial: 8 }");
}

TEST_F(Driver, ABlobMayTurnOutToBeLost) {
  const Ref ref = HoldBlob();
  auto read = std::async([&] { return client->Read({ref}, {}); });
  worker.Answer(NextRequest(), "value { failure { kind: OBJECT_LOST } }");
  EXPECT_EQ(read.get().value()[0].value->failure().kind(), Failure::OBJECT_LOST);
}

TEST_F(Driver, ABlobKeepsItsPinAfterTheClientHasGone) {
  Contents contents = OpenBlob(HoldBlob());
  client = nullptr;
  EXPECT_EQ(contents.bytes, "hello");

  auto closed = std::async([&] { return worker.WhyClosed(); });
  WorkerEnd::Run([](worker::Sessions&) {});
  EXPECT_EQ(closed.wait_for(Duration::zero()), std::future_status::timeout);
  contents = {};
  EXPECT_EQ(closed.get().code(), StatusCode::kUnavailable);
}

TEST_F(Driver, AnActorThatIsFoundTooLateIsReleased) {
  const auto find = Proto<internal::Control>("find_actor { name: 'a' }");
  EXPECT_EQ(client->Ask(find, {Clock::now()}).status().code(), StatusCode::kDeadlineExceeded);
  worker.Answer(worker.Next(), "control { actor { id { serial: 9 } } }");
  EXPECT_EQ(worker.NextText(), "releases { serial: 9 }");
}

TEST_F(Driver, WhatIsTooLargeIsRefusedAndTheSessionGoesOn) {
  auto call = Proto<internal::Call>("returns: 1000001");
  EXPECT_EQ(client->Submit(call, {}).status().message(),
            "1000001 results of one call are over the limit of 1000000; split them into groups");
  call.set_returns(1);
  call.set_options(std::string(50 << 20, 'x'));
  EXPECT_THAT(std::string(client->Submit(call, {}).status().message()),
              HasSubstr("is over the limit of 48 MiB"));
  Echo();
  EXPECT_EQ(Get(Submit("still here")), "still here");
}

TEST_F(Driver, ARefOfAnotherSessionIsRefused) {
  const Ref old = Submit();
  WorkerEnd::Connect(socket);
  client = JoinOver(std::move(socket)).value();
  EXPECT_EQ(client->Wait({old}, 1, {}).code(), StatusCode::kFailedPrecondition);
}

TEST_F(Driver, WaitsEndWhenTheWorkerGoes) {
  const Ref ref = Submit();
  auto wait = std::async([&] { return client->Wait({ref}, 1, {}); });
  auto ask = std::async([&] { return client->Ask(Proto<internal::Control>("status: true"), {}); });
  NextRequest();
  WorkerEnd::Run([&](worker::Sessions& sessions) { sessions.Close(worker.id()); });
  EXPECT_EQ(wait.get().code(), StatusCode::kUnavailable);
  EXPECT_THAT(std::string(ask.get().status().message()), HasSubstr("has lost its worker"));
  EXPECT_THAT(client->TakeOutput(), IsEmpty());
}

TEST_F(Driver, ClosingWaitsForTheLastOutput) {
  worker.SetScript([&](FromProcess& message) {
    if (message.request().goodbye()) worker.Send("outputs { lines: 'last\\n' }");
    return false;
  });
  client->Close();
  EXPECT_EQ(client->TakeOutput().at(0).lines(), "last\n");
  EXPECT_THAT(client->TakeOutput(), IsEmpty());
  EXPECT_EQ(client->NewRef().status().code(), StatusCode::kUnavailable);
  EXPECT_EQ(worker.WhyClosed().code(), StatusCode::kUnavailable);
}

TEST_F(Driver, OutputThatNobodyTakesIsDroppedWithANotice) {
  const Ref ref = Submit();
  // More than one frame can carry.
  internal::ToProcess flood;
  for (int i = 0; i < 70; ++i) flood.add_outputs()->set_lines(std::string(1 << 20, '\n'));
  worker.Send(flood);
  worker.Send("ready { id { serial: 100 } }");
  ASSERT_TRUE(client->Wait({ref}, 1, {}).ok());

  const std::vector<internal::Output> outputs = client->TakeOutput();
  EXPECT_EQ(outputs.size(), 33);
  EXPECT_THAT(outputs.back().lines(), HasSubstr("38 MiB of output were dropped"));
}

TEST_F(Driver, AForkCanReadItsBlobsButNotHarmItsParent) {
  Ref ref = HoldBlob();
  Contents contents = OpenBlob(ref);
  EXPECT_EQ(InFork([&] {
              const bool readable = contents.bytes == "hello";
              const absl::Status refused = client->Put(Bytes("x"), Value::DATA).status();
              ref = client->Hold(Id(9));
              contents = {};
              client = nullptr;
              return readable && absl::StrContains(refused.message(), "is a fork") ? 0 : 1;
            }),
            0);
  EXPECT_THAT(worker.Rest(), IsEmpty());
  Echo();
  EXPECT_EQ(Get(Submit("parent")), "parent");
}

TEST_F(Driver, AForkMayJoinAfresh) {
  if (!kForksMayJoin) GTEST_SKIP();
  WorkerEnd& second = WorkerEnd::Connect(socket);
  EXPECT_EQ(InFork([&] {
              const auto own = JoinOver(std::move(socket)).value();
              return own->Put(Bytes("child"), Value::DATA).ok() ? 0 : 1;
            }),
            0);
  EXPECT_THAT(second.NextText(), HasSubstr("child"));
}

}  // namespace
}  // namespace covey::client
