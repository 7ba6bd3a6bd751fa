#include "head/rpc/lifecycle.h"

#include <absl/cleanup/cleanup.h>
#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/message_differencer.h>

#include "common/archive.h"
#include "common/secrets.h"
#include "common/text.h"
#include "head/spec/experiment_check.h"

namespace covey::head {
namespace {

constexpr size_t kLongestIdempotencyKey = 200;

// The message travels in a header, and clients take only 8 KiB of those by default.
constexpr size_t kLongestFaultList = 2000;

absl::Status CheckRequest(const v1::SubmitRequest& request, const internal::TrialProgram* program) {
  if (request.experiment().has_function() != (program != nullptr)) {
    return absl::InvalidArgumentError(
        program ? "experiment.function: is missing, though a program came with it"
                : "experiment.function: only the Python and C++ SDKs can set it; give a command");
  }
  std::string faults;
  for (const Problem& problem : CheckExperiment(request.experiment())) {
    if (problem.notice) continue;
    absl::StrAppend(&faults, faults.empty() ? "" : "\n", "experiment.", problem.field, ": ",
                    problem.message);
  }
  if (!faults.empty()) return absl::InvalidArgumentError(faults.substr(0, kLongestFaultList));
  if (request.snapshot().archive().empty()) return absl::OkStatus();
  return WithContext(CheckArchive(request.snapshot().archive(), kSnapshotLimits),
                     "snapshot.archive");
}

internal::ExperimentRecord MakeRecord(v1::SubmitRequest& request,
                                      const internal::TrialProgram* program) {
  internal::ExperimentRecord record;
  // Small enough to type, and for any JSON reader to keep exact.
  const uint32_t seed = absl::Uniform<uint32_t>(absl::BitGen());
  *record.mutable_experiment() = CompleteExperiment(std::move(*request.mutable_experiment()), seed);
  if (!request.snapshot().archive().empty()) record.set_snapshot_id(RandomKey());
  *record.mutable_origin() = request.snapshot().origin();
  *record.mutable_submit_time() = ToProto(absl::Now());
  if (program) *record.mutable_program() = *program;
  return record;
}

// Whether a resume may succeed that finds its experiment running.
absl::Status CheckRepeat(const Experiment& running, const v1::ResumeRequest& request,
                         const internal::TrialProgram* program) {
  const std::string& id = running.key().id;
  if (program &&
      google::protobuf::util::MessageDifferencer::Equals(*program, running.record().program())) {
    return absl::OkStatus();
  }
  if (running.Status().state() != v1::ExperimentStatus::RUNNING) {
    return absl::FailedPreconditionError(
        absl::StrCat(id, " is still stopping; resume it once it has ended"));
  }
  if (program || request.failed() != v1::ResumeRequest::STAY_FAILED || request.drop_unfinished() ||
      request.has_trials() || request.has_experiment()) {
    return absl::FailedPreconditionError(
        absl::StrCat(id, " is running; wait for its end, or stop it first with `covey stop`"));
  }
  return absl::OkStatus();
}

}  // namespace

auto Lifecycle::Claim(std::string claim) {
  while (!claims_.insert(claim).second) released_.Wait();
  return absl::Cleanup([this, claim = std::move(claim)] {
    claims_.erase(claim);
    released_.NotifyAll();
  });
}

void Lifecycle::NoteDamage(const ExperimentKey& key, const absl::Status& status) {
  if (!absl::IsDataLoss(status)) return;
  // A folder that is still being made is not whole either.
  if (shell_.folders().Has(key.folder) ||
      !shell_.pool().Run([&] { return IsLocked(fs::path(key.folder) / kLockName); })) {
    shell_.damaged().Note(key, status);
  }
}

absl::StatusOr<ExperimentKey> Lifecycle::Find(const std::string& name) {
  for (const auto& [folder, experiment] : shell_.core().experiments()) {
    if (name == folder || name == experiment->key().id) return experiment->key();
  }
  absl::StatusOr<ExperimentKey> stored =
      shell_.pool().Run([&] { return shell_.catalog().Find(name); });
  // One with a folder elsewhere is in no catalog, nor is one that was just deleted.
  const Experiment* latest = nullptr;
  const auto submitted = [](const Experiment& of) { return FromProto(of.record().submit_time()); };
  for (const auto& [folder, experiment] : shell_.core().experiments()) {
    if (name == experiment->record().experiment().name() &&
        (experiment->key().id == folder || !stored.ok()) &&
        (!latest || submitted(*experiment) > submitted(*latest))) {
      latest = experiment.get();
    }
  }
  if (latest) return latest->key();
  return stored;
}

absl::StatusOr<v1::ExperimentStatus> Lifecycle::Status(const ExperimentKey& key) {
  // An end is told only once it is on disk.
  if (const Experiment* experiment = shell_.Running(key.folder)) {
    v1::ExperimentStatus status = experiment->Status();
    const absl::Status& disk = shell_.storage_status();
    const std::string wait =
        disk.ok() ? shell_.folders().CheckpointWait(key.folder)
                  : absl::StrCat("the head cannot write to its disk: ", ToUtf8(disk.message()));
    if (!wait.empty()) {
      status.set_wait_reason(wait);
      // A reason to wait is not told unasked while trials run, and these cannot end.
      if (status.counts().running() > 0) status.set_notice(wait);
    }
    return status;
  }
  absl::StatusOr<v1::ExperimentStatus> stored =
      Read(key, [](ExperimentReader& reader) { return reader.Status(); });
  // The end of one that was abandoned could not be stored.
  const auto why = shell_.abandoned().find(key.folder);
  if (why != shell_.abandoned().end() && !absl::IsDataLoss(stored.status()) &&
      (!stored.ok() || stored->state() == v1::ExperimentStatus::STOPPED)) {
    stored = stored.value_or(v1::ExperimentStatus());
    stored->set_state(v1::ExperimentStatus::STOPPED);
    stored->set_state_reason(why->second);
    stored->clear_head_is_down();
  }
  if (stored.ok()) Locate(key, *stored);
  return stored;
}

absl::StatusOr<v1::ExperimentStatus> Lifecycle::Submit(v1::SubmitRequest& request,
                                                       const internal::TrialProgram* program) {
  const std::string& idempotency_key = request.idempotency_key();
  if (idempotency_key.size() > kLongestIdempotencyKey) {
    return absl::InvalidArgumentError(
        absl::StrCat("idempotency_key is longer than ", kLongestIdempotencyKey, " bytes"));
  }
  const auto claim = Claim(absl::StrCat("key ", idempotency_key));
  COVEY_ASSIGN_OR_RETURN(const std::string earlier, shell_.WithStore([&](Store& store) {
    return store.FindSubmission(idempotency_key);
  }));
  if (!earlier.empty()) return Status(shell_.catalog().KeyOf(earlier));

  const std::set<std::string> in_use = shell_.folders().All();
  ExperimentKey key;
  internal::ExperimentRecord record;
  const auto create = [&]() -> absl::StatusOr<ExperimentWriter> {
    COVEY_RETURN_IF_ERROR(CheckRequest(request, program));
    record = MakeRecord(request, program);
    const Catalog& catalog = shell_.catalog();
    COVEY_ASSIGN_OR_RETURN(key, request.folder().empty()
                                    ? catalog.NewRun(record.experiment().name(), in_use)
                                    : catalog.NewRunIn(request.folder(), in_use));
    absl::StatusOr<ExperimentWriter> writer =
        ExperimentWriter::Create(key.folder, record, request.snapshot().archive());
    if (std::error_code ignored;
        !writer.ok() && !fs::equivalent(key.folder, request.folder(), ignored)) {
      fs::remove(key.folder, ignored);
    }
    return writer;
  };
  COVEY_ASSIGN_OR_RETURN(ExperimentWriter writer, shell_.pool().Run(create));
  return Run(key, std::move(writer), ExperimentState(std::move(record)), idempotency_key);
}

absl::StatusOr<v1::ExperimentStatus> Lifecycle::Stop(const v1::StopRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, Find(request.name()));
  Experiment* experiment = shell_.Change().Find(key.folder);
  if (experiment) {
    experiment->Stop(request.force(), "it was told to stop");
    COVEY_RETURN_IF_ERROR(shell_.Commit());
    return Status(key);
  }
  COVEY_ASSIGN_OR_RETURN(v1::ExperimentStatus status, Status(key));
  if (status.head_is_down()) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot stop ", key.id, ": ", status.state_reason()));
  }
  if (HasEnded(status.state())) return status;
  return absl::FailedPreconditionError(absl::StrCat("another head is running ", key.id));
}

