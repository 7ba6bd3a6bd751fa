#include "head/tune/berths.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "common/text.h"

namespace covey::head {
namespace {

Request::Strategy StrategyOf(const Needs& needs) {
  if (needs.bundles.size() == 1) return Request::Strategy::kPack;
  switch (needs.strategy) {
    case v1::Reservation::SPREAD:
      return Request::Strategy::kSpread;
    case v1::Reservation::STRICT_PACK:
      return Request::Strategy::kStrictPack;
    case v1::Reservation::STRICT_SPREAD:
      return Request::Strategy::kStrictSpread;
    default:
      return Request::Strategy::kPack;
  }
}

}  // namespace

absl::StatusOr<Needs> Needs::From(const ResourceMap& own, const v1::Reservation& children) {
  Needs needs = {.strategy = children.strategy()};
  COVEY_ASSIGN_OR_RETURN(needs.bundles.emplace_back(), Resources::FromMap(own));
  for (const v1::Reservation::Bundle& bundle : children.bundles()) {
    COVEY_ASSIGN_OR_RETURN(Resources amounts, Resources::FromMap(bundle.resources()));
    if (!amounts.entries().empty()) needs.bundles.push_back(std::move(amounts));
  }
  return needs;
}

// The trials that have the same needs.
class Berths::Lane final : public Tenant {
 public:
  Lane(Berths& berths, Needs needs) : berths_(berths), needs_(std::move(needs)) {
    if (berths_.owner_has_ended()) return;
    Request request = {.is_command = berths_.is_command_,
                       .strategy = StrategyOf(needs_),
                       .scope = {.duration = berths_.timeout_},
                       .depth = berths_.depth_};
    for (const Resources& bundle : needs_.bundles) request.amounts += bundle;
    if (needs_.bundles.size() > 1) {
      request.bundles = needs_.bundles;
      request.runs_in_first_bundle = true;
    }
    owner_ = cluster().AddTenant(*this, berths_.owner_, {}, std::move(request), berths_.owner_);
  }

  void Leave() {
    if (owner_ != OwnerId{}) cluster().RemoveTenant(owner_);
  }

  void Add(const Turn& turn) {
    queue_.insert(turn);
    new_trials_ += turn.rank == Turn::Rank::kNew ? 1 : 0;
    Reconsider();
  }

  void Remove(const Turn& turn) {
    queue_.erase(turn);
    new_trials_ -= turn.rank == Turn::Rank::kNew ? 1 : 0;
    Reconsider();
  }

  bool Restore(LeaseId lease, Allocation allocation, Work work, uint64_t reports) {
    if (owner_ == OwnerId{}) return false;
    const bool restored =
        cluster().Restore(owner_, lease, std::move(allocation), std::move(work), reports);
    leases_ += restored ? 1 : 0;
    return restored;
  }

  void Reconsider() const {
    if (owner_ != OwnerId{}) cluster().Reconsider(owner_);
  }

  const Needs& needs() const { return needs_; }
  const absl::btree_set<Turn>& queue() const { return queue_; }
  size_t new_trials() const { return new_trials_; }
  bool unplaceable() const { return unplaceable_; }
  Outlook outlook() const { return outlook_; }
  bool unused() const { return queue_.empty() && leases_ == 0; }
  std::string ClusterReason() const { return cluster().WaitReason(owner_); }

  // Tenant.
  size_t Wants() const override { return berths_.open_ && !queue_.empty() ? 1 : 0; }
  std::string WaitReason() const override { return ""; }

  // The trials to come are taken to have the needs of those that wait, in the same proportions.
  size_t Backlog() const override {
    if (queue_.empty()) return 0;
    return std::max<size_t>(1,
                            berths_.listener_.CountStartable() * queue_.size() / berths_.queued());
  }

  Work OnGranted(LeaseId lease, const Allocation& allocation, const std::string& node) override {
    ++leases_;
    unplaceable_ = false;
    if (bundles_to_come_ > 0) {
      --bundles_to_come_;
      berths_.berths_[lease] = {placing_.trial, placing_.owner, true};
      internal::BundleRecord bundle;
      bundle.set_lease(Raw(lease));
      bundle.set_node(Raw(allocation.node));
      *bundle.mutable_grant() = allocation.ToGrant();
      berths_.listener_.OnReserved(placing_.trial, std::move(bundle));
      return {placing_.owner};
    }
    const int64_t trial = queue_.begin()->trial;
    berths_.Unqueue(trial);
    berths_.hosts_.insert(allocation.node);
    placing_ = {trial, berths_.AddAttempt(trial, lease, needs_)};
    bundles_to_come_ = needs_.bundles.size() - 1;
    internal::AttemptRecord attempt;
    attempt.set_lease(Raw(lease));
    attempt.set_node(Raw(allocation.node));
    *attempt.mutable_grant() = allocation.ToGrant();
    return {placing_.owner, berths_.listener_.OnPlaced(trial, std::move(attempt), node)};
  }

