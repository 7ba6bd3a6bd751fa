#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "head/serve/plans.h"
#include "head/serve/replica.h"

namespace covey::head {

// The replicas of one version of a deployment. It keeps them at a goal, and replaces those that
// have died or are sick without ever leaving requests with none that could have served them.
class ReplicaSet {
 public:
  // The deployment.
  class Listener {
   public:
    // Where a new replica hangs, and its name.
    virtual Parent ParentOfReplicas() const = 0;
    virtual std::string NameReplica() = 0;

    // Why something has changed.
    virtual void Note(const std::string& why) = 0;

   protected:
    ~Listener() = default;
  };

  // `context` and `listener` must outlive this, and `plans` must have those that the record names.
  ReplicaSet(ServeContext& context, Listener& listener, const Plans& plans,
             internal::ReplicaSetRecord record);

  Replica* Find(ObjectId id);

  // A step is these three in turn: draws the consequences of deaths and faults; starts and stops
  // replicas, with `leaving` as in HasProspects; and tells their hosts.
  void Observe();
  void Steer(const std::vector<LeaseId>& leaving);
  void Instruct();

  void SetGoal(int goal) { record_.set_goal(goal); }

  // Stops all of its replicas, for good. `why` reads on from each one's name.
  void Retire(const std::string& why);

  // From Await until Release a rollout waits for `needed` replicas, and failed starts add up.
  void Await(int needed);
  void Release();

  // The rollout is to wait for one fewer. False if its options allow no fewer.
  bool NeedFewer();

  // Takes on a plan with the same replicas. Revert undoes that, unless Commit came first.
  void Amend(std::shared_ptr<const Plan> plan, int goal);
  void Commit();
  void Revert();

  // After Amend: replicas keep the former `user_config` until ReleaseConfig, which says whether
  // they did.
  void HoldConfig();
  bool ReleaseConfig();

  // While it is rationed, it grows no further than Least. True if that is a change.
  bool Ration(bool rationed) { return std::exchange(rationed_, rationed) != rationed; }

  // Stops one replica for the sake of `whom`.
  void MakeWay(LeaseId lease, const std::string& whom);

  // Stops one replica, and until Revert starts no other in its place.
  void Yield(LeaseId lease);

  // Until Revert it does not grow beyond what it has or needs, and so takes no room that is made.
  void StandBack();

  const Plan& plan() const { return *plan_; }
  const v1::DeploymentOptions& options() const { return plan_->options(); }
  int goal() const { return record_.goal(); }
  uint64_t revision() const { return record_.revision(); }
  const std::list<Replica>& replicas() const { return replicas_; }
  bool awaited() const { return record_.has_needed(); }
  int needed() const { return std::min(record_.needed(), goal()); }
  bool has_yielded_all() const { return record_.has_ceiling() && record_.ceiling() == 0; }

  // Of those that are not stopping, oldest first.
  std::vector<const Replica*> Select(absl::FunctionRef<bool(const Replica&)> matches) const;
  int Count(absl::FunctionRef<bool(const Replica&)> matches) const {
    return static_cast<int>(Select(matches).size());
  }
  int CountLoaded() const { return Count(&Replica::loaded); }
  int CountPlaced() const;
  std::vector<const Replica*> Healthy() const;

  // How many it cannot do without, and the youngest of those that it has beyond that.
  int Least() const;
  std::vector<const Replica*> Spare() const;

  // Those that are to get requests.
  std::vector<const Replica*> Routable() const;

  // A replica that waits for resources.
  const Actor* FindWaiter() const;

  // As in ServingOrder.Route, if it has no replica.
  std::string Trouble() const;

  // Why its last start failed, if none has succeeded since.
  const std::string& failure() const { return record_.failure(); }

  // Why a rollout cannot wait for it any longer, if it cannot. With `strict`, any replica that has
  // loaded must stay up and healthy.
  std::optional<std::string> FindFailure(bool strict) const;

  internal::ReplicaSetRecord ToRecord() const;

 private:
  int Allowance() const;
  v1::DeploymentOptions OptionsForReplicas() const;
  int AtOnce() const { return std::max(1, Allowance() / 4); }
  bool IsSick(const Replica& replica) const { return !replica.Sickness(revision()).empty(); }

  void OnFailedStart(const Replica::Mishap& mishap);
  void OnEarlyDeath();
  void ForgetFailures();
  void SetPlan(std::shared_ptr<const Plan> plan);
  void StopSick(const std::vector<LeaseId>& leaving);
  bool LacksRoom(const std::vector<LeaseId>& leaving) const;
  void StopSurplus(int wanted);
  void Start(int count);
  void Stop(const Replica& replica, const std::string& why) { Find(replica.id())->Stop(why); }

  ServeContext& context_;
  Listener& listener_;
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<const Plan> former_plan_;

  // But for its plans and its replicas.
  internal::ReplicaSetRecord record_;
  std::list<Replica> replicas_;
  Instant next_start_;
  bool rationed_ = false;

  // Replicas that loaded and soon died, since one last stayed up. They delay starts, and fail
  // nothing.
  int early_deaths_ = 0;
  Instant next_restart_;

  // What has befallen a loaded replica since Await.
  std::string casualty_;

  // As of the last Observe.
  int last_loaded_ = 0;
};

}  // namespace covey::head
