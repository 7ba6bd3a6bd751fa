#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "head/core.h"
#include "tests/sim/sim_disk.h"
#include "tests/sim/sim_worker.h"

namespace covey::sim {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

using Amounts = std::map<std::string, double>;

// The real cores of a head and its workers, on a fake clock, network and disk. Their invariants are
// checked after every event. Nodes are numbered from 0, and the head calls node 0 "n1".
class SimCluster final : HeadServices {
 public:
  struct Options {
    int nodes = 1;
    double cpus = 2;
    int gpus = 0;
    bool is_private = false;

    // A firewall refuses the head's connections to the workers.
    bool ports_are_blocked = false;
  };

  // What the network does with one message.
  enum class Fate { kDeliver, kDrop, kRepeat, kDeliverAfterNext };

  // In place of a node's number.
  static constexpr int kHead = -1;

  static constexpr Instant kStart{1h};

  explicit SimCluster(const Options& options);

  // What each trial does. By default it runs for a second and prints y=X.
  SimWorker::Program program;

  std::function<Fate(const internal::HeadMessage&)> to_worker;
  std::function<Fate(const internal::WorkerMessage&)> to_head;
  std::function<Fate(const internal::Parcel&)> to_peer;

  // How long the next message or probe takes. Those of one link still arrive in order.
  std::function<Duration()> latency;

  // All that goes this way is lost.
  std::function<bool(int from, int to)> is_cut;

  // Told of each message as it arrives.
  std::function<void(int from, int to, const google::protobuf::Message&)> on_message;

  // Called each time that the head or a node has done something. It may cause any fault.
  std::function<void()> after_event;

  // Asked after each commit of the head.
  std::function<bool()> dies_before_sending;

  // For the next head, and who is given its calls: see SimProvider.
  std::optional<head::AutoscalerSettings> autoscaler;
  std::function<void(const head::ProviderCalls&)> on_provider_calls;

  // Calls `act` after `delay`; or gives the head an event then, unless it has died meanwhile.
  void After(Duration delay, std::function<void()> act);
  void AnswerHead(Duration delay, std::function<void(head::Core&)> event);

  // Starts a program that makes calls.
  void StartDriver(int node, const Body& main);
  void KillDrivers(int node);

  // The nth of the node's processes that are not drivers, or of them all.
  void KillProcess(int node, size_t n);
  void PauseProcess(int node, size_t n, Duration duration);

  // Crashes if that takes an hour.
  void RunUntil(const std::function<bool()>& condition);

  // What is left of jobs on the live nodes and on the head's disk, in words. Empty if nothing is.
  std::string Leftovers() const;

  // An experiment over x = 1..points, which runs `trial {x}` and maximizes y, with `more` merged in
  // from Protobuf's text format. Its name is its folder.
  void Submit(const std::string& name, int points, const std::string& more = "");
  void Stop(const std::string& name, bool force = false);

  // The request that Submit or SubmitFunction would make.
  static v1::Experiment Spec(const std::string& name, int points, const std::string& more,
                             bool is_function);

  // `request` is a ResumeRequest.
  void Resume(const std::string& name, const std::string& request = "");

  // The same two for trials that run `body` and hold 1 CPU. Each starts a driver on node 0, which
  // stays until it is killed, and runs until that has its answer.
  void SubmitFunction(const std::string& name, int points, const std::string& more,
                      const Body& body);
  void ResumeFunction(const std::string& name, const Body& body);

  int AddNode(const Amounts& resources, const std::string& launch = "",
              std::optional<Duration> time_limit = std::nullopt);
  bool IsLaunched(int node) const { return hosts_[node].is_launched; }
  void KillNode(int node);
  void DrainNode(int node);

  // As `covey drain` does.
  void OrderDrain(int node);

  void BreakLink(int node);
  void BreakPeerLinks(int node);

  // As SIGSTOP and SIGCONT: connections stay open, and messages wait.
  void FreezeNode(int node, bool frozen);
  void FreezeHead(bool frozen);

  void KillHead();
  void StartHead();

  // The head dies once it has made this many more writes: commits for experiments, steps of
  // checkpoints on their way in or out, and files of objects.
  void KillHeadAfterWrites(std::optional<int> writes) { writes_left_ = writes; }

  // Kills the head, and takes back what it has not synced.
  void CutHeadsPower();
  void SyncDisk() { disk_.Sync(); }

  // While it is full, the head takes events, but nothing comes of them from its next write on.
  void FillHeadsDisk(bool full);

  // Moves the head's date, and not its monotonic clock.
  void ShiftDate(Duration shift) { date_shift_ += shift; }

  // Time passes in which nothing runs, as when all the machines are suspended.
  void Suspend(Duration duration) { now_ += duration; }

  // Delivers messages until none is left, in no time. Crashes if they never end.
  void Settle();
  void RunFor(Duration duration);

  // Until the experiment has ended, or the head is down. Crashes if that takes a day.
  void RunToEnd(const std::string& name);

  Instant now() const { return now_; }
  bool head_is_up() const { return head_ != nullptr; }
  uint64_t head_lives() const { return head_lives_; }

