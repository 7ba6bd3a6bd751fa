#include "head/web/api.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/value.h"
#include "head/tune/objectives.h"
#include "head/web/curves.h"
#include "head/web/exports.h"
#include "head/web/json.h"
#include "head/web/log_pieces.h"
#include "head/web/metrics.h"

namespace covey::head {
namespace {

// A page that shows yet another experiment starts again from its first trial.
constexpr size_t kMostFeeds = 32;

constexpr size_t kMostCurveTrials = 200;
constexpr int64_t kFewestCurvePoints = 4;
constexpr int64_t kMostCurvePoints = 2000;

// Over all trials and metrics of one answer. More are thinned further.
constexpr size_t kMostAnswerPoints = 800'000;

}  // namespace

WebApi::Answer WebApi::Compute(ThreadPool& pool, absl::FunctionRef<Answer()> work) {
  return pool.Run([&]() -> Answer {
    if (closing_) return absl::UnavailableError("the head is shutting down");
    return work();
  });
}

WebApi::Answer WebApi::Read(ThreadPool& pool, const std::string& folder, Reading read) {
  return Compute(pool, [&]() -> Answer {
    COVEY_ASSIGN_OR_RETURN(ExperimentReader reader, ExperimentReader::Open(folder));
    return read(reader);
  });
}

template <typename Message>
WebApi::Answer WebApi::AsJson(absl::StatusOr<Message> message) {
  COVEY_RETURN_IF_ERROR(message.status());
  // A large one takes time to free, too.
  return Compute(quick_, [&] { return ProtoJson(Message(*std::move(message))); });
}

absl::StatusOr<std::string> WebApi::FolderOf(const Query& query) {
  COVEY_ASSIGN_OR_RETURN(const std::string name, query.RequiredText("name"));
  return source_.FolderOf(name);
}

absl::StatusOr<v1::GetResponse> WebApi::DetailsOf(const Query& query) {
  v1::GetRequest request;
  COVEY_ASSIGN_OR_RETURN(*request.mutable_name(), query.RequiredText("name"));
  return source_.Get(request);
}

WebApi::Answer WebApi::ReadTrial(
    const Query& query, absl::FunctionRef<Answer(const fs::path& folder, const v1::Trial&)> read) {
  COVEY_ASSIGN_OR_RETURN(const std::vector<int64_t> id, query.Ids("trial", 1));
  COVEY_ASSIGN_OR_RETURN(const std::string folder, FolderOf(query));
  return Read(quick_, folder, [&](ExperimentReader& reader) -> Answer {
    COVEY_ASSIGN_OR_RETURN(const std::vector<v1::Trial> found, reader.Trials(id.front(), 1));
    if (!found.empty()) return read(reader.folder(), found.front());
    return absl::NotFoundError(absl::StrCat(query.Text("name"), " has no trial ", id.front()));
  });
}

std::shared_ptr<WebApi::Feed> WebApi::FeedOf(const std::string& folder) {
  const auto found = std::ranges::find(feeds_, folder, &Feed::folder);
  if (found == feeds_.end()) {
    feeds_.emplace_front(std::make_shared<Feed>())->folder = folder;
    if (feeds_.size() > kMostFeeds) feeds_.pop_back();
  } else {
    feeds_.splice(feeds_.begin(), feeds_, found);
  }
  return feeds_.front();
}

WebApi::Answer WebApi::Cluster(const Request& /*request*/) {
  return AsJson(source_.DescribeCluster());
}

WebApi::Answer WebApi::Serving(const Request& /*request*/) {
  COVEY_ASSIGN_OR_RETURN(v1::ServeStatus status, source_.DescribeServing());
  for (v1::ApplicationStatus& application : *status.mutable_applications()) {
    // They have `user_config`, which may be large or secret.
    for (auto& deployment : *application.mutable_deployments()) deployment.clear_options();
  }
  return AsJson<v1::ServeStatus>(std::move(status));
}

WebApi::Answer WebApi::Experiments(const Request& /*request*/) { return AsJson(source_.List({})); }

WebApi::Answer WebApi::Details(const Request& request) {
  COVEY_ASSIGN_OR_RETURN(v1::GetResponse details, DetailsOf(request.query));
  return Compute(quick_, [&] { return DetailsJson(std::move(details)); });
}

WebApi::Answer WebApi::Why(const Request& request) {
  v1::WhyRequest question;
  COVEY_ASSIGN_OR_RETURN(*question.mutable_name(), request.query.RequiredText("name"));
  COVEY_ASSIGN_OR_RETURN(const std::optional<int64_t> trial, request.query.Number("trial", 1));
  if (trial) question.set_trial(*trial);
  return AsJson(source_.Why(question));
}

WebApi::Answer WebApi::Trials(const Request& request) {
  COVEY_ASSIGN_OR_RETURN(const std::string folder, FolderOf(request.query));
  const std::shared_ptr<Feed> feed = FeedOf(folder);
  return Read(quick_, folder, [&](ExperimentReader& reader) -> Answer {
    const std::lock_guard lock(feed->mutex);
    COVEY_ASSIGN_OR_RETURN(TrialFeed::Page page,
                           feed->trials.Read(reader, request.query.Text("cursor")));
    return std::move(page.json);
  });
}

WebApi::Answer WebApi::Trial(const Request& request) {
  return ReadTrial(request.query, [](const fs::path& /*folder*/, const v1::Trial& trial) {
    return Answer(TrialDetailsJson(trial));
  });
}

WebApi::Answer WebApi::Curves(const Request& request) {
  const Query& query = request.query;
  COVEY_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, query.Ids("trials", kMostCurveTrials));
  COVEY_ASSIGN_OR_RETURN(const std::optional<int64_t> points,
                         query.Number("points", kFewestCurvePoints, kMostCurvePoints));
  COVEY_ASSIGN_OR_RETURN(const std::string folder, FolderOf(query));
  return Read(curves_, folder, [&](ExperimentReader& reader) -> Answer {
    CurveRequest wanted;
    if (const std::string metric = query.Text("metric"); !metric.empty()) {
      wanted = {.metrics = {metric}, .most_metrics = 1};
    } else {
      COVEY_ASSIGN_OR_RETURN(const internal::ExperimentRecord record, reader.Record());
      for (const v1::Objective& objective : ObjectivesOf(record.experiment())) {
        wanted.metrics.push_back(ObjectiveMetric(objective));
      }
    }
    wanted.most_points = std::min<size_t>(points.value_or(wanted.most_points),
                                          kMostAnswerPoints / ids.size() / wanted.most_metrics);
    std::vector<std::string> curves;
    for (const int64_t id : ids) {
      if (closing_) break;
      COVEY_RETURN_IF_ERROR(AppendCurves(reader, id, wanted, curves));
    }
    return absl::StrCat(R"({"curves":[)", absl::StrJoin(curves, ","), "]}");
  });
}

