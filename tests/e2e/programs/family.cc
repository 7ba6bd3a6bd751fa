// Usage: family ENDING HOLDER, or: family visit
//
// Starts a parent with two children and four grandchildren, on the nodes that offer "near" and
// "far", and ends the parent. It exits with 0 once they have all gone and all is free again, and
// otherwise waits for ever. HOLDER is who else has the children's handles: nobody, thread or actor.

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <thread>

#include <covey/covey.h>

#include "tests/e2e/programs/tally.h"

namespace {

using ::covey::Actor;
using ::covey::Get;

constexpr size_t kFamily = 7;

struct Plan {
  std::string ending;
  std::string holder;
};

class Member;

// Belongs to the driver, and outlives the family.
class Outsider {
 public:
  void Meet(pid_t pid) { pids_.push_back(pid); }
  void Hold(const std::vector<Actor<Member>>& members) { held_ = members; }
  std::vector<pid_t> Pids() const { return pids_; }
  bool AllHeldAreDead() const;

 private:
  std::vector<pid_t> pids_;
  std::vector<Actor<Member>> held_;
};

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

class Member {
 public:
  static Actor<Member> Start(const std::string& node, int depth, const Plan& plan,
                             const Actor<Outsider>& outsider) {
    return covey::Spawn<Member>({.cpus = 1, .resources = {{node, 1}}}, depth, plan, outsider);
  }

  Member(int depth, const Plan& plan, const Actor<Outsider>& outsider) {
    Require(Get(outsider.Call<&Outsider::Meet>(getpid())));
    if (depth == 2) return;
    for (const char* node : {"near", "far"}) {
      children_.push_back(Start(node, depth + 1, plan, outsider));
      Require(Get(children_.back().Call<&Member::Ping>()));
    }
    if (depth == 1) return;
    if (plan.holder == "actor") Require(Get(outsider.Call<&Outsider::Hold>(children_)));
    if (plan.holder == "thread") std::thread([children = children_] { pause(); }).detach();
    if (plan.ending == "constructor") throw std::runtime_error("on purpose");
  }

  void Ping() const {}

  void End(const std::string& ending) const {
    if (ending == "exit_actor") Require(covey::ExitActor());
    if (ending == "exception") std::thread([] { throw std::runtime_error("on purpose"); }).join();
    if (ending == "exit") std::exit(0);
    if (ending == "sigkill") raise(SIGKILL);
  }

 private:
  std::vector<Actor<Member>> children_;
};

bool Outsider::AllHeldAreDead() const {
  return std::ranges::all_of(held_, [](const Actor<Member>& member) {
    return absl::IsAborted(Get(member.Call<&Member::Ping>()));
  });
}

template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) covey::Sleep(absl::Milliseconds(5));
}

int Live(const Plan& plan) {
  const auto outsider = covey::Spawn<Outsider>({.cpus = 0, .resources = {{"near", 1}}});
  Actor<Member> parent = Member::Start("far", 0, plan, outsider);
  if (plan.ending != "constructor") Require(Get(parent.Call<&Member::Ping>()));
  std::vector<pid_t> pids;
  WaitUntil(
      [&] { return (pids = Get(outsider.Call<&Outsider::Pids>()).value()).size() == kFamily; });
  std::cerr << "the family is complete\n";

  // The endings "node" and "driver" come from outside.
  if (plan.ending == "driver_returns") return 0;
  if (plan.ending == "handle") {
    parent = {};
  } else if (plan.ending == "kill") {
    Require(covey::Kill(parent));
  } else {
    parent.Call<&Member::End>(plan.ending);
  }

  WaitUntil([&] { return std::ranges::all_of(pids, [](pid_t pid) { return kill(pid, 0) != 0; }); });
  std::cerr << "its processes are gone\n";
  if (!Get(outsider.Call<&Outsider::AllHeldAreDead>()).value()) return 1;
  WaitUntil([] {
    covey::Amounts free = covey::AvailableResources().value();
    free["near"] += 1;  // The outsider's.
    const covey::Amounts total = covey::ClusterResources().value();
    return std::ranges::all_of(total, [&](const auto& entry) {
      return entry.first == "object_store_memory" || free[entry.first] == entry.second;
    });
  });
  return 0;
}

// Calls the actor that `driver tally` has left, before and after a restart.
int Visit() {
  const Actor<Tally> tally = covey::FindActor<Tally>("tally", "shared").value();
  std::cout << Get(tally.Call<&Tally::Add>(2)).value() << "\n";
  std::cout << Get(tally.Call<&Tally::Reset>()) << "\n";
  Require(covey::Kill(tally, {.may_restart = true}));
  absl::StatusOr<int> total;
  WaitUntil(
      [&] { return !absl::IsUnavailable((total = Get(tally.Call<&Tally::Add>(3))).status()); });
  std::cout << total.value() << "\n";
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  Require(covey::Init(argc, argv));
  return argc == 3 ? Live({argv[1], argv[2]}) : Visit();
}
