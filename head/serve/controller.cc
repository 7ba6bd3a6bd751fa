#include "head/serve/controller.h"

#include <algorithm>
#include <functional>

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/check.h"
#include "common/serve_options.h"
#include "common/text.h"
#include "head/serve/admit.h"

namespace covey::head {
namespace {

// While anything is served, the head ticks this often, and no deadline needs a timer of its own.
constexpr Duration kServingTick = std::chrono::milliseconds(200);

bool HasItsPlans(const Plans& plans, const internal::DeploymentRecord& record) {
  const auto has_plan = [&](const internal::ReplicaSetRecord& set) {
    return plans.Find(set.plan()) != nullptr;
  };
  return (!record.has_serving() || has_plan(record.serving())) &&
         (!record.has_incoming() || has_plan(record.incoming())) &&
         absl::c_all_of(record.outgoing(), has_plan);
}

}  // namespace

Controller::Controller(Runtime& runtime, uint64_t incarnation, std::vector<std::string>& log)
    : context_(runtime, incarnation, log),
      last_event_(context_.cluster().now()),
      last_round_(last_event_) {
  context_.now = last_event_;
}

// The cluster's clock lets through two seconds of a stall, which would be all of a replica's proof.
void Controller::SetTime(absl::Time date) {
  const Duration gap = context_.cluster().now() - last_event_;
  last_event_ += gap;
  context_.now += std::min(gap, 3 * kServingTick);
  context_.date = absl::ToDoubleSeconds(date - absl::UnixEpoch());
}

// What the previous head left.

void Controller::Restore(const std::vector<std::string>& records) {
  std::vector<internal::ApplicationRecord> applications;
  for (const std::string& bytes : records) {
    internal::ServingRecord record;
    if (!record.ParseFromString(bytes)) record.Clear();
    if (record.has_plan()) {
      plans_.Restore(std::move(*record.mutable_plan()));
    } else if (record.has_application()) {
      applications.push_back(std::move(*record.mutable_application()));
    } else if (record.has_answer()) {
      answers_.Restore(std::move(*record.mutable_answer()));
    } else if (record.has_gateway()) {
      gateway_.Restore(std::move(*record.mutable_gateway()));
    } else {
      context_.Log("ignoring an unreadable record of serving");
    }
  }
  for (internal::ApplicationRecord& record : applications) RestoreApplication(std::move(record));
}

void Controller::RestoreApplication(internal::ApplicationRecord record) {
  const std::string name = record.name();
  if (!absl::c_all_of(record.deployments(), std::bind_front(HasItsPlans, std::cref(plans_)))) {
    record.Clear();
    record.set_name(name);
    record.set_failure("the head could not read what it had stored of it, so deploy it again");
    answers_.Fail(internal::AnswerRecord::ROLLOUT, name, record.failure());
  }
  applications_.try_emplace(name, parts_, std::move(record));
}

std::optional<Parent> Controller::ParentOf(const internal::ActorSpec& replica) {
  if (!FindReplica(replica)) return std::nullopt;
  const internal::ReplicaBrief& brief = replica.replica();
  return FindDeployment(brief.application(), brief.deployment())->ParentOfReplicas();
}

// Requests.

internal::ControlReply Controller::OnRequest(const internal::Origin& origin,
                                             const internal::ServeRequest& request) {
  internal::ControlReply reply;
  if (request.has_status()) {
    *reply.mutable_serving() = Describe();
  } else if (const absl::Status status = Begin(origin, request); !status.ok()) {
    *reply.mutable_failure() = MakeFailure(
        absl::IsNotFound(status) ? internal::Failure::NOT_FOUND : internal::Failure::INVALID,
        status.message());
  }
  return reply;
}

absl::Status Controller::Begin(const internal::Origin& origin,
                               const internal::ServeRequest& request) {
  using internal::AnswerRecord;
  const ObjectId done = ObjectId::Of(request.done());
  if (answers_.Has(done)) return absl::OkStatus();
  if (!request.has_done() || context_.actors().Find(done)) {
    return absl::InvalidArgumentError("the request has no new object for its answer");
  }
  stirred_ = true;
  switch (request.request_case()) {
    case internal::ServeRequest::kStart: {
      COVEY_ASSIGN_OR_RETURN(v1::HttpOptions options, Completed(request.start()));
      gateway_.Open(std::move(options));
      answers_.Add(done, AnswerRecord::LISTENER);
      return absl::OkStatus();
    }
    case internal::ServeRequest::kDeploy:
      COVEY_RETURN_IF_ERROR(Deploy(origin, request.deploy()));
      answers_.Add(done, AnswerRecord::ROLLOUT, request.deploy().name());
      return absl::OkStatus();
    case internal::ServeRequest::kRemove:
      COVEY_RETURN_IF_ERROR(Delete(request.remove()));
      answers_.Add(done, AnswerRecord::REMOVAL, request.remove());
      return absl::OkStatus();
    case internal::ServeRequest::kShutDown:
      for (auto& [name, application] : applications_) application.Delete();
      all_due_ = true;
      gateway_.AskToClose();
      answers_.Add(done, AnswerRecord::SHUTDOWN);
      return absl::OkStatus();
    default:
      return absl::InvalidArgumentError("the head does not know this request");
  }
}

absl::Status Controller::Deploy(const internal::Origin& origin,
                                const internal::ApplicationSpec& given) {
  COVEY_ASSIGN_OR_RETURN(const internal::ApplicationSpec spec, Admit(given));
  if (!spec.route_prefix().empty()) {
    for (const auto& [name, other] : applications_) {
      if (name == spec.name() || !other.Claims(spec.route_prefix())) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "the route prefix ", JsonQuote(spec.route_prefix()), " is taken by application ",
          JsonQuote(name), "; choose another, or delete that application"));
    }
    gateway_.OpenWithDefaults();
  }
  internal::ApplicationRecord blank;
  blank.set_name(spec.name());
  applications_.try_emplace(spec.name(), parts_, std::move(blank))
      .first->second.Deploy(origin, spec);
  all_due_ = true;
  return absl::OkStatus();
}

