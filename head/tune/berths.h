#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include "covey/internal/store.pb.h"
#include "head/tune/context.h"
#include "head/tune/farewell.h"

namespace covey::head {

// What one trial holds: its own share, and then what is reserved for its children.
struct Needs {
  std::vector<Resources> bundles;
  v1::Reservation::Strategy strategy = v1::Reservation::PACK;

  // Bundles that ask for nothing are left out.
  static absl::StatusOr<Needs> From(const ResourceMap& own, const v1::Reservation& children);
};

// A trial's place in the queue. Lower goes first.
struct Turn {
  enum class Rank { kAgain, kNew, kYielded };

  Rank rank = Rank::kNew;
  int64_t step = 0;
  int64_t trial = 0;

  auto operator<=>(const Turn&) const = default;
};

// One experiment's side of the cluster: the trials that wait for room, and the leases of those that
// run. Trials with the same needs share a tenant, so one that fits nowhere holds up no others.
class Berths final : private Tenant {
 public:
  class Listener {
   public:
    // The trial has left the queue, and `attempt` has its own lease. OnReserved follows at once for
    // each bundle of its children.
    virtual internal::Launch OnPlaced(int64_t trial, internal::AttemptRecord attempt,
                                      const std::string& node) = 0;
    virtual void OnReserved(int64_t trial, internal::BundleRecord bundle) = 0;

    // As in Tenant. After an exit or a loss, the trial does not count as running.
    virtual void OnReport(int64_t trial, const internal::LeaseReport& report) = 0;
    virtual void OnLost(int64_t trial, const std::string& why) = 0;

    // The first of some queue cannot start. `reason` reads on from "trial 4 ".
    virtual void OnRefused(int64_t trial, const Refusal& refusal, Duration waited,
                           absl::FunctionRef<std::string()> reason) = 0;

    // What owns the experiment has ended, and its leases are being killed.
    virtual void OnOwnerEnded(const std::string& why) = 0;

    virtual std::string WaitReason() const = 0;

    // How many more trials could start now if there were room, whether or not they have points yet.
    virtual size_t CountStartable() const = 0;

   protected:
    ~Listener() = default;
  };

  // `context` and `listener` must outlive this. Nothing starts until SetOpen. Call Leave before it
  // is destroyed.
  Berths(TuneContext& context, Listener& listener, const std::string& id,
         const internal::ExperimentRecord& record);
  ~Berths() override;

  // It has ended, or had before the experiment began.
  bool owner_has_ended() const { return !context_.cluster.tree().IsAlive(owner_); }

  void Queue(const Turn& turn, const Needs& needs);

  // Does nothing for a trial that is not in the queue.
  void Unqueue(int64_t trial);
  bool IsQueued(int64_t trial) const { return queued_.contains(trial); }
  size_t queued() const { return queued_.size(); }

  // Those of Rank::kNew that some node could hold, or one that is to come.
  size_t new_and_placeable() const;

  // Whether more trials may start now.
  void SetOpen(bool open);

  // Takes up the leases of the previous head. False, and nothing is held, unless all are there.
  bool Restore(int64_t trial, const Needs& needs, const internal::AttemptRecord& attempt,
               internal::Launch launch);

  // A node that has a part of its reservation is shutting down, and so ends its children.
  bool LostItsReservation(const internal::AttemptRecord& attempt) const;

  size_t running() const { return running_; }
  std::vector<LeaseId> RunningLeases() const;

  // 0 unless the lease runs a trial.
  int64_t TrialOf(LeaseId lease) const;

  // The foremost trial that waits, or 0, and why the cluster does not take it.
  struct Wait {
    int64_t trial = 0;
    std::string reason;
    bool needs_another_node = false;
    Outlook outlook = Outlook::kUnknown;
  };
  Wait FirstWait(bool only_unplaceable = false) const;

  bool OthersWantRoom() const { return context_.cluster.scheduler().OthersWait(owner_); }

  // Forgets needs that no trial has any more. Call it outside of the cluster's calls.
  void Sweep();

  // Gives each node that has run a trial a Farewell with `launch`, unless it has had one.
  void SayFarewell(const internal::Launch& launch);

  // No process of a trial or of its children is left.
  bool IsVacant() const;

  // Call once, when it is vacant.
  void Leave();

  void CheckInvariants() const;

 private:
  class Lane;

  // A lease of one attempt.
  struct Berth {
    int64_t trial = 0;
    OwnerId owner{};
    bool is_bundle = false;

    // The attempt has been given up, so the end of this lease is no news.
    bool abandoned = false;
  };

  Lane& LaneFor(const Needs& needs);
  OwnerId AddAttempt(int64_t trial, LeaseId lease, const Needs& needs);
  void OnLeaseGone(LeaseId lease, absl::FunctionRef<void(int64_t trial)> tell);

  // Tenant. It stands for the experiment, and asks for nothing itself.
  size_t Wants() const override { return 0; }
  std::string WaitReason() const override { return listener_.WaitReason(); }
  Work OnGranted(LeaseId /*lease*/, const Allocation& /*allocation*/,
                 const std::string& /*node*/) override {
    return {};
  }
  void OnRefused(const Refusal& /*refusal*/, Duration /*waited*/) override {}
  void OnReport(LeaseId /*lease*/, const internal::LeaseReport& /*report*/) override {}
  void OnLost(LeaseId /*lease*/, const std::string& /*why*/) override {}
  void OnEnded(const Ending& ending) override;

  TuneContext& context_;
  Listener& listener_;
  const bool is_command_;
  const uint32_t depth_;
  const Duration timeout_;
  OwnerId owner_{};
  bool open_ = false;

  // Few, unless every trial asks for something else.
  std::vector<std::unique_ptr<Lane>> lanes_;
  absl::flat_hash_map<int64_t, std::pair<Lane*, Turn>> queued_;
  std::map<LeaseId, Berth> berths_;
  size_t running_ = 0;

  absl::btree_set<NodeId> hosts_;
  std::vector<std::unique_ptr<Farewell>> farewells_;
};

}  // namespace covey::head
