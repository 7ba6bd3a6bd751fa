// Model workers pass references around in any order that their links allow, while nodes are lost
// and return and the head restarts.

#include <functional>
#include <list>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "tests/unit/objects/fake_head.h"

namespace covey::head {
namespace {

constexpr uint64_t kNodes = 4;

struct Worker {
  // What its processes have, and what they wait for.
  std::set<ObjectId> references;
  std::set<ObjectId> wanted;

  // Once for a reference, and once for each loan.
  std::multiset<ObjectId> holds;
  std::map<ObjectId, internal::Value> kept;

  std::deque<std::function<void()>> to_head;
  bool link_is_stalled = false;
  bool in_session = true;
  bool synced = true;
};

// A reference that one worker has sent to another. The sender holds it until the head has the
// receiver's hold, or says that the receiver is lost.
struct Loan {
  int number;
  NodeId from;
  NodeId to;
  ObjectId id;
  bool arrived = false;
  bool sender_lost = false;
  bool receiver_lost = false;
};

class Model {
 public:
  explicit Model(int seed) : random_(seed) {
    for (uint64_t node = 1; node <= kNodes; ++node) Join(NodeId{node});
    directory_->EndRecovery();
  }

  void Step() {
    const NodeId node{1 + Below(kNodes)};
    const uint64_t draw = Below(1000);
    if (!workers_.contains(node)) {
      if (draw < 100) Join(node);
    } else if (draw < 15) {
      if (workers_.size() > 1) Lose(node);
    } else if (draw < 19) {
      Restart();
    } else if (!workers_[node].in_session) {
      if (draw < 200) Sync(node);
    } else if (draw < 60) {
      workers_[node].link_is_stalled = !workers_[node].link_is_stalled;
    } else if (draw < 300) {
      Act(node);
    } else if (draw < 450) {
      Receive(node);
    } else if (draw < 700) {
      while (!workers_[node].link_is_stalled && HeadReads(node)) continue;
    } else {
      WorkerReads(node);
    }
    directory_->CheckInvariants();
  }

  void Settle() {
    for (bool busy = true; busy;) {
      busy = false;
      for (auto& [node, worker] : workers_) {
        if (!worker.in_session) Sync(node);
        while (Receive(node) || HeadReads(node) || WorkerReads(node)) busy = true;
      }
    }
    directory_->CheckInvariants();
  }

  void DropEverything() {
    for (auto& [node, worker] : workers_) {
      EXPECT_TRUE(worker.wanted.empty()) << "a watch was never answered";
      while (!worker.references.empty()) Drop(node, *worker.references.begin());
    }
  }

  void ExpectNothingLeft() {
    EXPECT_EQ(directory_->size(), 0);
    EXPECT_TRUE(head_.disk.empty());
    for (const auto& [node, worker] : workers_) EXPECT_TRUE(worker.kept.empty());
  }

  size_t freed() const { return freed_.size(); }

 private:
  uint64_t Below(uint64_t limit) { return random_() % limit; }

  void Act(NodeId node) {
    Worker& worker = workers_[node];
    const uint64_t draw = Below(10);
    if (worker.references.empty()) return draw < 2 ? Put(node, {}) : void();
    const ObjectId id = *std::next(worker.references.begin(), Below(worker.references.size()));
    const NodeId other{1 + Below(kNodes)};
    if (draw < 1) {
      Put(node, {id});
    } else if (draw < 2) {
      if (worker.wanted.insert(id).second) SayWatch(node, id);
    } else if (draw < 6 && other != node && workers_.contains(other)) {
      worker.holds.insert(id);
      loans_.push_back({++last_loan_, node, other, id});
      // The races show only when nothing else holds the object.
      if (draw < 5) Drop(node, id);
    } else {
      Drop(node, id);
    }
  }

  void Put(NodeId node, const std::vector<ObjectId>& contained) {
    const ObjectId id = {node, ++last_serial_};
    Take(node, id);
    Keep(node, id, Below(2) ? Small("v", contained) : Large(id.serial, {node}, contained));
  }

  void Take(NodeId node, ObjectId id) {
    EXPECT_FALSE(freed_.contains(id)) << id.Hex() << " reached a worker after it was freed";
    Worker& worker = workers_[node];
    if (!worker.references.insert(id).second) return;
    if (!worker.holds.contains(id)) SayHold(node, id);
    worker.holds.insert(id);
  }

  void Drop(NodeId node, ObjectId id) {
    workers_[node].references.erase(id);
    workers_[node].wanted.erase(id);
    LetGo(node, id);
  }

  void LetGo(NodeId node, ObjectId id) {
    std::multiset<ObjectId>& holds = workers_[node].holds;
    holds.erase(holds.find(id));
    if (!holds.contains(id)) Say(node, [=, this] { directory_->OnRelease(node, id); });
  }

  void Keep(NodeId node, ObjectId id, const internal::Value& value) {
    workers_[node].kept[id] = value;
    Say(node, [=, this] { directory_->OnKeep(node, KeepOf(id, value)); });
  }

  void Say(NodeId node, std::function<void()> item) {
    if (workers_[node].in_session) workers_[node].to_head.push_back(std::move(item));
  }

  void SayHold(NodeId node, ObjectId id) {
    Say(node, [=, this] { directory_->OnHold(node, id); });
  }

  void SayWatch(NodeId node, ObjectId id) {
    Say(node, [=, this] { directory_->OnWatch(node, WatchOf(id)); });
  }

