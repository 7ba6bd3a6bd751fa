#include "tests/sim/sim_provider.h"

#include <algorithm>

#include "common/check.h"

namespace covey::sim {

using State = head::Sighting::State;

head::NodeType TypeOf(const std::string& name, const Amounts& resources, int max, int min) {
  return {name, *Resources::FromMap(ResourceMap(resources.begin(), resources.end())), min, max};
}

SimProvider::SimProvider(SimCluster& cluster, const head::AutoscalerSettings& settings)
    : cluster_(cluster) {
  cluster_.on_provider_calls = [this](const head::ProviderCalls& calls) {
    for (const head::LaunchKey& key : calls.starts) Start(key);
    for (const head::LaunchKey& key : calls.stops) Stop(key);
    if (!calls.survey.empty()) Survey(calls.survey);
  };
  Reconfigure(settings);
}

void SimProvider::Reconfigure(const head::AutoscalerSettings& settings) {
  cluster_.autoscaler = settings_ = settings;
  cluster_.KillHead();
  cluster_.StartHead();
}

int SimProvider::Count(const std::string& type) const {
  return std::ranges::count_if(jobs_, [&](const auto& job) { return job.second.key.type == type; });
}

void SimProvider::Start(const head::LaunchKey& key) {
  for (const auto& [when, earlier] : starts_) COVEY_CHECK(earlier.name != key.name);
  for (const auto& [name, job] : jobs_) {
    COVEY_CHECK(job.key.type != key.type || job.key.index != key.index);
  }
  const auto type = std::ranges::find(settings_.types, key.type, &head::NodeType::name);
  COVEY_CHECK(key.index < type->max && Count(key.type) < type->max);
  COVEY_CHECK(!settings_.max_nodes || std::ssize(jobs_) < *settings_.max_nodes);
  starts_.emplace_back(cluster_.now(), key);

  const Fate chosen = fate(key);
  cluster_.AnswerHead(chosen.call_time, [=](head::Core& head) {
    if (!chosen.error.empty()) return head.OnStarted(key.name, absl::UnknownError(chosen.error));
    head.OnStarted(key.name, "job-" + key.name);
  });
  if (!chosen.is_made) return;
  jobs_[key.name] = {key, State::kWaiting, "it is in the queue"};
  cluster_.After(chosen.queue_time, [=, this] {
    if (jobs_.contains(key.name)) jobs_[key.name] = {key, State::kRunning, "it boots"};
  });
  cluster_.After(chosen.queue_time + chosen.boot_time, [=, this] { Boot(key.name, chosen); });
}

void SimProvider::Boot(const std::string& name, const Fate& chosen) {
  if (!jobs_.contains(name)) return;
  Job& job = jobs_.at(name);
  if (!chosen.death.empty()) {
    job = {job.key, State::kGone, chosen.death};
    return;
  }
  const auto type = std::ranges::find(settings_.types, job.key.type, &head::NodeType::name);
  const ResourceMap promised = type->resources.ToMap();
  job.node = cluster_.nodes();
  cluster_.AddNode(chosen.resources.value_or(Amounts(promised.begin(), promised.end())), name,
                   type->time_limit);
}

void SimProvider::Stop(const head::LaunchKey& key) {
  const absl::Status status = outage.empty() ? absl::OkStatus() : absl::UnavailableError(outage);
  cluster_.AnswerHead(100ms, [=](head::Core& head) { head.OnStopped(key.name, status); });
  if (!status.ok()) return;
  const auto job = jobs_.extract(key.name);
  if (!job || !job.mapped().node) return;
  cluster_.After({}, [this, node = *job.mapped().node] { cluster_.KillNode(node); });
}

void SimProvider::Survey(const std::vector<head::LaunchKey>& keys) {
  absl::StatusOr<head::Survey> survey = head::Survey();
  for (const head::LaunchKey& key : keys) {
    const auto found = jobs_.find(key.name);
    if (found == jobs_.end()) continue;
    (*survey)[key.name] = {found->second.state, "job-" + key.name, found->second.reason};
  }
  if (!outage.empty()) survey = absl::UnavailableError(outage);
  cluster_.AnswerHead(100ms, [=](head::Core& head) { head.OnSurvey(survey); });
}

}  // namespace covey::sim
