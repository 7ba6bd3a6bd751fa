#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/seeds/scene.h"

namespace covey::sim {

// Picks some kinds of fault for a seed, and lets them strike for a while: each after a random
// number of events, so in the middle of whatever goes on. Half of the seeds have only the kinds
// that must cost nothing.
class Faults {
 public:
  // `scene` must outlive this.
  explicit Faults(Scene& scene);

  // Call a few times a second.
  void Tend();

  // No more strike. Those that last still take their time.
  void Cease() { end_ = scene_.cluster.now(); }
  bool AreOver() const { return over_; }

 private:
  struct Kind {
    const char* name;
    bool harms;
    void (Faults::*strike)();
  };

  void UpsetNetwork();
  void Strike();

  // Calls `set` with true, and after a while with false, unless a fault called `what` lasts
  // already.
  void Last(const std::string& what, Duration duration, const std::function<void(bool)>& set);
  void OnAnyNode(const std::string& what, const std::function<void(int)>& act);
  void Freeze(Duration duration);
  void Replace(int node);
  void Ail(const std::string& what, bool SimWorld::* ailment);

  void BreakLink();
  void BreakPeerLinks();
  void PauseProcess();
  void PauseNode();
  void PauseHead();
  void KillHead();
  void KillHeadAtAWrite();
  void KillHeadBeforeItSends();
  void FillDisk();
  void JumpClock();
  void Partition();
  void FreezeNode();
  void KillProcess();
  void KillDrivers();
  void KillNode();
  void DrainNode();
  void BreakNode();
  void FillStore();
  void CutPower();

  Scene& scene_;
  SimCluster& cluster_;
  std::vector<Kind> kinds_;
  Instant end_;
  bool over_ = false;

  Duration longest_gap_;
  Instant next_strike_;
  int events_to_strike_ = 0;
  int commits_to_death_ = 0;
  Instant next_sync_;
  Instant next_pause_;

  std::set<std::string> lasting_;
  std::multimap<Instant, std::function<void()>> repairs_;
  std::set<std::pair<int, int>> cuts_;
  std::set<int> replaced_;
};

}  // namespace covey::sim