WebApi::Answer WebApi::Log(const Request& request) {
  LogRequest wanted;
  COVEY_ASSIGN_OR_RETURN(wanted.attempt, request.query.Number("attempt", 0));
  COVEY_ASSIGN_OR_RETURN(wanted.offset, request.query.Number("offset", 0));
  return ReadTrial(request.query, [&](const fs::path& folder, const v1::Trial& trial) {
    return LogPieceJson(folder, trial, wanted);
  });
}

WebApi::Answer WebApi::Csv(const Request& request) {
  COVEY_ASSIGN_OR_RETURN(const v1::GetResponse details, DetailsOf(request.query));
  return Read(exports_, details.status().folder(),
              [&](ExperimentReader& reader) { return ExportCsv(reader, details.status()); });
}

WebApi::Answer WebApi::Report(const Request& request) {
  COVEY_ASSIGN_OR_RETURN(const v1::GetResponse details, DetailsOf(request.query));
  return Read(exports_, details.status().folder(),
              [&](ExperimentReader& reader) { return ExportReport(reader, details); });
}

WebApi::Answer WebApi::Stop(const Request& request) {
  v1::StopRequest order;
  COVEY_RETURN_IF_ERROR(quick_.Run([&] { return ParseProtoJson(request.body, order); }));
  return AsJson(source_.Stop(order));
}

WebApi::Answer WebApi::Resume(const Request& request) {
  v1::ResumeRequest given;
  COVEY_RETURN_IF_ERROR(quick_.Run([&] { return ParseProtoJson(request.body, given); }));
  // A new description would be a new command to run.
  v1::ResumeRequest order;
  order.set_name(given.name());
  order.set_failed(given.failed());
  if (order.ByteSizeLong() != given.ByteSizeLong()) {
    return absl::InvalidArgumentError(
        "the dashboard resumes an experiment as it is; change it with `covey resume`");
  }
  return AsJson(source_.Resume(order));
}

WebApi::Answer WebApi::Metrics(const Request& /*request*/) {
  v1::ListRequest active;
  active.set_active_only(true);
  COVEY_ASSIGN_OR_RETURN(const v1::ListResponse running, source_.List(active));
  COVEY_ASSIGN_OR_RETURN(const v1::ClusterStatus cluster, source_.DescribeCluster());
  COVEY_ASSIGN_OR_RETURN(const v1::ServeStatus serving, source_.DescribeServing());
  return Compute(quick_, [&] {
    Exposition out;
    ExposeCluster(cluster, out);
    ExposeExperiments(running, out);
    ExposeServing(serving, out);
    ExposeProcess(out);
    return Answer(out.Finish());
  });
}

}  // namespace covey::head
