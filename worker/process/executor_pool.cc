#include "worker/process/executor_pool.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/process.h"
#include "common/trees/descendants.h"
#include "common/trees/process_trees.h"
#include "worker/process/template.h"

namespace covey::worker {
namespace {

using internal::Exit;

constexpr size_t kUnpackThreads = 4;

// For this long after a template has failed to start, processes fail without a new try. After one
// has died, its files are there for the next.
constexpr Duration kAftermath = std::chrono::seconds(1);

// Too short for pids to come full circle.
constexpr Duration kTrustChildlessFor = std::chrono::seconds(1);

}  // namespace

// A template and its processes.
struct ExecutorPool::Family {
  Family(Key family_key, Template::Services services, internal::Environment environment,
         fs::path folder)
      : key(std::move(family_key)),
        process(services, key.first, std::move(environment), std::move(folder)) {}

  const Key key;
  Template process;

  // Once the template is ready, or never will be.
  std::optional<absl::Status> started;
  std::set<ProcessId> waiting;

  size_t members = 0;
  Instant idle_since;
  bool job_ended = false;

  // No longer in `families_`.
  bool retired = false;
  bool dismissed = false;
};

struct ExecutorPool::Executor {
  // Nothing else may be read from its standard output until this is true. See StartTree.
  bool HasBegun() {
    if (pid == 0 && out) std::ignore = read(out->fd(), &pid, sizeof(pid));
    return pid != 0;
  }

  const ProcessId id;
  Family& family;

  // Until it is forked.
  internal::StartTree start;
  Fd session;

  // From then on.
  uint64_t tree = 0;
  std::optional<OutputPipes::Stream> out;
  std::optional<OutputPipes::Stream> err;
  pid_t pid = 0;

  // When it was last found to have no children, and what `last_pid_` held just before.
  Instant childless_at;
  std::vector<pid_t> last_pid_then;
};

ExecutorPool::ExecutorPool(fs::path folder, RemoteTrees& launcher, OutputPipes& output,
                           Duration keep_for)
    : folder_(std::move(folder)),
      launcher_(launcher),
      output_(output),
      keep_for_(keep_for),
      disk_(kUnpackThreads),
      last_pid_(open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC)) {}

ExecutorPool::~ExecutorPool() = default;

void ExecutorPool::Attach(Listener& listener) {
  listener_ = &listener;
  attachments_.emplace(folder_, listener, disk_);
  fibers_.Spawn([this] { KeepHouse(); });
}

void ExecutorPool::Start(ProcessId process, JobId job, const internal::Environment& environment,
                         Fd socket) {
  if (closing_) return;
  internal::Environment shared = environment;
  internal::StartTree start;
  shared.mutable_program()->clear_env();
  for (const std::string& variable : environment.program().env()) {
    if (variable.starts_with("COVEY_TOKEN=")) continue;
    const bool is_own = variable.starts_with("CUDA_VISIBLE_DEVICES=");
    (is_own ? start.mutable_program() : shared.mutable_program())->add_env(variable);
  }
  Family& family = FamilyFor(job, std::move(shared));
  if (family.members++ == 0) idle_.remove(&family);
  std::unique_ptr<Executor>& executor = executors_[process];
  COVEY_CHECK(!executor);
  executor = std::make_unique<Executor>(process, family, std::move(start), std::move(socket));
  family.waiting.insert(process);
  Advance(family);
}

void ExecutorPool::Kill(ProcessId process) {
  Executor* executor = Find(process);
  if (!executor) return;
  if (executor->tree != 0) return executor->family.process.forks().Kill(executor->tree);
  Exit exit;
  exit.set_cause(Exit::STOPPED);
  EndUnstarted(*executor, std::move(exit));
}

// Looking takes three system calls for each of its threads, but there is no need while the host has
// made no new process.
bool ExecutorPool::HasChildren(ProcessId process) {
  Executor* executor = Find(process);
  if (!executor || !executor->HasBegun()) return false;
  const Instant now = Clock::now();
  std::vector<pid_t> last_pid = ReadPids(last_pid_);
  if (!last_pid.empty() && last_pid == executor->last_pid_then &&
      now < executor->childless_at + kTrustChildlessFor) {
    return false;
  }
  if (HasLiveChildren(executor->pid)) return true;
  executor->childless_at = now;
  executor->last_pid_then = std::move(last_pid);
  return false;
}

void ExecutorPool::DrainOutput(ProcessId process) {
  Executor* executor = Find(process);
  if (!executor || !executor->HasBegun()) return;
  executor->out->Drain();
  executor->err->Drain();
}

void ExecutorPool::EndJob(JobId job) {
  std::vector<Family*> empty;
  for (const auto& [key, family] : families_) {
    if (key.first != job) continue;
    family->job_ended = true;
    if (family->members == 0) empty.push_back(family);
  }
  for (Family* family : empty) Dismiss(*family);
}

void ExecutorPool::Close() {
  closing_ = true;
  for (const auto& [key, family] : std::exchange(families_, {})) Dismiss(*family);
  dismissed_.NotifyAll();
  chores_.Notify();
  fibers_.Join();
}

