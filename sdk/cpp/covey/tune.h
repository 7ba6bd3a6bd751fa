// Searches for the best parameters of a C++ function. See docs/cpp.md.
//
//   void Train(covey::tune::Trial& trial) {
//     Model model(trial.Get<double>("rate").value());
//     while (trial.Report({{"loss", model.Step()}})) {}
//   }
//
//   absl::StatusOr<covey::tune::Results> results = covey::tune::Run<Train>({
//       .parameters = {covey::tune::LogUniform("rate", 1e-4, 1)},
//       .objective = covey::tune::Minimize("loss"),
//       .scheduler = covey::tune::Asha({.max_steps = 100}),
//   });
//
// The messages are those of the gRPC API, and proto/covey/v1 says what their fields mean.

#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "covey/covey.h"
#include "covey/trial.h"
#include "covey/v1/experiment.pb.h"
#include "covey/v1/trial.pb.h"

namespace covey::inline sdk::tune {

// The parts of an experiment.

// Both ends are included.
v1::Parameter Uniform(const std::string& name, double min, double max);
v1::Parameter LogUniform(const std::string& name, double min, double max);
v1::Parameter Integer(const std::string& name, int64_t min, int64_t max, int64_t step = 1);

// Of numbers, bools or text.
template <typename T>
v1::Parameter Choice(const std::string& name, const std::vector<T>& values) {
  v1::Parameter parameter;
  parameter.set_name(name);
  for (const T& given : values) {
    v1::Value& value = *parameter.add_values();
    if constexpr (std::same_as<T, bool>) {
      value.set_boolean(given);
    } else if constexpr (std::integral<T>) {
      value.set_integer(given);
    } else if constexpr (std::floating_point<T>) {
      value.set_real(given);
    } else {
      value.set_text(std::string(given));
    }
  }
  return parameter;
}

template <typename T>
v1::Parameter Choice(const std::string& name, std::initializer_list<T> values) {
  return Choice(name, std::vector<T>(values));
}

v1::Objective Maximize(const std::string& metric);
v1::Objective Minimize(const std::string& metric);

struct Rungs {
  // A trial that comes here has succeeded.
  int64_t max_steps = 100;

  // One trial in this many goes on from each rung.
  double reduction_factor = 4;
};

// Stops the worse trials at the steps grace_steps * reduction_factor^k.
v1::Scheduler Asha(const Rungs& rungs = {}, int64_t grace_steps = 1);

// Pauses trials at each rung, and has the best go on from their checkpoints.
v1::Scheduler HyperBand(const Rungs& rungs = {});

// Stops a trial that is worse than the median of the others.
v1::Scheduler MedianStopping(int64_t grace_steps = 0);

// Every `interval` steps, a trial among the worst takes the checkpoint and the parameters of one
// among the best, and changes those that `mutations` names.
v1::Scheduler PopulationTraining(int64_t interval, const std::vector<v1::Parameter>& mutations);

struct Experiment {
  // Default: the function's.
  std::string name = {};

  std::vector<v1::Parameter> parameters = {};
  std::optional<v1::Objective> objective = {};

  // "grid", "random", "sobol", "tpe", "cmaes", "gp" or "auto". Default: grid where the space is
  // finite, else auto.
  std::string search = {};
  std::optional<v1::Scheduler> scheduler = {};

  // Defaults: the whole space where that is finite, else 100; and as many as fit.
  std::optional<int64_t> trials = {};
  std::optional<int> parallel = {};

  std::optional<uint64_t> seed = {};

  // What each trial holds: one CPU unless it says otherwise. Each of `children` is reserved on one
  // node for the tasks and actors that the trial starts.
  Amounts resources = {};
  std::vector<Amounts> children = {};

  // A trial has succeeded once one of these metrics is at least this large.
  Metrics stop_at = {};

  // For one attempt; and how often a failed trial runs again, from its latest checkpoint.
  std::optional<absl::Duration> timeout = {};
  int retries = 0;

  // A process may run one trial after another.
  bool reuse_processes = false;

  // The experiment fails at the first report that lacks the objective.
  bool strict = true;

  // On the head's host. Default: one in its state directory.
  std::string folder = {};

  // Show only failures, and why nothing can start.
  bool quiet = false;

  // For all else. It is merged over the above.
  v1::Experiment rest = {};
};

struct Resumption {
  // The experiment's, as in Results.status.
  std::string folder = {};

  // Failed trials go on from their checkpoints too.
  bool retry_failed = false;

  // A new number of trials in all.
  std::optional<int64_t> trials = {};

  bool quiet = false;
};

// What became of a trial.
class Result {
 public:
  Result(v1::Trial trial, std::string experiment_folder)
      : trial_(std::move(trial)), experiment_(std::move(experiment_folder)) {}

  // Has its state, its error, its step and its folder.
  const v1::Trial& trial() const { return trial_; }

  // As Trial::Get.
  template <typename T>
  absl::StatusOr<T> Get(const std::string& name) const {
    return detail::ParameterIn<T>(trial_.parameters(), name);
  }

  // The last value that it reported.
  absl::StatusOr<double> Metric(const std::string& name) const;

  // These two ask the head: for all of its reports, and for the state of its latest checkpoint.
  absl::StatusOr<std::vector<v1::Report>> Reports() const;

  template <typename State>
  absl::StatusOr<State> Restore() const {
    return detail::DecodeState<State>(FetchState());
  }

 private:
  absl::StatusOr<std::string> FetchState() const;

  v1::Trial trial_;
  std::string experiment_;
};

struct Results {
  // NOT_FOUND, with the reason, if there is none.
  absl::StatusOr<Result> Best() const;

  v1::ExperimentStatus status;

  // By id.
  std::vector<Result> trials;
};

// For the two templates below.
absl::StatusOr<Results> RunEntry(const detail::Entry& function, const detail::Arguments& arguments,
                                 const Experiment& experiment);
absl::StatusOr<Results> ResumeEntry(const detail::Entry& function,
                                    const detail::Arguments& arguments,
                                    const Resumption& resumption);

// Runs an experiment, shows its progress on standard error, and waits for its end. Trials that fail
// are no error of this call. If this program ends first, the experiment stops, and can be resumed.
//
// The function takes a Trial& and then `args`, of which a large one should be a Ref. It may return
// void or absl::Status, or else Metrics or absl::StatusOr<Metrics> as its last report.
template <auto kFunction, typename... Args>
absl::StatusOr<Results> Run(const Experiment& experiment, const Args&... args) {
  static_assert(detail::TrialFunction<kFunction>, "covey: a trial's function takes a Trial& first");
  return RunEntry(detail::kTrialEntry<kFunction>,
                  detail::TrialSignatureOf<kFunction>::Encode(args...), experiment);
}

// The same, for one that has stopped. Finished trials do not run again, and the others go on from
// their checkpoints.
template <auto kFunction, typename... Args>
absl::StatusOr<Results> Resume(const Resumption& resumption, const Args&... args) {
  static_assert(detail::TrialFunction<kFunction>, "covey: a trial's function takes a Trial& first");
  return ResumeEntry(detail::kTrialEntry<kFunction>,
                     detail::TrialSignatureOf<kFunction>::Encode(args...), resumption);
}

}  // namespace covey::inline sdk::tune
