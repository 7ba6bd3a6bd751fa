#include "head/rpc/experiments_service.h"

#include <algorithm>
#include <functional>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

#include "head/store/log_reader.h"
#include "head/tune/why.h"

namespace covey::head {
namespace {

constexpr Duration kUpdateInterval = std::chrono::milliseconds(100);

// For an experiment that another head runs, each update reads all of its trials.
constexpr Duration kForeignUpdateInterval = std::chrono::seconds(1);

}  // namespace

void ExperimentsService::HandleOn(Server& server) {
  using Self = ExperimentsService;
  server.Handle(*this, &Self::RequestSubmit,
                [this](v1::SubmitRequest& request) { return lifecycle_.Submit(request, nullptr); });
  server.Handle(*this, &Self::RequestResume,
                [this](v1::ResumeRequest& request) { return lifecycle_.Resume(request, nullptr); });
  server.Handle(*this, &Self::RequestStop, std::bind_front(&Lifecycle::Stop, &lifecycle_));
  using Calls = ExperimentCalls;
  server.Handle(*this, &Self::RequestGet, std::bind_front(&Calls::Get, &calls_));
  server.Handle(*this, &Self::RequestListReports, std::bind_front(&Calls::ListReports, &calls_));
  server.Handle(*this, &Self::RequestReadFiles, std::bind_front(&Calls::ReadFiles, &calls_));
  server.Handle(*this, &Self::RequestFollow, std::bind_front(&Calls::Follow, &calls_));
  server.Handle(*this, &Self::RequestSteer, std::bind_front(&Calls::Steer, &calls_));
  server.Handle(*this, &Self::RequestList, std::bind_front(&Self::OnList, this));
  server.Handle(*this, &Self::RequestWhy, std::bind_front(&Self::OnWhy, this));
  server.Handle(*this, &Self::RequestWatch, std::bind_front(&Self::OnWatch, this));
  server.Handle(*this, &Self::RequestListTrials, std::bind_front(&Self::OnListTrials, this));
  server.Handle(*this, &Self::RequestReadLogs, std::bind_front(&Self::OnReadLogs, this));
}

absl::StatusOr<v1::ListResponse> ExperimentsService::OnList(const v1::ListRequest& request) {
  std::map<std::string, ExperimentKey> keys;
  for (const auto& [folder, experiment] : shell_.core().experiments())
    keys[folder] = experiment->key();
  if (!request.active_only()) {
    for (const ExperimentKey& key : shell_.pool().Run([&] { return shell_.catalog().All(); })) {
      keys[key.folder] = key;
    }
  }
  v1::ListResponse response;
  for (const auto& [folder, key] : keys) {
    v1::ExperimentStatus& listed = *response.add_experiments();
    if (absl::StatusOr<v1::ExperimentStatus> status = lifecycle_.Status(key); status.ok()) {
      listed = *std::move(status);
    } else {
      // One damaged folder must not hide the others, nor go unmentioned.
      Locate(key, listed);
      listed.set_state(v1::ExperimentStatus::FAILED);
      listed.set_state_reason(ToGrpc(status.status()).error_message());
    }
  }
  auto& experiments = *response.mutable_experiments();
  std::stable_sort(experiments.pointer_begin(), experiments.pointer_end(),
                   [](const auto* a, const auto* b) {
                     return FromProto(a->submit_time()) < FromProto(b->submit_time());
                   });
  return response;
}

absl::StatusOr<v1::WhyResponse> ExperimentsService::OnWhy(const v1::WhyRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, lifecycle_.Status(key));
  v1::WhyResponse response;
  if (!request.has_trial()) {
    response.set_reason(WhyExperiment(status));
    return response;
  }
  COVEY_ASSIGN_OR_RETURN(const std::optional<v1::Trial> trial,
                         FindTrial(key, status, request.trial()));
  response.set_reason(WhyTrial(status, request.trial(), trial ? &*trial : nullptr));
  return response;
}

absl::Status ExperimentsService::OnWatch(const v1::WatchRequest& request,
                                         WriteCall<v1::ExperimentStatus>& call) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  v1::ExperimentStatus last;
  while (!call.IsOver()) {
    const bool runs_here = shell_.core().Find(key.folder) != nullptr;
    COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, lifecycle_.Status(key));
    if (!google::protobuf::util::MessageDifferencer::Equals(status, last) && !call.Write(status))
      break;
    if (HasEnded(status.state())) return absl::OkStatus();
    last = status;
    if (!runs_here) {
      call.Sleep(Clock::now() + kForeignUpdateInterval);
    } else if (shell_.core().Find(key.folder)) {
      shell_.ended().Wait(Clock::now() + kUpdateInterval);
    }
  }
  return absl::UnavailableError("the head is shutting down");
}

absl::Status ExperimentsService::OnListTrials(const v1::ListTrialsRequest& request,
                                              WriteCall<v1::ListTrialsResponse>& call) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  for (int64_t first = 1;;) {
    COVEY_ASSIGN_OR_RETURN(const v1::ListTrialsResponse page, calls_.ListTrials(key, first));
    if (page.trials().empty()) return absl::OkStatus();
    if (!call.Write(page)) return absl::CancelledError();
    first = page.trials().rbegin()->id() + 1;
  }
}

absl::Status ExperimentsService::OnReadLogs(const v1::ReadLogsRequest& request,
                                            WriteCall<v1::LogChunk>& call) {
  COVEY_ASSIGN_OR_RETURN(const ExperimentKey key, lifecycle_.Find(request.name()));
  std::optional<int64_t> only_trial;
  if (request.has_trial()) {
    only_trial = request.trial();
    COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, lifecycle_.Status(key));
    COVEY_RETURN_IF_ERROR(FindTrial(key, status, request.trial()).status());
  }
  shell_.Settle(key.folder);
  COVEY_ASSIGN_OR_RETURN(std::optional<ExperimentReader> reader,
                         shell_.pool().Run([&] { return ExperimentReader::Open(key.folder); }));
  const absl::Cleanup close = [&] { shell_.pool().Run([&] { reader.reset(); }); };
  LogReader logs(*reader, only_trial);
  do {
    // Asked before reading, so that the last pass sees everything.
    const bool may_grow =
        request.follow() && shell_.pool().Run([&] { return reader->IsRunning(); });
    while (true) {
      COVEY_ASSIGN_OR_RETURN(const std::vector<v1::LogChunk> chunks,
                             shell_.pool().Run([&] { return logs.Read(); }));
      if (chunks.empty()) break;
      for (const v1::LogChunk& chunk : chunks) {
        if (!call.Write(chunk)) return absl::CancelledError();
      }
    }
    if (!may_grow || logs.AtEnd()) return absl::OkStatus();
  } while (call.Sleep(Clock::now() + kUpdateInterval));
  return absl::UnavailableError("the head is shutting down");
}

absl::StatusOr<std::optional<v1::Trial>> ExperimentsService::FindTrial(
    const ExperimentKey& key, const v1::ExperimentStatus& status, int64_t id) {
  if (id < 1 || (status.counts().has_planned() && id > status.counts().planned())) {
    const std::string last =
        status.counts().has_planned() ? absl::StrCat(" to ", status.counts().planned()) : "";
    return absl::NotFoundError(
        absl::StrCat(status.id(), " has no trial ", id, "; its trials count from 1", last));
  }
  COVEY_ASSIGN_OR_RETURN(
      const std::vector<v1::Trial> trials,
      lifecycle_.Read(key, [&](ExperimentReader& reader) { return reader.Trials(id, 1); }));
  return trials.empty() ? std::nullopt : std::optional(trials.front());
}

}  // namespace covey::head
