#include "head/cluster/scheduler.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>

#include "common/check.h"
#include "head/cluster/explain.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;

// After this long without a grant, an actor or a group goes ahead of fairness between accounts, and
// tasks without a lease go ahead of deeper ones.
constexpr Duration kPatience = 3s;

constexpr Duration kFirstSpell = 10s;

// Each costs every request behind it a look, in every pool.
constexpr size_t kMostReservingLines = 16;

double DominantShare(const Resources& held, const Resources& total) {
  double share = 0;
  for (const auto& [resource, amount] : held.entries()) {
    share =
        std::max(share, static_cast<double>(amount) / std::max<int64_t>(1, total.Get(resource)));
  }
  return share;
}

}  // namespace

void Scheduler::Add(OwnerId id, Tenant& tenant, OwnerId account, Request request) {
  // A new experiment goes first. Tasks and actors come too often to be let past those that wait.
  const uint64_t turn = request.tenure == Tenure::kToItsEnd ? 0 : ++last_turn_;
  Line& line = JoinLine(account, std::move(request));
  seats_.emplace(id, Seat{.tenant = &tenant, .line = &line, .turn = turn});
  Reconsider(id);
}

Scheduler::Line& Scheduler::JoinLine(OwnerId account, Request request) {
  auto& [key, line] = *lines_.try_emplace(std::pair(account, std::move(request))).first;
  if (line.tenants++ == 0) {
    line.account = account;
    line.request = &key.second;
    line.number = ++last_line_;
  }
  return line;
}

void Scheduler::LeaveLine(Line& line) {
  if (--line.tenants == 0) lines_.erase(std::pair(line.account, *line.request));
  hungry_.clear();
}

void Scheduler::Shun(OwnerId id, std::vector<NodeId> nodes) {
  Amend(id, [](Seat& seat) { seat.waiting_since.reset(); });
  Line*& line = seats_.at(id).line;
  Request request = *line->request;
  request.scope.shunned = std::move(nodes);
  LeaveLine(*std::exchange(line, &JoinLine(line->account, std::move(request))));
  Reconsider(id);
}

void Scheduler::Remove(OwnerId id) {
  Bar(id);
  const Seat seat = std::move(seats_.extract(id).mapped());
  COVEY_CHECK(seat.leases == 0);
  LeaveLine(*seat.line);
  MarkChanged();
}

Tenant* Scheduler::Find(OwnerId id) const {
  const auto found = seats_.find(id);
  return found == seats_.end() ? nullptr : found->second.tenant;
}

void Scheduler::Reconsider(OwnerId id) {
  to_poll_.push_back(id);
  MarkChanged();
}

bool Scheduler::Bar(OwnerId id) {
  const auto found = seats_.find(id);
  if (found == seats_.end() || found->second.barred) return false;
  Amend(id, [](Seat& seat) {
    seat.barred = true;
    seat.waiting_since.reset();
  });
  return true;
}

void Scheduler::Charge(OwnerId id, const Allocation& allocation) {
  Amend(id, [&](Seat& seat) {
    seat.held += allocation.amounts;
    ++seat.leases;
    if (allocation.bundle == LeaseId{}) accounts_[seat.line->account] += allocation.amounts;
  });
}

void Scheduler::Discharge(OwnerId id, const Allocation& allocation) {
  Amend(id, [&](Seat& seat) {
    seat.held -= allocation.amounts;
    --seat.leases;
    Resources& account = accounts_[seat.line->account];
    if (allocation.bundle == LeaseId{}) account -= allocation.amounts;
    if (account.entries().empty()) accounts_.erase(seat.line->account);
  });
}

void Scheduler::SendBack(OwnerId id) {
  Amend(id, [&](Seat& seat) { seat.turn = ++last_turn_; });
}

void Scheduler::Amend(OwnerId id, absl::FunctionRef<void(Seat&)> change) {
  Seat& seat = seats_.at(id);
  Line& line = *seat.line;
  const bool was_empty = line.queue.empty();
  line.queue.erase({seat.leases, seat.turn, id});
  change(seat);
  if (seat.waiting_since) line.queue.emplace(seat.leases, seat.turn, id);
  if (line.queue.empty() == was_empty) return;
  if (was_empty) {
    line.served = table_.now();
    line.refused_since.reset();
    waiting_.emplace(line.number, &line);
  } else {
    waiting_.erase(line.number);
  }
}

void Scheduler::Poll(OwnerId id) {
  const auto found = seats_.find(id);
  if (found == seats_.end()) return;
  const bool wants = !found->second.barred && found->second.tenant->Wants() > 0;
  if (wants == found->second.waiting_since.has_value()) return;
  Amend(id, [&](Seat& seat) {
    seat.waiting_since = wants ? std::optional(table_.now()) : std::nullopt;
  });
}