  // It runs, and has stored all that it has decided.
  bool head_answers() const { return HeadRuns() && !disk_is_full_ && !unwritten_; }
  const head::Core& head() const { return *head_; }

  // With the dead, whose world is null.
  int nodes() const { return static_cast<int>(hosts_.size()); }
  SimWorld* world(int node) const;

  bool HasExperiment(const std::string& name) const { return disk_.folders.contains(name); }
  Amounts Total() const;
  Amounts Available() const;
  v1::ClusterStatus Describe() const { return head_->Describe(); }
  v1::ExperimentStatus Status(const std::string& name) const;

  // As stored.
  std::vector<v1::Trial> Trials(const std::string& name) const;
  std::string Log(const std::string& name, int64_t trial, int attempt) const;
  std::vector<v1::Report> Reports(const std::string& name, int64_t trial) const;

  // What each checkpoint in the folder holds, by path, but for those that are on their way in.
  std::map<std::string, std::string> Checkpoints(const std::string& name) const;

  // Whether one of the head's files is a large value with this number.
  bool HeadKeeps(int64_t number) const;

  // Every process that was ever started, in order.
  const std::vector<Started>& started() const { return started_; }

  // On live nodes.
  size_t Processes() const;

 private:
  template <typename Message>
  struct Wire {
    // With the time of each one's arrival.
    std::deque<std::pair<Instant, Message>> messages;
    std::optional<Message> held_back;

    Instant NextArrival() const { return messages.empty() ? kNever : messages.front().first; }
    std::vector<Message> Take(Instant now);
  };

  struct Host {
    int number = 0;
    std::unique_ptr<SimWorker> worker;  // Null once it is dead.
    bool is_launched = false;
    bool frozen = false;
    Instant next_connect;

    // Each end learns for itself that the link has closed.
    LinkId link{};
    bool link_is_open = false;
    Wire<internal::WorkerMessage> up;
    Wire<internal::HeadMessage> down;

    // From other workers.
    std::map<NodeId, Wire<internal::Parcel>> parcels;
  };

  bool IsInReach(int node) const override { return !IsCut(node, kHead) && !IsCut(kHead, node); }
  Duration UploadTime() override;
  absl::Status StoreBlob(ObjectId object, BlobId blob) override;
  absl::Status StoreCheckpoint(LeaseId lease, int upload, const std::string& content) override;
  absl::StatusOr<std::string> FetchCheckpoint(LeaseId lease) override;
  absl::StatusOr<internal::ExperimentAnswer> Ask(const internal::ExperimentCall& call) override;

  // What the head's shell does. `function` is null for a command.
  void Begin(const v1::Experiment& experiment, const internal::TrialProgram* function);
  void GoOn(const v1::ResumeRequest& request, const internal::TrialProgram* function);
  absl::StatusOr<const head::Experiment*> ExperimentOf(LeaseId lease) const;

  void AskFromDriver(const internal::ExperimentCall& call, const Body& body);

  // Counts a write. False if the head has died instead.
  bool MayWrite();
  void LoseHead();
  bool HasBlob(int asker, NodeId holder, BlobId blob) const;

  head::Core& Head();
  bool HeadRuns() const { return head_ && !head_frozen_; }
  Instant NextHeadTick() const { return last_head_tick_ + head_->cluster().TickInterval(); }
  void CloseLink(Host& host);
  bool IsCut(int from, int to) const { return is_cut && is_cut(from, to); }
  Instant NextEvent() const;

  template <typename Message>
  void Send(int from, int to, Wire<Message>& wire, const Message& message,
            const std::function<Fate(const Message&)>& fate);
  void Observe(int from, int to, const google::protobuf::Message& message) const;

  // Each returns whether anything happened.
  bool StepHead();
  bool FlushHead();
  bool StepHost(Host& host);
  bool SendParcels(Host& host);

  const Options options_;
  Instant now_ = kStart;
  SimPrograms programs_;
  SimDisk disk_;
  std::unique_ptr<head::Core> head_;
  uint64_t head_lives_ = 0;
  std::optional<int> writes_left_;
  bool disk_is_full_ = false;
  std::optional<head::Effects> unwritten_;
  std::vector<BlobId> spare_blobs_;
  head::ProviderCalls provider_calls_;
  Duration date_shift_{};

  // A fault that strikes in the middle of Settle leaves the rest to that.
  bool settling_ = false;

  // By when each is done.
  std::multimap<Instant, std::function<void(head::Core&)>> answers_;
  std::multimap<Instant, std::function<void()>> acts_;

  bool head_frozen_ = false;
  Instant last_head_tick_;
  std::vector<LinkId> closed_links_;
  uint64_t last_link_ = 0;
  std::deque<Host> hosts_;
  std::vector<Started> started_;
};

// The y of each succeeded trial, ascending: {1, 2, ..., n} if every point has its one right result.
std::vector<int> Results(const SimCluster& cluster, const std::string& name);
std::vector<int> OneTo(int n);

}  // namespace covey::sim
