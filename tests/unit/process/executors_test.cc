#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/archive.h"
#include "tests/unit/process/test_host.h"
#include "worker/process/executor_pool.h"
#include "worker/process/launcher.h"

namespace covey::worker {
namespace {

using internal::Exit;
using testing::Each;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;
using testing::Truly;

// Leaves a child, a double-forked grandchild and a daemon in a new session, and prints their pids.
constexpr const char* kFamily =
    "sleep 100 & echo pid=$!; (sleep 100 & echo pid=$!); "
    "echo pid=$(setsid sh -c 'sleep 100 >/dev/null 2>&1 & echo $!')";

class Forks : public testing::Test, public TestHost {
 protected:
  // A process that has printed four pids, of which its own is the first.
  Process& StartFamily() {
    Process& process = Start();
    Ask(process, "pid");
    Ask(process, kFamily);
    EXPECT_THAT(process.Pids(), SizeIs(4));
    return process;
  }

  std::string StartError(const internal::Environment& environment) {
    const Exit& exit = AwaitExit(Start(environment));
    EXPECT_EQ(exit.cause(), Exit::NOT_STARTED);
    return exit.error();
  }

  // Of a folder with one file, "data".
  std::string Archive(const std::string& contents) const {
    const fs::path folder = worker.scratch.Write("packed/data", contents).parent_path();
    const fs::path archive = worker.scratch.path() / "archive";
    const Fd file = OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC).value();
    EXPECT_TRUE(PackArchive(folder, {"data"}, file.get()).ok());
    return Contents(archive);
  }
};

TEST_F(Forks, HaveTheirOwnTwoStreamsAndAnExitStatus) {
  Process& process = Start();
  EXPECT_EQ(Ask(process, "echo one; echo two >&2; cat"), "one\n");
  EXPECT_EQ(process.err, "two\n");
  Tell(process, "exit");
  EXPECT_EQ(AwaitExit(process).cause(), Exit::FINISHED);
  EXPECT_EQ(process.exit->status(), 7);
}

TEST_F(Forks, LoseNothingThatTheyPrintJustBeforeACrash) {
  Process& process = Start();
  Tell(process, "abort");
  EXPECT_EQ(AwaitExit(process).signal(), SIGABRT);
  EXPECT_EQ(process.out, "last words");
}

TEST_F(Forks, KeepWhatLibrariesSetUpAndNothingOfTheTemplatesOwn) {
  Ask(Start(), "true");
  Process& process = Start();
  // The standard three, the library's and the session.
  EXPECT_EQ(Ask(process, "state"),
            "template=0 leader=1 handlers=1 blocked=0 kept=1 descriptors=5\n");
  EXPECT_EQ(Ask(process, "echo ${COVEY_TEMPLATE-unset}"), "unset\n");
}

TEST_F(Forks, ShareATemplateIfOnlyTheirDevicesDiffer) {
  Process& first = Start(With({"A=1", "CUDA_VISIBLE_DEVICES=0", "CUDA_VISIBLE_DEVICES=2,3"}));
  Process& second = Start(With({"CUDA_VISIBLE_DEVICES=", "A=1"}));
  EXPECT_EQ(Ask(first, "printenv CUDA_VISIBLE_DEVICES"), "2,3\n");
  EXPECT_EQ(Ask(second, "printenv CUDA_VISIBLE_DEVICES"), "\n");
  EXPECT_EQ(TemplateOf(first), TemplateOf(second));
  EXPECT_NE(TemplateOf(first), TemplateOf(Start(With({"A=2"}))));
  EXPECT_NE(TemplateOf(first), TemplateOf(Start(With({"A=1"}), JobId{2})));
}

TEST_F(Forks, GetTheWorkersVariablesButNeverItsToken) {
  setenv("COVEY_TOKEN", "secret", 1);
  setenv("FROM_WORKER", "kept", 1);
  TestHost host;
  unsetenv("COVEY_TOKEN");
  unsetenv("FROM_WORKER");
  Process& process = host.Start(With({"A=first", "A=second", "COVEY_TOKEN=secret"}));
  EXPECT_EQ(host.Ask(process, "echo $COVEY_TOKEN/$FROM_WORKER/$A"), "/kept/second\n");
}

TEST_F(Forks, StartInTheirDirectoryOrElseInAnEmptyOne) {
  internal::Environment environment = With();
  environment.mutable_program()->set_directory(worker.scratch.Write("here/a", "").parent_path());
  EXPECT_EQ(Ask(Start(environment), "ls -A"), "a\n");
  environment.mutable_program()->set_directory("/no/such/folder");
  EXPECT_THAT(Ask(Start(environment), "ls -A; pwd"), StartsWith(worker.runner->folder()));
}

TEST_F(Forks, AreGoneWithAllThatTheyStartedBeforeTheirExitIsReported) {
  Process& bystander = StartFamily();
  Process& leaves = StartFamily();
  Process& killed = StartFamily();
  Process& shot = StartFamily();
  Tell(leaves, "exit");
  executors.Kill(killed.id);
  kill(shot.Pids().at(0), SIGKILL);

  EXPECT_EQ(AwaitExit(leaves).status(), 7);
  EXPECT_EQ(AwaitExit(killed).cause(), Exit::STOPPED);
  EXPECT_EQ(AwaitExit(shot).cause(), Exit::FINISHED);
  EXPECT_EQ(shot.exit->signal(), SIGKILL);
  for (const Process* process : {&leaves, &killed, &shot})
    EXPECT_THAT(process->survivors, IsEmpty());
  EXPECT_THAT(bystander.Pids(), Each(Truly(Exists)));
}

TEST_F(Forks, AreReportedByATemplateThatHasOtherThreads) {
  for (int i = 0; i < 200; ++i) {
    const Process& process = Start(With({"WITH_THREAD=1"}));
    Tell(process, "exit");
    EXPECT_EQ(AwaitExit(process).status(), 7);
  }
}

TEST_F(Forks, LeaveTheHelpersOfTheirTemplateAlone) {
  const fs::path file = worker.scratch.path() / "helper";
  const Process& process = Start(With({"ON_IMPORT=sleep 100 & echo $! >" + file.native()}));
  Tell(process, "exit");
  AwaitExit(process);
  const pid_t helper = std::stoi(Contents(file));
  EXPECT_TRUE(Exists(helper));
  executors.EndJob(JobId{1});
  Await([&] { return !Exists(helper); });
}

TEST_F(Forks, CanBeKilledAtEveryStep) {
  for (int steps = 0; steps < 80; ++steps) {
    internal::Environment environment = With();
    if (steps % 2) Attach(environment, "files", Attachment::FOLDER, Archive("new each time"));
    const Process& process = Start(environment);
    for (int i = 0; i < steps / 2; ++i) Event().Wait(Clock::now() + std::chrono::microseconds(1));
    executors.Kill(process.id);
    EXPECT_FALSE(process.exit);
    EXPECT_EQ(AwaitExit(process).cause(), Exit::STOPPED);
    executors.Kill(process.id);
  }
  executors.EndJob(JobId{1});
  Await([&] { return fs::is_empty(worker.runner->folder()); });
}

TEST_F(Forks, CanBeKilledWhileTheirTemplateNeverGetsReady) {
  const fs::path file = worker.scratch.path() / "stuck";
  const Process& process = Start(With({"ON_IMPORT=echo $$ >" + file.native() + "; sleep 100"}));
  Await([&] { return Contents(file).ends_with('\n'); });
  executors.Kill(process.id);
  EXPECT_EQ(AwaitExit(process).cause(), Exit::STOPPED);
  executors.EndJob(JobId{1});
  Await([&] { return !Exists(std::stoi(Contents(file))); });
}

TEST_F(Forks, DieWithTheirTemplateAndTheNextHasANewOne) {
  Process& process = StartFamily();
  const pid_t old = TemplateOf(process);
  kill(old, SIGKILL);
  EXPECT_EQ(AwaitExit(process).signal(), SIGKILL);
  EXPECT_EQ(process.exit->error(),
            "it died with the template that it was forked from, which was ended by signal 9 "
            "(Killed)");
  EXPECT_THAT(process.survivors, IsEmpty());
  EXPECT_NE(TemplateOf(Start()), old);
}

TEST_F(Forks, DieWithTheLauncher) {
  const pid_t launcher = worker.Run(TestWorker::Shell("echo pid=$PPID")).Pids().at(0);
  const Process& process = StartFamily();
  kill(launcher, SIGKILL);
  EXPECT_EQ(AwaitExit(process).cause(), Exit::NODE_FAULT);
  EXPECT_THAT(process.survivors, IsEmpty());
  EXPECT_EQ(AwaitExit(Start()).cause(), Exit::NODE_FAULT);
}

TEST_F(Forks, AreGoneInSilenceOnceClosed) {
  Process& process = StartFamily();
  TemplateOf(process);
  const Process& waiting = Start(With({"ON_IMPORT=sleep 100"}));
  executors.Close();
  EXPECT_THAT(process.Pids(), Each(Not(Truly(Exists))));
  EXPECT_FALSE(process.exit);
  EXPECT_FALSE(waiting.exit);
}

TEST_F(Forks, AreToldWhyTheirTemplateFailedWhichIsTriedAgainOnlyLater) {
  const fs::path tries = worker.scratch.path() / "tries";
  const internal::Environment environment =
      With({absl::StrCat("ON_IMPORT=printf x >>", tries.native(), "; echo no numpy >&2; false")});
  const Process& other = Start(environment);
  EXPECT_THAT(StartError(environment),
              testing::AllOf(HasSubstr("exited with status 3 before it was ready to run calls"),
                             EndsWith("no numpy")));
  EXPECT_EQ(AwaitExit(other).cause(), Exit::NOT_STARTED);

  int failures = 0;
  for (; Contents(tries) == "x"; ++failures)
    EXPECT_THAT(StartError(environment), EndsWith("numpy"));
  EXPECT_GT(failures, 1);
}

TEST_F(Forks, UseTheFallbackOnlyIfThereIsNoSuchProgram) {
  internal::Environment environment = With();
  const std::string real = environment.program().args(0);
  environment.set_fallback_program("false");
  EXPECT_EQ(Ask(Start(environment), "echo ran"), "ran\n");

  environment.mutable_program()->set_args(0, "/no/python");
  environment.set_fallback_program(real);
  EXPECT_EQ(Ask(Start(environment), "cat /proc/$PPID/cmdline"), real + '\0');

  environment.set_fallback_program("pyhton3");
  EXPECT_EQ(StartError(environment), "there is no program \"pyhton3\" on the worker's PATH");
  environment.clear_fallback_program();
  EXPECT_EQ(StartError(environment), "there is no file /no/python on the worker");
  EXPECT_EQ(StartError({}), "the environment names no program");
}

TEST_F(Forks, HaveChildrenWhileAnyThatTheyStartedLives) {
  Process& process = Start();
  EXPECT_FALSE(executors.HasChildren(process.id));
  Ask(process, "zombie");
  EXPECT_FALSE(executors.HasChildren(process.id));
  for (const char* command : {"thread", "setsid sh -c 'sleep 100 & echo pid=$!'"}) {
    Ask(process, command);
    EXPECT_TRUE(executors.HasChildren(process.id)) << command;
    kill(process.Pids().back(), SIGKILL);
    Await([&] { return !executors.HasChildren(process.id); });
  }
}

TEST_F(Forks, HaveChildrenEvenIfTheLoopHasNotRunSinceTheirStart) {
  Ask(Start(), "true");
  const Process& process = Start();
  Tell(process, "sleep 100 &");
  ASSERT_EQ(ReadUpTo(process.session.get(), 1).value(), ".");
  EXPECT_TRUE(executors.HasChildren(process.id));
}

TEST_F(Forks, OutputWaitsUntilItIsWantedOrDrainedOrTheTreeIsGone) {
  wants_output = false;
  const Process& flood = Start();
  Tell(flood, "head -c 5000000 /dev/zero");
  Process& brief = Start();
  EXPECT_EQ(Ask(brief, "echo drained"), "drained\n");
  Tell(brief, "echo last\nexit");
  AwaitExit(brief);
  EXPECT_EQ(brief.out, "drained\nlast\n");
  EXPECT_EQ(flood.out, "");
  wants_output = true;
  executors.OutputWanted();
  Await([&] { return flood.out.size() == 5'000'000; });
}

TEST_F(Forks, AThousandRunAtOnce) {
  for (int i = 0; i < 1000; ++i) Tell(Start(), "pid");
  std::set<pid_t> pids;
  for (const auto& entry : processes) {
    Await([&] { return entry.second.out.ends_with('\n'); });
    pids.insert(entry.second.Pids().at(0));
  }
  EXPECT_THAT(pids, SizeIs(1000));
  for (const auto& entry : processes) executors.Kill(entry.first);
  for (const auto& entry : processes) EXPECT_EQ(AwaitExit(entry.second).signal(), SIGKILL);
}

TEST_F(Forks, ABurstWaitsForItsTemplateWithFewDescriptorsAndEndsIfThatDies) {
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  const pid_t frozen = TemplateOf(Start());
  kill(frozen, SIGSTOP);
  for (int i = 0; i < 1000; ++i) Start();
  const int64_t before = descriptors();
  const Process& last = Start();
  EXPECT_EQ(descriptors() - before, 2);  // The ends of its session.
  executors.Kill(last.id);
  EXPECT_EQ(AwaitExit(last).cause(), Exit::STOPPED);

  kill(frozen, SIGKILL);
  processes.erase(last.id);
  for (const auto& entry : processes)
    EXPECT_THAT(AwaitExit(entry.second).error(), HasSubstr("template"));
}

TEST_F(Forks, OnlyAFewIdleTemplatesAreKept) {
  std::vector<pid_t> templates;
  for (size_t i = 0; i <= kMostIdleTemplates; ++i) {
    Process& process = Start(With({absl::StrCat("TASK=", i)}));
    templates.push_back(TemplateOf(process));
    executors.Kill(process.id);
    AwaitExit(process);
  }
  Await([&] { return !Exists(templates[0]); });
  EXPECT_EQ(TemplateOf(Start(With({"TASK=1"}))), templates[1]);
}

TEST_F(Forks, TheirTemplateEndsOnceIdleForLongButNotBefore) {
  const WorkFolder folder = WorkFolder::Create(worker.scratch.path() / "other").value();
  const std::unique_ptr<Launcher> launcher = Launcher::Fork(folder).value();
  OutputPipes output;
  FiberGroup fibers;
  fibers.Spawn([&] { launcher->trees().Serve(); });
  fibers.Spawn([&] { output.Serve(); });
  {
    ExecutorPool pool(folder.path(), launcher->trees(), output, std::chrono::milliseconds(5));
    TestHost host(&pool);
    Process& busy = host.Start(With({"A=1"}));
    Process& brief = host.Start();
    const pid_t kept = host.TemplateOf(busy);
    const pid_t idle = host.TemplateOf(brief);
    pool.Kill(brief.id);
    Await([&] { return !Exists(idle); });
    EXPECT_EQ(host.TemplateOf(busy), kept);
    pool.Kill(busy.id);
    Await([&] { return fs::is_empty(folder.path()); });
  }
  output.Close();
  launcher->trees().HangUp();
  launcher->Reap();
}

TEST_F(Forks, FindTheirAttachmentsWhichAreFetchedOnceForAJob) {
  internal::Environment environment = With();
  environment.mutable_program()->set_args(0, "/only/on/the/drivers/host");
  Attach(environment, "module", Attachment::FOLDER, Archive("code "));
  Attach(environment, "project", Attachment::WORKING_DIRECTORY, Archive("input "));
  Attach(environment, "shipped", Attachment::EXECUTABLE, Contents("/proc/self/exe"));
  Process& first = Start(environment);
  environment.mutable_program()->add_env("ANOTHER=template");
  Process& second = Start(environment);
  for (Process* process : {&first, &second}) {
    EXPECT_EQ(Ask(*process, "cat $COVEY_FILES/module/data data /proc/$PPID/comm"),
              "code input shipped\n");
  }
  EXPECT_EQ(reads, 3);
}

TEST_F(Forks, AreToldOfABadAttachment) {
  const auto error = [&](const std::string& name, const std::string& bytes) {
    internal::Environment environment = With();
    Attach(environment, "good", Attachment::FOLDER, Archive(""));
    Attach(environment, name, Attachment::FOLDER, bytes);
    return StartError(environment);
  };
  for (const char* name : {"", "..", "a/b", "good"}) {
    EXPECT_THAT(error(name, Archive("")), HasSubstr("needs a plain file name of its own"));
  }
  EXPECT_THAT(error("junk", "no archive"), StartsWith("cannot get junk: "));
  before_read = [] { return absl::NotFoundError("the object is lost"); };
  EXPECT_EQ(error("other", ""), "cannot get good: the object is lost");
  Await([&] { return fs::is_empty(worker.runner->folder()); });
}

TEST_F(Forks, OutliveTheirJobAndThenItsTemplatesAndFilesGo) {
  internal::Environment environment = With();
  Attach(environment, "project", Attachment::WORKING_DIRECTORY, Archive("still here"));
  Process& detached = Start(environment);
  Process& finished = Start();
  const pid_t busy = TemplateOf(detached);
  const pid_t idle = TemplateOf(finished);
  executors.Kill(finished.id);
  AwaitExit(finished);

  executors.EndJob(JobId{1});
  Await([&] { return !Exists(idle); });
  EXPECT_EQ(Ask(detached, "cat data"), "still here");
  executors.Kill(detached.id);
  Await([&] { return !Exists(busy) && fs::is_empty(worker.runner->folder()); });
}

}  // namespace
}  // namespace covey::worker
