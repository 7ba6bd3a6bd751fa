#include "head/rpc/serve_service.h"

#include <algorithm>
#include <functional>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "head/rpc/deployer.h"

namespace covey::head {
namespace {

constexpr Duration kDeletionCheckInterval = std::chrono::seconds(1);

absl::Status ShuttingDown() { return absl::UnavailableError("the head is shutting down"); }

bool HasOrGetsWorker(const v1::ClusterStatus& status) {
  return status.has_autoscaler() || std::ranges::any_of(status.nodes(), [](const v1::Node& node) {
           return !node.for_driver() && node.state() != v1::Node::LOST;
         });
}

std::string WhyNotDeployed(const v1::ExperimentStatus& status,
                           const std::vector<v1::Trial>& trials) {
  if (trials.empty() || !trials.front().has_error()) {
    return absl::StrCat(status.id(),
                        ", which was to deploy it, has ended: ", status.state_reason());
  }
  const v1::TrialError& error = trials.front().error();
  const absl::string_view output = absl::StripTrailingAsciiWhitespace(error.last_output());
  if (output.empty()) return absl::StrCat("the program that deploys it ", error.message());
  return absl::StrCat("the program that deploys it ", error.message(), "; `covey logs ",
                      status.id(), "` has its output, which ends:\n", output);
}

}  // namespace

void ServeService::HandleOn(Server& server) {
  using Self = ServeService;
  server.Handle(*this, &Self::RequestRun, std::bind_front(&Self::OnRun, this));
  server.Handle(*this, &Self::RequestDelete, std::bind_front(&Self::OnDelete, this));
  server.Handle(*this, &Self::RequestStatus, [this](google::protobuf::Empty&) {
    return absl::StatusOr<v1::ServeStatus>(shell_.core().DescribeServing());
  });
}

absl::StatusOr<v1::ApplicationStatus> ServeService::OnRun(v1::RunApplicationRequest& request) {
  if (request.name().empty()) request.set_name("default");
  COVEY_ASSIGN_OR_RETURN(v1::SubmitRequest deployer, MakeDeployer(request));
  if (!HasOrGetsWorker(shell_.core().Describe())) {
    return absl::FailedPreconditionError(
        "there is no worker to import the application on; start one with `covey worker`");
  }
  deployer.mutable_snapshot()->mutable_archive()->swap(*request.mutable_archive());
  COVEY_RETURN_IF_ERROR(WithContext(
      Deploy(deployer), absl::StrCat("cannot run the application \"", request.name(), "\"")));
  if (std::optional<v1::ApplicationStatus> status = FindApplication(request.name())) {
    return *std::move(status);
  }
  return absl::AbortedError(
      absl::StrCat("the application \"", request.name(), "\" was deleted as soon as it ran"));
}

absl::Status ServeService::Deploy(v1::SubmitRequest& deployer) {
  COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus started, lifecycle_.Submit(deployer, nullptr));
  const ExperimentKey key = {started.id(), started.folder()};
  while (shell_.Running(key.folder)) {
    if (!shell_.AwaitChange(kNever)) return ShuttingDown();
  }
  COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, lifecycle_.Status(key));
  COVEY_ASSIGN_OR_RETURN(
      const std::vector<v1::Trial> trials,
      lifecycle_.Read(key, [](ExperimentReader& reader) { return reader.Trials(1, 1); }));
  if (trials.empty() || trials.front().state() != v1::Trial::SUCCEEDED) {
    return absl::FailedPreconditionError(WhyNotDeployed(status, trials));
  }
  // The application runs, whatever the disk says.
  if (std::error_code ignored; !shell_.folders().Has(key.folder)) {
    shell_.pool().Run([&] { fs::remove_all(key.folder, ignored); });
  }
  return absl::OkStatus();
}

absl::StatusOr<google::protobuf::Empty> ServeService::OnDelete(
    const v1::DeleteApplicationRequest& request) {
  const std::string& name = request.name();
  COVEY_RETURN_IF_ERROR(shell_.Change().DeleteApplication(name));
  COVEY_RETURN_IF_ERROR(shell_.Commit());
  while (const std::optional<v1::ApplicationStatus> status = FindApplication(name)) {
    if (status->state() != v1::ApplicationStatus::DELETING) {
      return absl::AbortedError(absl::StrCat("the application \"", name,
                                             "\" was deployed again while it was being deleted"));
    }
    // A busy head changes too often to be described each time.
    const Instant next = Clock::now() + kDeletionCheckInterval;
    while (shell_.core().HasApplication(name) && Clock::now() < next) {
      if (!shell_.AwaitChange(next)) return ShuttingDown();
    }
  }
  COVEY_RETURN_IF_ERROR(shell_.Commit());
  return google::protobuf::Empty();
}

std::optional<v1::ApplicationStatus> ServeService::FindApplication(const std::string& name) const {
  v1::ServeStatus status = shell_.core().DescribeServing();
  for (v1::ApplicationStatus& application : *status.mutable_applications()) {
    if (application.name() == name) return std::move(application);
  }
  return std::nullopt;
}

}  // namespace covey::head
