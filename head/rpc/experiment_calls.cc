#include "head/rpc/experiment_calls.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/store/file_pages.h"

namespace covey::head {
namespace {

constexpr int64_t kTrialsPerPage = 1000;
constexpr int kLongestFollowMs = 10'000;

// Nothing tells of news in an experiment that another head runs.
constexpr Duration kForeignFollowInterval = std::chrono::seconds(1);

bool Listens(const internal::ExperimentRecord& record) {
  return record.experiment().client().listens() || record.experiment().client().rules();
}

bool HasNewProposal(const Experiment& experiment, const absl::flat_hash_set<int64_t>& known) {
  return std::ranges::any_of(experiment.Proposals(), [&](const v1::Proposal& proposal) {
    return !known.contains(proposal.trial());
  });
}

// Puts a value where it belongs, or passes its error on.
template <typename Message>
absl::Status Deliver(absl::StatusOr<Message> result, Message* place) {
  if (result.ok()) place->Swap(&*result);
  return std::move(result).status();
}

}  // namespace

absl::StatusOr<v1::GetResponse> ExperimentCalls::Get(const v1::GetRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  v1::GetResponse response;
  COVEY_ASSIGN_OR_RETURN(*response.mutable_status(), lifecycle_.Status(key));
  COVEY_ASSIGN_OR_RETURN(
      internal::ExperimentRecord record,
      lifecycle_.Read(key, [](ExperimentReader& reader) { return reader.Record(); }));
  response.mutable_experiment()->Swap(record.mutable_experiment());
  return response;
}

absl::StatusOr<v1::ListTrialsResponse> ExperimentCalls::ListTrials(const ExperimentKey& key,
                                                                   int64_t first) {
  const auto read = [&](ExperimentReader& reader) { return reader.Trials(first, kTrialsPerPage); };
  COVEY_ASSIGN_OR_RETURN(std::vector<v1::Trial> trials, lifecycle_.Read(key, read));
  v1::ListTrialsResponse page;
  for (v1::Trial& trial : trials) page.add_trials()->Swap(&trial);
  return page;
}

absl::StatusOr<v1::ListReportsResponse> ExperimentCalls::ListReports(
    const v1::ListReportsRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  return lifecycle_.Read(key, [&](ExperimentReader& reader) { return reader.Reports(request); });
}

absl::StatusOr<v1::ReadFilesResponse> ExperimentCalls::ReadFiles(
    const v1::ReadFilesRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  shell_.Settle(key.folder);
  return shell_.pool().Run([&] { return ReadFilePage(key.folder, request); });
}

absl::StatusOr<v1::FollowResponse> ExperimentCalls::Follow(const v1::FollowRequest& request) {
  if (request.cursor() < -1 || request.wait_ms() < 0 || request.wait_ms() > kLongestFollowMs) {
    return absl::InvalidArgumentError(
        absl::StrCat("cursor must be at least -1, and wait_ms from 0 to ", kLongestFollowMs));
  }
  const Instant deadline = Clock::now() + std::chrono::milliseconds(request.wait_ms());
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  const absl::flat_hash_set<int64_t> known(request.known_proposals().begin(),
                                           request.known_proposals().end());
  v1::FollowResponse response;
  response.set_cursor(request.cursor());
  bool may_wait = true;
  while (const Experiment* experiment = shell_.Running(key.folder)) {
    const int64_t end = shell_.folders().JournalEnd(key.folder);
    if (response.cursor() < 0 || response.cursor() > end || !Listens(experiment->record())) {
      response.set_cursor(end);
    }
    if (!may_wait || response.cursor() < end || Clock::now() >= deadline ||
        (shell_.storage_status().ok() && HasNewProposal(*experiment, known))) {
      COVEY_RETURN_IF_ERROR(FollowRunning(*experiment, response));
      return response;
    }
    may_wait = shell_.AwaitChange(deadline);
  }
  COVEY_RETURN_IF_ERROR(FollowStored(key, deadline, response));
  return response;
}

absl::Status ExperimentCalls::FollowRunning(const Experiment& experiment,
                                            v1::FollowResponse& response) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it must outlast `experiment`.
  const ExperimentKey key = experiment.key();
  const bool listens = Listens(experiment.record());
  std::vector<v1::Proposal> proposals = experiment.Proposals();
  COVEY_ASSIGN_OR_RETURN(*response.mutable_status(), lifecycle_.Status(key));
  // A proposal that a restarted head would not know is never shown. `experiment` may end meanwhile.
  if (!proposals.empty() && !shell_.Commit().ok()) proposals.clear();
  if (!shell_.folders().Has(key.folder)) return absl::OkStatus();

