// A detached actor that starts from a large value. One driver makes it, and others find it by its
// name, call it and restart it, one after another, until the last kills it.

#include <algorithm>

#include "tests/sim/seeds/scene.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

constexpr char kServiceName[] = "service";

// What it starts from is this plus the number of actors that have been made. Each call adds one
// step, and its answer is this times the restarts so far, plus the steps of that life.
constexpr int64_t kFirstState = 2'000'000'000;
constexpr int64_t kStep = 1000;

Routine TakeStep(SimProcess& actor, std::vector<Datum> /*inputs*/) {
  SIM_REQUIRE(actor.state.number > kFirstState, "an actor has started from a wrong value");
  actor.state.number += kStep;
  const Datum answer = {actor.restarts() * kFirstState +
                        (actor.state.number - kFirstState) / kStep};
  co_return answer;
}

class Service final : public Work {
 public:
  explicit Service(Scene& scene)
      : scene_(scene),
        cluster_(scene.cluster),
        visits_left_(2 + scene.Below(5)),
        kills_left_(scene.Below(10)),
        most_restarts_(scene.OneIn(2) ? -1 : std::max(1, kills_left_)) {}

  void Tend() override {
    is_safe_ |= made_ > 0 && cluster_.head_answers() && cluster_.HeadKeeps(kFirstState + made_);
    if (is_gone_ || !driver_.IsForgotten(cluster_)) return;
    SIM_REQUIRE(!std::exchange(visiting_, true) || scene_.harmed, "a driver was lost");
    scene_.Note("the service is visited");
    driver_ = scene_.StartDriver(std::bind_front(&Service::Visit, this));
  }

  void Look() override {
    if (!is_gone_) return;
    const v1::ListActorsResponse listed = cluster_.head().ListActors({});
    is_gone_ = std::ranges::count(listed.actors(), kServiceName, &v1::Actor::name) == 0;
    SIM_REQUIRE(is_gone_ || scene_.power_was_cut, "a detached actor is back after its kill");
  }

  bool IsDone() const override { return is_gone_ && !driver_.runs(); }
  std::string Describe() const override { return "the service's driver waits for " + awaited_; }

 private:
  Routine Visit(SimProcess& p, std::vector<Datum> /*inputs*/) {
    awaited_ = "the actor";
    const std::string name = kServiceName;
    Ref actor = co_await p.Find(name);
    if (!actor) {
      SIM_REQUIRE(made_ == 0 || MayBeDead(), "a detached actor is lost");
      is_safe_ = false;
      const Datum first_state = {.number = kFirstState + ++made_, .large = true};
      CallOptions options = {
          .cpus = 0.05, .retries = most_restarts_, .name = name, .detached = true};
      options.first_state = co_await p.Put(first_state);
      actor = co_await p.Actor(options);
      scene_.on_acknowledged();
    }
    for (int calls = 1 + scene_.Below(4); calls > 0; --calls) {
      awaited_ = "a call";
      const Ref call = p.Call(actor, TakeStep);
      Check(co_await p.Get(call));
      co_await p.Sleep(scene_.UpTo(3s));
      if (kills_left_ == 0 || scene_.OneIn(3)) continue;
      awaited_ = "a restart";
      --kills_left_;
      co_await p.Kill(actor, true);
      expected_ = (expected_ / kFirstState + 1) * kFirstState;
    }
    if (--visits_left_ <= 0) {
      awaited_ = "the kill";
      co_await p.Kill(actor);
      is_gone_ = true;
      scene_.on_acknowledged();
    }
    visiting_ = false;
    co_return Datum();
  }

  // Once the head has its value and it has restarts without end, it outlasts every worker.
  bool MayBeDead() const {
    return scene_.harmed && (!is_safe_ || most_restarts_ >= 0 || visits_left_ <= 0 ||
                             scene_.power_was_cut || scene_.store_was_full);
  }

  void Check(const Datum& got) {
    ++expected_;
    if (got.failure) return scene_.CheckFailure("a call to a detached actor", *got.failure);
    SIM_REQUIRE(got.number == expected_ || scene_.harmed, "a detached actor is at step ",
                got.number % kFirstState, " after ", got.number / kFirstState, " restarts, not at ",
                expected_ % kFirstState, " after ", expected_ / kFirstState);
  }

  Scene& scene_;
  SimCluster& cluster_;
  int visits_left_;
  int kills_left_;
  const int most_restarts_;

  Driver driver_;
  std::string awaited_ = "its start";
  int made_ = 0;
  int64_t expected_ = 0;
  bool visiting_ = false;
  bool is_safe_ = false;
  bool is_gone_ = false;
};

}  // namespace

std::unique_ptr<Work> RandomService(Scene& scene) { return std::make_unique<Service>(scene); }

}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
