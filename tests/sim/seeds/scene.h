#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "tests/sim/seeds/trace.h"
#include "tests/sim/sim_provider.h"

// Ends the run with a message in pieces, which are evaluated only then.
#define SIM_REQUIRE(condition, ...) \
  ((condition) ? static_cast<void>(0) : ::covey::Crash(absl::StrCat(__VA_ARGS__)))

namespace covey::sim {

// A program that has been started, as its user sees it.
class Driver {
 public:
  bool runs() const { return !life_.expired(); }

  // It has ended, and the head knows. Until then, what it last asked may still be done.
  bool IsForgotten(const SimCluster& cluster) const;

 private:
  friend class Scene;

  std::weak_ptr<void> life_;

  // Set once it has been welcomed.
  std::shared_ptr<std::optional<JobId>> job_;
};

// What the work and the faults of one seed share.
class Scene {
 public:
  Scene(uint64_t seed, Trace& trace);

  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int n) { return Below(n) == 0; }

  // Each order of magnitude is about as likely as the next.
  Duration UpTo(Duration longest);

  void Note(const std::string& text) { trace_.Note(cluster.now(), text); }

  // It offers the same one of the resources "east" and "west". A launch is left to the autoscaler.
  void AddNodeLike(int node);

  // A live one, if there is any; or such a one that was not launched, where users can count on it.
  std::optional<int> AnyNode(bool launched_too = true);
  std::optional<int> AnyStandingNode() { return AnyNode(false); }

  // On any node.
  Driver StartDriver(const Body& main);

  // Ends the run unless the failure of `what` has a cause, and says what that is.
  void CheckFailure(const std::string& what, const internal::Failure& failure,
                    bool has_cause = false) const;

  // Tell it at each look of all that waits with no reason. Ends the run if that lasts.
  void OnSilentWait(const std::string& who);
  void EndLook();

  SimCluster cluster;

  // In some seeds.
  std::optional<SimProvider> provider;

  // Call it when the head has told a user that something is done, which is the worst time for it
  // to fail.
  std::function<void()> on_acknowledged;

  // What the commands of each experiment do.
  std::map<std::string, SimWorker::Program> commands;

  // A fault has struck that may cost work. Until then, nothing may fail or run again.
  bool harmed = false;

  // The head may have forgotten its last second, but for what it promises to sync.
  bool power_was_cut = false;

  // The head may have refused a large object, and a worker any.
  bool disk_was_full = false;
  bool store_was_full = false;

  // Known before any work is made. No other fault may use a trial's retry.
  bool kills_processes = false;

 private:
  void AddNode(const char* side);

  void AddProvider();

  std::map<int, const char*> sides_;
  std::mt19937_64 random_;
  Trace& trace_;

  // For how many looks in a row: as of the last one, and of this one.
  std::map<std::string, int> silent_waits_;
  std::map<std::string, int> next_silent_waits_;
};

// Something that a user wants done, and sees through whatever fails.
class Work {
 public:
  virtual ~Work() = default;

  // Called a few times a second.
  virtual void Tend() = 0;

  // Called once a second, while the head answers: checks what that says of it.
  virtual void Look() {}

  // Once it is, it has been checked.
  virtual bool IsDone() const = 0;

  // For a run that does not end.
  virtual std::string Describe() const = 0;
};

// An experiment; a program of tasks, actors and objects; one of placement groups.
std::unique_ptr<Work> RandomSweep(Scene& scene, const std::string& name);
std::unique_ptr<Work> RandomProgram(Scene& scene, const std::string& name);
std::unique_ptr<Work> RandomGang(Scene& scene);

// An application; a detached actor. At most one of each for a scene.
std::unique_ptr<Work> RandomApplication(Scene& scene);
std::unique_ptr<Work> RandomService(Scene& scene);

// Runs all of a seed, and crashes if it breaks a promise.
void RunSeed(uint64_t seed, Trace& trace);

}  // namespace covey::sim
