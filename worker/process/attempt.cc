#include "worker/process/attempt.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/archive.h"
#include "common/process.h"
#include "common/protocol.h"
#include "common/text.h"
#include "common/trees/process_trees.h"
#include "worker/process/checkpoint_files.h"
#include "worker/process/folders.h"
#include "worker/process/kept_files.h"
#include "worker/process/spawner.h"

namespace covey::worker {
namespace {

using internal::Exit;

constexpr Duration kMetricsInterval = std::chrono::milliseconds(100);

constexpr Duration kTimeToSignalTheWorker = std::chrono::seconds(1);
constexpr Duration kTimeToNameSuccessor = std::chrono::seconds(1);
constexpr Duration kTimeToShowDeletion = std::chrono::milliseconds(500);

// For this long after a folder was used, looking at it needs no disk, and so no thread.
constexpr Duration kStillCached = std::chrono::seconds(1);

// What is left to do about a working directory that has been tidied.
struct Tidied {
  bool clean = false;

  // The archive of the files to keep, if there are any.
  std::string archive;

  std::string warning;
};

std::string NotKept(const absl::Status& why) {
  return absl::StrCat("the trial's files were not kept: ", why.message());
}

absl::Status Pack(const Workspace& workspace, const KeptFiles& kept, const std::string& archive) {
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(archive, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  absl::Status packed = PackArchive(workspace.path(), kept.paths, file.get());
  if (!packed.ok()) unlink(archive.c_str());
  return packed;
}

// All the disk work that follows an attempt, in one piece, since each hand-off to a thread delays
// the next trial.
Tidied Tidy(Workspace& workspace, LeaseId lease, bool keep_files) {
  const absl::StatusOr<Workspace::Changes> changes = workspace.Scan();
  if (!changes.ok()) return {.warning = keep_files ? NotKept(changes.status()) : ""};
  Tidied tidied;
  if (keep_files && !changes->written.empty()) {
    const KeptFiles kept = ChooseKeptFiles(workspace.path(), changes->written, kKeptFileLimits);
    tidied.warning = kept.warning;
    if (!kept.paths.empty()) {
      const std::string archive = absl::StrCat(workspace.path(), "-", Raw(lease), ".tar");
      if (const absl::Status packed = Pack(workspace, kept, archive); packed.ok()) {
        tidied.archive = archive;
      } else {
        tidied.warning = NotKept(packed);
      }
    }
  }
  tidied.clean = workspace.Restore(*changes).ok();
  return tidied;
}

// Whether the program had the mark.
bool ReplaceMark(internal::Program& program, absl::string_view mark, const fs::path& folder) {
  bool found = false;
  for (auto* texts : {program.mutable_args(), program.mutable_env()}) {
    for (std::string& text : *texts) {
      if (!absl::StrContains(text, mark)) continue;
      found = true;
      text = absl::StrReplaceAll(text, {{mark, folder.native()}});
    }
  }
  return found;
}

}  // namespace

Attempt::Attempt(const Services& services, LeaseId id, internal::Launch launch)
    : services_(services), id_(id), launch_(std::move(launch)) {
  if (!is_command()) launch_.clear_snapshot_id();
}

void Attempt::Stop(bool kill) {
  stopped_ = true;
  killed_ |= kill;
  if (!refusal_) refusal_.emplace().set_cause(Exit::STOPPED);
  wake_.Notify();
  kill ? services_.launcher.Kill(tree_) : services_.launcher.Terminate(tree_);
}

void Attempt::Abandon(Exit why) {
  refusal_ = std::move(why);
  Stop(true);
}

void Attempt::Save(int upload, std::string path) {
  unpacked_.push_back({upload, std::move(path), Clock::now()});
  wake_.Notify();
}

void Attempt::End(Exit exit) {
  exit_ = std::move(exit);
  wake_.Notify();
}

Exit Attempt::Run() {
  if (refusal_) return *refusal_;
  WorkspacePool::Taken taken = services_.workspaces.Take(launch_.snapshot_id(), wake_, stopped_);
  if (!taken.ok()) {
    // A snapshot that cannot be unpacked is no fault of this node's, and all else is.
    const absl::Status& why = taken.status();
    return refusal_.value_or(
        FailedStart(absl::IsInvalidArgument(why) ? why : absl::InternalError(why.message())));
  }
  workspace_ = (*taken)->path();
  directory_ = workspace_ / launch_.program().directory();

  Exit exit;
  if (const absl::Status prepared = Prepare(); refusal_ || !prepared.ok()) {
    exit = refusal_.value_or(FailedStart(prepared));
  } else {
    exit = is_command() ? Execute() : Lend();
  }
  // The last lines may name checkpoints, which come back here through Save.
  const int checkpoints = services_.closing ? 0 : services_.listener.OnTreeGone(id_, exit);
  while (last_packed_ < checkpoints && !services_.closing) {
    unpacked_.empty() ? static_cast<void>(wake_.Wait()) : PackNext();
  }
  // Slurm and systemd signal each process of a job in turn. If the worker's turn is yet to come,
  // this is the start of a drain, and no failure.
  if (exit.cause() == Exit::FINISHED &&
      (exit.signal() == SIGTERM || exit.status() == 128 + SIGTERM)) {
    const Instant deadline = Clock::now() + kTimeToSignalTheWorker;
    while (!stopped_ && !services_.closing && wake_.Wait(deadline)) continue;
  }
  for (const std::string& path : (*taken)->manifest().missing_paths) exit.add_missing_paths(path);
  KeepFiles(*std::move(taken));
  if (has_side_folder_ && !services_.closing) {
    services_.disk.Run([&] { RemoveTree(SideFolder()).IgnoreError(); });
  }
  return exit;
}

// Before the start.

fs::path Attempt::SideFolder() const {
  return services_.folder / absl::StrCat("attempt-", Raw(id_));
}

absl::Status Attempt::Prepare() {
  internal::Program& program = *launch_.mutable_program();
  std::vector<fs::path> folders;
  const auto provide = [&](fs::path folder, const char* mark, const char* variable, bool is_set) {
    if (is_set) program.add_env(absl::StrCat(variable, "=", folder.native()));
    if (ReplaceMark(program, mark, folder) || is_set) folders.push_back(std::move(folder));
  };
  const bool has_file = is_command() && !launch_.metrics_file().empty();
  if (has_file) metrics_.emplace(MetricsFolder() / launch_.metrics_file());
  provide(MetricsFolder(), kMetricsFolderMark, kMetricsVariable, has_file);
  provide(CheckpointFolder(), kCheckpointFolderMark, kCheckpointVariable,
          launch_.from_checkpoint() || launch_.checkpoint_at_exit());
  for (const fs::path& folder : folders) {
    has_side_folder_ = true;
    COVEY_RETURN_IF_ERROR(services_.disk.Run([&] { return MakeFolders(folder); }));
  }
  if (!launch_.from_checkpoint()) return absl::OkStatus();
  return services_.checkpoints.Fetch(id_, CheckpointFolder(), wake_, stopped_);
}

// While it runs.

// Returns once the tree is gone and its output has been passed on.
Exit Attempt::Execute() {
  absl::StatusOr<Pipe> pipe = MakePipe();
  if (!pipe.ok()) return FailedStart(pipe.status());
  output_.emplace(
      services_.output, std::move(pipe->reader),
      [this] {
        return services_.closing || (held_output_.empty() && services_.listener.WantsOutput(id_));
      },
      [this](absl::string_view bytes) { OnOutput(bytes); });

  services_.listener.OnStarted(id_);
  if (refusal_) return *refusal_;
  internal::StartTree start;
  start.mutable_program()->Swap(launch_.mutable_program());
  start.set_working_directory(workspace_);
  const absl::StatusOr<uint64_t> tree =
      services_.launcher.Start(std::move(start), std::array{std::move(pipe->writer)},
                               [this](Exit exit) { End(std::move(exit)); });
  if (!tree.ok()) return FailedStart(tree.status());
  tree_ = *tree;
  began_ = Clock::now();

  // The launcher's report marks the end of the output. The pipe could close early, or never.
  AwaitExit();
  output_->Drain();
  output_.reset();
  ReadLastMetrics();
  PassOnOutput();
  return *exit_;
}

// A function's process is the listener's to run.
Exit Attempt::Lend() {
  began_ = Clock::now();
  services_.listener.OnPrepared(id_, workspace_,
                                launch_.from_checkpoint() ? CheckpointFolder() : "");
  AwaitExit();
  return exit_.value_or(Exit());
}

void Attempt::AwaitExit() {
  while (!exit_ && (is_command() || !services_.closing)) {
    if (!unpacked_.empty()) {
      PackNext();
    } else if (!metrics_ || services_.closing) {
      wake_.Wait();
    } else {
      // What is printed while the file is read waits for the next round.
      const bool had_output = !held_output_.empty();
      if (services_.listener.WantsOutput(id_) && ReadMetrics() >= FollowedFile::kPiece) continue;
      if (had_output) PassOnOutput();
      wake_.Wait(Clock::now() + kMetricsInterval);
    }
  }
}

// A checkpoint belongs to the step before it, so output waits for what the metrics file has by
// then.
void Attempt::OnOutput(absl::string_view bytes) {
  if (services_.closing) return;
  if (!metrics_) return services_.listener.OnOutput(id_, bytes);
  absl::StrAppend(&held_output_, bytes);
  wake_.Notify();
}

void Attempt::PassOnOutput() {
  const std::string bytes = std::exchange(held_output_, {});
  if (!bytes.empty() && !services_.closing) services_.listener.OnOutput(id_, bytes);
}

// Returns how much there was.
size_t Attempt::ReadMetrics() {
  const std::string bytes = services_.disk.Run([this] { return metrics_->Read(); });
  if (!bytes.empty() && !services_.closing) services_.listener.OnMetrics(id_, bytes);
  return bytes.size();
}

void Attempt::ReadLastMetrics() {
  while (metrics_ && !services_.closing) {
    if (services_.listener.WantsOutput(id_)) {
      if (ReadMetrics() == 0) return;
    } else if (killed_) {
      return;
    } else {
      wake_.Wait(Clock::now() + kMetricsInterval);
    }
  }
}

void Attempt::PackNext() {
  const auto [upload, path, named] = std::move(unpacked_.front());
  last_packed_ = upload;
  unpacked_.pop_front();
  if (services_.closing) return;
  const fs::path source = path == kCheckpointFolderMark ? CheckpointFolder() : directory_ / path;
  // A function waits for this, and a command does not.
  const Instant watch_until = is_command() && !exit_ ? named + kTimeToShowDeletion : named;
  const absl::StatusOr<std::string> warning =
      services_.checkpoints.Save(id_, upload, source, watch_until);
  if (is_command() && warning.ok()) saved_paths_.push_back(source);
  if (absl::IsNotFound(warning.status())) AwaitSuccessor();
  if (warning.ok() && !warning->empty() && !std::exchange(warned_of_checkpoint_, true)) {
    Warn(*warning);
  }
  if (services_.closing) return;
  const std::string name = path == kCheckpointFolderMark ? absl::StrCat("$", kCheckpointVariable)
                                                         : JsonQuote(ToUtf8(path));
  services_.listener.OnPacked(id_, upload,
                              WithContext(warning.status(), "cannot save the checkpoint " + name));
}

// A program may delete a checkpoint just before it names the next.
void Attempt::AwaitSuccessor() {
  const Instant deadline = Clock::now() + kTimeToNameSuccessor;
  while (output_ && unpacked_.empty()) {
    output_->Drain();
    PassOnOutput();
    if (exit_ || Clock::now() >= deadline) return;
    wake_.Wait(deadline);
  }
}

// After the end.

void Attempt::KeepFiles(std::unique_ptr<Workspace> workspace) {
  Tidied tidied = {.clean = !began_ ||
                            (Clock::now() - *began_ < kStillCached && workspace->IsStillEmpty())};
  if (!tidied.clean && !services_.closing) {
    tidied = services_.disk.Run([&] {
      for (const fs::path& path : saved_paths_) TakeAway(path, workspace_, directory_);
      return Tidy(*workspace, id_, launch_.keep_files());
    });
  }
  services_.workspaces.Return(launch_.snapshot_id(), std::move(workspace), tidied.clean);
  if (!tidied.warning.empty()) Warn(tidied.warning);
  if (!tidied.archive.empty()) StoreFiles(tidied.archive);
}

// A killed lease gets one try: a trial that timed out has files worth seeing too.
void Attempt::StoreFiles(const std::string& archive) {
  absl::Status stored;
  while (!services_.closing) {
    stored = services_.transfers.StoreFiles(id_, archive, 0);
    if (!absl::IsUnavailable(stored) || killed_) break;
    wake_.Wait(Clock::now() + kTransferRetry);
  }
  if (!stored.ok() && !absl::IsNotFound(stored)) Warn(NotKept(stored));
  services_.disk.Run([&] { unlink(archive.c_str()); });
}

void Attempt::Warn(absl::string_view warning) {
  if (!services_.closing) services_.listener.OnWarning(id_, warning);
}

}  // namespace covey::worker
