#include "cli/snapshot/take_snapshot.h"

#include <sys/stat.h>

#include <cstdlib>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/archive.h"
#include "common/text.h"
#include "tests/support/scratch.h"

namespace covey::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class Snapshots : public testing::Test {
 protected:
  void Files(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) scratch_.Write("project/" + path, path);
  }

  void Git(const std::string& args) {
    const std::string command = "git -C " + ShellQuote(rules_.folder.native()) + " " + args;
    ASSERT_EQ(std::system(command.c_str()), 0);
  }

  // Fills `packed_` with all but folders, and `left_out_`.
  void Take() {
    const absl::StatusOr<v1::Snapshot> snapshot = TakeSnapshot(rules_);
    ASSERT_EQ(snapshot.status(), absl::OkStatus());
    EXPECT_EQ(snapshot->origin().host(), HostName());
    EXPECT_EQ(snapshot->origin().folder(), fs::canonical(rules_.folder));
    left_out_.assign(snapshot->origin().left_out().begin(), snapshot->origin().left_out().end());

    const Scratch copy;
    const fs::path out = copy.path() / "out";
    ASSERT_TRUE(UnpackArchive(copy.Write("tar", snapshot->archive()), out, kSnapshotLimits).ok());
    packed_.clear();
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(out)) {
      if (fs::is_directory(entry.symlink_status())) continue;
      packed_.push_back(entry.path().lexically_relative(out));
    }
  }

  std::string Refusal() {
    const absl::Status status = TakeSnapshot(rules_).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    return std::string(status.message());
  }

  Scratch scratch_;
  SnapshotRules rules_ = {.folder = scratch_.path() / "project",
                          .home = scratch_.path() / "project/state"};
  std::vector<std::string> packed_;
  std::vector<std::string> left_out_;
};

TEST_F(Snapshots, LeaveOutHiddenFoldersTheHomeAndEnvironments) {
  Files({"train.py", ".env", "lib/模型.py", "lib/.cache/a", "lib/__pycache__/m.pyc", "state/token",
         "venv/pyvenv.cfg", "venv/bin/python"});
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("train.py", ".env", "lib/模型.py"));
  EXPECT_THAT(left_out_, UnorderedElementsAre("lib/.cache", "state", "venv"));
}

TEST_F(Snapshots, NeverHoldTheToken) {
  Files({"state/token", "state/.keys/join", "state/workers/1", "state/train.py"});
  rules_.include = {"*"};
  Take();
  EXPECT_THAT(packed_, IsEmpty());
  rules_.folder = rules_.home;
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("train.py"));
}

TEST_F(Snapshots, LeaveOutWhatGitIgnoresUnlessItIsTracked) {
  Files({"train.py", "data/a", "data/b", "run.log", "tracked.log", "src/x.py", "src/x.log"});
  scratch_.Write("project/.gitignore", "data/\n*.log\n");
  Git("init -q");
  Git("add -f tracked.log");
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre(".gitignore", "train.py", "tracked.log", "src/x.py"));
  EXPECT_THAT(left_out_, UnorderedElementsAre(".git", "data", "run.log", "src/x.log"));

  rules_.folder /= "src";
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("x.py"));
}

TEST_F(Snapshots, TakeAFolderThatItsRepositoryIgnores) {
  Files({"tmp/try/train.py"});
  scratch_.Write("project/.gitignore", "tmp/\n");
  Git("init -q");
  rules_.folder /= "tmp";
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("try/train.py"));
  rules_.folder /= "try";
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("train.py"));
}

TEST_F(Snapshots, HonourAGitignoreWithNoRepository) {
  Files({"train.py", "data/a"});
  scratch_.Write("project/.gitignore", "data\n");
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre(".gitignore", "train.py"));
  EXPECT_THAT(left_out_, UnorderedElementsAre("data"));
}

TEST_F(Snapshots, ExcludeTakesPathsAndGlobs) {
  Files({"a.py", "a.ckpt", "runs/1/b.ckpt", "runs/1/b.txt", "data/x", "odd[1]"});
  rules_.exclude = {"./data/", "**/*.ckpt", "odd[1]", "not-there"};
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("a.py", "runs/1/b.txt"));
  EXPECT_THAT(left_out_, UnorderedElementsAre("a.ckpt", "runs/1/b.ckpt", "data", "odd[1]"));
}

TEST_F(Snapshots, IncludeWinsEvenInsideAFolderThatIsLeftOut) {
  Files({"data/big", "data/meta/labels.json", "data/meta/notes", "data/raw/1", ".config/.deep/a",
         ".cache/sub/b"});
  rules_.exclude = {"data"};
  rules_.include = {"**/*.json", ".config"};
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("data/meta/labels.json", ".config/.deep/a"));
  EXPECT_THAT(left_out_, UnorderedElementsAre("data/big", "data/meta/notes", "data/raw", ".cache"));
}

TEST_F(Snapshots, LeaveOutWhatACopyWouldBreak) {
  Files({"src/a"});
  fs::create_symlink("../src/a", rules_.folder / "src/inside");
  fs::create_symlink("../../elsewhere", rules_.folder / "src/outside");
  fs::create_symlink(scratch_.path(), rules_.folder / "absolute");
  ASSERT_EQ(mkfifo((rules_.folder / "pipe").c_str(), 0600), 0);
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("src/a", "src/inside", "absolute"));
  EXPECT_THAT(left_out_, UnorderedElementsAre("src/outside", "pipe"));

  rules_.include = {"src/outside"};
  EXPECT_THAT(TakeSnapshot(rules_).status().ToString(), HasSubstr("a link that leads out"));
}

TEST_F(Snapshots, RefuseAnIncludeThatNamesNothing) {
  Files({"weights/a"});
  rules_.include = {"wieghts"};
  EXPECT_THAT(Refusal(),
              AllOf(HasSubstr("\"wieghts\" matches nothing"), HasSubstr("\"weights\"?")));
  rules_.include = {"../other"};
  EXPECT_THAT(Refusal(), HasSubstr("include: \"../other\" is outside"));
}

TEST_F(Snapshots, NameTheLargestPartsWhenTooLarge) {
  Files({"a.py", "checkpoint", "videos/1", "videos/2"});
  fs::resize_file(rules_.folder / "checkpoint", 300 << 20);
  fs::resize_file(rules_.folder / "videos/2", 1 << 30);
  EXPECT_THAT(Refusal(),
              AllOf(HasSubstr("\"videos\" (1 GiB in 3 entries) and \"checkpoint\" (300 MiB)."),
                    HasSubstr("--exclude")));
  rules_.exclude = {"videos", "checkpoint"};
  Take();
  EXPECT_THAT(packed_, UnorderedElementsAre("a.py"));
}

TEST_F(Snapshots, DifferWhenOneByteDoesWhateverItsTime) {
  const fs::path file = scratch_.Write("project/a.py", "x = 1");
  const fs::file_time_type time = fs::last_write_time(file);
  const std::string first = TakeSnapshot(rules_)->archive();
  EXPECT_EQ(TakeSnapshot(rules_)->archive(), first);
  fs::last_write_time(scratch_.Write("project/a.py", "x = 2"), time);
  EXPECT_NE(TakeSnapshot(rules_)->archive(), first);
}

}  // namespace
}  // namespace covey::cli
