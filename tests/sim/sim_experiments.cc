// The part of SimCluster that stands for the head's services, and reads what it has stored.

#include <algorithm>
#include <numeric>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "head/spec/experiment_check.h"
#include "tests/sim/sim_cluster.h"
#include "tests/support/proto.h"

namespace covey::sim {

v1::Experiment SimCluster::Spec(const std::string& name, int points, const std::string& more,
                                bool is_function) {
  const char* runs = is_function ? R"(function {} resources { key: "CPU" value: 1 })"
                                 : R"(command { args: "trial" args: "{x}" })";
  auto experiment = Proto<v1::Experiment>(
      absl::StrCat(runs, R"( objective { maximize: "y" })",
                   R"(parameters { name: "x" range { integer: true min: 1 max: )", points, "}}"));
  experiment.set_name(name);
  experiment.MergeFrom(Proto<v1::Experiment>(more));
  return experiment;
}

void SimCluster::Submit(const std::string& name, int points, const std::string& more) {
  Begin(Spec(name, points, more, /*is_function=*/false), nullptr);
  Settle();
}

void SimCluster::Stop(const std::string& name, bool force) {
  if (head::Experiment* experiment = Head().Find(name))
    experiment->Stop(force, "it was told to stop");
  Settle();
}

void SimCluster::Resume(const std::string& name, const std::string& request) {
  auto parsed = Proto<v1::ResumeRequest>(request);
  parsed.set_name(name);
  GoOn(parsed, nullptr);
  Settle();
}

void SimCluster::SubmitFunction(const std::string& name, int points, const std::string& more,
                                const Body& body) {
  internal::ExperimentCall call;
  *call.mutable_submit()->mutable_experiment() = Spec(name, points, more, /*is_function=*/true);
  AskFromDriver(call, body);
}

void SimCluster::ResumeFunction(const std::string& name, const Body& body) {
  internal::ExperimentCall call;
  call.mutable_resume()->set_name(name);
  AskFromDriver(call, body);
}

void SimCluster::AskFromDriver(const internal::ExperimentCall& call, const Body& body) {
  bool answered = false;
  // NOLINTNEXTLINE(performance-unnecessary-value-param)
  StartDriver(0, [&](SimProcess& driver, std::vector<Datum> /*inputs*/) -> Routine {
    SimProcess::Step<internal::ExperimentAnswer> ask = driver.Tune(call, body);
    co_await ask;
    answered = true;
    SimProcess::Step<bool> stay = driver.Until([] { return false; });
    co_await stay;
    co_return Datum();
  });
  RunUntil([&] { return answered; });
}

void SimCluster::Begin(const v1::Experiment& experiment, const internal::TrialProgram* function) {
  for (const head::Problem& problem : head::CheckExperiment(experiment)) {
    if (!problem.notice) Crash(problem.message);
  }
  const std::string& name = experiment.name();
  SimDisk::Folder& folder = disk_.folders[name];
  *folder.record.mutable_experiment() = head::CompleteExperiment(experiment, 1);
  if (function) *folder.record.mutable_program() = *function;
  SyncDisk();
  Head().Run({name, name}, folder.Load());
}

void SimCluster::GoOn(const v1::ResumeRequest& request, const internal::TrialProgram* function) {
  const std::string& name = request.name();
  if (Head().Find(name)) return;
  SimDisk::Folder& folder = disk_.folders.at(name);
  head::ExperimentState state = folder.Load(head::ExperimentState::Purpose::kToResume);
  const absl::StatusOr<bool> has_work = state.Resume(request, function);
  if (!has_work.ok()) Crash(has_work.status().message());
  if (!*has_work) return;
  disk_.synced_rows = disk_.rows;
  folder.revived = {state.revived.begin(), state.revived.end()};
  Head().Run({name, name}, std::move(state));
}

absl::StatusOr<internal::ExperimentAnswer> SimCluster::Ask(const internal::ExperimentCall& call) {
  if (!head_answers()) return absl::UnavailableError("");
  if (call.has_resume()) {
    GoOn(call.resume(), &call.program());
  } else if (!HasExperiment(call.submit().experiment().name())) {
    Begin(call.submit().experiment(), &call.program());
  }
  return internal::ExperimentAnswer();
}

absl::StatusOr<const head::Experiment*> SimCluster::ExperimentOf(LeaseId lease) const {
  if (!HeadRuns()) return absl::UnavailableError("");
  for (const auto& [name, experiment] : head_->experiments()) {
    if (experiment->FindTrial(lease)) return experiment.get();
  }
  return absl::NotFoundError("");
}

absl::Status SimCluster::StoreCheckpoint(LeaseId lease, int upload, const std::string& content) {
  COVEY_ASSIGN_OR_RETURN(const head::Experiment* experiment, ExperimentOf(lease));
  if (disk_is_full_) return absl::UnavailableError("");
  disk_.checkpoints[experiment->key().folder][head::IncomingPath(lease, upload)] = content;
  return MayWrite() ? absl::OkStatus() : absl::UnavailableError("");
}

absl::StatusOr<std::string> SimCluster::FetchCheckpoint(LeaseId lease) {
  COVEY_ASSIGN_OR_RETURN(const head::Experiment* experiment, ExperimentOf(lease));
  const std::map<std::string, std::string>& saved = disk_.checkpoints[experiment->key().folder];
  const auto found = saved.find(*experiment->StartingCheckpoint(lease));
  if (found == saved.end()) Crash("an attempt's checkpoint is gone");
  return found->second;
}

v1::ExperimentStatus SimCluster::Status(const std::string& name) const {
  const head::Experiment* experiment = head_ ? head_->Find(name) : nullptr;
  return experiment ? experiment->Status() : disk_.folders.at(name).Load().Describe();
}

std::vector<v1::Trial> SimCluster::Trials(const std::string& name) const {
  std::vector<v1::Trial> trials;
  for (const auto& [id, record] : disk_.folders.at(name).trials) trials.push_back(record.trial());
  return trials;
}

std::string SimCluster::Log(const std::string& name, int64_t trial, int attempt) const {
  return disk_.folders.at(name).logs.at({trial, attempt});
}

std::vector<v1::Report> SimCluster::Reports(const std::string& name, int64_t trial) const {
  std::vector<v1::Report> all;
  for (const auto& [attempt, reports] : disk_.folders.at(name).reports) {
    if (attempt.first == trial) all.insert(all.end(), reports.begin(), reports.end());
  }
  return all;
}

std::map<std::string, std::string> SimCluster::Checkpoints(const std::string& name) const {
  std::map<std::string, std::string> saved = disk_.checkpoints.at(name);
  std::erase_if(saved,
                [](const auto& entry) { return entry.first.starts_with(head::kIncomingPath); });
  return saved;
}

std::vector<int> Results(const SimCluster& cluster, const std::string& name) {
  std::vector<int> values;
  for (const v1::Trial& trial : cluster.Trials(name)) {
    if (trial.state() != v1::Trial::SUCCEEDED) continue;
    values.push_back(static_cast<int>(trial.metrics().at("y")));
    COVEY_CHECK(values.back() == trial.parameters().values(0).value().integer());
  }
  std::ranges::sort(values);
  return values;
}

std::vector<int> OneTo(int n) {
  std::vector<int> values(n);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

}  // namespace covey::sim
