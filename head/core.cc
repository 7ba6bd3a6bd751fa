#include "head/core.h"

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"
#include "head/autoscale/autoscaler.h"
#include "head/cluster/cluster_status.h"
#include "head/runtime/runtime.h"
#include "head/serve/controller.h"
#include "head/tune/why.h"

namespace covey::head {

Core::Core(const ClusterOptions& options, bool is_private, Instant now)
    : incarnation_(options.incarnation),
      cluster_(options, now, effects_),
      runtime_(std::make_unique<Runtime>(cluster_, is_private, options.rows, effects_)),
      controller_(std::make_unique<Controller>(*runtime_, options.incarnation, effects_.log)),
      tune_{cluster_, runtime_->parents(), is_private} {
  runtime_->SetService(*controller_);
}

Core::~Core() = default;

void Core::SetTime(Instant now, absl::Time date) {
  cluster_.SetTime(now);
  controller_->SetTime(date);
  tune_.date = date;
}

ObjectDirectory& Core::objects() { return runtime_->context().objects; }

void Core::StartAutoscaler(AutoscalerSettings settings) {
  autoscaler_ = std::make_unique<NodeAutoscaler>(std::move(settings), incarnation_, cluster_,
                                                 *runtime_, effects_.log);
}

ProviderCalls Core::TakeProviderCalls() {
  return autoscaler_ && !autoscaler_is_held_ ? autoscaler_->TakeCalls() : ProviderCalls();
}

void Core::OnStarted(const std::string& name, const absl::StatusOr<std::string>& handle) {
  autoscaler_->fleet().OnStarted(name, handle);
}

void Core::OnStopped(const std::string& name, const absl::Status& status) {
  autoscaler_->fleet().OnStopped(name, status);
}

void Core::OnSurvey(const absl::StatusOr<Survey>& survey) { autoscaler_->fleet().OnSurvey(survey); }

void Core::Run(ExperimentKey key, ExperimentState state) {
  effects_.log.push_back(absl::StrCat(key.id, " is running"));
  std::unique_ptr<Experiment>& slot = experiments_[key.folder];
  COVEY_CHECK(!slot);
  slot = std::make_unique<Experiment>(std::move(key), std::move(state), tune_);
  runtime_->RestoreWhatHasAnOwner();
}

void Core::EndRecovery() {
  runtime_->RestoreTheRest();
  if (const size_t count = runtime_->TakeAutoscalerRecords().size(); count > 0) {
    effects_.log.push_back(absl::StrCat("an earlier head launched ", Plural(count, "node"),
                                        ", which only a head with --autoscaler will give back"));
  }
}

void Core::OnSuggested(const SearchJob& job, Suggestion suggestion) {
  if (Experiment* experiment = Find(job.folder)) {
    experiment->OnSuggested(job.ticket, std::move(suggestion));
  }
}

Experiment* Core::Find(const std::string& folder) {
  return const_cast<Experiment*>(std::as_const(*this).Find(folder));
}

const Experiment* Core::Find(const std::string& folder) const {
  const auto found = experiments_.find(folder);
  return found == experiments_.end() ? nullptr : found->second.get();
}

void Core::StopEverything() {
  for (const auto& [folder, experiment] : experiments_) experiment->Stop(true, "its cluster ended");
  cluster_.LoseAllNodes();
}

Effects Core::Flush() {
  do {
    if (autoscaler_) autoscaler_->Settle();
    runtime_->Settle();
    while (controller_->Settle()) runtime_->Settle();
    for (const auto& [folder, experiment] : experiments_) experiment->Settle();
  } while (cluster_.Schedule() ||
           (autoscaler_ && !autoscaler_is_held_ && autoscaler_->Look(tune_.date)));
  runtime_->Flush(effects_.writes);
  cluster_.Flush();
  for (const auto& [folder, experiment] : experiments_) {
    experiment->TakeWrites(effects_.writes);
    if (experiment->ended()) effects_.log.push_back(WhyExperiment(experiment->Status()));
  }
  std::erase_if(experiments_, [](const auto& entry) { return entry.second->ended(); });
  return std::exchange(effects_, {});
}

v1::ClusterStatus Core::Describe() const {
  v1::ClusterStatus status = DescribeCluster(cluster_);
  if (autoscaler_) *status.mutable_autoscaler() = autoscaler_->Describe(tune_.date);
  return status;
}

v1::ListActorsResponse Core::ListActors(const v1::ListActorsRequest& request) const {
  return runtime_->actors().List(request);
}

absl::Status Core::KillActor(const v1::KillActorRequest& request) {
  return runtime_->actors().Kill(request);
}

v1::ServeStatus Core::DescribeServing() const { return controller_->Describe(); }

bool Core::HasApplication(const std::string& name) const { return controller_->Has(name); }

absl::Status Core::DeleteApplication(const std::string& name) { return controller_->Delete(name); }

void Core::CheckInvariants() const {
  cluster_.CheckInvariants();
  runtime_->CheckInvariants();
  controller_->CheckInvariants();
  if (autoscaler_) autoscaler_->CheckInvariants();
  for (const auto& [folder, experiment] : experiments_) experiment->CheckInvariants();
}

}  // namespace covey::head
