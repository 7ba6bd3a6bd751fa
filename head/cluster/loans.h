#pragma once

#include <compare>
#include <cstdint>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>

#include "common/clock.h"

namespace covey::head {

// The CPUs that blocked processes have lent in one pool, and who may use them.
//
// Work that is deeper than a lender gets its CPUs at once, since the lender may be waiting for it.
// Other work gets them only once they have lain idle, or each blocked parent would make room for
// one more. Lent CPUs are a part of the pool's free ones, which callers pass as `free`.
class Loans {
 public:
  // Lenders of one depth are interchangeable.
  struct Source {
    uint32_t depth = 0;

    // It is in one of the node's bundles, so only deeper work gets its CPUs, however idle.
    bool in_bundle = false;

    auto operator<=>(const Source&) const = default;
  };

  struct Loan {
    Source source;
    int64_t cpus = 0;

    bool operator==(const Loan&) const = default;
  };

  // With more blocked processes than these for each CPU, idle CPUs go to work that is no deeper
  // slowly, and then not at all.
  static constexpr int64_t kUsualBlockedForACpu = 4;
  static constexpr int64_t kMostBlockedForACpu = 64;

  explicit Loans(int64_t total_cpus = 0);

  // Negative CPUs take a loan back, whether or not it is in use.
  void Lend(const Loan& loan);

  // Call after each change, to keep track of how long CPUs have been idle.
  void Observe(int64_t free, Instant now);

  // What work of this depth may take now, lent or not.
  int64_t Usable(uint32_t depth, int64_t free, Instant now) const;

  // Records which lenders a new lease takes its CPUs from. They are to be repaid when it ends.
  std::vector<Loan> Borrow(int64_t cpus, uint32_t depth, int64_t free);
  void Repay(const std::vector<Loan>& debts);

  // What is lent and not borrowed: in all, by lenders that are less deep, and from bundles.
  int64_t Idle() const;
  int64_t IdleAbove(uint32_t depth) const;
  int64_t IdleInBundles() const;

  // What a bundle can spare for its node.
  Loan Spare(int64_t free) const;

  bool IsLending(const Source& source) const;
  int64_t blocked() const { return blocked_; }
  bool AtLimit() const { return blocked_ >= kMostBlockedForACpu * whole_cpus_; }

 private:
  struct Account {
    int64_t lent = 0;
    int64_t borrowed = 0;

    int64_t idle() const { return lent > borrowed ? lent - borrowed : 0; }
  };

  // At least `cpus` have been idle ever since `since`.
  struct Rest {
    int64_t cpus = 0;
    Instant since;
  };

  bool IsCrowded() const { return blocked_ >= kUsualBlockedForACpu * whole_cpus_; }
  int64_t Rested(Instant now) const;
  void Book(const Source& source, const Account& change);

  int64_t whole_cpus_;
  int64_t blocked_ = 0;
  absl::btree_map<Source, Account> accounts_;

  // Ascending in both fields.
  std::vector<Rest> rests_;
};

}  // namespace covey::head
