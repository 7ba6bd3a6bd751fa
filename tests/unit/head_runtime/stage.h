#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/object_id.h"
#include "common/reliable_stream.h"
#include "covey/internal/directory.pb.h"
#include "head/core.h"

namespace covey::head {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

using Amounts = std::map<std::string, double>;

// A process, as far as the head can tell: its worker, and the origin of what it asks for.
struct Caller {
  int node = 0;
  internal::Origin origin;
};

// A lease that a worker runs.
struct Process {
  int node = 0;
  internal::Grant grant;
  internal::Hosting hosting;
  bool lent = false;

  // Set once it has been told to stop.
  std::optional<bool> by_force;
};

// One demand.
struct Queue {
  int node = 0;
  uint64_t number = 0;
};

inline Amounts Cpus(double count) { return {{"CPU", count}}; }

internal::Shape Wants(const Amounts& amounts);
internal::Shape NeedsIn(ObjectId group, const Amounts& amounts, int bundle = -1);

// The head's real core, with workers that run nothing and say only what a test tells them to. The
// core's invariants are checked after every event. Nodes are numbered from 0, and the head calls
// node 0 "n1".
class Stage {
 public:
  explicit Stage(const std::vector<Amounts>& nodes, bool is_private = false);

  // Processes that are told to stop stay until Exit.
  bool stops_hang = false;

  // Tasks are so short that a lease ends as soon as it is reclaimed.
  bool honours_reclaims = true;

  // A check takes as long as there are things, so a test of very many turns it off.
  bool checks_invariants = true;

  // For workers that do more: called for each item from the head, and just before `synced`.
  std::function<void(int node, const internal::FromHead&)> on_heard;
  std::function<void(int node)> on_new_session;

  // `more` is a NodeInfo in Protobuf's text format.
  int AddNode(const Amounts& resources, const std::string& more = "");
  void LoseNode(int node);
  void DrainNode(int node);
  void BreakLink(int node);
  void SetStoredBytes(int node, int64_t bytes);

  // The workers connect again, but for `absent`, which does at BreakLink.
  void RestartHead(int absent = -1);

  // Moves the clock, with heartbeats.
  void RunFor(Duration duration);

  // The head does not run for so long, and its first event afterwards is a tick.
  void Stall(Duration duration);

  // Say only queues the item, and Settle delivers until nothing is left.
  internal::ToHead& Say(int node);
  void SayBytes(int node, const std::string& payload);
  void Settle();

  internal::ControlReply Ask(const Caller& caller, const internal::Control& control);
  internal::ControlReply Ask(const Caller& caller, const std::string& control);

  // `more` is a Job in text format.
  Caller StartJob(int node, const std::string& more = "");
  void EndJob(const Caller& driver);

  // The caller's worker holds and watches it. `more` is an ActorSpec in text format.
  ObjectId StartActor(const Caller& caller, const std::string& class_name,
                      const internal::Shape& shape, const std::string& more = "");
  internal::Control CreateActor(const Caller& caller, const std::string& class_name,
                                const internal::Shape& shape, const std::string& more = "");
  void Kill(const Caller& caller, ObjectId actor, bool may_restart = false);
  void Hold(int node, ObjectId id);
  void Release(int node, ObjectId id);

  // The caller's worker holds and watches it. `more` is a GroupSpec in text format.
  ObjectId StartGroup(const Caller& caller, const std::vector<Amounts>& bundles,
                      const std::string& more = "");
  internal::GroupState DescribeGroup(const Caller& caller, ObjectId group);
  void RemoveGroup(const Caller& caller, ObjectId group);

  Queue Demand(const Caller& caller, const std::string& name, const internal::Shape& shape,
               int leases);
  void Redemand(const Queue& queue, int leases);

  void Lend(LeaseId lease, bool lent = true);

  // `exit` is an Exit in text format.
  void Exit(LeaseId lease, const std::string& exit = "");
  void Exit(LeaseId lease, const internal::Exit& exit);

  // For what the process of this lease asks for.
  Caller In(LeaseId lease) const;
  Caller In(ObjectId actor) const { return In(LeaseOf(actor)); }

  ObjectId NewId(int node) { return {NodeIdOf(node), ++last_number_}; }
  static NodeId NodeIdOf(int node) { return NodeId{static_cast<uint64_t>(node) + 1}; }

  // On live nodes.
  const std::map<LeaseId, Process>& processes() const { return processes_; }
  std::vector<LeaseId> LeasesOf(const Queue& queue) const;

  // What the workers were last told.
  const internal::FromHead::Actor& Told(ObjectId actor) const { return actors_.at(actor); }
  LeaseId LeaseOf(ObjectId actor) const { return LeaseId{Told(actor).lease()}; }
  bool IsAlive(ObjectId actor) const { return Told(actor).lease() != 0; }
  const internal::Failure& Death(ObjectId actor) const { return Told(actor).death().failure(); }
  const internal::Value* ValueOf(ObjectId id) const;
  const internal::Failure* RefusalOf(const Queue& queue) const;
  const std::vector<LeaseId>& reclaimed() const { return reclaimed_; }
  const std::vector<std::string>& notices() const { return notices_; }
  const std::vector<internal::FromHead>& Heard(int node) const { return workers_[node].heard; }
  const internal::Welcome& WelcomeOf(int node) const { return workers_[node].welcome; }

  // The error with which the head last ended a link.
  const absl::Status& link_error() const { return link_error_; }

  Core& core();
  Amounts Total() const;
  Amounts Available() const;
  const std::map<std::string, std::string>& rows() const { return rows_; }

 private:
  struct Worker {
    internal::NodeInfo info;
    bool alive = true;
    LinkId link{};
    internal::Welcome welcome;
    bool welcomed = false;
    ReliableStream stream;
    internal::WorkerMessage message;
    internal::ToHeadItems items;
    internal::Heartbeat heartbeat;
    bool heartbeat_due = false;
    uint64_t last_message = 0;
    std::vector<internal::FromHead> heard;

    // For a new session.
    std::set<ObjectId> held;
    std::set<ObjectId> watched_actors;
    std::set<uint64_t> jobs;
    std::map<uint64_t, internal::ToHead::Demand> demands;
  };

  void StartHead();
  void Connect(int node);
  void Resync(int node);
  bool Send(int node);
  bool FlushHead();
  void Receive(int node, const internal::HeadMessage& message);
  void Hear(int node, const internal::FromHead& item);
  void Report(int node, LeaseId lease, const internal::Exit& exit);
  void Check() const;

  const bool is_private_;
  Instant now_{1h};
  Instant ticked_;
  Instant next_heartbeat_ = now_;
  std::unique_ptr<Core> core_;
  uint64_t head_lives_ = 0;
  std::map<int, internal::NodeRecord> node_records_;
  std::map<std::string, std::string> rows_;
  std::deque<Worker> workers_;
  uint64_t last_number_ = 0;
  absl::Status link_error_;

  std::map<LeaseId, Process> processes_;
  std::set<LeaseId> ended_;
  std::map<uint64_t, internal::ControlReply> answers_;
  std::map<ObjectId, internal::FromHead::Actor> actors_;
  std::map<ObjectId, internal::Value> values_;
  std::map<uint64_t, internal::Failure> refusals_;
  std::vector<LeaseId> reclaimed_;
  std::vector<std::string> notices_;
};

}  // namespace covey::head
