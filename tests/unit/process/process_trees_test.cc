#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/text.h"
#include "tests/unit/process/test_worker.h"

namespace covey::worker {
namespace {

using internal::Exit;
using testing::Each;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::Truly;
using Trial = TestWorker::Trial;

// Prints four pids: its own, a child's, a double-forked grandchild's and a daemon's in a new
// session. Like all that these tests start, they end by themselves in time.
constexpr const char* kFamilyLine = R"sh(
    echo pid=$$
    sleep 100 & echo pid=$!
    (sleep 100 & echo pid=$!)
    echo pid=$(setsid sh -c 'sleep 100 >/dev/null 2>&1 & echo $!')
    echo ready
)sh";

internal::Launch Family(const std::string& then) { return TestWorker::Shell(kFamilyLine + then); }

class Trees : public testing::Test, public TestWorker {
 protected:
  // A shell line that waits for Open.
  std::string Gate() const {
    return absl::StrCat("for i in $(seq 5000); do [ -e ", (scratch.path() / "gate").native(),
                        " ] && break; sleep 0.01; done");
  }
  void Open() const { scratch.Write("gate", ""); }

  std::string StartError(const internal::Launch& launch) {
    const Exit& exit = *Run(launch).exit;
    EXPECT_EQ(exit.cause(), Exit::NOT_STARTED);
    return exit.error();
  }

