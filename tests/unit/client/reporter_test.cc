#include "sdk/cpp/client/reporter.h"

#include <cmath>
#include <future>
#include <thread>

#include <gmock/gmock.h>

#include "common/limits.h"
#include "tests/support/proto.h"
#include "tests/support/scratch.h"
#include "tests/unit/client/scripted_worker.h"

namespace covey::client {
namespace {

using internal::FromProcess;
using testing::HasSubstr;
using testing::IsEmpty;

class Reporting : public testing::Test {
 protected:
  // `brief` is in the text format.
  void StartTrial(const std::string& brief) {
    worker.Send("assignment { trial { " + brief + " } } calls { id { serial: 1 } }");
    reporter = client->NextCall().value().reporter;
  }

  // Each request gets this reply, and is kept for the test too.
  void AnswerWith(const std::string& reply) {
    worker.SetScript([&end = worker, reply](FromProcess& message) {
      if (message.has_request()) end.Answer(message, reply);
      return false;
    });
  }

  // Whether to stop.
  bool Report(const std::string& report = "", const std::string& checkpoint = "") {
    return reporter->Send(Proto<v1::Report>(report), checkpoint).value();
  }

  void TearDown() override { client->SetCurrentCall({}, 0); }

  Fd socket;
  WorkerEnd& worker = WorkerEnd::Open(socket);
  std::shared_ptr<Client> client = Client::Adopt(std::move(socket)).value();
  std::shared_ptr<Reporter> reporter;
};

TEST_F(Reporting, GoesOnFromTheCheckpointAndSendsTheConstantsOnce) {
  StartTrial("attempt: 2 step: 7 seconds: 100");
  reporter->SetConstants("{}");
  EXPECT_FALSE(Report());
  EXPECT_FALSE(Report());
  const v1::Report first = worker.Next().report();
  const v1::Report second = worker.Next().report();
  EXPECT_EQ(first.step(), 8);
  EXPECT_EQ(first.constants(), "{}");
  EXPECT_EQ(second.step(), 9);
  EXPECT_EQ(second.number(), 2);
  EXPECT_EQ(second.attempt(), 2);
  EXPECT_EQ(second.constants(), "");
  EXPECT_DOUBLE_EQ(second.seconds(), 100 + first.step_seconds() + second.step_seconds());
  EXPECT_EQ(reporter->step(), 9);
}

TEST_F(Reporting, WaitsOnlyAtAThresholdWhichTheAnswerReplacesAndLendsNothing) {
  StartTrial("directive { thresholds { name: 'training_iteration' value: 2 } }");
  AnswerWith("directive { thresholds { name: 'x' value: 5 wants_checkpoint: true } }");
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(Report());
  EXPECT_TRUE(worker.Next().has_report());
  EXPECT_TRUE(worker.Next().request().report().report().waits());
  EXPECT_TRUE(worker.Next().has_report());
  EXPECT_THAT(worker.Rest(), IsEmpty());

  auto low = Proto<v1::Report>("metrics { name: 'x' value: 4 }");
  auto high = Proto<v1::Report>("metrics { name: 'x' value: 5 }");
  EXPECT_FALSE(reporter->WantsCheckpoint(low));
  EXPECT_TRUE(reporter->WantsCheckpoint(high));
}

TEST_F(Reporting, AfterAStopReportsAreDroppedButACheckpointIsSaved) {
  const Scratch scratch;
  StartTrial("directive { every_report_waits: true }");
  AnswerWith("directive { stop: true }");
  EXPECT_TRUE(Report());
  EXPECT_TRUE(Report());
  EXPECT_TRUE(reporter->Save(scratch.path()).ok());
  EXPECT_EQ(worker.Next().request().report().report().step(), 1);
  const internal::Request::Report saved = worker.Next().request().report();
  EXPECT_TRUE(saved.report().only_checkpoint());
  EXPECT_EQ(saved.report().step(), 1);
  EXPECT_EQ(saved.checkpoint(), fs::canonical(scratch.path()));
}

TEST_F(Reporting, TheFirstReportAfterACancelIsTheLast) {
  std::promise<void> cancelled;
  client->OnCancel([&](ObjectId) { cancelled.set_value(); });
  StartTrial("");
  EXPECT_FALSE(reporter->is_stopping());
  worker.Send("cancels { object { serial: 1 } }");
  cancelled.get_future().wait();
  EXPECT_TRUE(reporter->is_stopping());
  EXPECT_TRUE(Report());
  EXPECT_TRUE(Report());
  EXPECT_EQ(worker.Rest().size(), 1);
}

TEST_F(Reporting, ATrialThatSaysItIsDoneOrHasFinishedReportsNoMore) {
  StartTrial("");
  EXPECT_TRUE(Report("done: true"));
  EXPECT_TRUE(Report());
  client->Finish(Id(1), {Payload()});
  StartTrial("");
  client->Finish(Id(1), {Payload()});
  EXPECT_TRUE(Report());
  EXPECT_THAT(worker.Rest(), testing::ElementsAre(HasSubstr("done: true"), HasSubstr("finish"),
                                                  HasSubstr("finish")));
}

TEST_F(Reporting, ARefusedReportUsesUpNoStep) {
  const Scratch scratch;
  StartTrial("");
  reporter->SetConstants("{}");
  AnswerWith("failure { kind: INVALID message: 'it has a socket' }");
  v1::Report huge;
  huge.mutable_json()->resize(kLargestReport, 'x');
  EXPECT_THAT(reporter->Send(huge, "").status().message(), HasSubstr("limit of 16 MiB"));
  EXPECT_THAT(reporter->Send({}, scratch.path() / "missing").status().message(),
              HasSubstr("no such folder"));
  EXPECT_EQ(reporter->Send({}, scratch.path()).status().message(), "it has a socket");
  EXPECT_TRUE(worker.Next().has_request());

  EXPECT_FALSE(Report());
  EXPECT_THAT(worker.NextText(), testing::AllOf(HasSubstr("step: 1 "), HasSubstr("constants")));
}

TEST_F(Reporting, ThreadsReportInOrderAndAskForRoomNowAndThen) {
  StartTrial("");
  AnswerWith("");
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([this] {
      for (int i = 0; i < 256; ++i) EXPECT_FALSE(Report());
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int number = 1; number <= 1024; ++number) {
    const FromProcess message = worker.Next();
    const bool asks = number % 256 == 0;
    ASSERT_EQ((asks ? message.request().report().report() : message.report()).number(), number);
  }

  v1::Report large;
  large.mutable_json()->resize(1 << 20, 'x');
  EXPECT_FALSE(reporter->Send(large, "").value());
  EXPECT_TRUE(worker.Next().has_request());
}

TEST_F(Reporting, AnExperimentsRefusalIsAnErrorAndEachSubmissionHasItsOwnKey) {
  AnswerWith("experiment { code: 3 error: 'bad space' }");
  const auto submit = Proto<internal::ExperimentCall>("submit {}");
  EXPECT_EQ(client->CallExperiments(submit, {}).status(), absl::InvalidArgumentError("bad space"));
  AnswerWith("experiment { status { name: 'a' } }");
  EXPECT_EQ(client->CallExperiments(submit, {}).value().status().name(), "a");
  const std::string key = worker.Next().request().experiment().submit().idempotency_key();
  EXPECT_NE(key, "");
  EXPECT_NE(worker.Next().request().experiment().submit().idempotency_key(), key);
}

TEST_F(Reporting, AProcessThatFollowsAnExperimentLendsItsCpus) {
  StartTrial("");
  AnswerWith("experiment { follow {} }");
  EXPECT_TRUE(client->CallExperiments(Proto<internal::ExperimentCall>("follow {}"), {}).ok());
  EXPECT_THAT(worker.Rest(),
              testing::ElementsAre(HasSubstr("follow"),
                                   "block { wait: 1 has_timeout: true slots: 1 }", "unblock: 1"));
}

TEST(RealJson, IsWhatPythonWrites) {
  EXPECT_EQ(RealJson(1), "1.0");
  EXPECT_EQ(RealJson(1e-5), "1e-05");
  EXPECT_EQ(RealJson(NAN), "NaN");
  EXPECT_EQ(RealJson(-INFINITY), "-Infinity");
}

}  // namespace
}  // namespace covey::client
