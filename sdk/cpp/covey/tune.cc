// The driver's side of an experiment.

#include "covey/tune.h"

#include <absl/strings/str_cat.h>

#include "common/protocol.h"
#include "common/text.h"
#include "sdk/cpp/covey/description.h"
#include "sdk/cpp/covey/executor.h"
#include "sdk/cpp/covey/live_view.h"
#include "sdk/cpp/covey/session.h"

namespace covey::inline sdk::tune {
namespace {

using internal::ExperimentAnswer;
using internal::ExperimentCall;

constexpr int kRedrawMs = 250;

absl::StatusOr<ExperimentAnswer> AskEngine(const ExperimentCall& call) {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  return session->client().CallExperiments(call, PatienceFor(absl::InfiniteDuration()));
}

// The session holds the code and the attachments, and `arguments` what they refer to.
absl::StatusOr<internal::TrialProgram> ToProgram(Session& session, const detail::Entry& function,
                                                 const detail::Arguments& arguments) {
  if (!arguments.dependencies.empty()) {
    return absl::InvalidArgumentError(
        "a Ref cannot stand for its value among a trial's arguments; have the function take the "
        "Ref, and Get it");
  }
  COVEY_ASSIGN_OR_RETURN(const client::Payload payload, ToPayload(arguments.writer));
  internal::TrialProgram program;
  internal::Call& call = *program.mutable_call();
  for (const absl::string_view piece : payload.pieces) {
    if (call.arguments().size() + piece.size() > kLargestInlineValue) {
      return absl::InvalidArgumentError(absl::StrCat("a trial's arguments are over the limit of ",
                                                     FormatBytes(kLargestInlineValue),
                                                     "; Put what is large, and pass the Ref"));
    }
    absl::StrAppend(call.mutable_arguments(), piece);
  }
  for (const client::Ref& ref : payload.contained) ref.id().WriteTo(call.add_contained());
  call.set_name(function.name);
  call.set_options(CallOptions(function, /*retry_errors=*/false));
  COVEY_ASSIGN_OR_RETURN(const auto own, session.programs().Get(/*detached=*/false));
  own->code.id().WriteTo(call.mutable_code());
  *program.mutable_environment() = own->environment;
  return program;
}

absl::StatusOr<std::string> AbsolutePath(const std::string& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (!error) return absolute.lexically_normal().native();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot use the folder \"", path, "\": ", error.message()));
}

absl::StatusOr<v1::ExperimentStatus> FollowToEnd(v1::ExperimentStatus status, LiveView& view) {
  ExperimentCall call;
  call.mutable_follow()->set_name(status.folder());
  call.mutable_follow()->set_cursor(-1);
  call.mutable_follow()->set_wait_ms(kRedrawMs);
  view.Show(status);
  while (!HasEnded(status)) {
    COVEY_ASSIGN_OR_RETURN(const ExperimentAnswer answer, AskEngine(call));
    status = answer.follow().status();
    view.Show(status);
  }
  return status;
}

absl::StatusOr<std::vector<Result>> ListResults(const std::string& folder) {
  std::vector<Result> results;
  ExperimentCall call;
  call.mutable_list_trials()->set_name(folder);
  while (true) {
    call.mutable_list_trials()->set_first(results.empty() ? 1 : results.back().trial().id() + 1);
    COVEY_ASSIGN_OR_RETURN(ExperimentAnswer answer, AskEngine(call));
    if (answer.trials().empty()) return results;
    for (v1::Trial& trial : *answer.mutable_trials())
      results.emplace_back(std::move(trial), folder);
  }
}

