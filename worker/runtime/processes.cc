#include "worker/runtime/processes.h"

#include <absl/strings/str_format.h>

#include "common/protocol.h"
#include "common/release.h"

namespace covey::worker {
namespace {

using internal::FromProcess;
using internal::Request;

constexpr uint32_t kMostResults = 1'000'000;

absl::Status Malformed(absl::string_view what) { return absl::DataLossError(what); }

internal::Origin OneDeeper(internal::Origin origin) {
  origin.set_depth(origin.depth() + 1);
  return origin;
}

}  // namespace

// Coming and going.

ProcessId Processes::AddDriver() {
  last_process_ = ProcessId{Raw(last_process_) + 1};
  processes_[last_process_].is_driver = true;
  return last_process_;
}

ProcessId Processes::AddExecutor(const internal::Job& job) {
  last_process_ = ProcessId{Raw(last_process_) + 1};
  processes_.try_emplace(last_process_);
  Welcome(last_process_, job);
  return last_process_;
}

uint64_t Processes::NewBlock(Process& process) {
  return process.blocks.emplace_back(++last_block_) * kSerialsInABlock;
}

void Processes::Welcome(ProcessId id, const internal::Job& job) {
  internal::ToProcess::Welcome& welcome = *parts_.mail.ToProcess(id).mutable_welcome();
  welcome.set_node(Raw(parts_.mail.self()));
  welcome.set_node_name(parts_.core.name());
  welcome.set_first_serial(NewBlock(processes_.at(id)));
  *welcome.mutable_job() = job;
}

absl::Status Processes::OnHello(ProcessId id, Process& process, const FromProcess::Hello& hello) {
  if (std::exchange(process.said_hello, true)) return Malformed("a second hello");
  if (hello.protocol_version() != kProtocolVersion) {
    const std::string why =
        DescribeMismatch(hello.protocol_version(), hello.release(), "its worker");
    internal::Output notice;
    notice.set_label("refused");
    notice.set_pid(hello.pid());
    notice.set_lines("a program " + why + "\n");
    parts_.world.Log(std::move(notice));
    process.is_driver ? Refuse(id, process, "this program " + why) : parts_.executors.Kill(id, why);
    return absl::OkStatus();
  }
  if (Executor* executor = parts_.executors.Find(id)) {
    executor->pid = std::max(hello.pid(), 1);
    parts_.printing.SetPid(id, executor->pid);
    const LeaseId lease = executor->lease;
    if (lease == LeaseId{}) return absl::OkStatus();
    parts_.trials.IsRunning(lease) ? parts_.trials.OnHello(lease) : parts_.host.OnHello(lease);
    return absl::OkStatus();
  }
  internal::Job& job = *process.origin.emplace().mutable_job();
  job = hello.job();
  job.set_id(++last_job_);
  *job.mutable_home() = parts_.mail.self_peer();
  if (job.name_space().empty()) job.set_name_space(Hex(job.id()));
  process.origin->set_owner(job.id());
  drivers_[JobId{job.id()}] = id;
  parts_.printing.AddDriver(JobId{job.id()}, id);
  internal::Control control;
  *control.mutable_start_job() = job;
  parts_.requests.Ask({id, 0}, *process.origin, std::move(control));
  return absl::OkStatus();
}

void Processes::OnAnswer(internal::FromHead::Answer& answer) {
  const std::optional<HeadRequests::Asker> asker = parts_.requests.OnAnswer(answer.number());
  const auto found = asker ? processes_.find(asker->process) : processes_.end();
  const bool is_there = found != processes_.end() && !found->second.dismissed;
  internal::ControlReply& control = *answer.mutable_reply();
  if (control.has_actor()) {
    // A release of the same actor may have crossed the answer.
    const ObjectId actor = ObjectId::Of(control.actor().id());
    parts_.objects.Pin(actor);
    parts_.objects.HoldAgain(actor);
    if (is_there) parts_.objects.Hold(found->first, actor);
    parts_.objects.Unpin(actor);
  }
  if (!is_there) return;
  if (asker->number == 0) {
    if (control.has_failure())
      return Refuse(found->first, found->second, control.failure().message());
    return Welcome(found->first, found->second.origin->job());
  }
  internal::Reply& reply =
      *parts_.mail.ToProcess(found->first, control.ByteSizeLong()).add_replies();
  reply.set_number(asker->number);
  if (control.has_failure()) *reply.mutable_failure() = control.failure();
  reply.mutable_control()->Swap(&control);
}

void Processes::Refuse(ProcessId id, Process& process, const std::string& why) {
  *parts_.mail.ToProcess(id).mutable_ended() =
      FailedValue(internal::Failure::SYSTEM, why).failure();
  EndJob(id, process);
}

void Processes::DismissDrivers(const std::string& why) {
  while (!drivers_.empty()) {
    const ProcessId driver = drivers_.begin()->second;
    Refuse(driver, processes_.at(driver), why);
  }
}

std::vector<JobId> Processes::Jobs() const {
  std::vector<JobId> jobs;
  jobs.reserve(drivers_.size());
  for (const auto& [job, driver] : drivers_) jobs.push_back(job);
  return jobs;
}

// Its pins stay: it may go on reading arrays that it got.
void Processes::EndJob(ProcessId id, Process& process) {
  if (std::exchange(process.dismissed, true)) return;
  LetGo(id, process);
  if (!process.origin) return;
  const JobId job{process.origin->job().id()};
  drivers_.erase(job);
  parts_.printing.RemoveDriver(job);
  parts_.caller.OnJobEnded(job);
  parts_.caller.router().OnCallerGone(id);
  parts_.mail.ToHead().set_end_job(Raw(job));
}

void Processes::LetGo(ProcessId id, Process& process) {
  for (const auto& [number, profile] : std::exchange(process.profiles, {})) {
    ForEachAttachment(profile.profile.environment(),
                      [&](ObjectId file) { parts_.objects.Unpin(file); });
  }
  parts_.experiments.OnProcessGone(id);
  parts_.objects.ReleaseAll(id);
}

void Processes::OnClosed(ProcessId id, const absl::Status& why) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return;
  if (!found->second.is_driver) {
    found->second.dismissed = true;
    const std::string offence =
        absl::StrFormat("was killed for a malformed message (%s)", why.message());
    return parts_.executors.Kill(id, absl::IsDataLoss(why) ? offence : "");
  }
  if (absl::IsDataLoss(why)) {
    // It cannot wait for the next Flush, by when the socket is closed.
    internal::ToProcess last;
    last.mutable_ended()->set_message(absl::StrFormat(
        "the worker ended this program's job for a malformed message (%s)", why.message()));
    parts_.world.Send(id, last);
  }
  EndJob(id, found->second);
  parts_.blobs.OnProcessGone(id);
  processes_.erase(found);
}

