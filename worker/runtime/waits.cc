#include "worker/runtime/waits.h"

#include "common/text.h"

namespace covey::worker {
namespace {

using namespace std::chrono_literals;

// Most waits, and most gaps between them, are shorter than these, and cost the head nothing.
constexpr Duration kLendAfter = 5ms;
constexpr Duration kTakeBackAfter = 2ms;
constexpr Duration kLasting = 500ms;

// Of objects looked at for one report. Waits beyond that are left out of it.
constexpr int64_t kMostSteps = 300'000;
constexpr int64_t kStepsForAChoice = 10;

// The pause after a report for each of its steps, which is many times what a step costs.
constexpr Duration kPauseForAStep = 20us;

// In the number of a wait that is a ticket's.
constexpr uint64_t kTicketBit = uint64_t{1} << 63;

}  // namespace

void Waits::OnBlock(LeaseId lease, const internal::FromProcess::Block& block) {
  const HostedLease* hosted = leases_.Find(lease);
  if (!hosted) return;
  Waiting& waiting = waiting_[lease];
  const auto [place, is_new] = waiting.waits.try_emplace(block.wait());
  if (!is_new) return;
  Wait& wait =
      place->second = {{}, block.needed(), block.slots(), block.has_timeout(), timers_.now()};
  for (const internal::Id& id : block.objects()) {
    caller_.Urge(wait.objects.emplace_back(ObjectId::Of(id)), hosted->hosting.origin().depth() + 1);
  }
  waiting.slots += wait.slots;
  if (!wait.has_timeout) waiting.untimed_slots += wait.slots;
  host_.OnRecall(lease);
  changed_.insert(lease);
}

void Waits::OnUnblock(LeaseId lease, uint64_t wait) {
  const auto waiting = waiting_.find(lease);
  if (waiting == waiting_.end()) return;
  const auto ended = waiting->second.waits.extract(wait);
  if (!ended) return;
  waiting->second.slots -= ended.mapped().slots;
  if (!ended.mapped().has_timeout) waiting->second.untimed_slots -= ended.mapped().slots;
  changed_.insert(lease);
}

void Waits::OnStall(LeaseId lease, uint64_t ticket, std::optional<ObjectId> object) {
  const HostedLease* hosted = leases_.Find(lease);
  if (!object || !hosted) return OnUnblock(lease, ticket | kTicketBit);
  internal::FromProcess::Block block;
  block.set_wait(ticket | kTicketBit);
  object->WriteTo(block.add_objects());
  block.set_needed(1);
  // Of several calls, it is not known how many wait.
  block.set_slots(hosted->concurrency() == 1 ? 1 : 0);
  OnBlock(lease, block);
}

void Waits::OnFinish(LeaseId lease) {
  if (waiting_.contains(lease)) changed_.insert(lease);
}

void Waits::Flush() {
  for (const LeaseId lease : changed_) Review(lease);
  changed_.clear();
}

void Waits::Review(LeaseId id) {
  const auto found = waiting_.find(id);
  if (found == waiting_.end()) return;
  Waiting& waiting = found->second;
  const HostedLease* lease = leases_.Find(id);
  if (!lease) return static_cast<void>(waiting_.erase(found));

  // A thread that the user started counts: a call that waits for it uses no CPU either.
  const size_t running = std::clamp<size_t>(lease->calls.size(), 1, lease->concurrency());
  const bool blocked =
      lease->has_cpus && std::max<size_t>(waiting.waits.size(), waiting.slots) >= running;
  if (std::exchange(waiting.blocked, blocked) != blocked) waiting.changed = timers_.now();

  Duration left = waiting.changed + (blocked ? kLendAfter : kTakeBackAfter) - timers_.now();
  if (blocked && !waiting.lent && caller_.tasks().WaitsBelow(lease->hosting.origin().depth())) {
    left = {};
  }
  if (blocked != waiting.lent && left <= Duration::zero()) SendLend(id, waiting.lent = blocked);
  if (blocked == waiting.lent) {
    if (waiting.waits.empty() && !waiting.has_timer) waiting_.erase(found);
  } else if (!std::exchange(waiting.has_timer, true)) {
    timers_.After(left, [this, id] {
      if (const auto again = waiting_.find(id); again != waiting_.end())
        again->second.has_timer = false;
      changed_.insert(id);
    });
  }
}

void Waits::SendLend(LeaseId id, bool lent) {
  internal::ToHead::Lend& lend = *mail_.ToHead().mutable_lend();
  lend.set_lease(Raw(id));
  lend.set_lent(lent);
}

void Waits::Resync() {
  for (const auto& [id, waiting] : waiting_) {
    if (waiting.lent) SendLend(id, true);
  }
  survey_ = 0;
  last_report_.clear();
}

void Waits::Tick() {
  std::erase_if(waiting_, [&](const auto& entry) { return !leases_.Find(entry.first); });
  if (timers_.now() >= next_report_) Report(false);
}

void Waits::OnSurvey(uint64_t number) {
  survey_ = number;
  Report(true);
}

void Waits::OnFailWait(const internal::FromHead::FailWait& order) {
  const HostedLease* lease = leases_.Find(LeaseId{order.lease()});
  if (!lease) return;
  if (order.wait() & kTicketBit) return blobs_.Fail(order.wait() & ~kTicketBit, order.failure());
  internal::ToProcess::FailWait& failed = *mail_.ToProcess(lease->process).add_failed_waits();
  failed.set_wait(order.wait());
  *failed.mutable_failure() = order.failure();
}

// False if the wait is young, or about to end.
bool Waits::Describe(const Wait& wait, internal::Waits::Wait& described, int64_t& budget) const {
  if (timers_.now() - wait.since < kLasting || !mail_.HasArrived(*wait.said_before)) return false;
  std::vector<ObjectId> pending = wait.objects;
  std::erase_if(pending, [&](ObjectId id) { return objects_.IsSettled(id); });
  const size_t ready = wait.objects.size() - pending.size();
  if (ready >= wait.needed) return false;

  if (wait.needed >= wait.objects.size()) {
    described.set_needed(1);
    internal::Waits::Alternative& all = *described.add_alternatives();
    all.set_count(1);
    caller_.FindBlockers(std::move(pending), *all.mutable_blockers(), budget);
    return budget >= 0;
  }
  described.set_needed(wait.needed - ready);
  // Each object is traced by itself, so a long chain could use up what other waits need.
  const int64_t allowed = std::min<int64_t>(budget, kStepsForAChoice * (pending.size() + 100));
  int64_t left = allowed;
  const bool complete = DescribeChoice(pending, described, left);
  budget -= allowed - left;
  return complete;
}

bool Waits::DescribeChoice(const std::vector<ObjectId>& objects, internal::Waits::Wait& described,
                           int64_t& budget) const {
  std::map<std::string, internal::Waits::Alternative*> alike;
  for (const ObjectId id : objects) {
    internal::Waits::Alternative one;
    caller_.FindBlockers({id}, *one.mutable_blockers(), budget);
    if (budget < 0) return false;
    internal::Waits::Alternative*& known = alike[one.SerializeAsString()];
    if (!known) one.Swap(known = described.add_alternatives());
    known->set_count(known->count() + 1);
  }
  return true;
}

void Waits::MarkNewWaits() {
  for (auto& [id, waiting] : waiting_) {
    for (auto& [number, wait] : waiting.waits) {
      if (!wait.said_before) wait.said_before = mail_.MarkForPeers();
    }
  }
}

void Waits::Report(bool even_if_unchanged) {
  internal::Waits report;
  int64_t budget = kMostSteps;
  MarkNewWaits();
  for (const auto& [id, waiting] : waiting_) {
    const HostedLease* lease = leases_.Find(id);
    if (!lease || waiting.untimed_slots < (lease->constructing ? 1 : lease->concurrency()))
      continue;
    internal::Waits::Stuck stuck;
    const bool is_stuck = std::ranges::all_of(waiting.waits, [&](const auto& entry) {
      if (entry.second.slots == 0) return true;
      internal::Waits::Wait& described = *stuck.add_waits();
      described.set_number(entry.first);
      return Describe(entry.second, described, budget);
    });
    if (!is_stuck) continue;
    stuck.set_lease(Raw(id));
    const std::string& actor = lease->hosting.actor().name();
    stuck.set_name(lease->RunningName() + (actor.empty() ? "" : " of " + JsonQuote(actor)));
    stuck.Swap(report.add_stuck());
  }
  for (const ObjectId id : caller_.AwaitedElsewhere()) {
    internal::Waits::Making making;
    id.WriteTo(making.mutable_object());
    caller_.FindBlockers({id}, *making.mutable_blockers(), budget);
    if (budget < 0) break;
    making.Swap(report.add_making());
  }

  next_report_ = timers_.now() + (kMostSteps - budget) * kPauseForAStep;

  std::string text = report.SerializeAsString();
  if (text == last_report_ && !even_if_unchanged) return;
  last_report_ = std::move(text);
  report.set_survey(survey_);
  for (internal::Waits::Stuck& stuck : *report.mutable_stuck()) {
    for (internal::Waits::Wait& wait : *stuck.mutable_waits()) {
      const Instant since = waiting_.at(LeaseId{stuck.lease()}).waits.at(wait.number()).since;
      wait.set_age_ms(ToMillis(timers_.now() - since));
    }
  }
  report.Swap(mail_.ToHead(last_report_.size()).mutable_waits());
}

}  // namespace covey::worker
