// Deployments of C++ classes. With no arguments it runs its stories on a private cluster.
//
//   serving site       deploys a Site on a standing cluster, and prints its address
//   serving feeds      the same for two Feeds
//   serving call NAME  calls what is deployed as NAME, and prints any error

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <numeric>
#include <stdexcept>

#include <covey/serve.h>
#include <gtest/gtest.h>

namespace {

namespace serve = covey::serve;
using absl::StatusCode;
using covey::Get;

testing::AssertionResult Fails(const absl::Status& status, StatusCode code, const char* words) {
  const bool matches =
      status.code() == code && status.message().find(words) != absl::string_view::npos;
  return testing::AssertionResult(matches) << status;
}

// The test's own deadline ends it.
void WaitFor(absl::FunctionRef<bool()> condition) {
  while (!condition()) usleep(10'000);
}

serve::DeploymentStatus StatusOf(const std::string& name) {
  return serve::Status().value().applications.at(name).deployments.at(name);
}

class Scaler {
 public:
  explicit Scaler(const std::vector<int>& terms)
      : factor_(std::reduce(terms.begin(), terms.end())) {
    if (terms.empty()) throw std::invalid_argument("no terms");
  }

  absl::StatusOr<int> Scale(int x) const {
    if (x < 0) return absl::OutOfRangeError("x is negative");
    return factor_ * x + offset_;
  }

  int Pid() const { return getpid(); }
  void Sicken() { is_sick_ = true; }
  void Crash() { raise(SIGKILL); }
  void Hang() { pause(); }

  void Reconfigure(const std::string& json) { offset_ = std::stoi(json); }
  absl::Status CheckHealth() const {
    return is_sick_ ? absl::DataLossError("sick") : absl::OkStatus();
  }

 private:
  int factor_;
  int offset_ = 0;
  std::atomic<bool> is_sick_ = false;
};

using ScalerHandle = serve::Handle<Scaler>;

absl::StatusOr<ScalerHandle> DeployScaler(const serve::Options& options,
                                          const std::vector<int>& terms = {3}) {
  return serve::Deploy<Scaler>(options, terms);
}

int Scale(const ScalerHandle& scaler, int x) { return Get(scaler.Call<&Scaler::Scale>(x)).value(); }
int Pid(const ScalerHandle& scaler) { return Get(scaler.Call<&Scaler::Pid>()).value(); }

class Twice {
 public:
  explicit Twice(ScalerHandle scaler) : scaler_(std::move(scaler)) {}

  absl::StatusOr<int> Apply(int x) const {
    return Get(scaler_.Call<&Scaler::Scale>(scaler_.Call<&Scaler::Scale>(x)));
  }

 private:
  ScalerHandle scaler_;
};

class Latch {
 public:
  absl::Status Pass() {
    return changed_.Wait([this] { return is_open_; });
  }

  void Reconfigure(const std::string& json) {
    is_open_ = json == "true";
    changed_.NotifyAll();
  }

  void Doze(const covey::Actor<Latch>& started) {
    started.Call<&Latch::Reconfigure>("true");
    covey::Sleep(absl::InfiniteDuration());
    wakings_ += covey::CallIsCancelled();
  }
  int Wakings() const { return wakings_; }

 private:
  covey::ConditionVariable changed_;
  bool is_open_ = false;
  int wakings_ = 0;
};

class Serve : public testing::Test {
  void TearDown() override {
    EXPECT_EQ(serve::Shutdown(), absl::OkStatus());
    EXPECT_TRUE(serve::Status().value().applications.empty());
    WaitFor(
        [] { return covey::AvailableResources().value() == covey::ClusterResources().value(); });
  }
};

absl::StatusOr<ScalerHandle> DeployFromATask() { return DeployScaler({.replicas = 2}); }

TEST_F(Serve, AHandleWorksWhereverItIsPassed) {
  const ScalerHandle scaler = Get(covey::Run<DeployFromATask>()).value();
  EXPECT_EQ(serve::Find<Scaler>("Scaler").value(), scaler);
  EXPECT_EQ(Scale(Get(covey::Put(scaler)).value(), 1), 3);
  EXPECT_EQ(Get(covey::Run<Scale>(scaler, 2)).value(), 6);
  EXPECT_EQ(Get(covey::Spawn<Twice>(scaler).Call<&Twice::Apply>(3)).value(), 27);
  EXPECT_EQ(Get(serve::Deploy<Twice>({}, scaler).value().Call<&Twice::Apply>(4)).value(), 36);

  WaitFor([] { return StatusOf("Scaler").counts.answered == 6; });
  const serve::DeploymentStatus status = StatusOf("Scaler");
  EXPECT_EQ(status.state, "HEALTHY");
  ASSERT_EQ(status.replicas.size(), 2);
  EXPECT_EQ(status.replicas[1].state, "RUNNING");
  EXPECT_GT(status.latency.value().p50, absl::ZeroDuration());
}

TEST_F(Serve, ACallThatCannotSucceedSaysWhy) {
  const ScalerHandle scaler = DeployScaler({}).value();
  const auto scale = [](const ScalerHandle& handle, int x) {
    return Get(handle.Call<&Scaler::Scale>(x)).status();
  };
  EXPECT_TRUE(Fails(scale(scaler, -1), StatusCode::kOutOfRange, "Scale: x is negative"));
  EXPECT_TRUE(Fails(scale({}, 1), StatusCode::kInvalidArgument, "refers to nothing"));
  EXPECT_TRUE(Fails(Get(serve::Find<Latch>("Scaler").value().Call<&Latch::Pass>()),
                    StatusCode::kUnimplemented, "::Scaler, and has no such method"));
  EXPECT_TRUE(Fails(serve::Find<Scaler>("Scalar").status(), StatusCode::kNotFound,
                    R"(did you mean "Scaler"?)"));

  EXPECT_EQ(serve::Delete("Scaler"), absl::OkStatus());
  EXPECT_TRUE(Fails(scale(scaler, 1), StatusCode::kUnavailable, "Scaler"));
  EXPECT_TRUE(Fails(serve::Delete("Scaler"), StatusCode::kNotFound, "Scaler"));
}

TEST_F(Serve, BadOptionsAreRefused) {
  const auto refuses = [](const serve::Options& options, const char* words) {
    return Fails(serve::Deploy<Twice>(options, ScalerHandle()).status(),
                 StatusCode::kInvalidArgument, words);
  };
  EXPECT_TRUE(refuses({.name = "a/b"}, "name"));
  EXPECT_TRUE(refuses({.route_prefix = "/"}, "needs a public method HandleHttp"));
  EXPECT_TRUE(refuses({.replicas = 0}, "replicas"));
  EXPECT_TRUE(refuses({.autoscaling = {{.min_replicas = 3, .max_replicas = 2}}}, "min_replicas"));
  EXPECT_TRUE(refuses({.max_concurrency = 0}, "max_concurrency"));
  EXPECT_TRUE(refuses({.request_timeout = -absl::Seconds(1)}, "request_timeout"));
  EXPECT_TRUE(refuses({.user_config = "1"}, "needs a public method Reconfigure"));
  EXPECT_TRUE(refuses({.version = "\xff"}, "version must be UTF-8"));
  EXPECT_TRUE(Fails(serve::Deploy<Twice>({}, covey::Put(ScalerHandle())).status(),
                    StatusCode::kInvalidArgument, "a Ref cannot stand for its value"));
  EXPECT_TRUE(Fails(serve::Start({.port = 70'000}), StatusCode::kInvalidArgument, "port"));
}

TEST_F(Serve, OnlyAChangeRestartsReplicasAndOnlyIfTheNewOnesStart) {
  const ScalerHandle scaler = DeployScaler({.user_config = "1"}).value();
  const int first = Pid(scaler);
  EXPECT_EQ(Scale(scaler, 1), 4);

  EXPECT_EQ(DeployScaler({.user_config = "2"}).status(), absl::OkStatus());
  EXPECT_TRUE(Fails(DeployScaler({.user_config = "[]"}).status(), StatusCode::kFailedPrecondition,
                    "Reconfigure: threw std::invalid_argument"));
  EXPECT_TRUE(Fails(DeployScaler({.max_constructor_retry_count = 1}, {}).status(),
                    StatusCode::kFailedPrecondition, "threw std::invalid_argument: no terms"));
  EXPECT_EQ(Scale(scaler, 1), 5);
  EXPECT_EQ(Pid(scaler), first);

  // These arguments are too large to travel in the call.
  EXPECT_EQ(DeployScaler({.version = "2"}, std::vector(100'000, 1)).status(), absl::OkStatus());
  EXPECT_EQ(DeployScaler({.version = "2"}, {7}).status(), absl::OkStatus());
  EXPECT_EQ(Scale(scaler, 1), 100'000);
  Get(scaler.Call<&Scaler::Crash>()).IgnoreError();
  EXPECT_EQ(Scale(scaler, 1), 100'000);
}

TEST_F(Serve, AReplicaIsReplacedIfItCrashesOrIsSickOrIsStuck) {
  const ScalerHandle scaler = DeployScaler({.health_check_period = absl::Milliseconds(50)}).value();
  const auto is_replaced_after = [&](absl::FunctionRef<absl::Status()> harm, StatusCode code) {
    const int before = StatusOf("Scaler").replicas.at(0).pid;
    EXPECT_EQ(harm().code(), code);
    WaitFor([&] {
      const std::vector<serve::ReplicaStatus> now = StatusOf("Scaler").replicas;
      return now.size() == 1 && now[0].state == "RUNNING" && now[0].pid != before;
    });
  };
  is_replaced_after([&] { return Get(scaler.Call<&Scaler::Crash>()); }, StatusCode::kAborted);
  is_replaced_after([&] { return Get(scaler.Call<&Scaler::Sicken>()); }, StatusCode::kOk);
  EXPECT_EQ(Scale(scaler, 1), 3);

  EXPECT_EQ(DeployScaler({.request_timeout = absl::Seconds(1)}).status(), absl::OkStatus());
  is_replaced_after([&] { return Get(scaler.Call<&Scaler::Hang>()); },
                    StatusCode::kDeadlineExceeded);
}

TEST_F(Serve, AFullQueueRefusesAndAHandlerSeesItsCancel) {
  const auto latch =
      serve::Deploy<Latch>({.max_ongoing_requests = 2, .max_queued_requests = 1}).value();
  const auto started = covey::Spawn<Latch>({.max_concurrency = 2});
  const covey::Ref<void> dozing = latch.Call<&Latch::Doze>(started);
  EXPECT_EQ(Get(started.Call<&Latch::Pass>()), absl::OkStatus());
  const std::vector waiting = {latch.Call<&Latch::Wakings>(), latch.Call<&Latch::Wakings>()};
  EXPECT_EQ(Get(latch.Call<&Latch::Wakings>()).status().code(), StatusCode::kResourceExhausted);

  EXPECT_EQ(covey::Cancel(dozing), absl::OkStatus());
  EXPECT_EQ(Get(dozing).code(), StatusCode::kCancelled);
  EXPECT_EQ(Get(waiting).value(), std::vector({1, 1}));
}

TEST_F(Serve, HandlersAndReconfigureTakeTurnsIfTheClassAsks) {
  const auto latch = serve::Deploy<Latch>({.max_concurrency = 21}).value();
  std::vector<covey::Ref<void>> passing(20);
  for (covey::Ref<void>& one : passing) one = latch.Call<&Latch::Pass>();
  EXPECT_EQ(Get(latch.Call<&Latch::Wakings>()).value(), 0);
  EXPECT_TRUE(covey::Wait(passing, 1, absl::ZeroDuration()).value().ready.empty());

  EXPECT_TRUE(serve::Deploy<Latch>({.max_concurrency = 21, .user_config = "true"}).ok());
  EXPECT_EQ(Get(passing), absl::OkStatus());
}

class Site {
 public:
  Site(ScalerHandle gone, covey::Ref<std::string> stored)
      : gone_(std::move(gone)), stored_(std::move(stored)) {}

  absl::StatusOr<serve::Response> HandleHttp(const serve::Request& request) const {
    if (request.path == "/throw") throw std::runtime_error("a secret");
    if (request.path == "/error") return absl::NotFoundError("another secret");
    if (request.path == "/status") return serve::Response{.status = 7};
    if (request.path == "/crash") raise(SIGKILL);
    if (request.path == "/stored") return serve::Response{.body = Get(stored_).value()};
    if (request.path == "/gone") return Get(gone_.Call<&Scaler::Pid>()).status();
    const std::string seen = request.method + " " + request.path + " " +
                             request.Query("q").value_or("none") + " " +
                             request.Header("X-Given").value_or("none");
    return serve::Response{
        .status = 201, .headers = {{"x-seen", seen}}, .body = std::string(request.body)};
  }

 private:
  ScalerHandle gone_;
  covey::Ref<std::string> stored_;
};

std::string Word() { return "deployed"; }

class Feed {
 public:
  absl::Status HandleHttp(const serve::Request& request, serve::Stream& stream) {
    if (request.path.ends_with("/hang-ups")) return stream.Write(std::to_string(hang_ups_));
    if (request.path.ends_with("/pid")) return stream.Write(std::to_string(getpid()));
    if (request.path.ends_with("/word")) return stream.Write(Get(covey::Run<Word>()).value());
    stream.Begin(202, {{"content-type", "text/event-stream"}}).IgnoreError();
    if (request.path.ends_with("/broken")) return absl::InternalError("the feed broke");
    while (stream.Write(std::string(100'000, 'x')).ok()) {
    }
    hang_ups_ += covey::CallIsCancelled();
    return absl::OkStatus();
  }

 private:
  int hang_ups_ = 0;
};

absl::Status DeploySite() {
  const ScalerHandle gone = DeployScaler({}).value();
  absl::Status status = serve::Delete("Scaler");
  const covey::Ref<std::string> stored = covey::Put(std::string(100'000, 's'));
  status.Update(serve::Deploy<Site>({.route_prefix = "/"}, gone, stored).status());
  return status;
}

absl::Status DeployFeeds() {
  absl::Status status = serve::Deploy<Feed>({.name = "alone", .route_prefix = "/alone"}).status();
  status.Update(
      serve::Deploy<Feed>({.name = "turns", .route_prefix = "/turns", .max_concurrency = 2})
          .status());
  return status;
}

absl::Status Obey(const std::string& command, const char* name) {
  if (command == "call") {
    return Get(serve::Find<Scaler>(name).value().Call<&Scaler::Scale>(1)).status();
  }
  if (absl::Status status = serve::Start({.port = 0}); !status.ok()) return status;
  std::cout << serve::Status().value().listeners.at(0).address;
  return command == "site" ? DeploySite() : DeployFeeds();
}

}  // namespace

int main(int argc, char** argv) {
  const bool has_command = argc > 1 && argv[1][0] != '-';
  absl::Status status =
      covey::Init(argc, argv, has_command ? covey::InitOptions{} : covey::InitOptions{.cpus = 4});
  if (status.ok() && !has_command) {
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
  }
  if (status.ok()) status = Obey(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
