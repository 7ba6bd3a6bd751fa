// Random events in any order: the invariants hold throughout, and at the end nothing is left.

#include <functional>
#include <random>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/head_runtime/stage.h"

namespace covey::head {
namespace {

using ::testing::IsEmpty;

class Chaos {
 public:
  explicit Chaos(unsigned seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) AddNode();
  }

  void Step() {
    const v1::ClusterStatus status = stage_.core().Describe();
    for (const v1::Owner& owner : status.owners()) EXPECT_EQ(owner.kind(), "job");
    if (drivers_.empty()) return StartJob();
    switch (Below(12)) {
      case 0:
      case 1:
        return StartActor();
      case 2:
      case 3:
        return queues_.push_back(stage_.Demand(AnyCaller(), "f", AnyShape(), 1 + Below(4)));
      case 4:
        return StartGroup();
      case 5:
      case 6:
        return WithProcess([&](LeaseId lease) { stage_.Lend(lease, Below(3) > 0); });
      case 7:
        return WithProcess(
            [&](LeaseId lease) { stage_.Exit(lease, absl::StrCat("cause: ", Below(6))); });
      case 8:
        return EndSomething();
      case 9:
        return Upset();
      default:
        return stage_.RunFor(Below(4) == 0 ? 4s : 130ms);
    }
  }

  void ExpectToEndClean() {
    stage_.stops_hang = false;
    for (const Caller& driver : drivers_) stage_.EndJob(driver);
    stage_.RunFor(2s);
    EXPECT_THAT(stage_.processes(), IsEmpty());
    EXPECT_EQ(stage_.Available(), stage_.Total());
    EXPECT_THAT(stage_.core().Describe().owners(), IsEmpty());
    for (const ObjectId id : actors_) stage_.Release(static_cast<int>(Raw(id.node)) - 1, id);
    for (const ObjectId id : groups_) stage_.Release(static_cast<int>(Raw(id.node)) - 1, id);
    for (const auto& [key, record] : stage_.rows()) ADD_FAILURE() << "a row is left: " << key;
  }

 private:
  int Below(size_t bound) { return static_cast<int>(random_() % bound); }

  template <typename Item>
  Item AnyOf(const std::vector<Item>& items) {
    return items[Below(items.size())];
  }

  Amounts AnyAmounts() {
    return AnyOf<Amounts>(
        {Cpus(1), Cpus(1), Cpus(0.5), Cpus(2), Cpus(5), {{"GPU", 0.5}}, {{"CPU", 1}, {"GPU", 1}}});
  }

  internal::Shape AnyShape() {
    if (!groups_.empty() && Below(3) == 0)
      return NeedsIn(groups_.back(), AnyAmounts(), Below(3) - 1);
    return Below(5) == 0 ? internal::Shape() : Wants(AnyAmounts());
  }

  void WithProcess(const std::function<void(LeaseId)>& act) {
    const auto& processes = stage_.processes();
    if (!processes.empty()) act(std::next(processes.begin(), Below(processes.size()))->first);
  }

  // One whose owner is alive.
  Caller AnyCaller() {
    Caller caller = AnyOf(drivers_);
    WithProcess([&](LeaseId lease) {
      if (!stage_.processes().at(lease).by_force && Below(3) > 0) caller = stage_.In(lease);
    });
    return caller;
  }

  void AddNode() { nodes_.push_back(stage_.AddNode({{"CPU", 1 + Below(4)}, {"GPU", Below(3)}})); }
  void StartJob() {
    drivers_.push_back(stage_.StartJob(AnyOf(nodes_), "placement_timeout_ms: 6000"));
  }

  void StartActor() {
    const Caller caller = AnyCaller();
    actors_.push_back(
        stage_.StartActor(caller, "A", AnyShape(), absl::StrCat("max_restarts: ", Below(3) - 1)));
  }

  void StartGroup() {
    std::vector<Amounts> bundles(1 + Below(3));
    for (Amounts& bundle : bundles) bundle = AnyAmounts();
    const Caller caller = AnyCaller();
    groups_.push_back(stage_.StartGroup(caller, bundles, absl::StrCat("strategy: ", Below(4))));
  }

  void EndSomething() {
    const int what = Below(3);
    if (what == 0 && !actors_.empty()) stage_.Kill(AnyOf(drivers_), AnyOf(actors_), Below(2) == 0);
    if (what == 1 && !groups_.empty()) stage_.RemoveGroup(AnyOf(drivers_), AnyOf(groups_));
    if (what == 2 && !queues_.empty()) {
      const Queue queue = AnyOf(queues_);
      if (!stage_.RefusalOf(queue)) stage_.Redemand(queue, 0);
    }
  }

  void Upset() {
    const int node = AnyOf(nodes_);
    switch (Below(6)) {
      case 0:
        std::erase(nodes_, node);
        std::erase_if(drivers_, [&](const Caller& driver) { return driver.node == node; });
        stage_.LoseNode(node);
        return AddNode();
      case 1:
        return stage_.RestartHead();
      case 2:
        return stage_.BreakLink(node);
      case 3:
        return StartJob();
      case 4:
        stage_.stops_hang = !stage_.stops_hang;
        return;
      default:
        stage_.honours_reclaims = !stage_.honours_reclaims;
    }
  }

  std::mt19937 random_;
  Stage stage_{{}};
  std::vector<int> nodes_;
  std::vector<Caller> drivers_;
  std::vector<ObjectId> actors_;
  std::vector<ObjectId> groups_;
  std::vector<Queue> queues_;
};

TEST(Chaos, NothingLeaksWhateverHappens) {
  for (unsigned seed = 1; seed <= 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Chaos chaos(seed);
    for (int step = 0; step < 150; ++step) chaos.Step();
    chaos.ExpectToEndClean();
  }
}

}  // namespace
}  // namespace covey::head
