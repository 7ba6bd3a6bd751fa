#include "tests/sim/seeds/scene.h"

#include <algorithm>

#include "tests/sim/seeds/faults.h"

namespace covey::sim {
namespace {

constexpr int kLooksWithoutReason = 3;
constexpr Duration kTimeToFinish = 15min;
constexpr Duration kTimeToCleanUp = 2min;

using Works = std::vector<std::unique_ptr<Work>>;

Works RandomWorks(Scene& scene) {
  Works works;
  while (works.empty()) {
    for (const char* name : {"a", "b"}) {
      if (scene.OneIn(3)) works.push_back(RandomSweep(scene, absl::StrCat("sweep-", name)));
      if (scene.OneIn(3)) works.push_back(RandomProgram(scene, absl::StrCat("program-", name)));
    }
    if (scene.OneIn(4)) works.push_back(RandomGang(scene));
    if (scene.OneIn(3)) works.push_back(RandomApplication(scene));
    if (scene.OneIn(3)) works.push_back(RandomService(scene));
  }
  return works;
}

void LookAtHead(Scene& scene, const Works& works) {
  const v1::ClusterStatus status = scene.cluster.Describe();
  for (const v1::Node& node : status.nodes()) {
    const bool was_given_back = !node.launch().empty();
    SIM_REQUIRE(scene.harmed || was_given_back || node.state() != v1::Node::LOST,
                "a live node was taken for dead: ", node.DebugString());
  }
  const v1::ListActorsResponse listed = scene.cluster.head().ListActors({});
  for (const v1::Actor& actor : listed.actors()) {
    const bool waits = actor.state() != v1::Actor::ALIVE && actor.node().empty();
    if (waits && actor.reason().empty()) scene.OnSilentWait("actor " + actor.id());
  }
  for (const auto& work : works) work->Look();
  scene.EndLook();
}

// In words. Empty if nothing is left, and every live node takes work.
std::string WhatIsLeft(const Scene& scene) {
  const SimCluster& cluster = scene.cluster;
  std::string left = cluster.Leftovers();
  if (scene.provider && !scene.provider->jobs().empty()) left += "launches are not stopped; ";
  if (cluster.Processes() > 0) left += "processes run; ";
  if (cluster.Available() != cluster.Total()) left += "resources are held; ";
  const v1::ClusterStatus status = cluster.Describe();
  if (!status.owners().empty()) left += "there are owners; ";
  int missing = 0;
  for (int node = 0; node < cluster.nodes(); ++node) missing += cluster.world(node) ? 1 : 0;
  for (const v1::Node& node : status.nodes()) missing -= node.state() == v1::Node::READY ? 1 : 0;
  if (missing != 0) left += "the nodes that are ready are not those that live; ";
  return left;
}

std::string DescribeAll(const SimCluster& cluster, const Works& works) {
  std::string text;
  for (const auto& work : works) text += work->IsDone() ? "" : work->Describe() + "\n";
  const v1::ClusterStatus status = cluster.Describe();
  for (const v1::Node& node : status.nodes()) text += node.ShortDebugString() + "\n";
  for (const v1::Owner& owner : status.owners()) text += owner.ShortDebugString() + "\n";
  return text;
}

}  // namespace

bool Driver::IsForgotten(const SimCluster& cluster) const {
  if (runs()) return false;
  if (!job_ || !*job_) return true;
  if (!cluster.head_answers()) return false;
  const v1::ClusterStatus status = cluster.Describe();
  return std::ranges::none_of(status.owners(), [&](const v1::Owner& owner) {
    return owner.id() == Hex(Raw(**job_)) && !owner.ending();
  });
}

Scene::Scene(uint64_t seed, Trace& trace)
    : cluster({.nodes = 0, .ports_are_blocked = seed % 5 == 0}), random_(seed), trace_(trace) {
  if (seed % 5 == 0) Note("a firewall refuses the head's connections to the workers");
  cluster.program = [this](const Started& trial) { return commands.at(trial.experiment)(trial); };
  cluster.on_message = [this](int from, int to, const google::protobuf::Message& message) {
    trace_.OnMessage(cluster.now(), from, to, message);
  };
  for (int nodes = 2 + Below(3); nodes > 0; --nodes) AddNode(nodes % 2 == 0 ? "east" : "west");
  if (seed % 4 == 3) AddProvider();
}

// Its nodes are drained almost as soon as they are idle, which must cost nothing.
void Scene::AddProvider() {
  Note("there is an autoscaler");
  head::AutoscalerSettings settings = {.provider = "sim",
                                       .max_nodes = 1 + Below(3),
                                       .idle_timeout = UpTo(5s),
                                       .launch_timeout = 30s};
  for (const char* side : {"east", "west"}) {
    settings.types.push_back(TypeOf(side, {{"CPU", 3}, {"GPU", 1}, {side, 1}}, 2));
  }
  if (OneIn(2)) settings.survey_interval = 1s;
  provider.emplace(cluster, settings).fate = [this](const head::LaunchKey& key) {
    Note(absl::StrCat(key.name, " is launched"));
    const bool fails = OneIn(8);
    return SimProvider::Fate{.call_time = UpTo(3s),
                             .queue_time = UpTo(5s),
                             .boot_time = UpTo(3s),
                             .error = fails ? "it has failed" : "",
                             .is_made = !fails || OneIn(2),
                             .death = OneIn(10) ? "it has died" : ""};
  };
}

Duration Scene::UpTo(Duration longest) {
  const Duration limit = longest / (1 << Below(8));
  return std::chrono::milliseconds(Below(ToMillis(limit) + 1));
}

void Scene::AddNode(const char* side) {
  const int cpus = 2 + Below(2);
  Note(absl::StrCat(NameOf(cluster.nodes()), " starts, with ", cpus, " CPUs, in the ", side));
  sides_[cluster.nodes()] = side;
  cluster.AddNode({{"CPU", cpus}, {"GPU", 1}, {side, 1}});
}

void Scene::AddNodeLike(int node) {
  if (!cluster.IsLaunched(node)) AddNode(sides_.at(node));
}

std::optional<int> Scene::AnyNode(bool launched_too) {
  std::vector<int> live;
  for (int node = 0; node < cluster.nodes(); ++node) {
    if (cluster.world(node) && (launched_too || !cluster.IsLaunched(node))) live.push_back(node);
  }
  return live.empty() ? std::nullopt : std::optional(live[Below(live.size())]);
}

Driver Scene::StartDriver(const Body& main) {
  const auto life = std::make_shared<bool>();
  const std::optional<int> node = AnyStandingNode();
  if (!node) return {};
  Note("its driver starts on " + NameOf(*node));
  Driver driver;
  driver.life_ = life;
  driver.job_ = std::make_shared<std::optional<JobId>>();
  cluster.StartDriver(*node,
                      [life, job = driver.job_, main](SimProcess& p, std::vector<Datum> inputs) {
                        *job = p.job();
                        return main(p, std::move(inputs));
                      });
  return driver;
}

void Scene::CheckFailure(const std::string& what, const internal::Failure& failure,
                         bool has_cause) const {
  using internal::Failure;
  const Failure::Kind kind = failure.kind();
  const bool fits = kind != Failure::SYSTEM && kind != Failure::DEADLOCK &&
                    kind != Failure::INVALID && (kind != Failure::STORE_FULL || store_was_full);
  SIM_REQUIRE((harmed || has_cause) && fits, what,
              " failed for no reason: ", failure.ShortDebugString());
}

void Scene::OnSilentWait(const std::string& who) {
  const int looks = next_silent_waits_[who] = silent_waits_[who] + 1;
  SIM_REQUIRE(looks < kLooksWithoutReason, who, " waits, and nothing says why");
}

void Scene::EndLook() { silent_waits_ = std::exchange(next_silent_waits_, {}); }

void RunSeed(uint64_t seed, Trace& trace) {
  Scene scene(seed, trace);
  SimCluster& cluster = scene.cluster;
  Faults faults(scene);
  const Works works = RandomWorks(scene);
  const auto is_done = [](const auto& work) { return work->IsDone(); };

  Instant next_look = cluster.now();
  const auto step = [&] {
    for (const auto& work : works) work->Tend();
    cluster.RunFor(std::chrono::milliseconds(50 + scene.Below(400)));
    faults.Tend();
    if (cluster.now() < next_look || !cluster.head_answers()) return;
    next_look = cluster.now() + 1s;
    LookAtHead(scene, works);
  };
  while (!faults.AreOver()) {
    step();
    if (std::ranges::all_of(works, is_done)) faults.Cease();
  }
  scene.Note("the faults are over");

  for (const Instant limit = cluster.now() + kTimeToFinish; !std::ranges::all_of(works, is_done);) {
    SIM_REQUIRE(cluster.now() < limit, "work hangs: ", DescribeAll(cluster, works));
    step();
  }
  for (const Instant limit = cluster.now() + kTimeToCleanUp; !WhatIsLeft(scene).empty();) {
    SIM_REQUIRE(cluster.now() < limit, "something leaks: ", WhatIsLeft(scene), "\n",
                DescribeAll(cluster, works));
    step();
  }
}

}  // namespace covey::sim