const Resources& Scheduler::HeldBy(OwnerId account) const {
  static const Resources nothing;
  const auto found = accounts_.find(account);
  return found == accounts_.end() ? nothing : found->second;
}

bool Scheduler::IsOverdue(const Line& line) const {
  return table_.now() - line.served >= kPatience;
}

Scheduler::Standing Scheduler::StandingOf(const Seat& seat, const Resources& held,
                                          const Resources& account) const {
  // Each actor is a tenant that holds nothing, and so is each new size of trial, so it is the
  // account that tells how they fare.
  const Tenure tenure = seat.line->request->tenure;
  if ((tenure == Tenure::kUntilReclaimed ? held : account).entries().empty()) return {};
  if (tenure == Tenure::kLasting && IsOverdue(*seat.line)) return {};
  return {true, DominantShare(account, table_.Total()), DominantShare(held, table_.Total())};
}

Scheduler::Standing Scheduler::StandingOf(const Seat& seat) const {
  return StandingOf(seat, seat.held, HeldBy(seat.line->account));
}

bool Scheduler::Outranks(OwnerId waiter, const Resources& gain, const Resources& account_gain,
                         OwnerId holder, const Resources& loss) const {
  const Seat& first = seats_.at(waiter);
  const Seat& second = seats_.at(holder);
  Resources first_held = first.held;
  Resources second_held = second.held;
  Resources first_account = HeldBy(first.line->account);
  Resources second_account = HeldBy(second.line->account);
  first_held += gain;
  second_held -= loss;
  first_account += account_gain;
  second_account -= loss;
  if (first.line->account == second.line->account) {
    second_account += account_gain;
    first_account = second_account;
  }
  // Among those that hold nothing, the holder will be sent to the back.
  const Standing standing = StandingOf(first, first_held, first_account);
  return standing == Standing() || standing < StandingOf(second, second_held, second_account);
}

// A task may run for ever, or until one that a reservation holds back has run. So a task's, an
// actor's or a group's reservation is on and off in turn, for spells that double: the large request
// gets one that is long enough in the end, and the small ones are never held back for good.
bool Scheduler::MayReserve(const Line& line) const {
  const auto spells = static_cast<uint64_t>((table_.now() - line.served) / kFirstSpell);
  return line.request->tenure == Tenure::kToItsEnd || std::bit_width(spells) % 2 == 0;
}

std::vector<Scheduler::Refused> Scheduler::Round(Grant grant) {
  changes_seen_ = ++changes_;
  hungry_.clear();
  PollReconsidered();
  if (table_.has_lenders()) ShareLoans(grant);
  std::vector<Refused> refused = ShareFairly(grant);
  std::erase_if(hungry_, [](const Line* line) { return line->queue.empty(); });
  return refused;
}

std::vector<Scheduler::Line*> Scheduler::RankedLines() const {
  std::vector<std::tuple<Standing, uint64_t, OwnerId>> heads;
  for (const auto& [number, line] : waiting_) {
    const Seat& seat = seats_.at(line->head());
    heads.emplace_back(StandingOf(seat), seat.turn, line->head());
  }
  std::ranges::sort(heads);
  std::vector<Line*> lines;
  lines.reserve(heads.size());
  for (const auto& [standing, turn, head] : heads) lines.push_back(seats_.at(head).line);
  return lines;
}

void Scheduler::Serve(Line& line, std::vector<Allocation> allocations, Grant grant) {
  const OwnerId id = line.head();
  line.served = table_.now();
  grant(id, std::move(allocations));
  SendBack(id);
  Poll(id);
  PollReconsidered();
}

void Scheduler::PollReconsidered() {
  for (const OwnerId id : std::exchange(to_poll_, {})) Poll(id);
}

void Scheduler::ShareLoans(Grant grant) {
  std::vector<Line*> lines = RankedLines();
  std::ranges::stable_sort(lines, std::greater(), [&](const Line* line) {
    return std::pair(IsOverdue(*line) && seats_.at(line->head()).leases == 0, line->request->depth);
  });
  for (Line* line : lines) {
    while (!line->queue.empty()) {
      std::optional<Allocation> allocation = PlaceOnLoan(table_, *line->request);
      if (!allocation) break;
      Serve(*line, {*std::move(allocation)}, grant);
    }
  }
}