absl::StatusOr<v1::ExperimentStatus> Lifecycle::Resume(const v1::ResumeRequest& request,
                                                       const internal::TrialProgram* program) {
  std::string name = request.name();
  if (name.starts_with('/')) name = shell_.pool().Run([&] { return LastRunIn(name); });
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, Find(name));
  const auto claim = Claim(absl::StrCat("folder ", key.folder));
  // If it has only just ended, this head still has its lock.
  shell_.Settle(key.folder);
  if (const Experiment* experiment = shell_.Running(key.folder)) {
    COVEY_RETURN_IF_ERROR(CheckRepeat(*experiment, request, program));
    return Status(key);
  }
  COVEY_RETURN_IF_ERROR(shell_.Commit());
  if (shell_.folders().Has(key.folder)) {
    return absl::UnavailableError(absl::StrCat(key.id, " is still ending"));
  }
  std::optional<ExperimentWriter> resumed;
  const auto open = [&]() -> absl::StatusOr<ExperimentState> {
    COVEY_ASSIGN_OR_RETURN(ExperimentWriter writer, ExperimentWriter::Open(key.folder));
    COVEY_ASSIGN_OR_RETURN(ExperimentState state, writer.Load(ExperimentState::Purpose::kToResume));
    const bool had_ended = HasEnded(state.progress.state());
    COVEY_ASSIGN_OR_RETURN(const bool has_work, state.Resume(request, program));
    if (has_work) {
      COVEY_RETURN_IF_ERROR(writer.CheckSnapshot(state.record));
      writer.ClearIncoming();
      resumed = std::move(writer);
    } else if (had_ended) {
      // Its last head may have been killed between its end and its files.
      COVEY_RETURN_IF_ERROR(writer.Finish());
    }
    return state;
  };
  absl::StatusOr<ExperimentState> state = shell_.pool().Run(open);
  NoteDamage(key, state.status());
  COVEY_RETURN_IF_ERROR(state.status());
  if (!resumed) return Status(key);
  return Run(key, *std::move(resumed), *std::move(state), "");
}

absl::StatusOr<v1::ExperimentStatus> Lifecycle::Run(const ExperimentKey& key,
                                                    ExperimentWriter writer, ExperimentState state,
                                                    const std::string& idempotency_key) {
  COVEY_RETURN_IF_ERROR(shell_.Run(key, std::move(writer), std::move(state), idempotency_key));
  shell_.Commit().IgnoreError();  // It runs all the same, and its status tells of the disk.
  return Status(key);
}

}  // namespace covey::head
