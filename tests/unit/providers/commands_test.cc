#include "head/providers/commands.h"

#include <unistd.h>

#include <memory>
#include <string>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/text.h"
#include "tests/support/scratch.h"
#include "tests/unit/providers/plans.h"

namespace covey::head {
namespace {

class Commands : public testing::Test {
 protected:
  // Its commands run in the scratch folder, which is also their COVEY_HOME.
  std::unique_ptr<Provider> With(const std::string& command, const std::string& keys = "") {
    const std::string line = JsonQuote(absl::StrCat("cd ", ShellQuote(scratch_.path().native()),
                                                    "; export COVEY_HOME=$PWD; ", command));
    return OpenCommands(PlanOf(absl::StrCat(
        "provider: commands\nstart: ", line, "\nstop: ", line,
        "\nnodes: {lab: {resources: {cpu: 1, fpga: 0.5}, hosts: [one, '$(touch x) \"; y']}}\n",
        keys)));
  }

  std::string Written() const { return Contents(scratch_.path() / "out"); }

  const Scratch scratch_;
  const LaunchKey launch_ = {.name = "covey-1", .type = "lab"};
  const Invitation invitation_ = {.address = "main:1", .join_string = "it's secret"};
};

TEST_F(Commands, ValuesStayText) {
  const auto provider = With("printf '[%s]' {host} \"{name}-{index}\" '{type}' {head} > out");
  const auto handle = provider->Start({.name = "covey-2", .type = "lab", .index = 1}, invitation_);
  EXPECT_EQ(handle.value_or(""), "$(touch x) \"; y");
  EXPECT_EQ(Written(), "[$(touch x) \"; y][covey-2-1][lab][main:1]");
  EXPECT_FALSE(fs::exists(scratch_.path() / "x"));
}

TEST_F(Commands, ANodeIsStoppedOnTheHostThatItWasStartedOn) {
  const auto provider = With("echo {host} $COVEY_TOKEN > out");
  EXPECT_TRUE(provider->Stop({.name = "n", .type = "lab", .handle = "old"}, invitation_).ok());
  EXPECT_EQ(Written(), "old\n");
  EXPECT_TRUE(provider->Stop(launch_, invitation_).ok());
  EXPECT_EQ(Written(), "one\n");
  EXPECT_THAT(std::string(provider->Stop({.name = "n", .type = "gone"}, invitation_).message()),
              testing::HasSubstr("put that type back"));
}

TEST_F(Commands, TheScriptRunsTheSetUpAndThenTheWorker) {
  scratch_.Write("worker", "#!/bin/sh\necho \"$A $COVEY_TOKEN $*\" > out; echo joined as n1", 0755);
  // The set-up cannot eat the rest of the script.
  const auto provider = With("sh", "setup: [cat, export A=a]\nworker: ./worker\ntime_limit: 1m");
  EXPECT_TRUE(provider->Start(launch_, invitation_).ok());
  EXPECT_EQ(Written(),
            "a it's secret --head main:1 --launch covey-1 --head-timeout 900000ms "
            "--time-limit 60000ms --resource fpga=0.5\n");
  EXPECT_TRUE(provider->Stop(launch_, invitation_).ok());
  EXPECT_TRUE(fs::is_empty(scratch_.path() / "launches"));
  EXPECT_TRUE(provider->Stop(launch_, invitation_).ok());
}

TEST_F(Commands, TheScriptLeavesAloneAProcessThatHasTakenTheWorkersId) {
  scratch_.Write("launches/covey-1.pid", absl::StrCat(getpid()));
  EXPECT_TRUE(With("sh")->Stop(launch_, invitation_).ok());
}

TEST_F(Commands, AFailureHasTheLastWords) {
  const auto error = [&](const std::string& command, const std::string& keys) {
    return std::string(With(command, keys)->Start(launch_, invitation_).status().message());
  };
  EXPECT_EQ(error("echo fine; echo no quota >&2; exit 3", ""),
            "the start command for one exited with status 3: no quota");
  EXPECT_EQ(error("sh", "worker: sh -c 'echo bad option'"),
            "the start command for one exited with status 1: bad option");
  EXPECT_EQ(error("sh", "setup: [echo no module >&2, 'false']"),
            "the start command for one exited with status 1: no module");
  EXPECT_EQ(error("kill -s KILL $$", ""), "the start command for one was killed by SIGKILL");
  EXPECT_EQ(error("exec sleep 1000", "launch_timeout: 50ms"),
            "the start command for one had not ended after 50 ms");
  EXPECT_THAT(error("exec yes", ""), testing::HasSubstr("printed more than 16 MiB"));
}

TEST_F(Commands, NothingRunsOnceItIsAbandoned) {
  const auto provider = With("touch out");
  provider->Abandon();
  EXPECT_TRUE(absl::IsCancelled(provider->Start(launch_, invitation_).status()));
  EXPECT_FALSE(fs::exists(scratch_.path() / "out"));
}

}  // namespace
}  // namespace covey::head
