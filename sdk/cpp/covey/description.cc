#include "sdk/cpp/covey/description.h"

#include <algorithm>

#include <absl/random/random.h>
#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "common/resources.h"
#include "sdk/cpp/covey/session.h"

namespace covey::inline sdk::tune {

v1::Parameter Uniform(const std::string& name, double min, double max) {
  v1::Parameter parameter;
  parameter.set_name(name);
  parameter.mutable_range()->set_min(min);
  parameter.mutable_range()->set_max(max);
  return parameter;
}

v1::Parameter LogUniform(const std::string& name, double min, double max) {
  v1::Parameter parameter = Uniform(name, min, max);
  parameter.mutable_range()->set_log(true);
  return parameter;
}

v1::Parameter Integer(const std::string& name, int64_t min, int64_t max, int64_t step) {
  v1::Parameter parameter = Uniform(name, min, max);
  parameter.mutable_range()->set_integer(true);
  if (step != 1) parameter.mutable_range()->set_step(step);
  return parameter;
}

v1::Objective Maximize(const std::string& metric) {
  v1::Objective objective;
  objective.set_maximize(metric);
  return objective;
}

v1::Objective Minimize(const std::string& metric) {
  v1::Objective objective;
  objective.set_minimize(metric);
  return objective;
}

v1::Scheduler Asha(const Rungs& rungs, int64_t grace_steps) {
  v1::Scheduler scheduler;
  scheduler.mutable_asha()->set_max_time(rungs.max_steps);
  scheduler.mutable_asha()->set_reduction_factor(rungs.reduction_factor);
  scheduler.mutable_asha()->set_grace_period(grace_steps);
  return scheduler;
}

v1::Scheduler HyperBand(const Rungs& rungs) {
  v1::Scheduler scheduler;
  scheduler.mutable_hyperband()->set_max_time(rungs.max_steps);
  scheduler.mutable_hyperband()->set_reduction_factor(rungs.reduction_factor);
  return scheduler;
}

v1::Scheduler MedianStopping(int64_t grace_steps) {
  v1::Scheduler scheduler;
  scheduler.mutable_median()->set_grace_period(grace_steps);
  return scheduler;
}

v1::Scheduler PopulationTraining(int64_t interval, const std::vector<v1::Parameter>& mutations) {
  v1::Scheduler scheduler;
  scheduler.mutable_population()->set_interval(interval);
  scheduler.mutable_population()->mutable_mutations()->Add(mutations.begin(), mutations.end());
  return scheduler;
}

v1::Experiment ToMessage(const Experiment& experiment, const std::string& function) {
  v1::Experiment message;
  // It names folders, which a template's arguments would not suit.
  const std::string name = function.substr(0, function.find('<'));
  message.set_name(experiment.name.empty() ? name : experiment.name);
  message.mutable_function()->set_name(name);
  message.mutable_function()->set_key_prefix(
      absl::StrFormat("%05x", absl::Uniform(absl::BitGen(), 0, 1 << 20)));
  message.mutable_function()->set_reuses_processes(experiment.reuse_processes);
  message.mutable_function()->set_strict(experiment.strict);

  message.mutable_parameters()->Add(experiment.parameters.begin(), experiment.parameters.end());
  if (experiment.objective) *message.mutable_objective() = *experiment.objective;
  message.set_search(experiment.search);
  if (experiment.scheduler) *message.mutable_scheduler() = *experiment.scheduler;
  if (experiment.trials) message.set_trials(*experiment.trials);
  if (experiment.parallel) message.set_parallel(*experiment.parallel);
  if (experiment.seed) message.set_seed(*experiment.seed);

  message.mutable_resources()->insert(experiment.resources.begin(), experiment.resources.end());
  for (const Amounts& child : experiment.children) {
    message.mutable_children()->add_bundles()->mutable_resources()->insert(child.begin(),
                                                                           child.end());
  }
  message.mutable_stop_at()->insert(experiment.stop_at.begin(), experiment.stop_at.end());
  if (experiment.timeout && *experiment.timeout < kCentury) {
    *message.mutable_timeout() = ToProto(absl::ToChronoNanoseconds(*experiment.timeout));
  }
  message.set_retries(experiment.retries);
  message.MergeFrom(experiment.rest);
  const auto is_cpu = [](const auto& entry) { return absl::EqualsIgnoreCase(entry.first, kCpu); };
  if (std::none_of(message.resources().begin(), message.resources().end(), is_cpu)) {
    (*message.mutable_resources())[std::string(kCpu)] = 1;
  }
  return message;
}

}  // namespace covey::inline sdk::tune