void Processes::OnExit(ProcessId id, internal::Exit exit) {
  const std::string last_output = parts_.printing.RemoveProcess(id);
  const Executor& executor = *parts_.executors.Find(id);
  if (executor.lease != LeaseId{}) parts_.caller.router().OnCallerGone(id);
  if (parts_.trials.IsRunning(executor.lease)) {
    parts_.trials.OnExit(executor, std::move(exit), last_output);
  } else if (const HostedLease* lease = parts_.leases.Find(executor.lease)) {
    if (lease->hosting.has_actor()) parts_.caller.OnOwnerGone(Raw(executor.lease));
    parts_.host.OnExit(executor, std::move(exit), last_output);
  } else {
    parts_.trials.OnIdleExit(id);
  }
  parts_.executors.Remove(id);
  LetGo(id, processes_.at(id));
  parts_.blobs.OnProcessGone(id);
  processes_.erase(id);
}

// Messages.

absl::Status Processes::OnMessage(ProcessId id, FromProcess& message) {
  const auto found = processes_.find(id);
  if (found == processes_.end()) return absl::OkStatus();
  for (const internal::Id& blob : message.unpins()) parts_.blobs.Unpin(id, BlobId::Of(blob));
  if (found->second.dismissed) return absl::OkStatus();
  for (const internal::Id& object : message.holds()) parts_.objects.Hold(id, ObjectId::Of(object));
  absl::Status status = Handle(id, found->second, message);
  for (const internal::Id& object : message.releases())
    parts_.objects.Release(id, ObjectId::Of(object));
  if (!status.ok()) OnClosed(id, status);
  return status;
}

