// An experiment of commands or of functions, which is stopped and resumed until it has ended.

#include <array>
#include <set>

#include <absl/strings/match.h>

#include "tests/sim/model.h"
#include "tests/sim/seeds/scene.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

constexpr int64_t kSteps = 9;

struct Method {
  const char* text;
  bool stops = true;
  bool pauses = true;
  bool clones = false;
};

constexpr std::array<Method, 8> kMethods = {{
    {"", false, false},
    {"search: 'tpe' parallel: 3", false, false},
    {"search: 'tpe' scheduler { asha { reduction_factor: 2 } }", true, false},
    {"search: 'random' scheduler { mean { step: 2 } }", true, false},
    {"search: 'random' scheduler { median { pauses: true } }"},
    {"scheduler { hyperband { max_time: 9 } }"},
    {"scheduler { population { interval: 2 } }", false, true, true},
    {"scheduler { population { interval: 3 synchronous: true } }", false, true, true},
}};

Routine DoesNothing(SimProcess& /*process*/, std::vector<Datum> /*inputs*/) { co_return Datum(); }

// Its process keeps the handle, so only the end of the attempt can end the actor.
Routine TrainsWithAChild(SimProcess& trial, std::vector<Datum> /*inputs*/) {
  const CallOptions one_cpu;
  const Ref actor = co_await trial.Actor(one_cpu);
  trial.state.refs.push_back(actor);
  for (Model model = Model::Load(trial.brief().checkpoint()); model.step < kSteps;) {
    co_await trial.Sleep(500ms);
    const Ref call = trial.Call(actor, DoesNothing);
    co_await trial.Get(call);
    ++model.step;
    model.weight += XOf(trial.brief().parameters());
    SimProcess::Step<bool> report = trial.Report(model.weight, model.Save());
    if (!co_await report) break;
  }
  co_return Datum();
}

class Sweep final : public Work {
 public:
  Sweep(Scene& scene, const std::string& name)
      : scene_(scene), cluster_(scene.cluster), name_(name), trials_(4 + scene.Below(7)) {
    const int kind = scene.Below(4);
    trains_ = kind > 0;
    trains_ ? PlanTraining(kind > 1) : PlanGrid();
    absl::StrAppend(&options_, " trials: ", trials_, " retries: ", scene.kills_processes ? 100 : 0);
    stops_left_ = scene.OneIn(3) ? 2 : 0;
    scene.Note(absl::StrCat(name, function_ ? " runs functions: " : " runs commands: ", options_));
  }

  void Tend() override {
    if (done_ || !cluster_.head_answers()) return;
    if (cluster_.head().Find(name_)) return MayStop();
    if (!cluster_.HasExperiment(name_)) return Start(false);
    const v1::ExperimentStatus status = cluster_.Status(name_);
    if (status.state() == v1::ExperimentStatus::STOPPED) {
      SIM_REQUIRE(scene_.harmed || was_stopped_, "it stopped unasked: ", status.DebugString());
      return Start(true);
    }
    Check(status);
    done_ = true;
  }

  void Look() override {
    if (!cluster_.head().Find(name_)) return;
    const v1::ExperimentStatus status = cluster_.Status(name_);
    if (status.state() != v1::ExperimentStatus::RUNNING) return;
    SIM_REQUIRE(!stop_is_acknowledged_ || scene_.power_was_cut, name_, " runs on after a stop");
    const bool waits = status.counts().running() == 0 || status.counts().pending() > 0;
    if (waits && status.wait_reason().empty()) scene_.OnSilentWait(name_);
  }

  bool IsDone() const override { return done_; }

  std::string Describe() const override {
    return cluster_.HasExperiment(name_) ? cluster_.Status(name_).ShortDebugString()
                                         : name_ + " was never submitted";
  }

 private:
  void PlanGrid() {
    trials_ *= 3;
    options_ = std::array{"", "resources { key: 'CPU' value: 2 }",
                          "resources { key: 'GPU' value: 0.5 }"}[scene_.Below(3)];
    scene_.commands[name_] = [this](const Started& trial) {
      return Script{.first_output = "begun\n",
                    .last_output = "y=" + trial.x,
                    .runs_for = 10ms * scene_.Below(400),
                    .ignores_sigterm = scene_.OneIn(2),
                    .takes_to_die = scene_.UpTo(2s),
                    .last_words = scene_.OneIn(2) ? std::optional("y=0") : std::nullopt};
    };
  }

