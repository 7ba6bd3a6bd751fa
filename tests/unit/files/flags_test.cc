#include "tests/unit/files/loading.h"

namespace covey::cli {
namespace {

RunFlags FlagsWithX(const std::string& x) {
  return {.parameters = {"x=" + x}, .command = {"echo", "{x}"}};
}

std::string FlagX(const std::string& x) {
  return FirstParameter(Accepted(LoadFlags(FlagsWithX(x))).experiment);
}

v1::Experiment Running(const std::vector<std::string>& command) {
  return Accepted(LoadFlags({.parameters = {"x=1"}, .command = command})).experiment;
}

TEST(Flags, ReadListsRangesAndConstants) {
  EXPECT_EQ(FlagX("0.1,1e-2, b"), R"(0.1 0.01<1e-2> "b")");
  EXPECT_EQ(FlagX("1..8"), "min: 1 max: 8 integer: true");
  EXPECT_EQ(FlagX("-4..-2:2"), "min: -4 max: -2 step: 2 integer: true");
  EXPECT_EQ(FlagX("0..1:0.1"), "max: 1 step: 0.1");
  EXPECT_EQ(FlagX("0.001..10.0"), "min: 0.001 max: 10");
  EXPECT_EQ(FlagX("1e-3..1e3:log"), "min: 0.001 max: 1000 log: true");
  EXPECT_EQ(FlagX("1..64:1:log"), "min: 1 max: 64 step: 1 log: true");
  EXPECT_EQ(FlagX("../data"), R"("../data")");
  EXPECT_EQ(FlagX("64\\,64,a=b"), R"("64,64" "a=b")");
  EXPECT_THAT(Accepted(LoadFlags(FlagsWithX("1..8"))).notices, IsEmpty());
  EXPECT_THAT(Accepted(LoadFlags(FlagsWithX("0..1"))).notices, ElementsAre(HasSubstr("0..1.0")));
}

TEST(Flags, FaultsNameTheFlag) {
  for (const std::string x : {"", "1,,2", "8..1", "1..8:0", "1..x", "0...8", "1..4,8", "[1,2]"}) {
    EXPECT_THAT(Refused(LoadFlags(FlagsWithX(x))), StartsWith("-p x=" + x + ": "));
  }
  EXPECT_THAT(Refused(LoadFlags(FlagsWithX("\xff"))), HasSubstr("not UTF-8"));
  RunFlags flags = FlagsWithX("1");
  flags.parameters.emplace_back("y");
  flags.options = {{"parallel", "0"}, {"retries", "x"}, {"resource", "gpus=1"}, {"env", "A"}};
  EXPECT_THAT(Refused(LoadFlags(flags)),
              AllOf(HasSubstr("-p y: write NAME=VALUES"), HasSubstr("--parallel 0: "),
                    HasSubstr("--retries x: this must be a whole number"),
                    HasSubstr("--resource gpus=1: unknown resource"),
                    HasSubstr("--env A: write NAME=VALUE")));
}

TEST(Flags, OneWordWithSpacesIsAShellLine) {
  EXPECT_EQ(Running({"echo {x} | wc"}).command().shell(), "echo {x} | wc");
  EXPECT_THAT(Running({"echo", "a {x}"}).command().args(), ElementsAre("echo", "a {x}"));
  EXPECT_THAT(Running({"./train"}).command().args(), ElementsAre("./train"));
}

TEST(Flags, TheNameComesFromTheScript) {
  EXPECT_EQ(Running({"python3", "-u", "src/train.py", "{x}"}).name(), "train");
  EXPECT_EQ(Running({"A=1 python3 -m models.fit {x}"}).name(), "fit");
  EXPECT_EQ(Running({"./bench", "--config", "a.py"}).name(), "bench");
  EXPECT_EQ(Running({"sh", "-c", "echo {x}"}).name(), "sh");
}

TEST(Flags, ReplaceWhatTheFileSays) {
  const LoadedExperiment loaded = Accepted(LoadFile("sweep.yaml", R"(
command: echo {x} {y}
env: {A: a, B: b}
parameters: {x: {min: 1, max: 9, step: 1}}
objective: {maximize: accuracy, goal: 0.9}
trials: endless
resources: {cpu: 2, gpu: 1}
include: old
)",
                                                    {.parameters = {"y=a", "x=7"},
                                                     .options = {{"minimize", "loss"},
                                                                 {"trials", "1"},
                                                                 {"resource", "CPU=4"},
                                                                 {"env", "A=x=y"},
                                                                 {"failure-limit", "2"},
                                                                 {"include", "new"},
                                                                 {"include", "newer"}}}));
  const v1::Experiment& experiment = loaded.experiment;
  EXPECT_EQ(FirstParameter(experiment), "7");
  EXPECT_EQ(experiment.parameters_size(), 2);
  EXPECT_EQ(experiment.objective().ShortDebugString(), "minimize: \"loss\"");
  EXPECT_EQ(experiment.trials(), 1);
  EXPECT_FALSE(experiment.endless());
  EXPECT_EQ(experiment.failure_limit(), 2);
  EXPECT_EQ(experiment.resources().at("CPU"), 4);
  EXPECT_EQ(experiment.resources().at("GPU"), 1);
  EXPECT_EQ(experiment.command().env().at("A"), "x=y");
  EXPECT_EQ(experiment.command().env().at("B"), "b");
  EXPECT_THAT(loaded.include, ElementsAre("new", "newer"));
}

}  // namespace
}  // namespace covey::cli