  using TestWorker::Run;
};

TEST_F(Trees, ReportOutputInOrderAndTheExitStatus) {
  const Trial& trial = Run(Shell("echo one; echo two >&2; cat; printf three; exit 127"));
  EXPECT_TRUE(trial.started);
  EXPECT_EQ(trial.output, "one\ntwo\nthree");
  EXPECT_EQ(trial.exit->cause(), Exit::FINISHED);
  EXPECT_EQ(trial.exit->status(), 127);
}

TEST_F(Trees, AreGoneBeforeTheirExitIsReported) {
  const Trial& trial = Run(Family("exit 0"));
  EXPECT_THAT(trial.Pids(), SizeIs(4));
  EXPECT_THAT(trial.survivors, IsEmpty());
}

TEST_F(Trees, AreGoneWhenTheFirstProcessIsKilledFromOutside) {
  const LeaseId lease = Start(Family("wait"));
  kill(AwaitOutput(lease, "ready").Pids().at(0), SIGKILL);
  const Trial& trial = AwaitExit(lease);
  EXPECT_EQ(trial.exit->cause(), Exit::FINISHED);
  EXPECT_EQ(trial.exit->signal(), SIGKILL);
  EXPECT_THAT(trial.survivors, IsEmpty());
}

TEST_F(Trees, AreGoneEvenIfTheyDropTheirMark) {
  const Trial& trial = Run(Command({"bash", "-c", absl::StrCat("ulimit -S -x hard", kFamilyLine)}));
  EXPECT_THAT(trial.Pids(), SizeIs(4));
  EXPECT_THAT(trial.survivors, IsEmpty());
}

TEST_F(Trees, LeaveEachOtherAlone) {
  const Trial& other = AwaitOutput(Start(Family("wait")), "ready");
  EXPECT_THAT(Run(Family("exit 0")).survivors, IsEmpty());
  EXPECT_THAT(other.Pids(), Each(Truly(Exists)));
}

TEST_F(Trees, DieEvenIfTheyKeepMovingToNewProcesses) {
  scratch.Write("project/hop",
                "[ $1 = 20 ] && echo ready; [ $1 = 50000 ] && echo escaped && exit\n"
                "setsid sh hop $(($1 + 1)) &");
  const LeaseId lease = Start(Shell("sh hop 0; sh hop 0; exec sleep 100"));
  AwaitOutput(lease, "ready");
  runner->Kill(lease);
  EXPECT_THAT(AwaitExit(lease).output, Not(HasSubstr("escaped")));
}

TEST_F(Trees, TerminateReachesEveryProcessEvenAStoppedOne) {
  const LeaseId lease = Start(Family("wait"));
  kill(AwaitOutput(lease, "ready").Pids().at(3), SIGSTOP);
  runner->Terminate(lease);
  const Trial& trial = AwaitExit(lease);
  EXPECT_EQ(trial.exit->cause(), Exit::STOPPED);
  EXPECT_EQ(trial.exit->signal(), SIGTERM);
  EXPECT_THAT(trial.survivors, IsEmpty());
}

TEST_F(Trees, AChildOfADyingShellHasTimeToSaveWhileOthersComeAndGo) {
  // The saving is even left to a daemon that starts only after the signal.
  scratch.Write("project/save", "echo saving; " + Gate() + "; echo done > state");
  scratch.Write("project/train",
                "trap 'setsid sh save & exit' TERM; (echo ready; exec sleep 100) & wait");
  const LeaseId lease = Start(Shell("sh train; echo not reached"));
  AwaitOutput(lease, "ready");
  runner->Terminate(lease);
  const Trial& trial = AwaitOutput(lease, "saving");
  runner->Terminate(lease);

  EXPECT_THAT(Run(Family("exit 0")).survivors, IsEmpty());
  EXPECT_FALSE(trial.exit);
  Open();
  EXPECT_EQ(AwaitExit(lease).exit->cause(), Exit::STOPPED);
  EXPECT_THAT(trial.files, testing::ElementsAre(testing::Pair("state", "done\n")));
}

TEST_F(Trees, KillEndsTheGraceOfOrphansThatIgnoreSigterm) {
  const LeaseId lease = Start(Shell(
      R"(echo pid=$$; setsid sh -c 'trap "" TERM; echo pid=$$; echo ready; exec sleep 100' & wait)"));
  const std::vector<pid_t> pids = AwaitOutput(lease, "ready").Pids();
  runner->Terminate(lease);
  Await([&] { return !Exists(pids.at(0)); });
  EXPECT_EQ(Run(Shell("true")).exit->status(), 0);
  EXPECT_TRUE(Exists(pids.at(1)));
  runner->Kill(lease);
  EXPECT_THAT(AwaitExit(lease).survivors, IsEmpty());
}

TEST_F(Trees, AProgramThatHadEndedWasNotStopped) {
  const LeaseId lease = Start(Shell("echo pid=$$; " + Gate()));
  const pid_t pid = AwaitOutput(lease, "pid=").Pids().at(0);
  Open();
  while (Exists(pid)) usleep(1000);  // The loop does not run, so the runner has not heard.
  runner->Kill(lease);
  EXPECT_EQ(AwaitExit(lease).exit->cause(), Exit::FINISHED);
}

TEST_F(Trees, CanBeStoppedAtEveryStep) {
  for (int steps = 0; steps < 60; ++steps) {
    internal::Launch launch = Command({"sleep", "100"});
    launch.set_snapshot_id(absl::StrCat("new", steps));
    const LeaseId lease = Start(launch);
    for (int i = 0; i < steps / 2; ++i) Event().Wait(Clock::now() + std::chrono::microseconds(1));
    steps % 2 ? runner->Kill(lease) : runner->Terminate(lease);
    EXPECT_FALSE(trials[lease].exit);
    EXPECT_EQ(AwaitExit(lease).exit->cause(), Exit::STOPPED);
    runner->Kill(lease);
  }
  on_started = [&](LeaseId lease) { runner->Terminate(lease); };
  EXPECT_EQ(Run(Command({"sleep", "100"})).exit->cause(), Exit::STOPPED);
}

TEST_F(Trees, AThousandRunAtOnce) {
  internal::Launch launch = Shell("echo ready; exec sleep 100");
  launch.mutable_program()->add_env("FILLS_THE_SOCKET=" + std::string(20'000, 'x'));
  for (int i = 0; i < 1000; ++i) Start(launch);
  for (const auto& entry : trials) AwaitOutput(entry.first, "ready");
  for (const auto& entry : trials) runner->Kill(entry.first);
  for (const auto& entry : trials) EXPECT_EQ(AwaitExit(entry.first).exit->signal(), SIGKILL);
}

TEST_F(Trees, OutputWaitsUntilItIsWantedOrTheTreeIsGone) {
  wants_output = false;
  const LeaseId flood = Start(Shell("head -c 5000000 /dev/zero"));
  EXPECT_EQ(Run(Shell("echo short")).output, "short\n");
  EXPECT_EQ(trials[flood].output, "");
  wants_output = true;
  runner->OutputWanted();
  EXPECT_EQ(AwaitExit(flood).output.size(), 5'000'000);
}

TEST_F(Trees, StartCleanWhateverTheWorkerHasSet) {
  setenv("COVEY_TOKEN", "secret", 1);
  setenv("FROM_WORKER", "kept", 1);
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  TestWorker worker;
  std::signal(SIGPIPE, before);
  unsetenv("COVEY_TOKEN");
  unsetenv("FROM_WORKER");

  internal::Launch launch = Shell("echo $COVEY_TOKEN/$FROM_WORKER/$A; ls /proc/$$/fd; true");
  launch.mutable_program()->add_env("A=first");
  launch.mutable_program()->add_env("A=second");
  EXPECT_EQ(worker.Run(launch).output, "/kept/second\n0\n1\n2\n");
  EXPECT_EQ(worker.Run(Shell("kill -PIPE $$")).exit->signal(), SIGPIPE);
  EXPECT_EQ(worker.Run(Command({"grep", "SigBlk", "/proc/self/status"})).output,
            "SigBlk:\t0000000000000000\n");
}

TEST_F(Trees, FindProgramsAsAShellWould) {
  scratch.Write("project/sub/bin/tool", "echo no first line: $1", 0755);
  internal::Launch launch = Command({"tool", "a b"});
  launch.mutable_program()->set_directory("sub");
  launch.mutable_program()->add_env("PATH=/nowhere:bin");
  EXPECT_EQ(Run(launch).output, "no first line: a b\n");

  launch = Command({"printenv", "PWD"});
  launch.mutable_program()->set_directory("sub");
  EXPECT_THAT(Run(launch).output, EndsWith("/sub\n"));
}

TEST_F(Trees, SayWhyAProgramCannotStart) {
  scratch.Write("project/train.sh", "#!/bin/sh\n");
  scratch.Write("project/typo", "#! /usr/bin/pyhton3 -u\n", 0755);
  scratch.Write("project/windows", "#!/bin/sh\r\necho\r\n", 0755);
  EXPECT_EQ(StartError(Command({"pyhton3"})),
            "there is no program \"pyhton3\" on the worker's PATH");
  EXPECT_THAT(StartError(Command({"train.sh"})), EndsWith("write ./train.sh"));
  EXPECT_EQ(StartError(Command({"./train.sh"})),
            "./train.sh is not executable; run chmod +x ./train.sh");
  EXPECT_THAT(StartError(Command({"./typo"})), HasSubstr("interpreter \"/usr/bin/pyhton3\""));
  EXPECT_THAT(StartError(Command({"./windows"})), HasSubstr("Windows line endings"));
  EXPECT_THAT(StartError(Command({"./gone"})), HasSubstr("there is no file ./gone"));
  EXPECT_THAT(StartError(Command({"./"})), HasSubstr("is a folder"));
  EXPECT_THAT(StartError(Command({})), HasSubstr("empty"));
  EXPECT_THAT(StartError(Command({"echo", std::string(1, '\0')})), HasSubstr("NUL"));
  EXPECT_THAT(StartError(Command({"echo", std::string(8 << 20, 'x')})), HasSubstr("too long"));

  internal::Launch launch = Command({"true"});
  launch.mutable_program()->set_directory("nowhere");
  EXPECT_THAT(StartError(launch), HasSubstr("there is no directory nowhere"));
}

TEST_F(Trees, TheLauncherIgnoresOrdinarySignals) {
  const pid_t launcher = Run(Shell("echo pid=$PPID")).Pids().at(0);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) kill(launcher, signal);
  EXPECT_EQ(Run(Shell("cat /proc/$PPID/comm; readlink /proc/$PPID/fd/1")).output,
            "trial-launcher\n/dev/null\n");
}

TEST_F(Trees, DieWithTheLauncherAndTheWorkerIsTold) {
  const pid_t launcher = Run(Shell("echo pid=$PPID")).Pids().at(0);
  const LeaseId lease = Start(Family("wait"));
  const Trial& trial = AwaitOutput(lease, "ready");
  kill(launcher, SIGKILL);
  Await([&] { return !broken.ok(); });
  EXPECT_THAT(trial.Pids(), Each(Not(Truly(Exists))));
  EXPECT_EQ(AwaitExit(lease).exit->cause(), Exit::NODE_FAULT);
  EXPECT_EQ(Run(Shell("true")).exit->cause(), Exit::NODE_FAULT);
  runner.reset();
  EXPECT_TRUE(fs::is_empty(work_root));
}

TEST_F(Trees, DieWithTheRunnerInSilence) {
  const Trial& trial = AwaitOutput(Start(Family("wait")), "ready");
  runner.reset();
  EXPECT_THAT(trial.Pids(), Each(Not(Truly(Exists))));
  EXPECT_FALSE(trial.exit);
  EXPECT_TRUE(broken.ok());
  EXPECT_TRUE(fs::is_empty(work_root));
}

// A shell line that runs the current test in a second copy of this program.
std::string ThisTestAgain() {
  return absl::StrCat(ShellQuote(fs::read_symlink("/proc/self/exe").native()), " --gtest_filter=*.",
                      testing::UnitTest::GetInstance()->current_test_info()->name());
}

TEST_F(Trees, GetTheDescriptorLimitThatTheWorkerStartedWith) {
  if (std::getenv("STARTED_WITH_100")) {
    for (int i = 0; i < 100; ++i) Start(Shell("ulimit -n; exec sleep 100"));
    for (const auto& entry : trials) EXPECT_EQ(AwaitOutput(entry.first, "\n").output, "100\n");
    return;
  }
  const Trial& trial = Run(Shell("ulimit -S -n 100; STARTED_WITH_100=yes " + ThisTestAgain()));
  EXPECT_THAT(trial.output, HasSubstr("[  PASSED  ] 1 test"));
}

TEST_F(Trees, DieWithAWorkerThatIsKilled) {
  if (const char* root = std::getenv("VICTIM_WORK_ROOT")) {
    TestWorker victim(root);
    const Trial& trial = victim.AwaitOutput(victim.Start(Family("wait")), "ready");
    ASSERT_TRUE(WriteAll(STDOUT_FILENO, absl::StrCat("\npid=", getpid(), "\n", trial.output)).ok());
    Await([] { return false; });
  }
  const fs::path root = scratch.path() / "victim";
  internal::Launch launch = Shell(ThisTestAgain() + "; " + Gate());
  launch.mutable_program()->add_env("VICTIM_WORK_ROOT=" + root.native());
  launch.mutable_program()->add_env("TMPDIR=" + scratch.path().native());
  const std::vector<pid_t> pids = AwaitOutput(Start(launch), "ready").Pids();
  ASSERT_THAT(pids, SizeIs(5));
  ASSERT_FALSE(fs::is_empty(root));

  kill(pids[0], SIGKILL);
  Await([&] { return fs::is_empty(root); });
  EXPECT_THAT(std::vector(pids.begin() + 1, pids.end()), Each(Not(Truly(Exists))));
}

}  // namespace
}  // namespace covey::worker