  void PlanTraining(bool is_function) {
    method_ = kMethods[scene_.Below(kMethods.size())];
    options_ = absl::StrCat(method_.text, " checkpoints { keep: 1 }");
    // Some commands are far past a rung, or have ended, by the time that the head hears of it.
    scene_.commands[name_] = [this](const Started& trial) {
      Script script = TrainingCommand(kSteps)(trial);
      script.runs_for /= std::array{1, 2, 10, 1000}[scene_.Below(4)];
      script.ignores_sigterm = scene_.OneIn(4);
      if (scene_.OneIn(2)) script.last_words = "";
      return script;
    };
    if (!is_function) return;
    function_ = TrainingFunction(kSteps);
    if (scene_.OneIn(2)) options_ += " function { reuses_processes: true }";
    if (scene_.OneIn(2)) return;
    function_ = TrainsWithAChild;
    options_ += " children { bundles { resources { key: 'CPU' value: 1 } } }";
  }

  void Start(bool resumes) {
    if (driver_.runs() && !answered_) return;
    scene_.Note(absl::StrCat(name_, resumes ? " is resumed" : " is submitted"));
    stop_is_acknowledged_ = answered_ = false;
    if (!function_) return resumes ? cluster_.Resume(name_) : cluster_.Submit(name_, 100, options_);
    internal::ExperimentCall call;
    if (resumes) {
      call.mutable_resume()->set_name(name_);
    } else {
      *call.mutable_submit()->mutable_experiment() = SimCluster::Spec(name_, 100, options_, true);
    }
    const int turn = ++drivers_;
    driver_ = scene_.StartDriver([=, this](SimProcess& driver, std::vector<Datum>) -> Routine {
      SimProcess::Step<internal::ExperimentAnswer> ask = driver.Tune(call, function_);
      co_await ask;
      answered_ = true;
      SimProcess::Step<bool> stay = driver.Until([&] { return done_ || drivers_ != turn; });
      co_await stay;
      co_return Datum();
    });
  }

  void MayStop() {
    if (stops_left_ == 0 || !scene_.OneIn(20)) return;
    --stops_left_;
    const bool force = scene_.OneIn(2);
    scene_.Note(absl::StrCat(name_, " is stopped", force ? " by force" : ""));
    was_stopped_ = true;
    cluster_.Stop(name_, force);
    stop_is_acknowledged_ = cluster_.head_answers();
    scene_.on_acknowledged();
  }

  void Check(const v1::ExperimentStatus& status) const {
    const std::vector<v1::Trial> trials = cluster_.Trials(name_);
    const bool all_failed = status.counts().failed() == trials_;
    SIM_REQUIRE(std::ssize(trials) == trials_ &&
                    (all_failed || status.state() == v1::ExperimentStatus::SUCCEEDED),
                "it has not run its points: ", status.DebugString());
    std::set<int64_t> points;
    for (const v1::Trial& trial : trials) {
      const bool may_repeat = method_.clones || absl::StrContains(method_.text, "random");
      SIM_REQUIRE(points.insert(XOf(trial.parameters())).second || may_repeat,
                  "a point has two trials: ", trial.DebugString());
      SIM_REQUIRE(HasRightResult(trial), "a wrong result in ", name_, ": ", trial.DebugString());
      SIM_REQUIRE(trial.attempts() == 1 || scene_.harmed || was_stopped_ || method_.pauses,
                  "a trial ran again for no reason: ", trial.DebugString());
    }
    if (!trains_) return;
    CheckTrueCheckpoints(cluster_, name_);
    if (!method_.clones) CheckOwnWeights(cluster_, name_);
  }

  bool HasRightResult(const v1::Trial& trial) const {
    if (trial.error().kind() == v1::TrialError::NODES_LOST) return scene_.harmed;
    if (trial.state() == v1::Trial::STOPPED) {
      return method_.stops && absl::StrContains(trial.reason(), "was stopped at step");
    }
    if (trial.state() != v1::Trial::SUCCEEDED) return false;
    const int64_t x = XOf(trial.parameters());
    const double y = trial.metrics().at("y");
    if (trains_) return trial.step() == kSteps && (method_.clones || y == kSteps * x);
    return x == trial.id() && y == x &&
           cluster_.Log(name_, trial.id(), trial.attempts()) == absl::StrCat("begun\ny=", x);
  }

  Scene& scene_;
  SimCluster& cluster_;
  const std::string name_;
  int trials_;
  bool trains_ = false;
  Method method_ = kMethods[0];
  std::string options_;
  Body function_;

  Driver driver_;
  int drivers_ = 0;
  bool answered_ = false;

  int stops_left_ = 0;
  bool was_stopped_ = false;
  bool stop_is_acknowledged_ = false;
  bool done_ = false;
};

}  // namespace

std::unique_ptr<Work> RandomSweep(Scene& scene, const std::string& name) {
  return std::make_unique<Sweep>(scene, name);
}

}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
