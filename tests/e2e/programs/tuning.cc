// Experiments of C++ functions, on a private cluster of 4 CPUs.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <set>
#include <stdexcept>

#include <covey/tune.h>
#include <gmock/gmock.h>

namespace {

namespace tune = covey::tune;
using ::covey::v1::ExperimentStatus;
using ::covey::v1::Trial;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<double> Curve(const tune::Result& result, const std::string& name) {
  std::vector<double> values;
  const std::vector<covey::v1::Report> reports = result.Reports().value();
  for (const covey::v1::Report& report : reports) {
    for (const covey::v1::Metric& metric : report.metrics()) {
      if (metric.name() == name) values.push_back(metric.value());
    }
  }
  return values;
}

void Descend(tune::Trial& trial) {
  const double x = trial.Get<double>("x").value();
  while (trial.Report({{"loss", (x - 0.3) * (x - 0.3) + 1.0 / (trial.step() + 1)}})) {
  }
}

TEST(Tune, ASearcherFindsTheLowPointWhileAshaStopsTheWorseTrials) {
  const tune::Experiment experiment = {.parameters = {tune::Uniform("x", -2, 2)},
                                       .objective = tune::Minimize("loss"),
                                       .search = "tpe",
                                       .scheduler = tune::Asha({.max_steps = 16}),
                                       .trials = 40,
                                       .parallel = 1,
                                       .seed = 1};
  const tune::Results results = tune::Run<Descend>(experiment).value();
  EXPECT_EQ(results.status.state(), ExperimentStatus::SUCCEEDED);
  ASSERT_EQ(results.trials.size(), 40);
  EXPECT_GT(results.status.counts().stopped(), 15);
  for (const tune::Result& result : results.trials) {
    const bool stopped = result.trial().state() == Trial::STOPPED;
    EXPECT_THAT(result.trial().step(),
                testing::AnyOfArray(stopped ? std::vector{1, 4} : std::vector{16}));
  }
  const tune::Result best = results.Best().value();
  EXPECT_NEAR(best.Get<double>("x").value(), 0.3, 0.2);
  EXPECT_EQ(Curve(best, "loss").size(), 16);
  EXPECT_EQ(Curve(best, "loss").back(), best.Metric("loss").value());
  EXPECT_THAT(best.Metric("los").status().message(), HasSubstr(R"(did you mean "loss"?)"));
}

void CountAndCrash(tune::Trial& trial) {
  std::vector<int> seen = trial.Restore<std::vector<int>>().value();
  while (seen.size() < 5) {
    if (trial.attempt() == 1 && seen.size() == 3) raise(SIGKILL);
    seen.push_back(trial.attempt());
    trial.Report({{"count", seen.size()}}, seen);
  }
}

TEST(Tune, ATrialThatIsKilledGoesOnFromItsCheckpoint) {
  const tune::Results results = tune::Run<CountAndCrash>({.trials = 1, .retries = 1}).value();
  const tune::Result& result = results.trials.at(0);
  EXPECT_EQ(result.trial().state(), Trial::SUCCEEDED);
  EXPECT_EQ(result.trial().step(), 5);
  EXPECT_THAT(Curve(result, "count"), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(result.Restore<std::vector<int>>().value(), ElementsAre(1, 1, 1, 2, 2));
  EXPECT_EQ(result.Restore<int>().status().code(), absl::StatusCode::kDataLoss);
}

void ReportAndDie(tune::Trial& trial) {
  for (int i = 1; i <= 1000; ++i) trial.Report({{"i", i}});
  raise(SIGKILL);
}

TEST(Tune, EveryReportSurvivesAKillJustAfterIt) {
  const tune::Result result = tune::Run<ReportAndDie>({.trials = 1}).value().trials.at(0);
  EXPECT_EQ(result.trial().error().kind(), covey::v1::TrialError::CRASHED);
  EXPECT_EQ(Curve(result, "i").size(), 1000);
}

absl::StatusOr<tune::Metrics> FailInSomeWay(tune::Trial& trial) {
  const std::string way = trial.Get<std::string>("way").value();
  if (way == "throw") throw std::runtime_error("bad luck");
  if (way == "status") return absl::NotFoundError("no data");
  if (way == "name") return trial.Get<int>("wya").status();
  if (way == "type") return tune::Metrics{{"y", trial.Get<int>("way").value()}};
  if (way == "folder") trial.ReportWithFolder({{"y", 9}}, "missing");
  if (way == "ref") trial.Report({{"y", 9}}, covey::Put(1));
  return tune::Metrics{{"y", 1}};
}

TEST(Tune, AnErrorFailsThatTrialAlone) {
  const tune::Experiment experiment = {
      .parameters = {tune::Choice("way",
                                  {"throw", "status", "name", "type", "folder", "ref", "no"})},
      .objective = tune::Maximize("y")};
  const tune::Results results = tune::Run<FailInSomeWay>(experiment).value();
  std::vector<std::string> errors;
  errors.reserve(results.trials.size());
  for (const tune::Result& result : results.trials) {
    errors.push_back(result.trial().error().last_output());
  }
  EXPECT_THAT(
      errors,
      ElementsAre(HasSubstr("std::runtime_error: bad luck"), HasSubstr("NOT_FOUND: no data"),
                  HasSubstr(R"(did you mean "way"?)"), HasSubstr(R"(is "type", not an integer)"),
                  HasSubstr("no such folder"), HasSubstr("cannot have a Ref"), ""));
  EXPECT_EQ(results.status.counts().failed(), 6);
  EXPECT_EQ(results.Best().value().trial().id(), 7);
}

tune::Metrics Sum(tune::Trial& /*trial*/, const std::vector<int>& numbers) {
  return {{"sum", std::accumulate(numbers.begin(), numbers.end(), 0)}};
}

TEST(Tune, BadInputIsRefusedBeforeAnyTrialStarts) {
  const auto refusal = [](const tune::Experiment& experiment, const auto& numbers) {
    const absl::Status status = tune::Run<Sum>(experiment, numbers).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
    return std::string(status.message());
  };
  const std::vector<int> few = {1, 2};
  EXPECT_THAT(refusal({.parameters = {tune::LogUniform("x", 0, 1)}}, few), HasSubstr("above 0"));
  EXPECT_THAT(refusal({.scheduler = tune::Asha()}, few), HasSubstr("nothing to rank"));
  EXPECT_THAT(refusal({.name = "\xff"}, few), HasSubstr("UTF-8"));
  EXPECT_THAT(refusal({}, std::vector<int>(100'000)), HasSubstr("Put what is large"));
  EXPECT_THAT(refusal({}, covey::Put(few)), HasSubstr("have the function take the Ref"));
  EXPECT_EQ(tune::Resume<Sum>({.folder = "nowhere"}, few).status().code(),
            absl::StatusCode::kNotFound);
  EXPECT_EQ(tune::Run<Sum>({.trials = 1}, few).value().trials.at(0).Metric("sum").value(), 3);
}

tune::Metrics TellPid(tune::Trial& trial) {
  std::ofstream(trial.folder() / "id") << trial.id();
  return {{"pid", getpid()}};
}

TEST(Tune, EachTrialHasAFolderAndANewProcessUnlessTheyAreReused) {
  for (const bool reuse : {false, true}) {
    const tune::Results results =
        tune::Run<TellPid>({.trials = 4, .parallel = 1, .reuse_processes = reuse}).value();
    std::set<double> pids;
    for (const tune::Result& result : results.trials) {
      pids.insert(result.Metric("pid").value());
      int64_t id = 0;
      std::ifstream(result.trial().folder() + "/id") >> id;
      EXPECT_EQ(id, result.trial().id());
    }
    EXPECT_EQ(pids.size(), reuse ? 1 : 4);
  }
}

class Doubler {
 public:
  int Double(int n) const { return 2 * n; }
};

int Triple(int n) { return 3 * n; }

tune::Metrics UseChildren(tune::Trial& trial) {
  const covey::Actor<Doubler> doubler = covey::Spawn<Doubler>({.cpus = 1});
  const covey::Ref<int> tripled = covey::Run<Triple>(trial.Get<int>("n").value());
  return {{"y", covey::Get(doubler.Call<&Doubler::Double>(tripled)).value()}};
}

// The reservation takes the whole cluster, so children that went elsewhere would never start.
TEST(Tune, ATrialsTasksAndActorsRunInWhatItHasReserved) {
  const tune::Experiment experiment = {.parameters = {tune::Integer("n", 1, 3)},
                                       .children = {{{"CPU", 1}}, {{"CPU", 2}}},
                                       .reuse_processes = true};
  const tune::Results results = tune::Run<UseChildren>(experiment).value();
  std::vector<double> values;
  values.reserve(results.trials.size());
  for (const tune::Result& result : results.trials) values.push_back(result.Metric("y").value());
  EXPECT_THAT(values, ElementsAre(6, 12, 18));
}

int CountTrials() {
  return tune::Run<TellPid>({.trials = 2, .quiet = true}).value().status.counts().succeeded();
}

TEST(Tune, ATaskThatRunsAnExperimentLendsItsCpusToTheTrials) {
  EXPECT_EQ(covey::Get(covey::Run<CountTrials>({.cpus = 4})).value(), 2);
}

void Climb(tune::Trial& trial) {
  double height = trial.Restore(0.0).value();
  for (bool goes_on = true; goes_on;) {
    height += trial.Get<double>("speed").value();
    const tune::Metrics metrics = {{"height", height}};
    goes_on =
        trial.WantsCheckpoint(metrics) ? trial.Report(metrics, height) : trial.Report(metrics);
  }
}

TEST(Tune, HyperBandPausesTrialsAndTheBestGoOnWhereTheyWere) {
  const tune::Experiment experiment = {
      .parameters = {tune::Integer("speed", 1, 9)},
      .objective = tune::Maximize("height"),
      .scheduler = tune::HyperBand({.max_steps = 9, .reduction_factor = 3})};
  const tune::Results results = tune::Run<Climb>(experiment).value();
  EXPECT_GT(results.status.counts().stopped(), 0);
  int resumed = 0;
  for (const tune::Result& result : results.trials) {
    EXPECT_EQ(Curve(result, "height").size(), result.trial().step());
    EXPECT_EQ(result.Metric("height").value(),
              result.trial().step() * result.Get<int>("speed").value());
    resumed += result.trial().attempts() > 1 ? 1 : 0;
  }
  EXPECT_GT(resumed, 0);
}

TEST(Tune, ASlowTrialInAPopulationTakesOverFromAFastOne) {
  tune::Experiment experiment = {
      .parameters = {tune::Choice("speed", {1, 100})},
      .objective = tune::Maximize("height"),
      .scheduler = tune::PopulationTraining(2, {tune::Uniform("speed", 50, 200)}),
      .stop_at = {{"training_iteration", 6}}};
  experiment.rest.mutable_scheduler()->mutable_population()->set_synchronous(true);
  const tune::Result slow = tune::Run<Climb>(experiment).value().trials.at(0);
  EXPECT_GE(slow.Get<double>("speed").value(), 50);
  EXPECT_GE(slow.Metric("height").value(), 400);
}

// Trial 2 saves twice, and then waits at the gate of the test that runs this.
void PassTheGate(tune::Trial& trial) {
  const std::string shared = std::getenv("SHARED");
  int laps = trial.Restore(0).value();
  while (laps < 2) {
    ++laps;
    trial.Report({{"laps", laps}}, laps);
  }
  std::ofstream(shared + "/starts", std::ios::app) << trial.id() << " " << getpid() << "\n";
  if (trial.id() == 2) flock(open((shared + "/gate").c_str(), O_RDONLY), LOCK_SH);
}

TEST(Interrupted, Starts) {
  EXPECT_TRUE(tune::Run<PassTheGate>({.trials = 3, .parallel = 1, .folder = "laps"}).ok());
}

TEST(Interrupted, Resumes) {
  const tune::Results results = tune::Resume<PassTheGate>({.folder = "laps", .trials = 4}).value();
  EXPECT_EQ(results.status.counts().succeeded(), 4);
  for (const tune::Result& result : results.trials) {
    EXPECT_THAT(Curve(result, "laps"), ElementsAre(1, 2));
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (const absl::Status status = covey::Init(argc, argv, {.cpus = 4}); !status.ok()) {
    std::cerr << status << "\n";
    return 1;
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