  void OnRefused(const Refusal& refusal, Duration waited) override {
    unplaceable_ = refusal.needs_another_node();
    outlook_ = refusal.outlook;
    berths_.listener_.OnRefused(queue_.begin()->trial, refusal, waited,
                                [this] { return ClusterReason(); });
  }

  void OnReport(LeaseId lease, const internal::LeaseReport& report) override {
    const auto tell = [&](int64_t trial) { berths_.listener_.OnReport(trial, report); };
    if (report.has_exit()) {
      --leases_;
      berths_.OnLeaseGone(lease, tell);
    } else if (const int64_t trial = berths_.TrialOf(lease)) {
      tell(trial);
    }
  }

  void OnLost(LeaseId lease, const std::string& why) override {
    --leases_;
    berths_.OnLeaseGone(lease, [&](int64_t trial) { berths_.listener_.OnLost(trial, why); });
  }

 private:
  Cluster& cluster() const { return berths_.context_.cluster; }

  Berths& berths_;
  const Needs needs_;

  // None if the experiment's owner had ended.
  OwnerId owner_{};

  absl::btree_set<Turn> queue_;
  size_t new_trials_ = 0;
  size_t leases_ = 0;

  // It was last refused because no node is large enough, and with what outlook.
  bool unplaceable_ = false;
  Outlook outlook_ = Outlook::kUnknown;