std::vector<Scheduler::Refused> Scheduler::ShareFairly(Grant grant) {
  // A line's rank is its index.
  const std::vector<Line*> lines = RankedLines();
  const auto turn_of = [&](size_t rank) {
    const Seat& seat = seats_.at(lines[rank]->head());
    const Standing standing = StandingOf(seat);
    return std::tuple(standing, standing == Standing() ? seat.turn : 0, rank);
  };
  std::set<std::tuple<Standing, uint64_t, size_t>> turns;
  for (size_t rank = 0; rank < lines.size(); ++rank) turns.insert(turn_of(rank));

  std::map<size_t, const Line*> reserving;
  std::vector<Refused> refused;
  while (!turns.empty()) {
    const auto turn = turns.extract(turns.begin()).value();
    const size_t rank = std::get<2>(turn);
    Line& line = *lines[rank];
    if (line.queue.empty()) continue;  // A grant to another has made it want less.
    if (turn != turn_of(rank)) {       // Its account has been granted more meanwhile.
      turns.insert(turn_of(rank));
      continue;
    }
    line.binding.clear();
    for (auto ahead = reserving.begin(); ahead != reserving.lower_bound(rank); ++ahead) {
      std::ranges::copy(ahead->second->reserved, std::back_inserter(line.binding));
    }
    Placement placed = Place(table_, *line.request, line.binding);
    if (Refusal* refusal = std::get_if<Refusal>(&placed)) {
      refused.push_back(Refuse(line, std::move(*refusal), reserving.size() < kMostReservingLines));
      if (!line.reserved.empty()) reserving[rank] = &line;
      continue;
    }
    Serve(line, std::get<std::vector<Allocation>>(std::move(placed)), grant);
    if (!line.queue.empty()) turns.insert(turn_of(rank));
  }
  return refused;
}

Scheduler::Refused Scheduler::Refuse(Line& line, Refusal refusal, bool may_reserve) {
  const Request& request = *line.request;
  if (!line.refused_since || line.needs_another_node != refusal.needs_another_node()) {
    line.refused_since = table_.now();
    line.needs_another_node = refusal.needs_another_node();
  } else if (line.excused_at) {
    *line.refused_since += table_.now() - *line.excused_at;
  }
  if (line.needs_another_node) refusal.outlook = OutlookFor(request);
  line.excused_at = IsWorthWaiting(refusal.outlook) ? std::optional(table_.now()) : std::nullopt;
  line.reserved.clear();
  if (refusal.kind >= Refusal::Kind::kBusy) {
    hungry_.push_back(&line);
    // A second reservation for the same would hold back nothing more.
    const bool is_new = std::ranges::none_of(line.binding, [&](const Reservation& other) {
      return request.bundles.empty() && other.amounts == request.amounts &&
             other.scope == request.scope;
    });
    if (is_new && may_reserve && MayReserve(line)) {
      line.reserved = Reserve(table_, request, line.head());
    }
  }
  const Instant since = std::max(*line.refused_since, *seats_.at(line.head()).waiting_since);
  return {line.head(), std::move(refusal), table_.now() - since};
}

bool Scheduler::OthersWait(OwnerId account) const {
  return std::ranges::any_of(waiting_,
                             [&](const auto& entry) { return entry.second->account != account; });
}

std::string Scheduler::WaitReason(OwnerId id, const OwnershipTree& tree) const {
  const auto found = seats_.find(id);
  if (found == seats_.end() || found->second.barred || found->second.tenant->Wants() == 0)
    return "";
  const Line& line = *found->second.line;
  if (std::exchange(line.explained_at, changes_) != changes_) {
    std::vector<Reservation> binding = line.binding;
    std::erase_if(binding, [&](const Reservation& other) { return !tree.Find(other.owner); });
    const Placement placed = Place(table_, *line.request, binding);
    const Refusal* refusal = std::get_if<Refusal>(&placed);
    line.explanation = refusal ? Explain(*refusal, *line.request, table_, tree) : "";
    const Outlook outlook = refusal ? OutlookFor(*line.request) : Outlook::kUnknown;
    if (outlook > Outlook::kHopeless ||
        (outlook == Outlook::kHopeless && refusal->needs_another_node())) {
      absl::StrAppend(&line.explanation, "; ", supplier_->ExplainOutlook(*line.request));
    }
  }
  return line.explanation;
}

void Scheduler::CheckInvariants() const {
  absl::flat_hash_map<const Line*, size_t> tenants;
  size_t queued = 0;
  for (const auto& [id, seat] : seats_) {
    ++tenants[seat.line];
    const bool waits = seat.waiting_since.has_value();
    queued += waits ? 1 : 0;
    COVEY_CHECK(waits == seat.line->queue.contains({seat.leases, seat.turn, id}));
    COVEY_CHECK(HasChanges() || waits == (!seat.barred && seat.tenant->Wants() > 0));
  }
  for (const auto& [key, line] : lines_) {
    COVEY_CHECK(line.tenants > 0 && line.tenants == tenants[&line]);
    COVEY_CHECK(waiting_.contains(line.number) == !line.queue.empty());
    queued -= line.queue.size();
  }
  COVEY_CHECK(queued == 0);
}

}  // namespace covey::head
