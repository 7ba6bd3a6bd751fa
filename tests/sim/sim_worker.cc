#include "tests/sim/sim_worker.h"

#include <csignal>

#include <absl/strings/str_split.h>

namespace covey::sim {
namespace {

// Long enough for other things to happen meanwhile.
constexpr Duration kCallTime = std::chrono::milliseconds(120);

internal::Exit ExitFor(internal::Exit::Cause cause) {
  internal::Exit exit;
  exit.set_cause(cause);
  return exit;
}

}  // namespace

SimWorker::SimWorker(int index, const internal::NodeInfo& node, Program program, HeadServices& head,
                     SimPrograms& programs, Instant now,
                     std::function<bool(NodeId, BlobId)> has_blob)
    : index_(index),
      node_(node),
      program_(std::move(program)),
      head_(head),
      now_(now),
      core_(node, {}),
      world_(index, core_, programs, now, std::move(has_blob)) {
  world_.on_ask = [this](uint64_t ticket, internal::ExperimentCall call) {
    CallHead([this, ticket, call = std::move(call)] {
      const absl::StatusOr<internal::ExperimentAnswer> answer = head_.Ask(call);
      if (answer.ok()) world_.runtime().experiments().OnAnswer(ticket, *answer);
      return answer.ok();
    });
  };
  world_.on_upload = [this](ObjectId object, BlobId blob) {
    const auto upload = [=, this] {
      const absl::Status status = head_.StoreBlob(object, blob);
      if (!absl::IsUnavailable(status)) world_.EndUpload(object, blob, status);
      return !absl::IsUnavailable(status);
    };
    CallHead(upload, head_.UploadTime());
  };
}

void SimWorker::KillProcess(size_t n) {
  if (processes() == 0) return;
  n %= processes();
  if (n >= processes_.size()) return world_.KillExecutor(n - processes_.size());
  Process& process = std::next(processes_.begin(), n)->second;
  if (process.end <= now_ || process.signal != 0) return;
  process.signal = SIGKILL;
  process.was_killed = true;
  process.end = now_;
  process.lines_printed = process.script.lines.size();
}

void SimWorker::PauseProcess(size_t n, Instant now, Duration duration) {
  if (processes() == 0) return;
  n %= processes();
  if (n >= processes_.size()) return world_.Pause(n - processes_.size(), now + duration);
  Process& process = std::next(processes_.begin(), n)->second;
  process.start += duration;
  process.end += duration;
}

bool SimWorker::Run(Instant now) {
  now_ = now;
  core_.Tick(now);
  bool busy = MakeCalls();
  busy |= world_.Run(now);
  busy |= Perform();
  RunProcesses();
  while (Perform()) busy = true;
  for (const auto& [lease, exit] : std::exchange(ending_, {})) world_.runtime().OnExit(lease, exit);
  core_.CheckInvariants();
  world_.runtime().CheckInvariants();
  return busy || world_.stirred();
}

Instant SimWorker::NextEvent() const {
  Instant next = std::min(core_.NextTick(), world_.NextEvent());
  for (const auto& [lease, process] : processes_) {
    next = std::min({next, process.end, process.NextLine()});
  }
  return calls_.empty() ? next : std::min(next, calls_.begin()->first);
}

Instant SimWorker::Process::NextLine() const {
  if (lines_printed == script.lines.size()) return kNever;
  return start +
         script.runs_for * static_cast<int64_t>(lines_printed + 1) / std::ssize(script.lines);
}

bool SimWorker::Perform() {
  using Kind = worker::Action::Kind;
  const std::vector<worker::Action> actions = world_.runtime().Flush();
  for (const worker::Action& action : actions) {
    if (action.kind == Kind::kStart) {
      Prepare(action.lease, action.launch);
    } else if (action.kind == Kind::kSave) {
      Save(action.lease, action.upload, action.path);
    } else if (action.kind == Kind::kEnd) {
      OnTreeGone(action.lease, action.exit);
    } else {
      Signal(action.lease, action.kind == Kind::kKill);
    }
  }
  return !actions.empty();
}

void SimWorker::Prepare(LeaseId lease, const internal::Launch& launch) {
  if (!launch.from_checkpoint() && launch.hosting().empty()) return Start(lease, launch, "");
  preparing_.insert(lease);
  if (!launch.from_checkpoint()) {
    // As in the runner, a stop that comes with the start is in time to prevent it.
    calls_.emplace(now_, [=, this] {
      if (preparing_.erase(lease) > 0) Start(lease, launch, "");
      return true;
    });
    return;
  }
  CallHead([=, this] {
    if (!preparing_.contains(lease)) return true;
    const absl::StatusOr<std::string> checkpoint = head_.FetchCheckpoint(lease);
    if (absl::IsUnavailable(checkpoint.status())) return false;
    preparing_.erase(lease);
    checkpoint.ok() ? Start(lease, launch, *checkpoint)
                    : OnTreeGone(lease, ExitFor(internal::Exit::NOT_STARTED));
    return true;
  });
}

void SimWorker::Start(LeaseId lease, const internal::Launch& launch,
                      const std::string& checkpoint) {
  if (!launch.hosting().empty())
    return world_.runtime().trials().OnPrepared(lease, "/", checkpoint);
  Started started = {
      .node = index_, .x = *launch.program().args().rbegin(), .checkpoint = checkpoint};
  for (const std::string& entry : launch.program().env()) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    started.env[parts.first] = parts.second;
  }
  started.experiment = started.env.at("COVEY_EXPERIMENT");
  started.trial = std::stoi(started.env.at("COVEY_TRIAL"));
  started.attempt = std::stoi(started.env.at("COVEY_ATTEMPT"));