absl::Status Processes::Handle(ProcessId id, Process& process, FromProcess& message) {
  if (message.has_hello()) return OnHello(id, process, message.hello());
  if (!process.said_hello) return Malformed("no hello");
  switch (message.body_case()) {
    case FromProcess::kSubmit:
      return OnSubmit(id, process, *message.mutable_submit());
    case FromProcess::kPut:
      return OnPut(id, *message.mutable_put());
    case FromProcess::kRequest:
      return OnRequest(id, process, *message.mutable_request());
    case FromProcess::kDefine: {
      const internal::Profile& profile = message.define().profile();
      if (!process.profiles.emplace(message.define().number(), Profile{profile}).second) {
        return Malformed("a profile is defined twice");
      }
      ForEachAttachment(profile.environment(), [&](ObjectId file) { parts_.objects.Pin(file); });
      break;
    }
    case FromProcess::kWant:
      for (const internal::Id& object : message.want().ids()) {
        parts_.objects.Want(id, ObjectId::Of(object));
      }
      break;
    case FromProcess::kCancel:
      parts_.caller.Cancel(message.cancel());
      break;
    case FromProcess::BODY_NOT_SET:
      break;
    default:
      return OnProgress(id, message);
  }
  return absl::OkStatus();
}

const internal::Origin& Processes::OriginOf(ProcessId id, const Process& process) const {
  return process.is_driver ? *process.origin : parts_.executors.Find(id)->origin;
}

absl::Status Processes::CheckNew(const Process& process, ObjectId id, uint32_t count) const {
  bool fresh = id.node == parts_.mail.self() &&
               std::ranges::count(process.blocks, id.serial / kSerialsInABlock) > 0 && count > 0 &&
               count <= kMostResults && !parts_.caller.HasCall(id.serial);
  for (uint32_t i = 0; fresh && i < count; ++i) fresh = !parts_.objects.Has(id.Plus(i));
  return fresh ? absl::OkStatus() : Malformed("an id is not new");
}

absl::Status Processes::OnSubmit(ProcessId id, Process& process, internal::Call& call) {
  COVEY_RETURN_IF_ERROR(CheckNew(process, ObjectId::Of(call.id()), call.returns()));
  if (call.streaming() && call.returns() != 2) return Malformed("a stream has two results");
  const internal::Origin& origin = OriginOf(id, process);
  std::shared_ptr<const TaskKind> kind;
  if (call.has_http() || (call.has_actor() && !call.deployment().empty())) {
    return Malformed("a call has two targets");
  }
  if (!call.has_actor() && call.deployment().empty()) {
    const auto found = process.profiles.find(call.profile());
    if (found == process.profiles.end()) return Malformed("a task has no profile");
    Profile& profile = found->second;
    if (!profile.kind || profile.kind->origin.owner() != origin.owner()) {
      profile.kind = parts_.caller.KindOf(origin, profile.profile);
    }
    kind = profile.kind;
  }
  parts_.caller.Submit(id, std::move(call), std::move(kind), origin);
  return absl::OkStatus();
}

absl::Status Processes::OnPut(ProcessId id, FromProcess::Put& put) {
  const ObjectId object = ObjectId::Of(put.id());
  COVEY_RETURN_IF_ERROR(CheckNew(processes_.at(id), object, 1));
  COVEY_RETURN_IF_ERROR(parts_.blobs.Seal(id, *put.mutable_value()));
  parts_.objects.Expect(object, 0);
  parts_.objects.Hold(id, object);
  parts_.objects.Set(object, std::move(*put.mutable_value()));
  return absl::OkStatus();
}

