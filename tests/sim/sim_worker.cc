#include "tests/sim/sim_worker.h"

#include <csignal>

#include <absl/strings/str_split.h>

namespace covey::sim {

SimWorker::SimWorker(int index, const internal::NodeInfo& node, Program program,
                     SimPrograms& programs, Instant now,
                     std::function<bool(NodeId, BlobId)> has_blob)
    : index_(index),
      node_(node),
      program_(std::move(program)),
      core_(node, {}),
      world_(index, core_, programs, now, std::move(has_blob)) {}

bool SimWorker::Run(Instant now) {
  core_.Tick(now);
  const bool busy = world_.Run(now);
  for (const worker::Action& action : world_.runtime().Flush()) {
    if (action.kind == worker::Action::Kind::kStart) {
      Start(action.lease, action.launch.program(), now);
      continue;
    }
    const auto found = processes_.find(action.lease);
    if (found == processes_.end() || found->second.end <= now) continue;
    Process& process = found->second;
    const bool kill = action.kind == worker::Action::Kind::kKill;
    process.signal = kill ? SIGKILL : SIGTERM;
    if (kill || !process.script.ignores_sigterm) process.end = now + process.script.takes_to_die;
  }
  std::vector<LeaseId> ended;
  for (const auto& [lease, process] : processes_) {
    if (process.end <= now) ended.push_back(lease);
  }
  for (const LeaseId lease : ended) End(lease, now);
  core_.CheckInvariants();
  world_.runtime().CheckInvariants();
  return busy || world_.stirred();
}

Instant SimWorker::NextEvent() const {
  Instant next = std::min(core_.NextTick(), world_.NextEvent());
  for (const auto& [lease, process] : processes_) next = std::min(next, process.end);
  return next;
}

void SimWorker::Start(LeaseId lease, const internal::Program& program, Instant now) {
  Started started = {.node = index_, .x = *program.args().rbegin()};
  for (const std::string& entry : program.env()) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(entry, absl::MaxSplits('=', 1));
    started.env[parts.first] = parts.second;
  }
  started.experiment = started.env.at("COVEY_EXPERIMENT");
  started.trial = std::stoi(started.env.at("COVEY_TRIAL"));
  started.attempt = std::stoi(started.env.at("COVEY_ATTEMPT"));

  const Script script = program_(started);
  processes_.emplace(lease, Process{script, script.node_fault ? now : now + script.runs_for});
  core_.OnStarted(lease, now);
  core_.OnOutput(lease, script.first_output, now);
}

void SimWorker::End(LeaseId lease, Instant now) {
  const Process process = processes_.extract(lease).mapped();
  internal::Exit exit;
  if (process.script.node_fault) {
    exit.set_cause(internal::Exit::NODE_FAULT);
    exit.set_error(*process.script.node_fault);
  } else if (process.signal != 0) {
    exit.set_cause(internal::Exit::STOPPED);
    exit.set_signal(process.signal);
  } else {
    core_.OnOutput(lease, process.script.last_output, now);
    exit.set_status(process.script.status);
  }
  core_.OnExit(lease, exit);
}

}  // namespace covey::sim
