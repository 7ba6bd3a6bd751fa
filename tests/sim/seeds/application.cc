// An application of two deployments, one calling the other, which goes through some rollouts while
// it gets requests through handles and over HTTP. If its driver dies, another goes on.

#include <algorithm>
#include <set>

#include <absl/strings/match.h>

#include "tests/sim/seeds/scene.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

// An answer is its request's number times this, plus the version that made it.
constexpr int64_t kVersions = 1000;

// The front's constructor takes a large value: this plus its version.
constexpr int64_t kWeights = 1'000'000'000;

class Application final : public Work {
 public:
  explicit Application(Scene& scene)
      : scene_(scene), cluster_(scene.cluster), rollouts_left_(1 + scene.Below(4)) {}

  void Tend() override {
    if (cluster_.head_is_up() && head_life_ != cluster_.head_lives()) {
      head_life_ = cluster_.head_lives();
      CheckWhatWasAcknowledged(cluster_.head().DescribeServing());
    }
    std::erase_if(clients_, [](const std::weak_ptr<void>& client) { return client.expired(); });
    if (serving_ > 0 && !closing_) {
      for (int n = scene_.OneIn(2) ? scene_.Below(3) : 0; n > 0; --n) Fetch();
    }
    if (is_gone_ || !driver_.IsForgotten(cluster_)) return;
    SIM_REQUIRE(!std::exchange(started_, true) || scene_.harmed, "a driver was lost");
    // A head that has lost a job's row may yet hear its last deploy, but not after it has ended a
    // rollout.
    if (scene_.power_was_cut) rollouts_left_ = std::max(rollouts_left_, 1);
    scene_.Note("the application is looked after");
    driver_ = scene_.StartDriver(std::bind_front(&Application::Drive, this));
  }

  void Look() override {
    const v1::ServeStatus status = cluster_.head().DescribeServing();
    CheckWhatWasAcknowledged(status);
    if (status.applications().empty()) return;
    for (const v1::DeploymentStatus& deployment : status.applications(0).deployments()) {
      for (const v1::ReplicaStatus& replica : deployment.replicas()) {
        const bool waits = replica.state() == v1::ReplicaStatus::PENDING;
        if (waits && replica.reason().empty()) scene_.OnSilentWait(replica.name());
      }
    }
  }

  bool IsDone() const override { return is_gone_ && !driver_.runs(); }

  std::string Describe() const override {
    return absl::StrCat("the application's driver waits for ", awaited_, ": ",
                        cluster_.head().DescribeServing().ShortDebugString());
  }

 private:
  // No fault takes it back, not even a power cut.
  void CheckWhatWasAcknowledged(const v1::ServeStatus& status) const {
    SIM_REQUIRE(!is_gone_ || (!status.has_http() && status.applications().empty()),
                "an application is back after its removal");
    if (serving_ == 0 || closing_) return;
    SIM_REQUIRE(!status.applications().empty(), "the head has forgotten an application");
    SIM_REQUIRE(serving_ < last_version_ ||
                    status.applications(0).state() != v1::ApplicationStatus::DEPLOYING,
                "the head has forgotten the end of a rollout");
  }

  Routine Drive(SimProcess& p, std::vector<Datum> /*inputs*/) {
    while (rollouts_left_ > 0) {
      --rollouts_left_;
      const int version = ++last_version_;
      const bool is_broken = serving_ > 0 && scene_.OneIn(4);
      awaited_ = absl::StrCat("version ", version);
      scene_.Note(awaited_ + (is_broken ? " is deployed, and cannot start" : " is deployed"));
      const Datum weights = {.number = kWeights + version, .large = true};
      const Ref stored = co_await p.Put(weights);
      SimProcess::Step<Datum> deploy = p.Serve(Rollout(p, version, is_broken, stored));
      OnRolledOut(version, is_broken, co_await deploy);
      if (serving_ == 0) continue;

      const int least_version = serving_;
      std::vector<std::pair<int64_t, Ref>> requests;
      for (int n = scene_.Below(15); n > 0; --n) {
        ++last_request_;
        requests.emplace_back(last_request_, p.Ask("app/Front", last_request_));
        if (scene_.OneIn(3)) co_await p.Sleep(scene_.UpTo(4s));
        if (!scene_.OneIn(10)) continue;
        p.Cancel(requests.back().second, false);
        requests.pop_back();
      }
      for (const auto& request : requests) {
        awaited_ = absl::StrCat("request ", request.first, ", object ", request.second->serial);
        const Datum got = co_await p.Get(request.second);
        Check(request.first, least_version, got);
      }
    }
    closing_ = true;
    awaited_ = "responses over HTTP";
    SimProcess::Step<bool> quiet = p.Until([this] { return clients_.empty(); });
    co_await quiet;

    awaited_ = "the shutdown";
    scene_.Note("serving is shut down");
    internal::ServeRequest request;
    request.set_shut_down(true);
    SimProcess::Step<Datum> shut_down = p.Serve(request);
    const Datum done = co_await shut_down;
    is_gone_ = !done.failure;
    scene_.on_acknowledged();
    co_return Datum();
  }