ExecutorPool::Executor* ExecutorPool::Find(ProcessId process) {
  const auto found = executors_.find(process);
  return found == executors_.end() ? nullptr : found->second.get();
}

ExecutorPool::Family& ExecutorPool::FamilyFor(JobId job, internal::Environment environment) {
  const auto [place, is_new] = families_.try_emplace(Key(job, environment.SerializeAsString()));
  if (is_new) {
    auto family = std::make_unique<Family>(
        place->first, Template::Services{launcher_, output_, *attachments_, disk_},
        std::move(environment), folder_ / absl::StrCat("template-", ++families_made_));
    place->second = family.get();
    fibers_.Spawn([this, family = std::move(family)] { RunTemplate(*family); });
  }
  return *place->second;
}

void ExecutorPool::RunTemplate(Family& family) {
  family.started = family.process.Start();
  Advance(family);
  if (family.started->ok()) {
    family.process.forks().Serve([&] { Advance(family); });
    Retire(family);
    family.process.Finish();
    Advance(family);
  }
  const Instant deadline = Clock::now() + kAftermath;
  while (!family.dismissed && !closing_ && Clock::now() < deadline) dismissed_.Wait(deadline);
  Retire(family);
  if (!closing_) family.process.RemoveFiles();  // Else they go with the worker's folder.
}

// Forks the processes that wait, or fails them. A burst goes no faster than the template takes it,
// so that it needs no more descriptors than the running processes will, and holds up no kill.
void ExecutorPool::Advance(Family& family) {
  if (!family.started) return;
  const bool is_ready = family.started->ok();
  while (!family.waiting.empty() && !(is_ready && family.process.forks().IsBackedUp())) {
    Executor& executor = *Find(family.waiting.extract(family.waiting.begin()).value());
    const absl::Status forked = is_ready ? Fork(executor) : *family.started;
    if (!forked.ok()) EndUnstarted(executor, FailedStart(forked));
  }
}

absl::Status ExecutorPool::Fork(Executor& executor) {
  COVEY_ASSIGN_OR_RETURN(Pipe out, MakePipe());
  COVEY_ASSIGN_OR_RETURN(Pipe err, MakePipe());
  COVEY_ASSIGN_OR_RETURN(
      executor.tree,
      executor.family.process.forks().Start(
          std::move(executor.start),
          std::array{std::move(executor.session), std::move(out.writer), std::move(err.writer)},
          [this, &executor](Exit exit) { OnTreeGone(executor, std::move(exit)); }));

  const auto is_wanted = [this, &executor] {
    return executor.HasBegun() && !closing_ && listener_->WantsOutput(executor.id);
  };
  const auto pass_on = [this, id = executor.id](bool is_error_stream) {
    return [this, id, is_error_stream](absl::string_view bytes) {
      if (!closing_) listener_->OnOutput(id, is_error_stream, bytes);
    };
  };
  executor.out.emplace(output_, std::move(out.reader), is_wanted, pass_on(false));
  executor.err.emplace(output_, std::move(err.reader), is_wanted, pass_on(true));
  return absl::OkStatus();
}

void ExecutorPool::OnTreeGone(Executor& executor, Exit exit) {
  const ProcessId process = executor.id;
  DrainOutput(process);
  Forget(executor);
  if (!closing_) listener_->OnExit(process, std::move(exit));
}

void ExecutorPool::EndUnstarted(Executor& executor, Exit exit) {
  unreported_.emplace_back(executor.id, std::move(exit));
  chores_.Notify();
  executor.family.waiting.erase(executor.id);
  Forget(executor);
}

void ExecutorPool::Forget(Executor& executor) {
  Family& family = executor.family;
  executors_.erase(ProcessId{executor.id});
  if (--family.members > 0 || family.retired) return;
  if (family.job_ended) return Dismiss(family);
  family.idle_since = Clock::now();
  idle_.push_back(&family);
  if (idle_.size() > kMostIdleTemplates) Dismiss(*idle_.front());
  if (next_expiry_ == kNever) chores_.Notify();
}

// It gets no more processes.
void ExecutorPool::Retire(Family& family) {
  if (std::exchange(family.retired, true)) return;
  families_.erase(family.key);
  idle_.remove(&family);
}

void ExecutorPool::Dismiss(Family& family) {
  Retire(family);
  family.dismissed = true;
  family.process.Kill();
  dismissed_.NotifyAll();
}

void ExecutorPool::KeepHouse() {
  while (!closing_) {
    while (!idle_.empty() && idle_.front()->idle_since + keep_for_ <= Clock::now()) {
      Dismiss(*idle_.front());
    }
    next_expiry_ = idle_.empty() ? kNever : idle_.front()->idle_since + keep_for_;
    for (auto& [process, exit] : std::exchange(unreported_, {})) {
      listener_->OnExit(process, std::move(exit));
    }
    // The listener may answer each failure with a new start, which fails at once in its turn.
    if (!unreported_.empty()) Yield();
    chores_.Wait(next_expiry_);
  }
}

}  // namespace covey::worker
