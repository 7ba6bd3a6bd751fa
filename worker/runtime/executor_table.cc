#include "worker/runtime/executor_table.h"

#include <absl/strings/str_cat.h>

#include "common/resources.h"

namespace covey::worker {
namespace {

constexpr Duration kSpareLife = std::chrono::seconds(1);

// For one that is kept for trials, or whose job has ended.
constexpr Duration kShortLife = std::chrono::seconds(5);

}  // namespace

ExecutorTable::ExecutorTable(Mail& mail, Printing& printing, Timers& timers, World& world,
                             int64_t node_cpus,
                             std::function<ProcessId(const internal::Job&)> greet)
    : mail_(mail),
      printing_(printing),
      timers_(timers),
      world_(world),
      most_idle_(std::max<int64_t>(1, node_cpus / kWhole)),
      greet_(std::move(greet)) {}

ProcessId ExecutorTable::Take(LeaseId lease, const internal::Origin& origin,
                              const internal::Environment& environment,
                              std::optional<uint64_t> reuse_key) {
  const JobId job{origin.job().id()};
  if (jobs_.try_emplace(job).second) mail_.ToHead().set_serves_job(Raw(job));
  std::string key;
  ProcessId process{};
  if (reuse_key) {
    key = absl::StrCat(Raw(job), " ", *reuse_key, " ", environment.SerializeAsString());
    const auto warm = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) {
      return executors_.at(idle.process).key == key;
    });
    if (warm != idle_.rend()) {
      process = warm->process;
      idle_.erase(std::next(warm).base());
    }
  }
  if (process == ProcessId{}) {
    ++jobs_.at(job).processes;
    process = greet_(origin.job());
    printing_.AddProcess(process, origin.job());
    world_.Start(process, job, environment);
  }
  Executor& executor = executors_[process];
  executor.origin = origin;
  executor.lease = lease;
  executor.key = std::move(key);
  executor.reuse_key = reuse_key;
  return process;
}

bool ExecutorTable::CanStay(ProcessId process) {
  const Executor& executor = executors_.at(process);
  return !executor.ending && !executor.key.empty() && !world_.HasChildren(process);
}

void ExecutorTable::Keep(ProcessId process) {
  executors_.at(process).lease = {};
  idle_.push_back({process, timers_.now()});
}

void ExecutorTable::RemoveFromIdle(ProcessId process) {
  if (executors_.at(process).lease != LeaseId{}) return;
  std::erase_if(idle_, [&](const Idle& idle) { return idle.process == process; });
}

void ExecutorTable::Quit(ProcessId process, Duration grace) {
  if (std::exchange(executors_.at(process).ending, true)) return;
  RemoveFromIdle(process);
  mail_.ToProcess(process).set_quit(true);
  timers_.After(grace, [this, process] { Kill(process); });
}

void ExecutorTable::Kill(ProcessId process, const std::string& offence) {
  Executor* executor = Find(process);
  if (!executor) return;
  executor->ending = true;
  if (executor->offence.empty()) executor->offence = offence;
  RemoveFromIdle(process);
  world_.Kill(process);
}

void ExecutorTable::KillForMemory(ProcessId process, const std::string& offence) {
  Executor& executor = executors_.at(process);
  executor.out_of_memory |= executor.offence.empty();
  Kill(process, offence);
}

Executor* ExecutorTable::Find(ProcessId process) {
  const auto found = executors_.find(process);
  return found == executors_.end() ? nullptr : &found->second;
}

const Executor* ExecutorTable::Find(ProcessId process) const {
  return const_cast<ExecutorTable*>(this)->Find(process);
}

std::vector<ProcessId> ExecutorTable::OfJob(JobId job) const {
  std::vector<ProcessId> processes;
  for (const auto& [process, executor] : executors_) {
    if (executor.job() == job) processes.push_back(process);
  }
  return processes;
}

void ExecutorTable::Remove(ProcessId process) {
  RemoveFromIdle(process);
  const Executor executor = std::move(executors_.extract(process).mapped());
  --jobs_.at(executor.job()).processes;
  ForgetIfOver(executor.job());
}

void ExecutorTable::OnJobEnded(JobId job) {
  const auto found = jobs_.find(job);
  if (found == jobs_.end()) return;
  found->second.ended = true;
  for (const ProcessId process : OfJob(job)) {
    if (executors_.at(process).lease == LeaseId{}) Quit(process, kTimeToQuit);
  }
  printing_.OnJobEnded(job);
  ForgetIfOver(job);
}

void ExecutorTable::ForgetIfOver(JobId job) {
  if (!jobs_.at(job).ended || jobs_.at(job).processes > 0) return;
  jobs_.erase(job);
  world_.EndJob(job);
}

void ExecutorTable::Resync() {
  for (const auto& [id, job] : jobs_) {
    if (!job.ended) mail_.ToHead().set_serves_job(Raw(id));
  }
}

void ExecutorTable::Tidy() {
  for (const Idle& idle : std::vector(idle_.begin(), idle_.end())) {
    const Executor& executor = executors_.at(idle.process);
    const bool is_spare = idle_.size() > most_idle_;
    if (!is_spare && executor.reuse_key == kForTasks && !jobs_.at(executor.job()).ended) continue;
    const Duration life = is_spare ? kSpareLife : kShortLife;
    if (timers_.now() - idle.since >= life) Quit(idle.process, kTimeToQuit);
  }
}

}  // namespace covey::worker