  Script script = program_(started);
  if (world_.cannot_start) script = {.node_fault = "cannot fork"};
  const Instant end = script.node_fault ? now_ : now_ + script.runs_for;
  processes_.emplace(lease, Process{.script = script, .end = end, .start = now_});
  core_.OnStarted(lease, now_);
  core_.OnOutput(lease, script.first_output, now_);
}

void SimWorker::Signal(LeaseId lease, bool kill) {
  if (preparing_.erase(lease) > 0) return OnTreeGone(lease, ExitFor(internal::Exit::STOPPED));
  const auto found = processes_.find(lease);
  if (found == processes_.end() || found->second.end <= now_) return;
  Process& process = found->second;
  process.signal = kill ? SIGKILL : SIGTERM;
  if (!kill && process.script.ignores_sigterm) return;
  process.end = now_ + process.script.takes_to_die;
  process.lines_printed = process.script.lines.size();
}

void SimWorker::Save(LeaseId lease, int upload, const std::string& path) {
  core_.OnPacked(lease, upload, absl::OkStatus(), now_);
  CallHead([=, this] {
    const absl::Status status = head_.StoreCheckpoint(lease, upload, path);
    if (absl::IsUnavailable(status)) return false;
    core_.OnUploaded(lease, upload, status, now_);
    return true;
  });
}

void SimWorker::RunProcesses() {
  std::vector<LeaseId> ended;
  for (auto& [lease, process] : processes_) {
    for (; process.NextLine() <= now_; ++process.lines_printed) {
      core_.OnOutput(lease, process.script.lines[process.lines_printed] + "\n", now_);
    }
    if (process.end <= now_) ended.push_back(lease);
  }
  for (const LeaseId lease : ended) End(lease);
}

void SimWorker::End(LeaseId lease) {
  const Process process = processes_.extract(lease).mapped();
  internal::Exit exit;
  if (process.script.node_fault) {
    exit.set_cause(internal::Exit::NODE_FAULT);
    exit.set_error(*process.script.node_fault);
  } else if (process.signal == SIGTERM && process.script.last_words &&
             !process.script.ignores_sigterm) {
    core_.OnOutput(lease, *process.script.last_words, now_);
    exit.set_cause(internal::Exit::STOPPED);
  } else if (process.signal != 0) {
    if (!process.was_killed) exit.set_cause(internal::Exit::STOPPED);
    exit.set_signal(process.signal);
  } else {
    core_.OnOutput(lease, process.script.last_output, now_);
    exit.set_status(process.script.status);
  }
  OnTreeGone(lease, exit);
}

void SimWorker::OnTreeGone(LeaseId lease, const internal::Exit& exit) {
  core_.OnTreeGone(lease, exit);
  ending_[lease] = exit;
}

void SimWorker::CallHead(std::function<bool()> call, Duration longer) {
  calls_.emplace(now_ + kCallTime + longer,
                 [this, call = std::move(call)] { return head_.IsInReach(index_) && call(); });
}

bool SimWorker::MakeCalls() {
  bool any = false;
  while (!calls_.empty() && calls_.begin()->first <= now_) {
    std::function<bool()> call = std::move(calls_.extract(calls_.begin()).mapped());
    if (!call()) calls_.emplace(now_ + kCallTime, std::move(call));
    any = true;
  }
  return any;
}

}  // namespace covey::sim