absl::Status Controller::Delete(const std::string& name) {
  const auto found = applications_.find(name);
  if (found == applications_.end()) {
    std::vector<std::string> known;
    known.reserve(applications_.size());
    for (const auto& [other, application] : applications_) known.push_back(other);
    return absl::NotFoundError(
        absl::StrCat("there is no application ", JsonQuote(name), DidYouMean(name, known)));
  }
  found->second.Delete();
  due_.insert(name);
  return absl::OkStatus();
}

// What workers and the runtime say.

Deployment* Controller::FindDeployment(const std::string& application,
                                       const std::string& deployment) {
  const auto found = applications_.find(application);
  return found == applications_.end() ? nullptr : found->second.Find(deployment);
}

Replica* Controller::FindReplica(const internal::ActorSpec& spec) {
  Deployment* deployment =
      FindDeployment(spec.replica().application(), spec.replica().deployment());
  if (!deployment) return nullptr;
  due_.insert(spec.replica().application());
  return deployment->Find(ObjectId::Of(spec.constructor().id()));
}

void Controller::OnDeath(const Actor& replica) {
  if (Replica* found = FindReplica(replica.spec())) found->OnDeath(replica);
}

void Controller::OnNews(NodeId node, const internal::ServingNews& news) {
  switch (news.news_case()) {
    case internal::ServingNews::kReplica: {
      const Actor* actor = context_.actors().FindOn(node, LeaseId{news.replica().lease()});
      Replica* replica = actor && !actor->dead() ? FindReplica(actor->spec()) : nullptr;
      if (replica) replica->OnNews(news.replica());
      return;
    }
    case internal::ServingNews::kLoad: {
      const std::pair<std::string, std::string> names =
          absl::StrSplit(news.load().deployment(), absl::MaxSplits('/', 1));
      Deployment* deployment = FindDeployment(names.first, names.second);
      if (deployment && deployment->OnLoad(node, news.load())) due_.insert(names.first);
      return;
    }
    case internal::ServingNews::kGateway:
      gateway_.OnNews(node, news.gateway());
      all_due_ = true;
      return;
    case internal::ServingNews::kSync:
      gateway_.OnSync(node, news.sync());
      stirred_ = true;
      return;
    case internal::ServingNews::NEWS_NOT_SET:
      return;
  }
}

void Controller::OnSynced(NodeId node) {
  gateway_.OnSynced(node);
  all_due_ = true;
}

void Controller::OnNodeLost(NodeId node) {
  gateway_.OnNodeLost(node);
  for (auto& [name, application] : applications_) application.OnNodeLost(node);
  all_due_ = true;
}

// The end of a step.

bool Controller::Settle() {
  // A tick may come a little early.
  all_due_ |= last_event_ - last_round_ >= kServingTick * 4 / 5;
  if (!std::exchange(stirred_, false) && !all_due_ && due_.empty()) return false;
  if (std::exchange(all_due_, false)) {
    last_round_ = last_event_;
    plans_.Sweep();
    plans_.Safeguard();
    for (const auto& [name, application] : applications_) due_.insert(name);
  }
  for (const std::string& name : std::exchange(due_, {})) {
    const auto found = applications_.find(name);
    if (found != applications_.end() && !found->second.Step()) applications_.erase(found);
  }
  all_due_ |= Ration();
  plans_.Sweep();
  AdvanceAnswers();
  gateway_.Publish();
  const bool keeps_time = !applications_.empty() || answers_.AnyWaits();
  context_.cluster().LimitTickInterval(keeps_time ? std::optional(kServingTick) : std::nullopt);
  return true;
}

bool Controller::Ration() {
  std::vector<ReplicaSet*> sets;
  std::vector<LeaseId> leaving;
  for (const auto& [name, application] : applications_) {
    absl::c_copy(LeavingOf(application.deployments()), std::back_inserter(leaving));
    for (const auto& [key, deployment] : application.deployments()) {
      if (deployment.routed()) sets.push_back(deployment.routed());
    }
  }
  return rationing_.Review(sets, leaving);
}

void Controller::AdvanceAnswers() {
  using internal::AnswerRecord;
  if (absl::c_none_of(applications_, [](const auto& entry) { return entry.second.deleting(); })) {
    gateway_.CloseIfAsked();
    answers_.Pass(AnswerRecord::SHUTDOWN);
  }
  if (const std::optional<std::string> why = gateway_.Deafness()) {
    answers_.Fail(AnswerRecord::LISTENER, "", *why);
    gateway_.FallBack();
  } else if (gateway_.Listens()) {
    answers_.Pass(AnswerRecord::LISTENER);
    gateway_.Confirm();
  }
  answers_.Advance();
}

v1::ServeStatus Controller::Describe() const {
  v1::ServeStatus status;
  for (const auto& [name, application] : applications_) {
    *status.add_applications() = application.Describe();
  }
  gateway_.Describe(status);
  return status;
}

void Controller::CheckInvariants() const {
  for (const auto& [name, application] : applications_) {
    COVEY_CHECK(name == application.name());
    application.CheckInvariants();
  }
}

}  // namespace covey::head
