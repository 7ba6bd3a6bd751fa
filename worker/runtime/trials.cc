#include "worker/runtime/trials.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/protocol.h"
#include "common/text.h"
#include "worker/runtime/obituary.h"

namespace covey::worker {
namespace {

// Clears what only the worker and the head may set, and checks the size.
absl::Status Admit(v1::Report& report) {
  report.clear_upload();
  report.clear_checkpoint();
  const size_t size = report.ByteSizeLong();
  if (size <= kLargestReport) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("a report of ", FormatBytes(size), " is over the limit of ",
                   FormatBytes(kLargestReport), "; save large values in a checkpoint"));
}

// Nothing holds what an exception refers to, once its trial has ended.
std::string DeathOf(const internal::Value& result) {
  internal::Value death;
  *death.mutable_failure() = result.failure();
  if (result.contained().empty()) death.set_data(result.data());
  return death.SerializeAsString();
}

}  // namespace

// Starting and stopping.

void Trials::Expect(LeaseId id, internal::Hosting hosting, internal::Grant grant) {
  trials_[id] = {std::move(hosting), std::move(grant)};
}

void Trials::OnPrepared(LeaseId id, const std::string& directory, const std::string& checkpoint) {
  Trial& trial = trials_.at(id);
  HostedLease& lease = leases_.Add(id, std::move(trial.hosting), trial.grant);
  trial.is_running = true;
  // No process is given the first block of serials.
  trial.call = {mail_.self(), ++calls_made_ % kSerialsInABlock};
  internal::Hosting::Trial& order = *lease.hosting.mutable_trial();
  lease.calls[trial.call] = {.name = order.brief().name(), .orphaned = true};

  const Executor& executor = *executors_.Find(lease.process);
  internal::ToProcess& letter = mail_.ToProcess(lease.process);
  internal::ToProcess::Assignment& assignment = *letter.mutable_assignment();
  assignment.set_may_be_reused(!executor.key.empty());
  assignment.mutable_trial()->Swap(order.mutable_brief());
  assignment.mutable_trial()->set_directory(directory);
  assignment.mutable_trial()->set_checkpoint(checkpoint);
  internal::Call& call = *letter.add_calls();
  call.Swap(order.mutable_program()->mutable_call());
  trial.call.WriteTo(call.mutable_id());
  call.set_returns(1);
  if (executor.pid != 0) OnHello(id);
}

void Trials::OnHello(LeaseId id) { core_.OnStarted(id, timers_.now()); }

bool Trials::IsRunning(LeaseId id) const {
  const auto found = trials_.find(id);
  return found != trials_.end() && found->second.is_running;
}

bool Trials::IsHeard(LeaseId id) {
  return IsRunning(id) && !trials_.at(id).outcome &&
         executors_.Find(leases_.at(id).process)->offence.empty();
}

void Trials::Stop(LeaseId id, bool kill) {
  if (trials_.at(id).outcome) return;
  HostedLease& lease = leases_.at(id);
  lease.stopped = true;
  // One that has not begun has nothing to save.
  if (kill || executors_.Find(lease.process)->pid == 0) return executors_.Kill(lease.process);
  trials_.at(id).call.WriteTo(mail_.ToProcess(lease.process).add_cancels()->mutable_object());
}

// The processes that are kept.

void Trials::Retire(LeaseId id, const internal::Hosting& hosting, Duration grace) {
  std::vector<ProcessId> kept = executors_.OfJob(JobId{hosting.origin().job().id()});
  std::erase_if(kept, [&](ProcessId process) {
    const Executor& executor = *executors_.Find(process);
    return executor.lease != LeaseId{} || executor.reuse_key != hosting.trial().reuse_key();
  });
  if (kept.empty()) return core_.OnExit(id, {});
  for (const ProcessId process : kept) executors_.Quit(process, grace);
  retiring_[id] = std::move(kept);
}

