#include "tests/unit/process/test_worker.h"

#include <fcntl.h>

#include <csignal>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <gtest/gtest.h>

#include "common/archive.h"
#include "common/check.h"

namespace covey::worker {

void Await(const std::function<bool()>& condition) {
  const Instant deadline = Clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (Clock::now() > deadline) Crash("a condition never came to hold");
    Event().Wait(Clock::now() + std::chrono::milliseconds(1));
  }
}

bool Exists(pid_t pid) { return kill(pid, 0) == 0; }

std::vector<pid_t> TestWorker::Trial::Pids() const {
  std::vector<pid_t> pids;
  for (absl::string_view line : absl::StrSplit(output, '\n')) {
    if (pid_t pid = 0; absl::ConsumePrefix(&line, "pid=") && absl::SimpleAtoi(line, &pid)) {
      pids.push_back(pid);
    }
  }
  return pids;
}

TestWorker::TestWorker(const fs::path& shared_work_root)
    : work_root(shared_work_root.empty() ? scratch.path() / "work" : shared_work_root),
      runner(Runner::Create(work_root).value()) {
  fs::create_directory(scratch.path() / "project");
  runner->Attach(*this, *this);
}

internal::Launch TestWorker::Command(const std::vector<std::string>& args) {
  internal::Launch launch;
  launch.mutable_program()->mutable_args()->Add(args.begin(), args.end());
  launch.set_snapshot_id("project");
  launch.set_keep_files(true);
  return launch;
}

LeaseId TestWorker::Start(const internal::Launch& launch) {
  const LeaseId lease{trials.size() + 1};
  trials[lease] = {};
  runner->Start(lease, launch);
  return lease;
}

const TestWorker::Trial& TestWorker::AwaitOutput(LeaseId lease, const std::string& text) {
  const Trial& trial = trials.at(lease);
  Await([&] { return trial.exit || absl::StrContains(trial.output, text); });
  EXPECT_TRUE(absl::StrContains(trial.output, text)) << trial.output;
  return trial;
}

const TestWorker::Trial& TestWorker::AwaitExit(LeaseId lease) {
  const Trial& trial = trials.at(lease);
  Await([&] { return trial.exit.has_value(); });
  return trial;
}

void TestWorker::OnStarted(LeaseId lease) {
  trials.at(lease).started = true;
  on_started(lease);
}

void TestWorker::OnOutput(LeaseId lease, absl::string_view bytes) {
  Trial& trial = trials.at(lease);
  EXPECT_FALSE(trial.exit);
  trial.output.append(bytes.data(), bytes.size());
}

void TestWorker::OnExit(LeaseId lease, internal::Exit exit) {
  Trial& trial = trials.at(lease);
  EXPECT_FALSE(trial.exit);
  trial.exit = std::move(exit);
  trial.survivors = trial.Pids();
  std::erase_if(trial.survivors, std::not_fn(Exists));
}

void TestWorker::OnBroken(absl::Status why) { broken = std::move(why); }

absl::StatusOr<v1::SnapshotOrigin> TestWorker::FetchSnapshot(const std::string& /*snapshot_id*/,
                                                             const fs::path& archive) {
  COVEY_RETURN_IF_ERROR(Fetch(scratch.path() / "project", archive));
  return origin;
}

absl::Status TestWorker::FetchCheckpoint(LeaseId /*lease*/, const fs::path& archive,
                                         const bool& /*stopped*/) {
  return Fetch(scratch.path() / "checkpoint", archive);
}

absl::Status TestWorker::Fetch(const fs::path& folder, const fs::path& archive) {
  ++fetches;
  COVEY_RETURN_IF_ERROR(before_fetch());
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    paths.push_back(entry.path().lexically_relative(folder));
  }
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(archive, O_WRONLY | O_CREAT));
  return PackArchive(folder, paths, file.get());
}

absl::Status TestWorker::StoreFiles(LeaseId lease, const fs::path& archive, int upload) {
  ++stores;
  COVEY_RETURN_IF_ERROR(before_store());
  const Scratch copy;
  COVEY_RETURN_IF_ERROR(UnpackArchive(archive, copy.path(), kKeptFileLimits));
  Files& files = upload == 0 ? trials.at(lease).files : trials.at(lease).checkpoints[upload];
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(copy.path())) {
    if (fs::is_directory(entry.symlink_status())) continue;
    files[entry.path().lexically_relative(copy.path())] =
        entry.is_symlink() ? "-> " + fs::read_symlink(entry).native() : Contents(entry);
  }
  return absl::OkStatus();
}

}  // namespace covey::worker
