#include "tests/sim/seeds/faults.h"

#include <algorithm>

namespace covey::sim {

Faults::Faults(Scene& scene)
    : scene_(scene),
      cluster_(scene.cluster),
      end_(cluster_.now() + 5s * (1 + scene.Below(8))),
      longest_gap_(500ms * (1 + scene.Below(8))) {
  const std::vector<Kind> all = {
      {"broken links", false, &Faults::BreakLink},
      {"broken links between workers", false, &Faults::BreakPeerLinks},
      {"paused processes", false, &Faults::PauseProcess},
      {"slow nodes", false, &Faults::PauseNode},
      {"a stalled head", false, &Faults::PauseHead},
      {"a killed head", false, &Faults::KillHead},
      {"a head that dies at a write", false, &Faults::KillHeadAtAWrite},
      {"a head that dies after a commit", false, &Faults::KillHeadBeforeItSends},
      {"a full disk", false, &Faults::FillDisk},
      {"clock jumps", false, &Faults::JumpClock},
      {"partitions", true, &Faults::Partition},
      {"frozen nodes", true, &Faults::FreezeNode},
      {"killed processes", true, &Faults::KillProcess},
      {"killed drivers", true, &Faults::KillDrivers},
      {"killed nodes", true, &Faults::KillNode},
      {"drains", true, &Faults::DrainNode},
      {"nodes that start nothing", true, &Faults::BreakNode},
      {"full stores", true, &Faults::FillStore},
      {"power cuts", true, &Faults::CutPower}};
  const bool may_harm = scene.OneIn(2);
  std::string names;
  for (const Kind& kind : all) {
    if (kind.harms ? !may_harm || scene.OneIn(2) : !scene.OneIn(3)) continue;
    kinds_.push_back(kind);
    scene.kills_processes |= kind.strike == &Faults::KillProcess;
    absl::StrAppend(&names, names.empty() ? "" : ", ", kind.name);
  }
  scene.Note("faults: " + names);
  UpsetNetwork();
  cluster_.is_cut = [this](int from, int to) { return cuts_.contains({from, to}); };
  cluster_.dies_before_sending = [this] {
    if (commits_to_death_ <= 0) return false;
    if (--commits_to_death_ > 0) return false;
    scene_.Note("the head dies after a commit");
    return true;
  };
  scene.on_acknowledged = [this] {
    if (cluster_.now() < end_ && !kinds_.empty() && scene_.OneIn(2)) events_to_strike_ = 1;
  };
  cluster_.after_event = [this] {
    if (events_to_strike_ <= 0) return;
    if (--events_to_strike_ == 0) Strike();
  };
}

void Faults::UpsetNetwork() {
  if (scene_.OneIn(2)) {
    const int odds = 8 << scene_.Below(3);
    scene_.Note(absl::StrCat("one message in ", odds, " is lost, repeated or overtaken"));
    const auto fate = [this, odds](const auto& /*message*/) {
      return static_cast<SimCluster::Fate>(scene_.OneIn(odds) ? 1 + scene_.Below(3) : 0);
    };
    cluster_.to_head = fate;
    cluster_.to_worker = fate;
    cluster_.to_peer = fate;
  }
  if (scene_.OneIn(2)) {
    const Duration longest = scene_.OneIn(2) ? 10ms : 500ms;
    scene_.Note(absl::StrCat("messages take up to ", ToMillis(longest), " ms"));
    cluster_.latency = [this, longest] { return scene_.UpTo(longest); };
  }
}

void Faults::Tend() {
  if (over_) return;
  const Instant now = cluster_.now();
  while (!repairs_.empty() && repairs_.begin()->first <= now) {
    repairs_.extract(repairs_.begin()).mapped()();
  }
  if (!cluster_.head_is_up()) {
    Last("the head is down", scene_.UpTo(30s), [this](bool down) {
      if (!down) cluster_.StartHead();
    });
  } else if (now >= next_sync_) {
    cluster_.SyncDisk();
    next_sync_ = now + 1s;
  }
  if (now < end_) {
    if (events_to_strike_ > 0 || now < next_strike_ || kinds_.empty()) return;
    events_to_strike_ = 1 + scene_.Below(1 << scene_.Below(6));
    return;
  }
  events_to_strike_ = commits_to_death_ = 0;
  cluster_.KillHeadAfterWrites(std::nullopt);
  if (!repairs_.empty()) return;
  cluster_.to_head = nullptr;
  cluster_.to_worker = nullptr;
  cluster_.to_peer = nullptr;
  cluster_.latency = nullptr;
  over_ = true;
}

void Faults::Strike() {
  const Kind& kind = kinds_[scene_.Below(kinds_.size())];
  scene_.harmed |= kind.harms;
  (this->*kind.strike)();
  next_strike_ = cluster_.now() + 1ms * scene_.Below(ToMillis(longest_gap_));
}

void Faults::Last(const std::string& what, Duration duration,
                  const std::function<void(bool)>& set) {
  if (!lasting_.insert(what).second) return;
  scene_.Note(what);
  set(true);
  repairs_.emplace(cluster_.now() + duration, [=, this] {
    scene_.Note("no longer: " + what);
    lasting_.erase(what);
    set(false);
  });
}

void Faults::OnAnyNode(const std::string& what, const std::function<void(int)>& act) {
  const std::optional<int> node = scene_.AnyNode();
  if (!node) return;
  scene_.Note(absl::StrCat(NameOf(*node), " ", what));
  act(*node);
}

void Faults::Freeze(Duration duration) {
  const std::optional<int> node = scene_.AnyNode();
  if (!node) return;
  Last(NameOf(*node) + " is frozen", duration,
       [=, this](bool frozen) { cluster_.FreezeNode(*node, frozen); });
}

// With one on the same side, so that all that could be placed still can.
void Faults::Replace(int node) {
  if (!replaced_.insert(node).second) return;
  repairs_.emplace(cluster_.now() + scene_.UpTo(20s), [=, this] { scene_.AddNodeLike(node); });
}

// Faults that must cost nothing.

void Faults::BreakLink() {
  OnAnyNode("loses its link to the head", [&](int node) {
    cluster_.BreakLink(node);
    if (scene_.OneIn(2)) return;
    // And again, just as it has been mended.
    repairs_.emplace(cluster_.now() + 100ms + scene_.UpTo(1s), [=, this] {
      scene_.Note(NameOf(node) + " loses that link again");
      cluster_.BreakLink(node);
    });
  });
}

void Faults::BreakPeerLinks() {
  OnAnyNode("loses its links from workers", [&](int node) { cluster_.BreakPeerLinks(node); });
}

void Faults::PauseProcess() {
  const Duration pause = scene_.UpTo(4s);
  OnAnyNode(absl::StrCat("has a process paused for ", ToMillis(pause), " ms"),
            [&](int node) { cluster_.PauseProcess(node, scene_.Below(100), pause); });
}

// Pauses that followed each other would add up to a node that is rightly lost.
void Faults::PauseNode() {
  if (cluster_.now() < next_pause_) return;
  next_pause_ = cluster_.now() + 6s;
  Freeze(scene_.UpTo(3s));
}

void Faults::PauseHead() {
  if (!cluster_.head_is_up()) return;
  Last("the head is stalled", scene_.UpTo(1min), [this](bool on) { cluster_.FreezeHead(on); });
}

void Faults::KillHead() {
  scene_.Note("the head is killed");
  cluster_.KillHead();
}

void Faults::KillHeadAtAWrite() {
  const int writes = scene_.Below(10);
  scene_.Note(absl::StrCat("the head is to die after ", writes, " writes"));
  if (cluster_.head_is_up()) cluster_.KillHeadAfterWrites(writes);
}

void Faults::KillHeadBeforeItSends() { commits_to_death_ = 1 + scene_.Below(10); }

void Faults::FillDisk() {
  scene_.disk_was_full = true;
  Last("the head's disk is full", scene_.UpTo(30s),
       [this](bool on) { cluster_.FillHeadsDisk(on); });
}

void Faults::JumpClock() {
  const Duration jump = scene_.UpTo(1min);
  const bool is_date = scene_.OneIn(2);
  const Duration shift = scene_.OneIn(2) ? jump * 20 : jump * -20;
  scene_.Note(absl::StrCat(is_date ? "the date jumps by " : "everything is suspended for ",
                           ToMillis(is_date ? shift : jump), " ms"));
  is_date ? cluster_.ShiftDate(shift) : cluster_.Suspend(jump);
}

// Faults that may cost work.

void Faults::Partition() {
  int from = scene_.AnyNode().value_or(0);
  int to = scene_.OneIn(2) ? SimCluster::kHead : scene_.AnyNode().value_or(0);
  if (scene_.OneIn(2)) std::swap(from, to);
  const Duration duration = scene_.OneIn(2) ? 1s * scene_.Below(40) : scene_.UpTo(40s);
  for (int ways = 1 + scene_.Below(2); ways > 0 && from != to; --ways, std::swap(from, to)) {
    Last(absl::StrCat(NameOf(from), " cannot reach ", NameOf(to)), duration, [=, this](bool cut) {
      cut ? void(cuts_.emplace(from, to)) : void(cuts_.erase({from, to}));
    });
  }
}

void Faults::FreezeNode() { Freeze(1s * scene_.Below(25)); }

void Faults::KillProcess() {
  OnAnyNode("has a process killed",
            [&](int node) { cluster_.KillProcess(node, scene_.Below(100)); });
}

void Faults::KillDrivers() {
  OnAnyNode("has its drivers killed", [&](int node) { cluster_.KillDrivers(node); });
}

void Faults::KillNode() {
  OnAnyNode("is killed", [&](int node) {
    cluster_.KillNode(node);
    Replace(node);
  });
}

void Faults::DrainNode() {
  const bool by_order = cluster_.head_answers() && scene_.OneIn(2);
  OnAnyNode(by_order ? "is told to drain" : "is drained", [&](int node) {
    by_order ? cluster_.OrderDrain(node) : cluster_.DrainNode(node);
    Replace(node);
  });
}

void Faults::Ail(const std::string& what, bool SimWorld::* ailment) {
  const std::optional<int> node = scene_.AnyNode();
  if (!node) return;
  Last(absl::StrCat(NameOf(*node), " ", what), scene_.UpTo(20s), [=, this](bool on) {
    if (SimWorld* world = cluster_.world(*node)) world->*ailment = on;
  });
}

void Faults::BreakNode() { Ail("cannot start processes", &SimWorld::cannot_start); }

void Faults::FillStore() {
  scene_.store_was_full = true;
  Ail("has a full store", &SimWorld::store_is_full);
}

void Faults::CutPower() {
  scene_.Note("the head loses power");
  scene_.power_was_cut = true;
  cluster_.CutHeadsPower();
}

}  // namespace covey::sim