  void SayBarrier(const Loan& loan) {
    Say(loan.to, [this, number = loan.number] {
      EndLoans([&](const Loan& other) { return other.number == number; });
    });
  }

  void EndLoans(const std::function<bool(const Loan&)>& is_over) {
    loans_.remove_if([&](const Loan& loan) {
      if (!is_over(loan)) return false;
      if (!loan.sender_lost) LetGo(loan.from, loan.id);
      return true;
    });
  }

  bool Receive(NodeId node) {
    for (Loan& loan : loans_) {
      if (loan.to != node || loan.arrived || loan.receiver_lost) continue;
      loan.arrived = true;
      Take(node, loan.id);
      SayBarrier(loan);
      return true;
    }
    return false;
  }

  bool HeadReads(NodeId node) {
    auto& items = workers_[node].to_head;
    if (items.empty()) return false;
    const std::function<void()> item = std::move(items.front());
    items.pop_front();
    item();
    return true;
  }

  bool WorkerReads(NodeId node) {
    auto& items = head_.told[node];
    if (items.empty()) return false;
    const internal::FromHead item = std::move(items.front());
    items.pop_front();
    if (item.has_free()) OnFree(node, ObjectId::Of(item.free()));
    if (item.has_ready()) OnReady(node, ObjectId::Of(item.ready().id()), item.ready().value());
    if (item.has_make()) OnMake(node, ObjectId::Of(item.make().id()));
    if (item.has_node_lost()) OnLost(node, item.node_lost());
    return true;
  }

  void OnFree(NodeId node, ObjectId id) {
    for (const auto& [other, worker] : workers_) {
      EXPECT_FALSE(worker.references.contains(id)) << id.Hex() << " was freed while held";
    }
    freed_.insert(id);
    workers_[node].kept.erase(id);
  }

  void OnReady(NodeId node, ObjectId id, internal::Value value) {
    if (workers_[node].wanted.erase(id) == 0) return;
    for (const internal::Id& inner : value.contained()) Take(node, ObjectId::Of(inner));
    if (!value.has_blob()) return;
    EXPECT_FALSE(value.blob().copies().empty());
    value.mutable_blob()->clear_copies();
    value.mutable_blob()->add_copies()->set_node(Raw(node));
    Keep(node, id, value);
  }

  void OnMake(NodeId node, ObjectId id) {
    const auto kept = workers_[node].kept.find(id);
    Keep(node, id,
         kept != workers_[node].kept.end() ? kept->second
                                           : FailedValue(internal::Failure::OBJECT_LOST, "gone"));
  }

  void OnLost(NodeId node, const internal::FromHead::NodeLost& lost) {
    const NodeId gone{lost.node()};
    EndLoans([&](const Loan& loan) {
      return (loan.sender_lost && loan.from == gone && loan.to == node) ||
             (loan.receiver_lost && loan.to == gone && loan.from == node);
    });
    Say(node, [this, node, number = lost.number()] { directory_->OnFlushed(node, number); });
  }

  void Join(NodeId node) {
    head_.Join(node);
    workers_[node];
  }

  void Lose(NodeId node) {
    head_.Leave(node);
    workers_.erase(node);
    for (Loan& loan : loans_) {
      loan.sender_lost |= loan.from == node;
      loan.receiver_lost |= loan.to == node;
    }
    std::vector<NodeId> others;
    for (const auto& [other, worker] : workers_) {
      if (worker.in_session) others.push_back(other);
    }
    directory_->OnNodeLost(node, "unplugged", others);
    EndRecoveryIfDue();
  }

  void Restart() {
    head_.told.clear();
    directory_.emplace(head_);
    for (const auto& [id, value] : head_.disk) directory_->Restore(id, value);
    for (auto& [node, worker] : workers_) {
      worker.to_head.clear();
      worker.in_session = worker.synced = false;
    }
  }

  void Sync(NodeId node) {
    // It missed the news of any loss, and now learns who is in the cluster.
    EndLoans([&](const Loan& loan) {
      return (loan.sender_lost && loan.to == node) || (loan.receiver_lost && loan.from == node);
    });
    Worker& worker = workers_[node];
    worker.in_session = true;
    for (const ObjectId id : worker.holds) SayHold(node, id);
    for (const auto& [id, value] : worker.kept) Keep(node, id, value);
    for (const ObjectId id : worker.wanted) SayWatch(node, id);
    for (const Loan& loan : loans_) {
      if (loan.to == node && loan.arrived && !loan.receiver_lost) SayBarrier(loan);
    }
    Say(node, [this, node] {
      workers_[node].synced = true;
      EndRecoveryIfDue();
    });
  }

  void EndRecoveryIfDue() {
    if (std::ranges::all_of(workers_, [](const auto& entry) { return entry.second.synced; })) {
      directory_->EndRecovery();
    }
  }

  std::mt19937_64 random_;
  FakeHead head_;
  std::optional<ObjectDirectory> directory_{head_};
  std::map<NodeId, Worker> workers_;
  std::list<Loan> loans_;
  std::set<ObjectId> freed_;
  uint64_t last_serial_ = 0;
  int last_loan_ = 0;
};

TEST(RandomDirectory, NothingHeldIsFreedAndNothingIsLeft) {
  size_t freed = 0;
  for (int seed = 1; seed <= 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Model model(seed);
    for (int step = 0; step < 3000; ++step) model.Step();
    model.Settle();
    model.DropEverything();
    model.Settle();
    model.ExpectNothingLeft();
    freed += model.freed();
  }
  EXPECT_GT(freed, 5'000);
}

}  // namespace
}  // namespace covey::head
