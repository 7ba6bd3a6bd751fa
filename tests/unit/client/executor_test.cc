#include <unistd.h>

#include <csignal>
#include <future>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/loop.h"
#include "tests/support/proto.h"
#include "tests/unit/client/scripted_worker.h"

namespace covey::client {
namespace {

using internal::Failure;
using internal::FromProcess;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Executor : public testing::Test {
 protected:
  // The next call's serial.
  uint64_t Start() { return client->NextCall().value().call.id().serial(); }

  Ref Submit() {
    auto call = Proto<internal::Call>("returns: 1");
    return client->Submit(call, {}).value()[0];
  }

  void TearDown() override { client->SetCurrentCall({}, 0); }

  static constexpr const char* kThreeCalls =
      "calls { id { serial: 1 } } calls { id { serial: 2 } } calls { id { serial: 3 } }";

  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  std::shared_ptr<Client> client = Client::Adopt(std::move(socket)).value();
};

TEST_F(Executor, RunsCallsInOrderUnderTheirAssignment) {
  worker.Send("assignment { gpus: '0' } calls { id { serial: 1 } }");
  worker.Send("assignment { gpus: '1' } calls { id { serial: 2 } }");
  EXPECT_EQ(client->NextCall()->assignment->gpus(0), "0");
  client->Finish(Id(1), {Bytes("done")});
  EXPECT_THAT(worker.NextText(), HasSubstr(R"(call { serial: 1 } results { data: "done" })"));
  EXPECT_EQ(client->NextCall()->assignment->gpus(0), "1");

  worker.Send("quit: true");
  EXPECT_FALSE(client->NextCall());
}

TEST_F(Executor, ABlockedTaskGivesBackTheRestAndSaysWhatItWaitsFor) {
  worker.Send(kThreeCalls);
  Start();
  const Ref child = Submit();
  EXPECT_THAT(worker.NextText(), HasSubstr("parent { serial: 1 }"));
  worker.SetScript([&end = worker](FromProcess& message) {
    if (message.has_block()) end.Send("ready { id { serial: 100 } }");
    return false;
  });
  EXPECT_TRUE(client->Read({child, child}, {}).ok());
  EXPECT_THAT(
      worker.Rest(),
      ElementsAre("give_back { ids { serial: 2 } ids { serial: 3 } }",
                  "block { wait: 1 objects { serial: 100 } needed: 1 slots: 1 }", "unblock: 1"));
}

TEST_F(Executor, LendsNothingForWhatIsReadyOrWithATimeoutOfZero) {
  worker.Send(kThreeCalls);
  Start();
  worker.SetScript([&end = worker](FromProcess& message) {
    if (message.has_want()) end.Send("ready { id { serial: 7 } }");
    return false;
  });
  const std::vector<Ref> refs = {client->Hold(Id(7)), Submit()};
  EXPECT_TRUE(client->Wait(refs, 1, {}).ok());
  EXPECT_FALSE(client->Wait(refs, 2, {Clock::now()}).ok());
  EXPECT_THAT(worker.Rest(),
              ElementsAre(HasSubstr("holds"), HasSubstr("submit"), HasSubstr("want")));
}

TEST_F(Executor, ADeadlockFailsTheWait) {
  worker.SetScript([&end = worker](FromProcess& message) {
    if (message.has_block()) end.Send("failed_waits { wait: 1 failure { kind: DEADLOCK } }");
    return false;
  });
  EXPECT_EQ(FailureOf(client->Wait({Submit()}, 1, {})), Failure::DEADLOCK);
}

TEST_F(Executor, ARecallTakesTasksFromABusyProcessButNoCallsFromAnActor) {
  worker.Send(kThreeCalls);
  Start();
  worker.Send("recall: true");
  EXPECT_EQ(worker.NextText(), "give_back { ids { serial: 2 } ids { serial: 3 } }");

  worker.Send("assignment { actor { serial: 4 } } calls { id { serial: 4 } } recall: true");
  EXPECT_EQ(Start(), 4);
}

TEST_F(Executor, ACancelFinishesACallThatWaitsAndInterruptsOneThatRuns) {
  std::promise<ObjectId> interrupted;
  client->OnCancel([&](ObjectId call) { interrupted.set_value(call); });
  worker.Send(kThreeCalls);
  Start();
  worker.Send(R"(cancels { object { serial: 1 } only_if_waiting: true }
                 cancels { object { serial: 2 } only_if_waiting: true })");
  EXPECT_THAT(worker.NextText(), HasSubstr("call { serial: 2 } results { failure { kind: CANCEL"));
  EXPECT_EQ(Start(), 3);
  worker.Send("cancels { object { serial: 3 } }");
  EXPECT_EQ(interrupted.get_future().get(), Id(3));
}

TEST_F(Executor, SeveralThreadsShareTheCalls) {
  std::vector<std::future<void>> threads(8);
  for (auto& thread : threads) {
    thread = std::async([&] {
      while (const auto next = client->NextCall())
        client->Finish(ObjectId::Of(next->call.id()), {});
    });
  }
  uint64_t sum = 0;
  for (int i = 1; i <= 1000; ++i) worker.Send(absl::StrCat("calls { id { serial: ", i, " } }"));
  for (int i = 1; i <= 1000; ++i) sum += worker.Next().finish().call().serial();
  EXPECT_EQ(sum, 500'500);
  client->Leave();
  EXPECT_EQ(worker.NextText(), "leaving: true");
}

TEST_F(Executor, StoredArgumentsComeFirstAmongTheInputs) {
  const auto call = Proto<internal::Call>(R"(
      arguments_are_stored: true
      dependencies { id { serial: 5 } value { data: 'given' } }
      dependencies { id { serial: 6 } })");
  auto read = std::async([&] { return client->ReadInputs(call, {}); });
  EXPECT_EQ(worker.NextText(), "holds { serial: 6 }");
  worker.Answer(worker.Next(), "value { data: 'arguments' }");
  const std::vector<Contents> inputs = read.get().value();
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[0].bytes, "arguments");
  EXPECT_EQ(inputs[1].bytes, "given");
}

TEST_F(Executor, AResultThatCannotBeStoredFailsTheCallAndFreesTheOthers) {
  const std::string large(100'000, 'x');
  auto finished = std::async([&] { client->Finish(Id(1), {Bytes(large), Bytes(large)}); });
  worker.Answer(worker.Next(), "offset: 0");
  worker.Answer(worker.Next(), "failure { kind: STORE_FULL message: 'no room' }");
  const internal::Finish finish = worker.Next().finish();
  ASSERT_EQ(finish.results_size(), 1);
  EXPECT_EQ(finish.results(0).failure().kind(), Failure::STORE_FULL);
  EXPECT_EQ(finish.results(0).failure().message(), "cannot store the call's result: no room");
  EXPECT_EQ(worker.NextText(), "unpins { serial: 100 }");
  finished.wait();
}

TEST_F(Executor, ManyResultsBecomeBlobsOnceTheirMessageIsLarge) {
  worker.SetScript([&end = worker](FromProcess& message) {
    if (message.has_request()) end.Answer(message, "offset: 0");
    return message.has_request();
  });
  const std::string result(64 << 10, 'x');
  client->Finish(Id(1), std::vector<Payload>(130, Bytes(result)));
  const internal::Finish finish = worker.Next().finish();
  EXPECT_EQ(finish.results(127).data(), result);
  EXPECT_EQ(finish.results(128).blob().size(), result.size());
}

TEST_F(Executor, AnExceptionIsNeverABlob) {
  const auto raised = Proto<Failure>("kind: RAISED message: 'oops'");
  client->Fail(Id(1), raised, Bytes(std::string(1 << 20, 'x')), /*retry=*/true);
  const internal::Finish first = worker.Next().finish();
  EXPECT_EQ(first.results(0).data().size(), 1 << 20);
  EXPECT_TRUE(first.retry());
  client->Fail(Id(2), raised, Bytes(std::string(9 << 20, 'x')), /*retry=*/false);
  EXPECT_EQ(worker.Next().finish().results(0).ShortDebugString(),
            R"(failure { kind: RAISED message: "oops" })");
}

TEST_F(Executor, AThousandFibersWaitAtOnceAndEachKeepsItsCall) {
  struct FiberParker final : Parker {
    void Park(Instant deadline, absl::FunctionRef<void(std::function<void()>)> arm) override {
      const auto event = std::make_shared<Event>();
      arm([event, &loop = Loop::Current()] { loop.Post([event] { event->Notify(); }); });
      event->Wait(deadline);
    }
  };
  constexpr int kFibers = 1000;
  worker.SetScript([&end = worker, blocks = 0](FromProcess& message) mutable {
    if (message.has_block() && ++blocks == kFibers) end.Send("ready { id { serial: 100 } }");
    return !message.has_submit();
  });
  const Ref awaited = Submit();
  worker.Next();

  const FiberParker parker;
  FiberGroup fibers;
  for (int i = 1; i <= kFibers; ++i) {
    fibers.Spawn([&, i] {
      client->SetCurrentCall(Id(i), 1);
      EXPECT_TRUE(client->Wait({awaited}, 1, {}).ok());
      Submit();
    });
  }
  fibers.Join();
  uint64_t parents = 0;
  for (int i = 0; i < kFibers; ++i) parents += worker.Next().submit().parent().serial();
  EXPECT_EQ(parents, 500'500);
}

TEST(Crash, AResultSurvivesTheCallAfterIt) {
  if (!kForksMayJoin) GTEST_SKIP();
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  worker.Send("calls { id { serial: 1 } } calls { id { serial: 2 } } calls { id { serial: 3 } }");
  EXPECT_EQ(InFork([&] {
              const auto client = Client::Adopt(std::move(socket)).value();
              for (int i = 1; i <= 2; ++i) {
                client->Finish(ObjectId::Of(client->NextCall()->call.id()), {});
              }
              return raise(SIGKILL);
            }),
            128 + SIGKILL);
  socket = Fd();
  EXPECT_EQ(worker.WhyClosed().code(), absl::StatusCode::kUnavailable);
  EXPECT_THAT(worker.Rest(), ElementsAre(HasSubstr("serial: 1"), HasSubstr("serial: 2")));
}

TEST(Crash, ABusyProcessExitsWhenItsWorkerGoes) {
  if (!kForksMayJoin) GTEST_SKIP();
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  worker.SetScript([&](FromProcess& message) {
    if (message.has_leaving()) {
      WorkerEnd::Run([&](worker::Sessions& sessions) { sessions.Close(worker.id()); });
    }
    return false;
  });
  EXPECT_EQ(InFork([&] {
              Client::Adopt(std::move(socket)).value()->Leave();
              return pause();
            }),
            1);
}

TEST(Crash, IsNoticedThoughAForkOfTheProcessLives) {
  if (!kForksMayJoin) GTEST_SKIP();
  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  const Fd reading(lifeline[0]);
  const Fd writing(lifeline[1]);
  InFork([&] {
    const auto client = JoinOver(std::move(socket)).value();
    if (fork() != 0) raise(SIGKILL);
    close(writing.get());
    return ReadUpTo(reading.get(), 1).ok() ? 0 : 1;
  });
  socket = Fd();
  EXPECT_EQ(worker.WhyClosed().code(), absl::StatusCode::kUnavailable);
  EXPECT_THAT(worker.Rest(), IsEmpty());
}

}  // namespace
}  // namespace covey::client
