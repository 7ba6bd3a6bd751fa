#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tests/support/proto.h"
#include "tests/unit/worker_runtime/bench.h"

namespace covey::worker {
namespace {

using namespace std::chrono_literals;
using internal::Exit;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kWaitingReport =
    "request { number: 1 report { report { number: 4 waits: true } } }";

TEST(FunctionTrial, EndsOnlyOnceItsTreeIsGone) {
  Bench bench;
  const LeaseId lease = bench.StartTrial("brief { name: 'train_1' }", "from_checkpoint: true");
  Bench::Process& process = bench.ProcessOf(lease);
  EXPECT_EQ(process.got.assignment().trial().ShortDebugString(),
            R"(name: "train_1" directory: "/own" checkpoint: "/saved")");
  EXPECT_FALSE(process.got.assignment().may_be_reused());
  EXPECT_EQ(process.got.calls(0).name(), "train");

  bench.Say(lease, "report { number: 1 upload: 3 checkpoint: 'x' waits: true }");
  process.unread_output = "loss=3 covey-checkpoint=a";
  bench.Finish(lease);
  EXPECT_TRUE(process.killed);
  EXPECT_FALSE(bench.heard[lease].exit);

  bench.Exit(lease);
  const Bench::Heard& heard = bench.heard[lease];
  ASSERT_THAT(heard.reports, SizeIs(1));
  EXPECT_EQ(heard.reports[0].ShortDebugString(), "number: 1");
  EXPECT_EQ(heard.log, "loss=3 covey-checkpoint=a");
  EXPECT_EQ(heard.exit->ShortDebugString(), R"(last_output: "loss=3 covey-checkpoint=a")");
  EXPECT_TRUE(bench.runtime.IsEmpty());
}

TEST(FunctionTrial, OwnsWhatItStartsAndLendsItsCpu) {
  Bench bench;
  const LeaseId lease = bench.StartTrial();
  bench.Say(lease, "request { number: 1 control {} }");
  EXPECT_EQ(bench.told.back().ask().origin().owner(), Raw(lease));
  EXPECT_EQ(bench.told.back().ask().origin().depth(), 2);

  bench.Say(lease, "block { wait: 1 objects { node: 2 serial: 9 } needed: 1 slots: 1 }");
  bench.Pass(10ms);
  EXPECT_EQ(bench.told.back().ShortDebugString(), "lend { lease: 1 lent: true }");
}

TEST(FunctionTrial, FailureTravelsInItsExit) {
  Bench bench;
  const LeaseId lease = bench.StartTrial("reuse_key: 1");
  bench.Finish(lease, "data: 'pickled' failure { kind: RAISED message: 'boom' }");
  EXPECT_TRUE(bench.ProcessOf(lease).killed);
  bench.Exit(lease);
  internal::Value death;
  ASSERT_TRUE(death.ParseFromString(bench.heard[lease].exit->death()));
  EXPECT_EQ(death.ShortDebugString(),
            R"(data: "pickled" failure { kind: RAISED message: "boom" })");
}

TEST(FunctionTrial, ThatDiesKeepsItsReports) {
  Bench bench;
  const LeaseId crashes = bench.StartTrial();
  bench.Say(crashes, "report { number: 1 }");
  bench.Exit(crashes, "signal: 11");
  EXPECT_THAT(bench.heard[crashes].reports, SizeIs(1));
  EXPECT_EQ(bench.heard[crashes].exit->ShortDebugString(), "signal: 11");

  const LeaseId leaves = bench.StartTrial();
  bench.Exit(leaves, "status: 0");
  EXPECT_THAT(bench.heard[leaves].exit->error(), HasSubstr("before the trial had finished"));
}

TEST(FunctionTrial, ReusesAProcessWithTheSameKeyForAWhile) {
  Bench bench;
  const LeaseId first = bench.StartTrial("reuse_key: 1");
  EXPECT_TRUE(bench.ProcessOf(first).got.assignment().may_be_reused());
  bench.ProcessOf(first).unread_output = "one\n";
  bench.Finish(first);
  ASSERT_TRUE(bench.heard[first].exit);
  EXPECT_EQ(bench.heard[first].log, "one\n");

  EXPECT_NE(bench.process_of.at(bench.StartTrial("reuse_key: 2")), bench.process_of.at(first));
  const LeaseId second = bench.StartTrial("reuse_key: 1");
  EXPECT_EQ(bench.process_of.at(second), bench.process_of.at(first));
  bench.Finish(second);
  EXPECT_EQ(bench.heard[second].exit->ShortDebugString(), "");

  EXPECT_FALSE(bench.ProcessOf(second).got.quit());
  bench.Pass(6s);
  EXPECT_TRUE(bench.ProcessOf(second).got.quit());
}

TEST(FunctionTrial, KeepsNoProcessThatHasChildrenOrHadAGpu) {
  Bench bench;
  const LeaseId parent = bench.StartTrial("reuse_key: 1");
  bench.ProcessOf(parent).has_children = true;
  const LeaseId on_gpu = bench.StartTrial("reuse_key: 1", "", "gpus: 0");
  for (const LeaseId lease : {parent, on_gpu}) {
    bench.Finish(lease);
    EXPECT_TRUE(bench.ProcessOf(lease).killed);
    EXPECT_FALSE(bench.heard[lease].exit);
  }
}

TEST(FunctionTrial, TimeCountsFromItsCall) {
  Bench bench;
  bench.greets = false;
  const LeaseId lease = bench.StartTrial("", "timeout_ms: 2000");
  const Bench::Process& process = bench.ProcessOf(lease);
  bench.Pass(10s);
  bench.Hello(bench.process_of.at(lease));
  bench.Pass(1999ms);
  EXPECT_THAT(process.got.cancels(), IsEmpty());
  bench.Pass(1ms);
  EXPECT_THAT(process.got.cancels(), SizeIs(1));
  EXPECT_FALSE(process.killed);
  bench.Pass(5s);
  EXPECT_TRUE(process.killed);
  bench.Exit(lease);
  EXPECT_EQ(bench.heard[lease].exit->cause(), Exit::TIMED_OUT);
}

TEST(FunctionTrial, IsKilledAtOnceIfStoppedBeforeItHasBegun) {
  Bench bench;
  bench.greets = false;
  const LeaseId lease = bench.StartTrial();
  bench.Stop(lease);
  EXPECT_TRUE(bench.ProcessOf(lease).killed);
  bench.Exit(lease);
  EXPECT_EQ(bench.heard[lease].exit->cause(), Exit::STOPPED);
}

TEST(FunctionTrial, AStopAnswersItsReportAndCountsEvenIfItFinishesWell) {
  Bench bench;
  const LeaseId lease = bench.StartTrial("reuse_key: 1");
  bench.Say(lease, kWaitingReport);
  bench.Stop(lease);
  const Bench::Process& process = bench.ProcessOf(lease);
  ASSERT_THAT(process.got.replies(), SizeIs(1));
  EXPECT_EQ(process.got.replies(0).ShortDebugString(),
            "number: 1 directive { answers: 4 stop: true }");
  bench.Finish(lease);
  bench.Exit(lease);
  EXPECT_EQ(bench.heard[lease].exit->cause(), Exit::STOPPED);
}

TEST(FunctionTrial, WaitsForTheDirectiveToItsReport) {
  Bench bench;
  const LeaseId lease = bench.StartTrial();
  const Bench::Process& process = bench.ProcessOf(lease);
  bench.Say(lease, kWaitingReport);
  EXPECT_THAT(bench.heard[lease].reports, SizeIs(1));
  bench.Direct(lease, "answers: 3 stop: true");
  bench.Pass(1s);
  EXPECT_THAT(bench.heartbeat.waiting(), ElementsAre(Raw(lease)));
  EXPECT_THAT(process.got.replies(), IsEmpty());

  bench.Direct(lease, "answers: 4 required: 'loss'");
  bench.Direct(lease, "answers: 4 required: 'loss'");
  bench.Pass(1s);
  ASSERT_THAT(process.got.replies(), SizeIs(1));
  EXPECT_THAT(process.got.replies(0).directive().required(), ElementsAre("loss"));
  EXPECT_THAT(bench.heartbeat.waiting(), IsEmpty());
}

TEST(FunctionTrial, HasFiveMinutesAfterADirectiveToStopOrLessUnderATimeout) {
  Bench bench;
  const LeaseId limited = bench.StartTrial("", "timeout_ms: 2000");
  const LeaseId prompt = bench.StartTrial();
  const LeaseId stuck = bench.StartTrial();
  for (const LeaseId lease : {limited, prompt, stuck}) {
    bench.Say(lease, kWaitingReport);
    bench.Direct(lease, "answers: 4 stop: true");
  }
  bench.Pass(29s);
  EXPECT_FALSE(bench.ProcessOf(limited).killed);
  bench.Pass(1s);
  EXPECT_TRUE(bench.ProcessOf(limited).killed);

  bench.Pass(269s);
  bench.Finish(prompt);
  bench.Exit(prompt);
  EXPECT_EQ(bench.heard[prompt].exit->ShortDebugString(), "");

  EXPECT_FALSE(bench.ProcessOf(stuck).killed);
  bench.Pass(1s);
  EXPECT_TRUE(bench.ProcessOf(stuck).killed);
  bench.Exit(stuck);
  EXPECT_EQ(bench.heard[stuck].exit->cause(), Exit::FINISHED);
  EXPECT_THAT(bench.heard[stuck].exit->error(), HasSubstr("did not end in time"));
}

TEST(FunctionTrial, UsesNoTimeWaitingForAHeadThatIsAway) {
  Bench bench;
  const LeaseId lease = bench.StartTrial("", "timeout_ms: 3000");
  bench.Disconnect();
  bench.Say(lease, kWaitingReport);
  bench.Pass(1min);
  bench.Connect();
  bench.Direct(lease, "answers: 4");
  bench.Pass(2s);
  EXPECT_THAT(bench.ProcessOf(lease).got.cancels(), IsEmpty());
  bench.Pass(2s);
  EXPECT_THAT(bench.ProcessOf(lease).got.cancels(), SizeIs(1));
}

internal::FromProcess LargeReport(size_t bytes, uint64_t request) {
  internal::FromProcess message;
  if (request != 0) message.mutable_request()->set_number(request);
  (request != 0 ? message.mutable_request()->mutable_report()->mutable_report()
                : message.mutable_report())
      ->set_details(std::string(bytes, 'x'));
  return message;
}

TEST(FunctionTrial, IsHeldBackWhileTheHeadIsBehind) {
  Bench bench;
  const LeaseId lease = bench.StartTrial();
  bench.acknowledges = false;
  bench.Say(bench.process_of.at(lease), LargeReport(3 << 20, 1));
  bench.Say(bench.process_of.at(lease), LargeReport(3 << 20, 2));
  EXPECT_THAT(bench.ProcessOf(lease).got.replies(), SizeIs(1));
  bench.acknowledges = true;
  bench.Settle();
  EXPECT_THAT(bench.ProcessOf(lease).got.replies(), SizeIs(2));
  EXPECT_THAT(bench.heard[lease].reports, SizeIs(2));
}

TEST(FunctionTrial, AReportPastTheLimitIsRefused) {
  Bench bench;
  const LeaseId lease = bench.StartTrial();
  const Bench::Process& process = bench.ProcessOf(lease);
  bench.Say(bench.process_of.at(lease), LargeReport(17 << 20, 1));
  EXPECT_THAT(process.got.replies(0).failure().message(), HasSubstr("over the limit of 16 MiB"));
  EXPECT_FALSE(process.killed);

  bench.Say(bench.process_of.at(lease), LargeReport(17 << 20, 0));
  bench.Finish(lease);
  bench.Exit(lease);
  EXPECT_THAT(bench.heard[lease].reports, IsEmpty());
  EXPECT_THAT(bench.heard[lease].exit->error(), HasSubstr("a report of 17 MiB is over the limit"));
}

// A driver that has said hello, and the id of a value that it has put.
std::pair<ProcessId, std::string> DriverWithCode(Bench& bench) {
  const ProcessId driver = bench.runtime.processes().AddDriver();
  bench.Hello(driver);
  internal::FromHead::Answer answer;
  answer.set_number(bench.told.back().ask().number());
  bench.runtime.processes().OnAnswer(answer);
  bench.Settle();
  const std::string id =
      absl::StrCat("node: 1 serial: ", bench.processes.at(driver).got.welcome().first_serial());
  bench.Say(driver, Proto<internal::FromProcess>("put { id {" + id + "} value { data: 'f' } }"));
  return {driver, id};
}

TEST(ExperimentCalls, ShareTheProgramWithEveryHead) {
  Bench bench;
  const auto [driver, code] = DriverWithCode(bench);
  bench.Say(driver,
            Proto<internal::FromProcess>(
                "request { number: 5 experiment { program { call { code {" + code + "}}}}}"));
  ASSERT_THAT(bench.asked, SizeIs(1));
  const auto& [ticket, call] = *bench.asked.begin();
  EXPECT_EQ(call.program().origin().depth(), 1);
  EXPECT_EQ(call.program().origin().owner(), call.program().origin().job().id());
  EXPECT_EQ(bench.told.back().keep().value().data(), "f");

  bench.runtime.experiments().OnAnswer(ticket, Proto<internal::ExperimentAnswer>("error: 'no'"));
  bench.Settle();
  EXPECT_EQ(bench.processes.at(driver).got.replies(0).ShortDebugString(),
            R"(number: 5 experiment { error: "no" })");

  bench.Disconnect();
  bench.told.clear();
  bench.Connect();
  EXPECT_TRUE(std::ranges::any_of(
      bench.told, [](const internal::ToHead& item) { return item.keep().value().data() == "f"; }));
}

TEST(ExperimentCalls, AreCancelledWhenTheirProcessGoes) {
  Bench bench;
  const ProcessId driver = DriverWithCode(bench).first;
  for (const char* number : {"1", "2"}) {
    bench.Say(driver, Proto<internal::FromProcess>(absl::StrCat("request { number: ", number,
                                                                " experiment { follow {} }}")));
  }
  EXPECT_THAT(bench.asked, SizeIs(2));
  bench.runtime.processes().OnClosed(driver, absl::UnavailableError(""));
  bench.Settle();
  EXPECT_THAT(bench.asked, IsEmpty());
  EXPECT_TRUE(bench.runtime.IsEmpty());
}

}  // namespace
}  // namespace covey::worker
