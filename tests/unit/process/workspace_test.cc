#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/process/test_worker.h"
#include "worker/process/kept_files.h"
#include "worker/process/workspace_pool.h"

namespace covey::worker {
namespace {

using internal::Exit;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;
using testing::UnorderedElementsAre;
using Trial = TestWorker::Trial;

class Workspaces : public testing::Test, public TestWorker {
 protected:
  Workspaces() {
    scratch.Write("project/config", "original\n");
    scratch.Write("project/lib/deep/tool", "tool\n", 0755);
    fs::create_symlink("config", scratch.path() / "project/link");
  }

  // All that a trial can tell of its directory, its path included.
  std::string View() {
    return Run(Shell(
                   "pwd; find . -printf '%p %y %m %U %T@ %l\\n' | sort; cat config lib/deep/tool"))
        .output;
  }

  using TestWorker::Run;
};

absl::Status HeadIsAway() { return absl::UnavailableError("the head is away"); }

TEST_F(Workspaces, ArePrivateCopiesOfOneFetch) {
  const LeaseId writer = Start(Shell("echo mine > config; echo ready; exec sleep 100"));
  const LeaseId other = Start(Shell("echo ready; exec sleep 100"));
  AwaitOutput(writer, "ready");
  AwaitOutput(other, "ready");
  EXPECT_EQ(Run(Shell("cat link")).output, "original\n");
  EXPECT_EQ(fetches, 1);
}

TEST_F(Workspaces, AreEmptyWithoutASnapshot) {
  internal::Launch launch = Shell("ls -A; touch new");
  launch.clear_snapshot_id();
  EXPECT_EQ(Run(launch).output + Run(launch).output, "");
  EXPECT_EQ(fetches, 0);
}

TEST_F(Workspaces, AreReusedWithNoTraceOfTheLastTrial) {
  const fs::path outside = scratch.Write("outside/deep/tool", "safe").parent_path().parent_path();
  const std::string clean = View();
  for (const std::string& mischief : std::vector<std::string>{
           "echo ORIGINAL > config",
           "touch -r config .t; echo ORIGINAL > config; touch -r .t config; rm .t",
           "chmod 0 config lib/deep lib .",
           "rm -r config lib link",
           "mv lib moved; mkdir config.d; rm config; mkdir config; ln -sf moved link",
           "mkdir -p new/a lib/b; touch new/a/f lib/b/f; mkfifo pipe; chmod -R a-w .",
           "rm -r lib; ln -s " + outside.native() + " lib",
           "rm -r \"$PWD\"",
           "rm -r \"$PWD\"; mkdir \"$PWD\"",
           "rm -r \"$PWD\"; ln -s " + outside.native() + " \"$PWD\"",
           "p=$(printf 'folder/%.0s' $(seq 400)); mkdir -p a/$p b/$p; mv b a/$p",
       }) {
    EXPECT_EQ(Run(Shell(mischief)).exit->status(), 0) << mischief;
    EXPECT_EQ(View(), clean) << mischief;
  }
  EXPECT_EQ(Contents(outside / "deep/tool"), "safe");
}

TEST_F(Workspaces, SendTheHeadWhatATrialWroteAndNoMore) {
  internal::Launch launch = Shell(
      "mkdir -p out lib/__pycache__; printf 1 > out/model; printf 2 > lib/deep/tool; chmod 0 out/*;"
      "touch lib/__pycache__/a.pyc; mkfifo pipe; ln -s lib alias; rm config");
  EXPECT_THAT(Run(launch).files,
              UnorderedElementsAre(Pair("out/model", "1"), Pair("alias", "-> lib"),
                                   Pair("lib/deep/tool", "2")));
  Run(Shell("cat config; mkdir empty"));
  launch.set_keep_files(false);
  Run(launch);
  EXPECT_EQ(stores, 1);
}

TEST_F(Workspaces, SayWhenFilesAreNotKept) {
  const Trial& trial = Run(Shell("truncate -s 5G huge; printf 1 > small; echo text"));
  EXPECT_THAT(trial.files, ElementsAre(Pair("small", "1")));
  EXPECT_EQ(trial.output,
            "text\n[covey] not every file was kept, starting with \"huge\": a trial may keep at "
            "most 4 GiB\n");

  before_store = [] { return absl::ResourceExhaustedError("the disk is full"); };
  EXPECT_EQ(Run(Shell("touch a")).output,
            "[covey] the trial's files were not kept: the disk is full\n");
}

TEST_F(Workspaces, KeepShallowFilesWhenThereAreTooMany) {
  for (int i = 0; i < 9; ++i) scratch.Write(absl::StrCat("trial/cache/", i), "");
  scratch.Write("trial/result", "");
  const KeptFiles kept =
      ChooseKeptFiles(scratch.path() / "trial", {"/cache", "/result"}, {.bytes = 1, .entries = 4});
  EXPECT_THAT(kept.paths, testing::AllOf(testing::SizeIs(4), testing::Contains("result")));
  EXPECT_THAT(kept.warning, HasSubstr("at most 4 files"));
}

TEST_F(Workspaces, WaitForAHeadThatIsAway) {
  before_fetch = [&] { return fetches < 2 ? HeadIsAway() : absl::OkStatus(); };
  before_store = [&] { return stores < 2 ? HeadIsAway() : absl::OkStatus(); };
  EXPECT_THAT(Run(Shell("cp config copy")).files, ElementsAre(Pair("copy", "original\n")));
}

TEST_F(Workspaces, StopWaitingToStoreOnceKilled) {
  before_store = HeadIsAway;
  const LeaseId lease = Start(Shell("touch a"));
  Await([&] { return stores > 0; });
  runner->Kill(lease);
  EXPECT_EQ(AwaitExit(lease).exit->cause(), Exit::FINISHED);
  EXPECT_THAT(trials[lease].output, HasSubstr("not kept: the head is away"));
}

TEST_F(Workspaces, ALeaseLeavesAFetchThatHangsAndAnotherGetsIt) {
  Event answer;
  before_fetch = [&] {
    answer.Wait();
    return absl::OkStatus();
  };
  const LeaseId stopped = Start(Shell("true"));
  const LeaseId patient = Start(Shell("cat config"));
  Await([&] { return fetches > 0; });
  runner->Terminate(stopped);
  EXPECT_EQ(AwaitExit(stopped).exit->cause(), Exit::STOPPED);
  EXPECT_FALSE(trials[stopped].started);
  answer.Notify();
  EXPECT_EQ(AwaitExit(patient).output, "original\n");
}

TEST_F(Workspaces, AFailedFetchIsTheNodesFaultAndIsNotRemembered) {
  before_fetch = [&] { return fetches < 2 ? absl::DataLossError("bad disk") : absl::OkStatus(); };
  const Exit& exit = *Run(Shell("true")).exit;
  EXPECT_EQ(exit.cause(), Exit::NODE_FAULT);
  EXPECT_EQ(exit.error(), "cannot get the snapshot: bad disk");
  EXPECT_EQ(Run(Shell("cat config")).output, "original\n");
}

TEST_F(Workspaces, RecoverWhenTheWorkersFolderIsWiped) {
  Run(Shell("true"));
  fs::remove_all(work_root);
  Await([&] { return Run(Shell("cat config")).output == "original\n"; });
  EXPECT_EQ(fetches, 2);
}

TEST_F(Workspaces, LinkToWhatWasLeftOutOnTheSameHost) {
  scratch.Write("source/lib/data/rows", "rows\n");
  origin.set_host(HostName());
  origin.set_folder(scratch.path() / "source");
  for (const char* path : {"lib/data", "../up", "lib/data/through"}) origin.add_left_out(path);
  const Trial& trial = Run(Shell("cat lib/data/rows; rm lib/data"));
  EXPECT_EQ(trial.output, "rows\n");
  EXPECT_THAT(trial.exit->missing_paths(), UnorderedElementsAre("../up", "lib/data/through"));
  EXPECT_THAT(trial.files, IsEmpty());
  EXPECT_EQ(Run(Shell("ls lib/data/")).output, "rows\n");
}

TEST_F(Workspaces, NameWhatWasLeftOutOnAnotherHost) {
  origin.set_host("not-" + HostName());
  origin.set_folder(scratch.path());
  for (const char* path : {".git", "a", "b", "c", "d", "e", "f"}) origin.add_left_out(path);
  const Trial& trial = Run(Shell("ls -A"));
  EXPECT_EQ(trial.output, "config\nlib\nlink\n");
  EXPECT_THAT(trial.exit->missing_paths(), ElementsAre("a", "b", "c", "d", "e"));
}

TEST_F(Workspaces, AreDroppedOnceUnusedButNotBefore) {
  const fs::path folder = scratch.path() / "pool";
  WorkspacePool pool(folder, *this, std::chrono::milliseconds(1));
  Event wake;
  const bool stopped = false;
  WorkspacePool::Taken held = pool.Take("project", wake, stopped);
  WorkspacePool::Taken spare = pool.Take("project", wake, stopped);
  const fs::path spare_path = (*spare)->path();
  pool.Return("project", *std::move(spare), true);
  Await([&] { return !fs::exists(spare_path); });
  EXPECT_EQ(Contents((*held)->manifest().folder + "/config"), "original\n");
  pool.Return("project", *std::move(held), true);
  Await([&] { return fs::is_empty(folder); });
}

TEST_F(Workspaces, OfDeadWorkersAreRemovedAndOfLiveOnesLeft) {
  const std::string clean = View();
  scratch.Write("work/worker-00000000dead/trial-1/file", "");
  const fs::path lock = scratch.Write("work/worker-00000000dead.lock", "");
  const fs::path foreign = scratch.Write("work/notes/file", "");
  {
    const TestWorker later(work_root);
    Await([&] { return !fs::exists(lock); });
  }
  EXPECT_FALSE(fs::exists(work_root / "worker-00000000dead"));
  EXPECT_TRUE(fs::exists(foreign));
  EXPECT_EQ(View(), clean);
}

}  // namespace
}  // namespace covey::worker
