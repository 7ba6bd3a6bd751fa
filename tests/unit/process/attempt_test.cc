#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <thread>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "common/protocol.h"
#include "tests/unit/process/test_worker.h"
#include "worker/process/checkpoint_files.h"
#include "worker/process/followed_file.h"

namespace covey::worker {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

// For a command that says "ready", and goes on once the test has called Continue.
std::string Pause(const TestWorker& worker) {
  return absl::StrCat("; echo ready; until [ -e ", worker.scratch.path().native(),
                      "/go ]; do sleep 0.01; done; ");
}

void Continue(const TestWorker& worker) { worker.scratch.Write("go", ""); }

// Runs `line`, and saves `path` while the command is still there.
const TestWorker::Trial& SaveAfter(TestWorker& worker, const std::string& line,
                                   const std::string& path) {
  const LeaseId lease = worker.Start(TestWorker::Shell(line + "; echo ready; sleep 300"));
  worker.AwaitOutput(lease, "ready");
  worker.Save(lease, path);
  worker.runner->Kill(lease);
  const TestWorker::Trial& trial = worker.AwaitExit(lease);
  Await([&] { return !trial.packed.at(0).ok() || !trial.uploaded.empty(); });
  return trial;
}

TEST(SavedCheckpoints, AFolderOrAFileIsPackedAndIsNoKeptFile) {
  TestWorker worker;
  const auto& folder = SaveAfter(worker, "mkdir -p c/d; echo 1 >c/d/w; echo 2 >other", "c");
  EXPECT_THAT(folder.checkpoints.at(1), ElementsAre(Pair("d/w", "1\n")));
  EXPECT_THAT(folder.files, ElementsAre(Pair("other", "2\n")));

  const auto& file = SaveAfter(worker, "mkdir c; echo 1 >c/w.pt", "c/w.pt");
  EXPECT_THAT(file.checkpoints.at(1), ElementsAre(Pair("w.pt", "1\n")));
  EXPECT_THAT(file.files, IsEmpty());

  EXPECT_THAT(SaveAfter(worker, "mkdir c", "c").checkpoints.at(1), IsEmpty());
}

// Packs a folder, and does `meanwhile` once that has begun.
absl::Status PackDespite(absl::FunctionRef<void(const Scratch&)> meanwhile) {
  const Scratch scratch;
  for (const char* name : {"c/a", "c/b"}) scratch.Write(name, "1");
  // The packer waits for a reader of this pipe, and by then it has listed the folder.
  const fs::path archive = scratch.path() / "archive";
  mkfifo(archive.c_str(), 0600);
  scratch.Write("c/large", std::string(4 << 20, 'x'));
  std::thread program([&] {
    const Fd pipe = *OpenFile(archive, O_RDONLY);
    meanwhile(scratch);
    ReadUpTo(pipe.get(), 8 << 20).IgnoreError();
  });
  absl::Status status = PackCheckpoint(scratch.path() / "c", archive, Clock::now()).status();
  program.join();
  return status;
}

TEST(SavedCheckpoints, OneThatChangesWhileItIsPackedIsRefused) {
  EXPECT_TRUE(PackDespite([](const Scratch&) {}).ok());
  EXPECT_TRUE(
      absl::IsNotFound(PackDespite([](const Scratch& in) { fs::remove(in.path() / "c/a"); })));
  EXPECT_TRUE(absl::IsAborted(PackDespite([](const Scratch& in) { in.Write("c/new", "1"); })));
  EXPECT_TRUE(absl::IsAborted(PackDespite([](const Scratch& in) { in.Write("c/a", "longer"); })));
  EXPECT_TRUE(absl::IsAborted(PackDespite(
      [](const Scratch& in) { fs::rename(in.Write("other", "2"), in.path() / "c/a"); })));
}

TEST(SavedCheckpoints, OneWhoseDeletionWasHeldUpIsRefused) {
  const Scratch scratch;
  const fs::path folder = scratch.Write("c/left", "1").parent_path();
  // As if another file had been deleted since.
  fs::last_write_time(folder, fs::file_time_type::clock::now() + std::chrono::hours(1));
  const fs::path archive = scratch.path() / "archive";
  std::thread program([&] {
    for (std::error_code error; fs::file_size(archive, error) == 0 || error;) sched_yield();
    fs::remove_all(folder);
  });
  const Instant watch_until = Clock::now() + std::chrono::seconds(2);
  EXPECT_TRUE(absl::IsNotFound(PackCheckpoint(folder, archive, watch_until).status()));
  program.join();
}

TEST(SavedCheckpoints, TheCommandCanStillReadOne) {
  TestWorker worker;
  const LeaseId lease =
      worker.Start(TestWorker::Shell("echo weights >c" + Pause(worker) + "cat c"));
  const TestWorker::Trial& trial = worker.AwaitOutput(lease, "ready");
  worker.Save(lease, "c");
  Await([&] { return !trial.uploaded.empty(); });
  Continue(worker);
  EXPECT_EQ(worker.AwaitExit(lease).output, "ready\nweights\n");
}

TEST(SavedCheckpoints, WhatLiesOutsideTheWorkingDirectoryStays) {
  TestWorker worker;
  const fs::path own = worker.scratch.Write("mine/c/w", "1");
  const fs::path mine = worker.scratch.path() / "mine";
  for (const std::string& path : {(mine / "c").native(), std::string("link/c")}) {
    const auto& trial = SaveAfter(worker, "ln -s " + mine.native() + " link", path);
    EXPECT_THAT(trial.checkpoints.at(1), ElementsAre(Pair("w", "1")));
    EXPECT_EQ(Contents(own), "1");
  }
  EXPECT_THAT(SaveAfter(worker, "echo 1 >w", ".").files, ElementsAre(Pair("w", "1\n")));
}

TEST(SavedCheckpoints, LinksAreFollowedAsFarAsIsSafe) {
  TestWorker worker;
  const auto& trial = SaveAfter(worker,
                                "mkdir -p c/d out; echo 1 >c/d/w; echo 2 >out/w; cd c; "
                                "ln -s ../out/w file; ln -s d inner; ln -s ../out outer; "
                                "ln -s .. d/up; ln -s nowhere broken; mkfifo pipe",
                                "c");
  EXPECT_THAT(trial.checkpoints.at(1),
              ElementsAre(Pair("d/w", "1\n"), Pair("file", "2\n"), Pair("inner/w", "1\n")));
  EXPECT_THAT(trial.output, HasSubstr("[covey] not all of a checkpoint was saved, starting with"));
}

TEST(SavedCheckpoints, AMissingOneIsNamed) {
  TestWorker worker;
  EXPECT_EQ(SaveAfter(worker, "true", "c").packed.at(0).message(),
            "cannot save the checkpoint \"c\": there is no such file or folder");
}

TEST(SavedCheckpoints, AnUploadOutlastsItsTrialAndAnAbsentHead) {
  TestWorker worker;
  bool is_away = true;
  worker.before_store = [&] { return is_away ? absl::UnavailableError("") : absl::OkStatus(); };
  internal::Launch launch =
      TestWorker::Command({"sh", "-c", "echo 1 >$0/a; echo 2 >$COVEY_CHECKPOINT/b"});
  launch.mutable_program()->add_args(kCheckpointFolderMark);
  launch.set_checkpoint_at_exit(true);
  worker.on_tree_gone = [&](LeaseId lease) { worker.Save(lease, kCheckpointFolderMark); };
  const TestWorker::Trial& trial = worker.Run(launch);
  Await([&] { return worker.stores > 1; });
  is_away = false;
  Await([&] { return !trial.uploaded.empty(); });
  EXPECT_THAT(trial.checkpoints.at(1), ElementsAre(Pair("a", "1\n"), Pair("b", "2\n")));
}

TEST(FetchedCheckpoints, AreThereAtTheStartAndOnlyIfAskedFor) {
  TestWorker worker;
  worker.scratch.Write("checkpoint/w", "weights\n");
  internal::Launch launch = TestWorker::Shell("cat ${COVEY_CHECKPOINT:-/dev/null}/w 2>/dev/null");
  EXPECT_EQ(worker.Run(launch).output, "");

  launch.set_from_checkpoint(true);
  int tries = 0;
  worker.before_fetch = [&] {
    return ++tries == 1 ? absl::UnavailableError("") : absl::OkStatus();
  };
  EXPECT_EQ(worker.Run(launch).output, "weights\n");

  worker.before_fetch = [] { return absl::DataLossError("its folder is gone"); };
  const internal::Exit& exit = *worker.Run(launch).exit;
  EXPECT_EQ(exit.cause(), internal::Exit::NOT_STARTED);
  EXPECT_EQ(exit.error(), "cannot get the checkpoint to go on from: its folder is gone");
}

TEST(FetchedCheckpoints, AStopEndsTheWaitForAHead) {
  TestWorker worker;
  worker.before_fetch = [] { return absl::UnavailableError(""); };
  internal::Launch launch = TestWorker::Shell("true");
  launch.clear_snapshot_id();
  launch.set_from_checkpoint(true);
  const LeaseId lease = worker.Start(launch);
  Await([&] { return worker.fetches > 0; });
  worker.runner->Terminate(lease);
  EXPECT_EQ(worker.AwaitExit(lease).exit->cause(), internal::Exit::STOPPED);
}

TEST(FunctionFolders, AreEmptyAtTheStartAndKeptAtTheEnd) {
  TestWorker worker;
  internal::Launch launch;
  launch.set_hosting("a trial");
  launch.set_keep_files(true);
  for (const bool writes : {false, true, false}) {
    const LeaseId lease = worker.Start(launch);
    const TestWorker::Trial& trial = worker.trials.at(lease);
    Await([&] { return !trial.directory.empty(); });
    EXPECT_TRUE(fs::is_empty(trial.directory));
    if (writes) std::ofstream(trial.directory / "plot") << "x";
    worker.runner->End(lease, {});
    EXPECT_EQ(worker.AwaitExit(lease).files.size(), writes ? 1 : 0);
    EXPECT_EQ(trial.directory, worker.trials.begin()->second.directory);
  }
}

TEST(MetricsFile, IsReadWhileTheCommandRunsAndAtItsExit) {
  TestWorker worker;
  internal::Launch launch =
      TestWorker::Shell("echo a=1 >$COVEY_METRICS/m" + Pause(worker) + "printf a=2 >>$FILE");
  launch.mutable_program()->add_env(absl::StrCat("FILE=", kMetricsFolderMark, "/m"));
  launch.set_metrics_file("m");
  const LeaseId lease = worker.Start(launch);
  EXPECT_EQ(worker.AwaitOutput(lease, "ready").metrics, "a=1\n");
  Continue(worker);
  EXPECT_EQ(worker.AwaitExit(lease).metrics, "a=1\na=2");
}

TEST(MetricsFile, GivesEachLineOnceHoweverItIsWritten) {
  const Scratch scratch;
  const fs::path path = scratch.path() / "m";
  FollowedFile file(path);
  EXPECT_EQ(file.Read(), "");
  scratch.Write("m", "a=1\n");
  EXPECT_EQ(file.Read(), "a=1\n");

  // Written anew: with its history, and without.
  scratch.Write("m", "");
  EXPECT_EQ(file.Read(), "");
  fs::rename(scratch.Write("new", "a=1\na=2\n"), path);
  EXPECT_EQ(file.Read(), "a=2\n");
  scratch.Write("m", "a=3\na=4\n");
  EXPECT_EQ(file.Read(), "\na=3\na=4\n");

  // Rotated.
  std::ofstream(path, std::ios::app) << "a=5\n";
  fs::rename(path, scratch.path() / "old");
  scratch.Write("m", "a=6\n");
  EXPECT_EQ(file.Read(), "a=5\n");
  EXPECT_EQ(file.Read(), "\na=6\n");

  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(file.Read(), "");
}

}  // namespace
}  // namespace covey::worker
