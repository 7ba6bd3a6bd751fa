#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/protocol.h"
#include "tests/unit/worker_runtime/bench.h"

namespace covey::worker {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Each report that the head has, such as "loss=1 upload 2".
std::vector<std::string> Summaries(Bench& bench, LeaseId lease) {
  std::vector<std::string> summaries;
  for (const v1::Report& report : bench.heard[lease].reports) {
    std::string& text = summaries.emplace_back(report.only_checkpoint() ? "only" : "");
    for (const v1::Metric& metric : report.metrics()) {
      absl::StrAppend(&text, metric.name(), "=", metric.value());
    }
    if (report.upload() != 0) absl::StrAppend(&text, " upload ", report.upload());
    EXPECT_EQ(report.checkpoint(), "");
  }
  return summaries;
}

std::string SaveRequest(int number, const std::string& more = "") {
  return absl::StrCat("request { number: ", number, " report { checkpoint: '/tmp/c' report { ",
                      "number: ", number, " metrics { name: 'n' value: ", number, "} ", more,
                      "}}}");
}

TEST(Checkpoints, HoldBackLaterReportsAndTheExitInOrder) {
  Bench bench;
  const LeaseId lease = bench.StartCommand();
  bench.Print(lease, "a=1\na=2 covey-checkpoint=./one/\na=3\ncovey-checkpoint=two");
  bench.EndCommand(lease);
  EXPECT_THAT(bench.saved[lease], ElementsAre(FieldsAre(1, "one"), FieldsAre(2, "two")));
  bench.Uploaded(lease, 2);
  bench.Disconnect();
  bench.Pass(1min);
  bench.Connect();
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1"));
  EXPECT_FALSE(bench.heard[lease].exit);

  bench.Uploaded(lease, 1);
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1", "a=2 upload 1", "a=3", "only upload 2"));
  EXPECT_EQ(bench.heard[lease].exit.value().error(), "");
}

TEST(Checkpoints, APathNamedTwiceFailsTheAttemptAndDoesNotCount) {
  Bench bench;
  const LeaseId lease = bench.StartCommand();
  bench.Print(lease, "a=1 covey-checkpoint=last\na=2 covey-checkpoint=./last\n");
  EXPECT_TRUE(bench.terminated.contains(lease));
  bench.Uploaded(lease, 1);
  bench.EndCommand(lease, "cause: STOPPED signal: 15");
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1", "a=2"));
  EXPECT_EQ(bench.heard[lease].exit.value().cause(), internal::Exit::FINISHED);
  EXPECT_THAT(bench.heard[lease].exit->error(), HasSubstr("named the checkpoint \"last\" twice"));
  EXPECT_THAT(bench.heard[lease].log, HasSubstr("\n[covey] it named the checkpoint"));
}

TEST(Checkpoints, OneThatIsLostFailsACommandThatExitsWell) {
  Bench bench;
  const LeaseId unpacked = bench.StartCommand();
  bench.Print(unpacked, "covey-checkpoint=x\n");
  bench.Packed(unpacked, 1, absl::NotFoundError("no such file"));
  bench.EndCommand(unpacked);
  EXPECT_THAT(Summaries(bench, unpacked), IsEmpty());
  EXPECT_EQ(bench.heard[unpacked].exit.value().error(), "no such file");

  const LeaseId refused = bench.StartCommand();
  bench.Print(refused, "a=1 covey-checkpoint=x\n");
  bench.EndCommand(refused);
  bench.Uploaded(refused, 1, absl::InvalidArgumentError("damaged"));
  EXPECT_THAT(Summaries(bench, refused), ElementsAre("a=1"));
  EXPECT_EQ(bench.heard[refused].exit.value().error(),
            "the head did not take its checkpoint: damaged");

  const LeaseId unnamed = bench.StartCommand();
  bench.Print(unnamed, "covey-checkpoint=\n");
  bench.EndCommand(unnamed);
  EXPECT_THAT(bench.heard[unnamed].exit.value().error(), HasSubstr("with no path"));
}

TEST(Checkpoints, OneThatIsDeletedForALaterOneIsPassedOver) {
  Bench bench;
  const LeaseId lease = bench.StartCommand();
  bench.Print(lease, "a=1 covey-checkpoint=x\na=2 covey-checkpoint=y\n");
  bench.Packed(lease, 1, absl::NotFoundError("x is gone"));
  bench.Uploaded(lease, 2);
  bench.EndCommand(lease);
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1", "a=2 upload 2"));
  EXPECT_EQ(bench.heard[lease].exit.value().error(), "");
  EXPECT_THAT(bench.heard[lease].log, HasSubstr("[covey] x is gone"));
}

TEST(Checkpoints, CountInTheGracePeriodButDoNotHoldUpAForcedStop) {
  Bench bench;
  const LeaseId lease = bench.StartCommand();
  bench.Stop(lease);
  bench.Print(lease, "a=1 covey-checkpoint=x\na=2 covey-checkpoint=y\n");
  bench.EndCommand(lease, "cause: STOPPED");
  bench.Uploaded(lease, 1);
  bench.Pass(1min);
  EXPECT_FALSE(bench.heard[lease].exit);

  bench.Stop(lease, true);
  bench.Pass(2s);
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1 upload 1", "a=2"));
  EXPECT_EQ(bench.heard[lease].exit.value().cause(), internal::Exit::STOPPED);
  bench.Uploaded(lease, 2, absl::NotFoundError(""));
}

TEST(Checkpoints, TheFolderIsSavedAtAnExitWithStatus0) {
  Bench bench;
  const LeaseId failed = bench.StartCommand("checkpoint_at_exit: true");
  bench.EndCommand(failed, "status: 1");
  EXPECT_THAT(bench.saved[failed], IsEmpty());

  const LeaseId lease = bench.StartCommand("checkpoint_at_exit: true");
  bench.Print(lease, "a=1");
  bench.EndCommand(lease);
  EXPECT_THAT(bench.saved[lease], ElementsAre(FieldsAre(1, kCheckpointFolderMark)));
  bench.Uploaded(lease, 1);
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1", "only upload 1"));
}

TEST(Checkpoints, AFunctionGoesOnOncePackedButNotFarAheadOfAHeadThatIsThere) {
  Bench bench;
  const LeaseId lease = bench.StartTrial();
  const auto& replies = bench.ProcessOf(lease).got.replies();
  bench.Say(lease, SaveRequest(1));
  EXPECT_THAT(replies, IsEmpty());
  bench.Packed(lease, 1);
  EXPECT_THAT(replies, SizeIs(1));
  for (const int number : {2, 3}) {
    bench.Say(lease, SaveRequest(number));
    bench.Packed(lease, number);
  }
  EXPECT_THAT(replies, SizeIs(2));
  bench.Uploaded(lease, 1);
  EXPECT_THAT(replies, SizeIs(3));

  bench.Say(lease, SaveRequest(4));
  bench.Packed(lease, 4);
  EXPECT_THAT(replies, SizeIs(3));
  bench.Disconnect();
  EXPECT_THAT(replies, SizeIs(4));
}

TEST(Checkpoints, AFunctionHearsWhyOneCannotBePackedAndGoesOn) {
  Bench bench;
  const LeaseId lease = bench.StartTrial();
  const auto& replies = bench.ProcessOf(lease).got.replies();
  bench.Say(lease, SaveRequest(1, "waits: true"));
  bench.Packed(lease, 1, absl::NotFoundError("no such folder"));
  ASSERT_THAT(replies, SizeIs(1));
  EXPECT_EQ(replies[0].failure().message(), "no such folder");

  bench.Say(lease, "request { number: 2 report { checkpoint: 'relative' } }");
  EXPECT_THAT(replies[1].failure().message(), HasSubstr("needs an absolute path"));

  bench.Say(lease, SaveRequest(3));
  bench.Packed(lease, 2);
  bench.Uploaded(lease, 2);
  bench.Finish(lease);
  bench.Exit(lease);
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("n=3 upload 2"));
  EXPECT_EQ(bench.heard[lease].exit.value().ShortDebugString(), "");
}

TEST(CommandReports, SayWhenTheyWerePrinted) {
  Bench bench;
  bench.Pass(10s);
  const LeaseId lease = bench.StartCommand();
  bench.Pass(1500ms);
  bench.Print(lease, "a=1\n");
  bench.Pass(1s);
  ASSERT_THAT(bench.heard[lease].reports, SizeIs(1));
  EXPECT_EQ(bench.heard[lease].reports[0].attempt_seconds(), 1.5);
  EXPECT_EQ(bench.heard[lease].reports[0].date(), 1011.5);
}

TEST(CommandReports, ComeOnlyFromTheMetricsFileIfThereIsOne) {
  Bench bench;
  const LeaseId lease = bench.StartCommand("metrics_file: 'm.log'");
  bench.core.OnMetrics(lease, "a=1\na=2", bench.now);
  bench.Print(lease, "a=9\na=9 covey-checkpoint=x\n");
  bench.EndCommand(lease);
  bench.Uploaded(lease, 1);
  EXPECT_THAT(Summaries(bench, lease), ElementsAre("a=1", "only upload 1", "a=2"));
  EXPECT_EQ(bench.heard[lease].log, "a=9\na=9 covey-checkpoint=x\n");
}

}  // namespace
}  // namespace covey::worker