  // The cluster grants an attempt's leases one after another.
  Berth placing_;
  size_t bundles_to_come_ = 0;
};

Berths::Berths(TuneContext& context, Listener& listener, const std::string& id,
               const internal::ExperimentRecord& record)
    : context_(context),
      listener_(listener),
      is_command_(!record.has_program()),
      depth_(record.program().origin().depth()),
      timeout_(FromProto(record.experiment().timeout())) {
  const std::optional<Parent> parent =
      is_command_ ? Parent() : context_.parents.ParentOf(record.program().origin());
  if (!parent) return;
  owner_ = context_.cluster.AddTenant(*this, parent->owner, {"experiment", ToUtf8(id)}, {});
}

Berths::~Berths() = default;

Berths::Lane& Berths::LaneFor(const Needs& needs) {
  const auto found = std::ranges::find_if(lanes_, [&](const std::unique_ptr<Lane>& lane) {
    return lane->needs().bundles == needs.bundles && lane->needs().strategy == needs.strategy;
  });
  if (found != lanes_.end()) return **found;
  return *lanes_.emplace_back(std::make_unique<Lane>(*this, needs));
}

// The queue.

void Berths::Queue(const Turn& turn, const Needs& needs) {
  Lane& lane = LaneFor(needs);
  COVEY_CHECK(queued_.try_emplace(turn.trial, &lane, turn).second);
  lane.Add(turn);
}

void Berths::Unqueue(int64_t trial) {
  if (const auto entry = queued_.extract(trial))
    entry.mapped().first->Remove(entry.mapped().second);
}

size_t Berths::new_and_placeable() const {
  size_t count = 0;
  for (const auto& lane : lanes_) {
    if (!lane->unplaceable() || lane->outlook() > Outlook::kHopeless) count += lane->new_trials();
  }
  return count;
}

void Berths::SetOpen(bool open) {
  if (std::exchange(open_, open) == open) return;
  for (const auto& lane : lanes_) lane->Reconsider();
}

Berths::Wait Berths::FirstWait(bool only_unplaceable) const {
  const Lane* first = nullptr;
  for (const auto& lane : lanes_) {
    if (lane->queue().empty() || (only_unplaceable && !lane->unplaceable())) continue;
    if (!first || *lane->queue().begin() < *first->queue().begin()) first = lane.get();
  }
  if (!first) return {};
  return {first->queue().begin()->trial, first->ClusterReason(), first->unplaceable(),
          first->outlook()};
}

// Attempts.

OwnerId Berths::AddAttempt(int64_t trial, LeaseId lease, const Needs& needs) {
  const OwnerId owner = context_.cluster.AddOwner(owner_, {"trial", absl::StrCat(trial)});
  berths_[lease] = {trial, owner};
  ++running_;
  if (!is_command_) {
    context_.parents.AddLife(lease, {owner, owner_, needs.bundles.size() > 1 ? owner : OwnerId{}});
  }
  return owner;
}

bool Berths::Restore(int64_t trial, const Needs& needs, const internal::AttemptRecord& attempt,
                     internal::Launch launch) {
  const LeaseId own{attempt.lease()};
  if (owner_has_ended() || berths_.contains(own)) return false;
  Lane& lane = LaneFor(needs);
  hosts_.insert(NodeId{attempt.node()});
  const OwnerId owner = AddAttempt(trial, own, needs);
  const auto restore_bundle = [&](const internal::BundleRecord& bundle) {
    const LeaseId lease{bundle.lease()};
    const Allocation allocation = Allocation::FromGrant(NodeId{bundle.node()}, bundle.grant());
    if (!lane.Restore(lease, allocation, {owner}, 0)) return false;
    berths_[lease] = {trial, owner, true};
    return true;
  };
  // A failure ends the attempt's owner, and so gives up the bundles that it has by then.
  if (std::all_of(attempt.bundles().begin(), attempt.bundles().end(), restore_bundle) &&
      lane.Restore(own, Allocation::FromGrant(NodeId{attempt.node()}, attempt.grant()),
                   {owner, std::move(launch)}, attempt.next_sequence())) {
    return true;
  }
  OnLeaseGone(own, [](int64_t /*trial*/) {});
  return false;
}

// An attempt ends with the first of its leases that does, and the cluster then stops the others.
void Berths::OnLeaseGone(LeaseId lease, absl::FunctionRef<void(int64_t trial)> tell) {
  const Berth gone = berths_.extract(lease).mapped();
  if (!gone.is_bundle) context_.parents.RemoveLife(lease);
  if (gone.abandoned) return;
  if (const Owner* owner = context_.cluster.tree().Find(gone.owner)) {
    for (const LeaseId other : owner->leases) berths_.at(other).abandoned = true;
  }
  --running_;
  tell(gone.trial);
}

bool Berths::LostItsReservation(const internal::AttemptRecord& attempt) const {
  const auto& nodes = context_.cluster.members().nodes();
  return std::any_of(attempt.bundles().begin(), attempt.bundles().end(), [&](const auto& bundle) {
    const auto node = nodes.find(NodeId{bundle.node()});
    return node == nodes.end() || node->second.draining;
  });
}

std::vector<LeaseId> Berths::RunningLeases() const {
  std::vector<LeaseId> leases;
  for (const auto& [lease, berth] : berths_) {
    if (!berth.is_bundle && !berth.abandoned) leases.push_back(lease);
  }
  return leases;
}

int64_t Berths::TrialOf(LeaseId lease) const {
  const auto found = berths_.find(lease);
  const bool runs = found != berths_.end() && !found->second.is_bundle && !found->second.abandoned;
  return runs ? found->second.trial : 0;
}

// The end.

void Berths::OnEnded(const Ending& ending) {
  listener_.OnOwnerEnded(absl::StrCat(ending.label, " ", ending.how));
}

void Berths::Sweep() {
  // The last one is kept for its place among those who wait for the cluster.
  for (size_t i = lanes_.size(); i-- > 0 && lanes_.size() > 1;) {
    if (!lanes_[i]->unused()) continue;
    lanes_[i]->Leave();
    lanes_.erase(lanes_.begin() + static_cast<ptrdiff_t>(i));
  }
}

void Berths::SayFarewell(const internal::Launch& launch) {
  if (owner_has_ended()) return;
  for (const NodeId node : std::exchange(hosts_, {})) {
    farewells_.push_back(std::make_unique<Farewell>(context_.cluster, owner_, node, launch));
  }
}

bool Berths::IsVacant() const {
  if (!std::ranges::all_of(farewells_, &Farewell::is_over)) return false;
  const OwnershipTree& tree = context_.cluster.tree();
  return berths_.empty() && (!tree.Find(owner_) || tree.LeasesBelow(owner_).empty());
}

void Berths::Leave() {
  for (const auto& lane : std::exchange(lanes_, {})) lane->Leave();
  for (const auto& farewell : std::exchange(farewells_, {})) farewell->Leave();
  queued_.clear();
  if (owner_ != OwnerId{}) context_.cluster.RemoveTenant(owner_);
}

void Berths::CheckInvariants() const {
  COVEY_CHECK(running_ == RunningLeases().size());
  for (const auto& [lease, berth] : berths_) {
    const Lease* held = context_.cluster.table().FindLease(lease);
    COVEY_CHECK(held && held->owner == berth.owner && held->is_bundle == berth.is_bundle);
  }
  size_t queued = 0;
  for (const auto& lane : lanes_) queued += lane->queue().size();
  COVEY_CHECK(queued == queued_.size());
}

}  // namespace covey::head
