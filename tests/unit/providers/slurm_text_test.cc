#include "head/providers/slurm_text.h"

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/time_limit.h"
#include "tests/unit/providers/plans.h"

namespace covey::head {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::StartsWith;

std::vector<std::string> SbatchFor(const std::string& keys) {
  const AutoscalerPlan plan = PlanOf(
      "provider: slurm\nnodes: {a: {resources: {cpu: 3.5, gpu: 2, memory: 1GB}, max: 1}}\n" + keys);
  return SbatchCommand(plan.recipes.at("a"), "covey-1", "/out");
}

TEST(Sbatch, AsksForAtLeastWhatTheTypeHas) {
  EXPECT_THAT(
      SbatchFor("partition: p\naccount: my lab\ntime_limit: 61m30s"),
      IsSupersetOf({"--job-name=covey-1", "--cpus-per-task=4", "--gres=gpu:2", "--mem=954",
                    "--partition=p", "--account=my lab", "--time=62", "--signal=B:USR1@60"}));
}

TEST(Sbatch, LeavesToTheUserWhatTheUserAsksFor) {
  const auto args = SbatchFor("sbatch_options: [--gpus-per-node=a100:2, --mem-per-cpu=1G]");
  EXPECT_THAT(args, Not(Contains(StartsWith("--gres"))));
  EXPECT_THAT(args, Not(Contains(StartsWith("--mem="))));
  EXPECT_THAT(args, Not(Contains(StartsWith("--time"))));
  EXPECT_THAT(args, IsSupersetOf({"--cpus-per-task=4", "--mem-per-cpu=1G"}));
  EXPECT_THAT(SbatchFor("sbatch_options: [--mem-bind=local]"), Contains("--mem=954"));
}

TEST(Sbatch, TheJobsIdIsOnTheLastLine) {
  EXPECT_EQ(ParseJobId("812\n").value_or(""), "812");
  EXPECT_EQ(ParseJobId("Welcome!\n812;west\n").value_or(""), "812");
  EXPECT_EQ(ParseJobId("over quota\n").status().message(),
            "sbatch gave no job id, but \"over quota\"");
}

TEST(Squeue, SaysWhatHasBecomeOfEachJob) {
  const Survey jobs = ParseQueue(R"(CLUSTER: west
1|PENDING|0|Priority|a
2|RUNNING|0|None|b|c
3|FAILED|32512|NonZeroExitCode|d
4|PENDING|0|PartitionTimeLimit|e
5|CONFIGURING|0|None|f
6|NODE_FAIL|0|NodeDown|g
)")
                          .value();
  const auto seen = [&](const char* name) {
    return std::pair(jobs.at(name).state, jobs.at(name).reason);
  };
  using enum Sighting::State;
  using testing::Pair;
  EXPECT_THAT(seen("a"), Pair(kWaiting, "Slurm job 1 is pending (Priority)"));
  EXPECT_THAT(seen("b|c"), Pair(kRunning, "Slurm job 2 is running"));
  EXPECT_THAT(seen("d"),
              Pair(kGone, "Slurm job 3 exited with status 127 (a program was not found)"));
  EXPECT_THAT(seen("e"), Pair(kGone, "Slurm job 4 can never start (PartitionTimeLimit)"));
  EXPECT_THAT(seen("f"), Pair(kWaiting, "Slurm job 5 is configuring"));
  EXPECT_THAT(seen("g"), Pair(kGone, "Slurm job 6 ended with NODE_FAIL"));
  EXPECT_EQ(jobs.at("a").handle, "1");
}

TEST(Squeue, AnAnswerThatIsNotUnderstoodIsNoEmptyQueue) {
  EXPECT_TRUE(ParseQueue("\n").value().empty());
  EXPECT_TRUE(ParseQueue("CLUSTER: west\n").value().empty());
  EXPECT_FALSE(ParseQueue("JOBID PARTITION NAME\n").ok());
}

TEST(SlurmTime, IsReadAsSlurmPrintsIt) {
  using std::chrono::seconds;
  EXPECT_EQ(ParseSlurmTime("9:58"), seconds(598));
  EXPECT_EQ(ParseSlurmTime("1:00:01"), seconds(3601));
  EXPECT_EQ(ParseSlurmTime("2-00:00:01"), seconds(172'801));
  for (const char* text : {"", "UNLIMITED", "INVALID", "30", "1-2", "1:2-3", "1:2:3:4", "-1:00"}) {
    EXPECT_EQ(ParseSlurmTime(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace covey::head