  void OnRolledOut(int version, bool is_broken, const Datum& done) {
    if (done.failure) {
      const bool had_no_room =
          scene_.disk_was_full && absl::StrContains(done.failure->message(), "cannot store");
      return scene_.CheckFailure("a rollout", *done.failure, is_broken || had_no_room);
    }
    SIM_REQUIRE(!is_broken, "a version that cannot start was rolled out");
    SIM_REQUIRE(cluster_.HeadKeeps(kWeights + version), "version ", version,
                " is acknowledged, and the head has not stored its weights");
    serving_ = version;
    scene_.on_acknowledged();
  }

  internal::ServeRequest Rollout(SimProcess& p, int version, bool is_broken, const Ref& weights) {
    internal::ServeRequest request;
    internal::ApplicationSpec& application = *request.mutable_deploy();
    application.set_name("app");
    application.set_route_prefix("/");
    for (const bool is_front : {false, true}) {
      internal::DeploymentSpec& deployment = *application.add_deployments();
      deployment.set_name(is_front ? "Front" : "Back");
      // The back's replicas are kept, with new options, through every other rollout.
      deployment.set_fingerprint(absl::StrCat(is_front ? version : version / 2));
      PickOptions(*deployment.mutable_options());
      p.SetConstructor(
          deployment, 0.1,
          std::bind_front(&Application::Construct, this, is_front, version, is_front && is_broken),
          is_front ? weights : nullptr);
    }
    return request;
  }

  void PickOptions(v1::DeploymentOptions& options) {
    options.set_max_ongoing_requests(1 + scene_.Below(4));
    options.set_health_check_period_s(1);
    options.set_user_config(absl::StrCat(scene_.Below(2)));
    if (!scene_.OneIn(3)) return options.set_num_replicas(1 + scene_.Below(3));
    v1::Autoscaling& scaling = *options.mutable_autoscaling();
    scaling.set_min_replicas(scene_.Below(2));
    scaling.set_initial_replicas(1);
    scaling.set_max_replicas(3);
    scaling.set_target_ongoing_requests(1);
    scaling.set_look_back_period_s(2);
    scaling.set_upscale_delay_s(1);
    scaling.set_downscale_delay_s(2);
  }

  Routine Construct(bool is_front, int version, bool is_broken, SimProcess& replica,
                    std::vector<Datum> inputs) {
    SIM_REQUIRE(!is_front || inputs[1].number == kWeights + version, "a replica has wrong weights");
    co_await replica.Sleep(scene_.UpTo(2s));
    if (is_broken) {
      const Datum raised = {.failure = FailedValue(internal::Failure::RAISED, "broken").failure()};
      co_return raised;
    }
    replica.handler = std::bind_front(&Application::Handle, this, is_front, version);
    co_return Datum();
  }

  Routine Handle(bool is_front, int version, SimProcess& replica, std::vector<Datum> inputs) {
    const int64_t number = inputs[0].number;
    SIM_REQUIRE(handled_.emplace(number, is_front).second, "request ", number, " ran twice");
    if (scene_.OneIn(50)) replica.sickness = "is sick";
    co_await replica.Sleep(scene_.UpTo(500ms));
    if (is_front && number % 2 == 0) {
      const Ref inner = replica.Ask("app/Back", number);
      const Datum got = co_await replica.Get(inner);
      if (got.failure) co_return got;
      Check(number, 0, got);
    }
    const Datum answer = {.number = number * kVersions + version, .large = scene_.OneIn(8)};
    co_return answer;
  }

  void Fetch() {
    const std::optional<int> node = scene_.AnyStandingNode();
    if (!node) return;
    const int64_t number = ++last_request_;
    const auto client = std::make_shared<int>(serving_);
    clients_.emplace_back(client);
    const auto on_response = [=, this](const internal::HttpPiece& response) {
      Datum got = {.number = std::strtoll(response.body().c_str(), nullptr, 10)};
      if (response.status() != 200) got.failure.emplace().set_message(response.ShortDebugString());
      Check(number, *client, got);
    };
    SimWorld& world = *cluster_.world(*node);
    const uint64_t ticket = world.Fetch("/", absl::StrCat(number), on_response);
    if (!scene_.OneIn(10)) return;
    cluster_.Settle();
    if (cluster_.world(*node)) world.HangUp(ticket);
  }

  // No version older than the last whose rollout was done may answer a later request.
  void Check(int64_t number, int least_version, const Datum& got) const {
    if (got.failure) {
      return SIM_REQUIRE(scene_.harmed, "request ", number,
                         " failed for no reason: ", got.failure->ShortDebugString());
    }
    SIM_REQUIRE(got.number / kVersions == number, "request ", number, " got another's answer");
    SIM_REQUIRE(got.number % kVersions >= least_version || scene_.harmed, "request ", number,
                " went to a version that had been replaced");
  }

  Scene& scene_;
  SimCluster& cluster_;
  int rollouts_left_;
  Driver driver_;
  std::string awaited_ = "its start";
  bool started_ = false;
  bool closing_ = false;
  bool is_gone_ = false;

  uint64_t head_life_ = 0;
  int last_version_ = 0;
  int serving_ = 0;
  int64_t last_request_ = 0;
  std::set<std::pair<int64_t, bool>> handled_;
  std::vector<std::weak_ptr<void>> clients_;
};

}  // namespace

std::unique_ptr<Work> RandomApplication(Scene& scene) {
  return std::make_unique<Application>(scene);
}

}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
