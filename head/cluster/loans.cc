#include "head/cluster/loans.h"

#include <algorithm>

#include "common/resources.h"

namespace covey::head {
namespace {

using namespace std::chrono_literals;

// Long enough for a blocked parent's children to have asked.
constexpr Duration kRest = 50ms;

// Parents that wait for something slow must not pile up, yet many tasks that wait for each other
// must all start in the end.
constexpr Duration kRestWhenCrowded = 500ms;

}  // namespace

Loans::Loans(int64_t total_cpus) : whole_cpus_(std::max<int64_t>(1, total_cpus / kWhole)) {}

void Loans::Lend(const Loan& loan) {
  if (loan.cpus == 0) return;
  if (!loan.source.in_bundle) blocked_ += loan.cpus > 0 ? 1 : -1;
  Book(loan.source, {.lent = loan.cpus});
}

void Loans::Book(const Source& source, const Account& change) {
  Account& account = accounts_[source];
  account.lent += change.lent;
  account.borrowed += change.borrowed;
  if (account.lent == 0 && account.borrowed == 0) accounts_.erase(source);
}

void Loans::Observe(int64_t free, Instant now) {
  const int64_t idle = std::min(free, Idle());
  Instant since = now;
  for (; !rests_.empty() && rests_.back().cpus >= idle; rests_.pop_back()) {
    since = rests_.back().since;
  }
  if (idle > 0) rests_.push_back({idle, since});
}

int64_t Loans::Rested(Instant now) const {
  if (AtLimit()) return 0;
  const Duration needed = IsCrowded() ? kRestWhenCrowded : kRest;
  int64_t cpus = 0;
  for (const Rest& rest : rests_) {
    if (now - rest.since >= needed) cpus = rest.cpus;
  }
  return cpus;
}

int64_t Loans::Usable(uint32_t depth, int64_t free, Instant now) const {
  int64_t barred = 0;
  for (const auto& [source, account] : accounts_) {
    if (source.in_bundle && source.depth >= depth) barred += account.idle();
  }
  const int64_t unlent = std::max<int64_t>(0, free - Idle());
  return std::max(std::min(free, unlent + IdleAbove(depth)),
                  std::min(free - barred, unlent + Rested(now)));
}

std::vector<Loans::Loan> Loans::Borrow(int64_t cpus, uint32_t depth, int64_t free) {
  const int64_t unlent = std::max<int64_t>(0, free - Idle());
  std::vector<Loan> debts;
  const auto take = [&](const Source& source, Account& account) {
    const int64_t taken = std::min(cpus, account.idle());
    if (taken <= 0) return false;
    account.borrowed += taken;
    cpus -= taken;
    debts.push_back({source, taken});
    return true;
  };

  // The nearest lender is most likely its parent. What nobody lent is left for other work.
  const auto first_as_deep = accounts_.lower_bound(Source{depth});
  for (auto above = first_as_deep; above != accounts_.begin() && cpus > 0;) {
    --above;
    take(above->first, above->second);
  }
  cpus -= unlent;
  for (auto other = first_as_deep; other != accounts_.end() && cpus > 0; ++other) {
    if (!other->first.in_bundle && take(other->first, other->second) && IsCrowded()) rests_.clear();
  }
  return debts;
}

void Loans::Repay(const std::vector<Loan>& debts) {
  for (const Loan& debt : debts) Book(debt.source, {.borrowed = -debt.cpus});
}

int64_t Loans::Idle() const {
  int64_t idle = 0;
  for (const auto& [source, account] : accounts_) idle += account.idle();
  return idle;
}

int64_t Loans::IdleAbove(uint32_t depth) const {
  int64_t idle = 0;
  for (const auto& [source, account] : accounts_) {
    if (source.depth >= depth) break;
    idle += account.idle();
  }
  return idle;
}

int64_t Loans::IdleInBundles() const {
  int64_t idle = 0;
  for (const auto& [source, account] : accounts_) idle += source.in_bundle ? account.idle() : 0;
  return idle;
}

Loans::Loan Loans::Spare(int64_t free) const {
  for (const auto& [source, account] : accounts_) {
    if (account.idle() > 0 && free > 0) return {{source.depth, true}, std::min(free, Idle())};
  }
  return {};
}

bool Loans::IsLending(const Source& source) const {
  const auto found = accounts_.find(source);
  return found != accounts_.end() && found->second.lent > 0;
}

}  // namespace covey::head