absl::Status Processes::OnRequest(ProcessId id, Process& process, Request& request) {
  const uint64_t number = request.number();
  if (number == 0 || request.control().has_start_job())
    return Malformed("a request is not allowed");
  internal::Reply reply;
  switch (request.what_case()) {
    case Request::kAllocate:
      COVEY_RETURN_IF_ERROR(CheckNew(process, BlobId::Of(request.allocate().id()), 1));
      parts_.blobs.Allocate(id, number, request.allocate());
      return absl::OkStatus();
    case Request::kOpen:
      parts_.blobs.Open(id, number, ObjectId::Of(request.open()));
      return absl::OkStatus();
    case Request::kControl:
      parts_.requests.Ask({id, number}, OneDeeper(OriginOf(id, process)),
                          std::move(*request.mutable_control()));
      return absl::OkStatus();
    case Request::kExperiment:
      parts_.experiments.Ask(id, number, OneDeeper(OriginOf(id, process)),
                             std::move(*request.mutable_experiment()));
      return absl::OkStatus();
    case Request::kReport: {
      const LeaseId lease = process.is_driver ? LeaseId{} : parts_.executors.Find(id)->lease;
      absl::Status taken = parts_.trials.OnRequest(lease, number, *request.mutable_report());
      if (taken.ok()) return taken;
      *reply.mutable_failure() = FailedValue(internal::Failure::INVALID, taken.message()).failure();
      break;
    }
    case Request::kMoreSerials:
      reply.set_first_serial(NewBlock(process));
      break;
    case Request::kGoodbye:
      if (!process.is_driver) return Malformed("only a driver says goodbye");
      for (const ProcessId executor : parts_.executors.OfJob(JobId{process.origin->job().id()})) {
        parts_.printing.Drain(executor);
      }
      EndJob(id, process);
      break;
    case Request::WHAT_NOT_SET:
      break;
  }
  reply.set_number(number);
  reply.Swap(parts_.mail.ToProcess(id).add_replies());
  return absl::OkStatus();
}

// What only a process that runs calls may say.
absl::Status Processes::OnProgress(ProcessId id, FromProcess& message) {
  const Executor* executor = parts_.executors.Find(id);
  if (!executor) return Malformed("a driver runs no calls");
  const LeaseId lease = executor->lease;
  if (message.has_block()) parts_.waits.OnBlock(lease, message.block());
  if (message.has_unblock()) parts_.waits.OnUnblock(lease, message.unblock());
  if (message.has_report()) parts_.trials.OnReport(lease, *message.mutable_report());
  // A thread that a call left behind may do these, with no lease.
  if (message.has_block() || message.has_unblock() || message.has_report()) return absl::OkStatus();
  if (lease == LeaseId{}) return Malformed("it has no call");

  if (message.has_finish()) return OnFinish(id, lease, *message.mutable_finish());
  if (message.has_yield()) {
    COVEY_RETURN_IF_ERROR(parts_.blobs.Seal(id, *message.mutable_yield()->mutable_item()));
    parts_.printing.OnResult(id, /*is_idle=*/false);
    parts_.host.OnYield(lease, *message.mutable_yield());
  } else if (message.has_give_back()) {
    parts_.host.OnGiveBack(lease, message.give_back());
  } else if (message.has_replica()) {
    parts_.replicas.OnMessage(lease, message.replica());
  } else if (message.leaving()) {
    parts_.host.OnLeaving(lease);
  }
  return absl::OkStatus();
}

absl::Status Processes::OnFinish(ProcessId id, LeaseId lease, internal::Finish& finish) {
  auto& results = *finish.mutable_results();
  for (int i = 0; i < results.size(); ++i) {
    absl::Status sealed = parts_.blobs.Seal(id, results[i]);
    if (sealed.ok()) continue;
    while (--i >= 0) parts_.objects.Discard(results[i]);
    return sealed;
  }
  if (parts_.trials.IsRunning(lease)) {
    parts_.trials.OnFinish(lease, finish);
  } else {
    const HostedLease& hosted = parts_.leases.at(lease);
    parts_.printing.OnResult(id, /*is_idle=*/hosted.calls.size() <= 1);
    const bool was_constructing = hosted.constructing;
    parts_.host.OnFinish(lease, finish);
    if (was_constructing && !hosted.constructing) parts_.replicas.OnConstructed(lease);
  }
  parts_.waits.OnFinish(lease);
  return absl::OkStatus();
}

}  // namespace covey::worker