// `start` submits or resumes.
absl::StatusOr<Results> Conduct(ExperimentCall start, const detail::Entry& function,
                                const detail::Arguments& arguments, bool quiet) {
  // The worker would take it for a damaged message, and hang up.
  if (!ExperimentCall().ParseFromString(start.SerializeAsString())) {
    return absl::InvalidArgumentError("all text in an experiment, and its folder, must be UTF-8");
  }
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  COVEY_ASSIGN_OR_RETURN(*start.mutable_program(), ToProgram(*session, function, arguments));
  COVEY_ASSIGN_OR_RETURN(const ExperimentAnswer started, AskEngine(start));

  const std::string& folder = started.status().folder();
  const client::ClusterAccess* access = session->client().access();
  LiveView view(
      {.medium = quiet ? Medium::kQuiet : Medium::kTerminal,
       .resumed = start.has_resume(),
       .place = access && access->is_private() ? "a private cluster" : "",
       .resume_advice = absl::StrCat("resume it with: covey::tune::Resume<", function.name,
                                     ">({.folder = ", JsonQuote(folder), "})")});
  Results results;
  COVEY_ASSIGN_OR_RETURN(results.status, FollowToEnd(started.status(), view));
  COVEY_ASSIGN_OR_RETURN(results.trials, ListResults(folder));
  return results;
}

}  // namespace

absl::StatusOr<Results> RunEntry(const detail::Entry& function, const detail::Arguments& arguments,
                                 const Experiment& experiment) {
  ExperimentCall call;
  *call.mutable_submit()->mutable_experiment() = ToMessage(experiment, function.name);
  if (!experiment.folder.empty()) {
    COVEY_ASSIGN_OR_RETURN(*call.mutable_submit()->mutable_folder(),
                           AbsolutePath(experiment.folder));
  }
  return Conduct(std::move(call), function, arguments, experiment.quiet);
}

absl::StatusOr<Results> ResumeEntry(const detail::Entry& function,
                                    const detail::Arguments& arguments,
                                    const Resumption& resumption) {
  ExperimentCall call;
  v1::ResumeRequest& request = *call.mutable_resume();
  COVEY_ASSIGN_OR_RETURN(*request.mutable_name(), AbsolutePath(resumption.folder));
  if (resumption.retry_failed) request.set_failed(v1::ResumeRequest::GO_ON);
  if (resumption.trials) request.set_trials(*resumption.trials);
  return Conduct(std::move(call), function, arguments, resumption.quiet);
}

absl::StatusOr<Result> Results::Best() const {
  for (const Result& result : trials) {
    if (result.trial().id() == status.best().id()) return result;
  }
  if (ObjectiveMetric(status.objective()).empty()) {
    return absl::NotFoundError("there is no best trial, since the experiment has no objective");
  }
  return absl::NotFoundError(absl::StrCat(
      "no trial has succeeded with a finite value for \"", ObjectiveMetric(status.objective()),
      "\"", status.state_reason().empty() ? "" : ": ", status.state_reason()));
}

absl::StatusOr<double> Result::Metric(const std::string& name) const {
  if (const auto found = trial_.metrics().find(name); found != trial_.metrics().end()) {
    return found->second;
  }
  return absl::NotFoundError(absl::StrCat("trial ", trial_.id(), " has not reported \"", name, "\"",
                                          DidYouMean(name, SortedNames(trial_.metrics()))));
}

absl::StatusOr<std::vector<v1::Report>> Result::Reports() const {
  std::vector<v1::Report> reports;
  ExperimentCall call;
  v1::ListReportsRequest& request = *call.mutable_list_reports();
  request.set_name(experiment_);
  request.set_trial(trial_.id());
  do {
    COVEY_ASSIGN_OR_RETURN(ExperimentAnswer answer, AskEngine(call));
    std::ranges::move(*answer.mutable_reports()->mutable_reports(), std::back_inserter(reports));
    request.set_cursor(answer.reports().cursor());
  } while (!request.cursor().empty());
  return reports;
}

absl::StatusOr<std::string> Result::FetchState() const {
  const std::string& checkpoint = trial_.checkpoint().checkpoint();
  if (checkpoint.empty()) {
    return absl::NotFoundError(absl::StrCat("trial ", trial_.id(), " has no checkpoint"));
  }
  std::string bytes;
  ExperimentCall call;
  v1::ReadFilesRequest& request = *call.mutable_read_files();
  request.set_name(experiment_);
  request.set_path(fs::path(checkpoint) / detail::kStateFile);
  do {
    COVEY_ASSIGN_OR_RETURN(const ExperimentAnswer answer, AskEngine(call));
    for (const auto& piece : answer.files().pieces()) bytes += piece.data();
    request.set_cursor(answer.files().cursor());
  } while (!request.cursor().empty());
  return bytes;
}

}  // namespace covey::inline sdk::tune