void Trials::Hurry(LeaseId id) {
  const auto found = retiring_.find(id);
  if (found == retiring_.end()) return;
  for (const ProcessId process : found->second) executors_.Kill(process);
}

void Trials::OnIdleExit(ProcessId process) {
  for (auto& [id, kept] : retiring_) {
    if (std::erase(kept, process) > 0 && kept.empty()) core_.OnExit(id, {});
  }
  std::erase_if(retiring_, [](const auto& entry) { return entry.second.empty(); });
}

// Reports.

void Trials::OnReport(LeaseId id, v1::Report& report) {
  if (!IsHeard(id)) return;
  report.clear_waits();
  const absl::Status admitted = Admit(report);
  if (admitted.ok()) return core_.OnReport(id, report, timers_.now());
  executors_.Kill(leases_.at(id).process, absl::StrCat("was killed, since ", admitted.message()));
}

absl::Status Trials::OnRequest(LeaseId id, uint64_t request, internal::Request::Report& body) {
  if (!IsHeard(id)) return absl::FailedPreconditionError("only a running trial can report");
  COVEY_RETURN_IF_ERROR(Admit(*body.mutable_report()));
  const std::string& path = body.checkpoint();
  if (!path.empty() && (path.front() != '/' || absl::StrContains(path, '\0'))) {
    return absl::InvalidArgumentError(
        absl::StrCat("a checkpoint needs an absolute path, which ", JsonQuote(path), " is not"));
  }
  ++trials_.at(id).open_requests;
  core_.OnRequest(id, request, body, timers_.now());
  return absl::OkStatus();
}

void Trials::Answer(LeaseId id, internal::Reply& reply) {
  if (!IsRunning(id)) return;
  --trials_.at(id).open_requests;
  reply.Swap(mail_.ToProcess(leases_.at(id).process).add_replies());
}

// Ending.

void Trials::OnFinish(LeaseId id, internal::Finish& finish) {
  for (const internal::Value& result : finish.results()) objects_.Discard(result);
  Trial& trial = trials_.at(id);
  if (!IsHeard(id) || ObjectId::Of(finish.call()) != trial.call) return;
  const HostedLease& lease = leases_.at(id);
  internal::Exit& exit = trial.outcome.emplace();
  exit.set_cause(lease.stopped ? internal::Exit::STOPPED : internal::Exit::FINISHED);
  if (!finish.results().empty() && finish.results(0).has_failure()) {
    exit.set_death(DeathOf(finish.results(0)));
  }

  // A thread that still waits for an answer would never get one.
  if (!lease.stopped && exit.death().empty() && trial.open_requests == 0 &&
      executors_.CanStay(lease.process)) {
    printing_.Drain(lease.process);
    executors_.Keep(lease.process);
    return End(id, exit);
  }
  executors_.Kill(lease.process);
}

void Trials::OnExit(const Executor& executor, internal::Exit exit, const std::string& last_output) {
  const LeaseId id = executor.lease;
  if (const std::optional<internal::Exit>& outcome = trials_.at(id).outcome) {
    return End(id, *outcome);
  }
  exit = WriteObituary(leases_.at(id), executor, std::move(exit), core_.name(), last_output).exit;
  if (exit.cause() == internal::Exit::FINISHED && exit.error().empty()) {
    if (!executor.offence.empty()) {
      exit.set_error("its process " + executor.offence);
    } else if (exit.status() == 0 && exit.signal() == 0) {
      exit.set_error("its process exited with status 0 before the trial had finished");
    }
  }
  End(id, std::move(exit));
}

void Trials::End(LeaseId id, internal::Exit exit) {
  trials_.at(id).is_running = false;
  leases_.Remove(id);
  caller_.OnOwnerGone(Raw(id));
  ends_.push_back({.kind = Action::Kind::kEnd, .lease = id, .exit = std::move(exit)});
}

}  // namespace covey::worker
