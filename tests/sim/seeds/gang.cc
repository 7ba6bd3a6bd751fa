// A driver, or an actor of its, that makes placement groups and runs tasks and actors in them. It
// removes a group, or leaves it to end with its owner.

#include <set>

#include "common/resources.h"
#include "tests/sim/seeds/scene.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

using internal::GroupSpec;

constexpr int kBundles = 2;
constexpr double kBundleCpus = 0.5;

class Gang final : public Work {
 public:
  explicit Gang(Scene& scene) : scene_(scene) {}

  void Tend() override {
    if (std::exchange(started_, true)) {
      SIM_REQUIRE(finished_ || scene_.harmed || driver_.runs(), "the gang lost its driver");
      return;
    }
    scene_.Note("the gang begins");
    driver_ = scene_.StartDriver(std::bind_front(&Gang::Drive, this));
  }

  bool IsDone() const override { return started_ && !driver_.runs(); }
  std::string Describe() const override { return "the gang waits for " + awaited_; }

 private:
  Routine Drive(SimProcess& p, std::vector<Datum> inputs) {
    const Body round = std::bind_front(&Gang::Round, this);
    for (int rounds = 1 + scene_.Below(3); rounds > 0; --rounds) {
      // A group that the driver left behind might keep the next from being placed.
      if (rounds == 1 && scene_.OneIn(2)) {
        const SimProcess::Part part = p.Do(round(p, inputs));
        co_await part;
        break;
      }
      const CallOptions small = {.cpus = 0};
      const Ref owner = co_await p.Actor(small);
      const Ref call = p.Call(owner, round);
      const Datum got = co_await p.Get(call);
      if (got.failure) scene_.CheckFailure("a group's owner", *got.failure);
    }
    finished_ = true;
    co_return Datum();
  }

  Routine Round(SimProcess& p, std::vector<Datum> /*inputs*/) {
    const GroupSpec spec = AnySpec();
    SimProcess::Step<Ref> create = p.Group(spec);
    const Ref group = co_await create;
    const Body where = std::bind_front(&Gang::Where, this);
    const CallOptions in_first = {
        .cpus = 0, .retries = scene_.Below(3), .group = group, .bundle = 0};
    const Ref actor = co_await p.Actor(in_first);

    // Each of these fills a bundle.
    std::vector<std::pair<int, Ref>> calls = {{0, p.Call(actor, where)}};
    for (int n = scene_.Below(6); n > 0; --n) {
      const int bundle = scene_.Below(kBundles);
      const CallOptions options = {
          .cpus = kBundleCpus, .retries = scene_.Below(3), .group = group, .bundle = bundle};
      const Body fills = std::bind_front(&Gang::Fill, this, std::pair(*group, bundle));
      calls.emplace_back(bundle, p.Task(fills, options));
    }

    awaited_ = "its group";
    const Datum ready = co_await p.Get(group);
    if (ready.failure) scene_.CheckFailure("a group", *ready.failure);
    internal::Control control;
    group->WriteTo(control.mutable_describe_group());
    SimProcess::Step<internal::ControlReply> describe = p.Control(control);
    const internal::ControlReply placed = co_await describe;
    for (const internal::GroupState& state : placed.groups()) CheckPlaces(state);
    for (const auto& call : calls) {
      awaited_ = absl::StrCat("object ", Raw(call.second->node), ":", call.second->serial);
      const Datum got = co_await p.Get(call.second);
      if (got.failure) scene_.CheckFailure("a call in a group", *got.failure);
      SIM_REQUIRE(scene_.harmed || std::cmp_equal(got.number, placed.groups(0).nodes(call.first)),
                  "a call ran outside its bundle");
    }
    if (scene_.OneIn(2)) co_return Datum();

    awaited_ = "the removal of its group";
    group->WriteTo(control.mutable_remove_group());
    SimProcess::Step<internal::ControlReply> remove = p.Control(control);
    co_await remove;
    scene_.on_acknowledged();
    const Ref late = p.Call(actor, where);
    const Datum got = co_await p.Get(late);
    SIM_REQUIRE(got.failure || scene_.power_was_cut, "an actor outlives its group");
    co_return Datum();
  }

  GroupSpec AnySpec() {
    GroupSpec spec;
    spec.set_strategy(
        static_cast<GroupSpec::Strategy>(scene_.Below(GroupSpec::Strategy_ARRAYSIZE)));
    for (int i = 0; i < kBundles; ++i) spec.add_bundles()->set_cpu(kBundleCpus * kWhole);
    return spec;
  }

  void CheckPlaces(const internal::GroupState& group) const {
    if (group.state() != internal::GroupState::CREATED) {
      return SIM_REQUIRE(scene_.harmed && group.nodes().empty(),
                         "a group is not whole: ", group.ShortDebugString());
    }
    const size_t nodes = std::set(group.nodes().begin(), group.nodes().end()).size();
    const GroupSpec::Strategy strategy = group.spec().strategy();
    SIM_REQUIRE(group.nodes_size() == kBundles &&
                    (strategy != GroupSpec::STRICT_PACK || nodes == 1) &&
                    (strategy != GroupSpec::STRICT_SPREAD || nodes == kBundles),
                "a group is placed wrongly: ", group.ShortDebugString());
  }

  // Gives the id of its node.
  Routine Where(SimProcess& process, std::vector<Datum> /*inputs*/) {
    co_await process.Sleep(scene_.UpTo(2s));
    const Datum node = {process.node() + 1};
    co_return node;
  }

  Routine Fill(std::pair<ObjectId, int> bundle, SimProcess& process, std::vector<Datum> inputs) {
    SIM_REQUIRE(filled_.insert(bundle).second || scene_.harmed, "a bundle is given out twice");
    const SimProcess::Part part = process.Do(Where(process, std::move(inputs)));
    const Datum node = co_await part;
    filled_.erase(bundle);
    co_return node;
  }

  Scene& scene_;
  Driver driver_;
  std::set<std::pair<ObjectId, int>> filled_;
  std::string awaited_ = "its start";
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Work> RandomGang(Scene& scene) { return std::make_unique<Gang>(scene); }

}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
