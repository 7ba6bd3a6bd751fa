#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "head/store/uploads.h"
#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

// Runs `work` in a child, and kills that at its `count`th system call, in whichever thread. False
// if it was done before.
bool KillAtCall(int count, absl::FunctionRef<void()> work) {
  const pid_t child = fork();
  if (child == 0) {
    setpgid(0, 0);
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
    raise(SIGSTOP);
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
  // It stops on the way into each call, and on the way out.
  int stops = 0;
  for (pid_t thread = child; thread != child || WIFSTOPPED(status);
       thread = waitpid(-child, &status, __WALL)) {
    if (++stops == 2 * count) kill(child, SIGKILL);
    if (stops < 2 * count) ptrace(PTRACE_SYSCALL, thread, nullptr, nullptr);
  }
  return WIFSIGNALED(status);
}

std::string PlaceOfStep(int step) { return absl::StrCat("checkpoints/1/", step); }

std::string ArchiveOfStep(int step) {
  const Scratch source;
  for (const char* name : {"a", "deep/b"}) source.Write(name, absl::StrCat(step));
  std::string archive;
  const auto keep = [&](absl::string_view piece) {
    absl::StrAppend(&archive, piece);
    return absl::OkStatus();
  };
  EXPECT_TRUE(PackArchive(source.path(), {"a", "deep", "deep/b"}, keep, Compression::kNone).ok());
  return archive;
}

// As a head does when one is kept: it copies, places and commits this one, and deletes the last.
void SaveStep(const fs::path& folder, ExperimentWriter& writer, int step,
              absl::string_view archive) {
  const std::string incoming = absl::StrCat("checkpoints/.incoming/9.", step);
  const auto next = [&]() -> absl::StatusOr<absl::string_view> {
    return std::exchange(archive, {});
  };
  ASSERT_EQ(StoreUpload(next, UploadKind::kCheckpoint, folder, incoming, absl::OkStatus),
            absl::OkStatus());
  internal::ExperimentWrite write;
  v1::Trial& trial = *write.add_trials()->mutable_trial();
  trial.set_id(1);
  trial.mutable_checkpoint()->set_step(step);
  write.add_placements()->set_from(incoming);
  write.mutable_placements(0)->set_to(PlaceOfStep(step));
  write.add_removals(PlaceOfStep(step - 1));
  ASSERT_EQ(writer.Apply(write), absl::OkStatus());
  ASSERT_EQ(writer.Finish(), absl::OkStatus());
}

TEST(Kills, AtAnyCallLeaveTheNewestCommittedCheckpointWhole) {
  const ScratchInMemory in_memory;
  const Scratch start;
  const std::string second = ArchiveOfStep(2);
  {
    ExperimentWriter writer = *ExperimentWriter::Create(start.path(), Record(), "");
    SaveStep(start.path(), writer, 1, ArchiveOfStep(1));
  }
  // The committed step, and whether each of the two checkpoints is in its place.
  std::set<std::tuple<int64_t, bool, bool>> stages;
  bool was_killed = true;
  for (int count = 1; was_killed && !HasFailure(); ++count) {
    SCOPED_TRACE(count);
    const Scratch scratch;
    const fs::path& folder = scratch.path();
    fs::copy(start.path(), folder, fs::copy_options::recursive);
    was_killed = KillAtCall(count, [&] {
      ExperimentWriter writer = *ExperimentWriter::Open(folder);
      SaveStep(folder, writer, 2, second);
    });

    ExperimentWriter next = *ExperimentWriter::Open(folder);
    const int64_t step =
        next.Load(ExperimentState::Purpose::kToGoOn)->unfinished.at(1).trial().checkpoint().step();
    stages.emplace(step, fs::exists(folder / PlaceOfStep(1)), fs::exists(folder / PlaceOfStep(2)));
    const auto expect_whole = [&](int64_t saved) {
      for (const char* name : {"a", "deep/b"}) {
        EXPECT_EQ(Contents(folder / PlaceOfStep(saved) / name), absl::StrCat(saved));
      }
    };
    expect_whole(step);
    // Its worker sends it again.
    if (step == 1) SaveStep(folder, next, 2, second);
    expect_whole(2);
  }
  if (stages.size() == 1) GTEST_SKIP() << "it needs to trace its own child";
  EXPECT_THAT(stages, ElementsAre(std::tuple(1, true, false), std::tuple(1, true, true),
                                  std::tuple(2, false, true), std::tuple(2, true, true)));
}

}  // namespace
}  // namespace covey::head