  const int64_t end = shell_.folders().JournalEnd(key.folder);
  if (listens && response.cursor() < end) {
    COVEY_RETURN_IF_ERROR(shell_.folders().Read(
        key.folder, [&](ExperimentReader& reader) { return reader.AddEvents(end, response); }));
    if (response.cursor() < end) return absl::OkStatus();
  }
  for (v1::Proposal& proposal : proposals) response.add_proposals()->Swap(&proposal);
  return absl::OkStatus();
}

absl::Status ExperimentCalls::FollowStored(const ExperimentKey& key, Instant deadline,
                                           v1::FollowResponse& response) {
  // First, so that the events which are read are all that came before an end.
  v1::ExperimentStatus& status = *response.mutable_status();
  COVEY_ASSIGN_OR_RETURN(status, lifecycle_.Status(key));
  const auto read = [&](ExperimentReader& reader) -> absl::Status {
    COVEY_ASSIGN_OR_RETURN(const int64_t end, reader.Present());
    if (response.cursor() >= 0 && response.cursor() < end) {
      COVEY_ASSIGN_OR_RETURN(const internal::ExperimentRecord record, reader.Record());
      if (Listens(record)) {
        COVEY_RETURN_IF_ERROR(reader.AddEvents(end, response));
        if (response.cursor() < end && HasEnded(status.state())) {
          status.set_state(v1::ExperimentStatus::STOPPING);
        }
        return absl::OkStatus();
      }
    }
    response.set_cursor(end);
    return absl::OkStatus();
  };
  // The status of one that was abandoned says why it cannot be read.
  if (absl::Status done = lifecycle_.Read(key, read); !shell_.abandoned().contains(key.folder)) {
    COVEY_RETURN_IF_ERROR(done);
  }
  if (HasEnded(status.state()) || !response.events().empty()) return absl::OkStatus();
  const Instant until = std::min(deadline, Clock::now() + kForeignFollowInterval);
  while (Clock::now() < until && shell_.AwaitChange(until)) {
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SteerResponse> ExperimentCalls::Steer(const v1::SteerRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  if (shell_.Running(key.folder)) {
    COVEY_RETURN_IF_ERROR(shell_.Change().Find(key.folder)->Steer(request));
    shell_.Commit().IgnoreError();  // It holds all the same, and the status tells of the disk.
    return v1::SteerResponse();
  }
  COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, lifecycle_.Status(key));
  if (HasEnded(status.state()) || shell_.folders().Has(key.folder)) return v1::SteerResponse();
  return absl::FailedPreconditionError(absl::StrCat("another head is running ", key.id));
}

internal::ExperimentAnswer ExperimentCalls::Ask(internal::ExperimentCall& call) {
  internal::ExperimentAnswer answer;
  if (const absl::Status status = Answer(call, answer); !status.ok()) {
    answer.Clear();
    answer.set_code(status.raw_code());
    answer.set_error(ToUtf8(status.message()));
  }
  return answer;
}

absl::Status ExperimentCalls::Answer(internal::ExperimentCall& call,
                                     internal::ExperimentAnswer& answer) {
  using Kind = internal::ExperimentCall;
  const internal::TrialProgram* program = call.has_program() ? &call.program() : nullptr;
  switch (call.request_case()) {
    case Kind::kSubmit:
      return Deliver(lifecycle_.Submit(*call.mutable_submit(), program), answer.mutable_status());
    case Kind::kResume:
      return Deliver(lifecycle_.Resume(call.resume(), program), answer.mutable_status());
    case Kind::kStop:
      return Deliver(lifecycle_.Stop(call.stop()), answer.mutable_status());
    case Kind::kGet:
      return Deliver(Get(call.get()), answer.mutable_get());
    case Kind::kFollow:
      return Deliver(Follow(call.follow()), answer.mutable_follow());
    case Kind::kSteer:
      return Steer(call.steer()).status();
    case Kind::kListReports:
      return Deliver(ListReports(call.list_reports()), answer.mutable_reports());
    case Kind::kReadFiles:
      return Deliver(ReadFiles(call.read_files()), answer.mutable_files());
    case Kind::kListTrials: {
      COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(call.list_trials().name()));
      COVEY_ASSIGN_OR_RETURN(v1::ListTrialsResponse page,
                             ListTrials(key, call.list_trials().first()));
      answer.mutable_trials()->Swap(page.mutable_trials());
      return absl::OkStatus();
    }
    case Kind::REQUEST_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError(
      "the head does not know this call; is it of an earlier release?");
}

}  // namespace covey::head
