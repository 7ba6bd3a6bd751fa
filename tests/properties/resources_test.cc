#include "common/resources.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include <absl/strings/str_format.h>

#include "head/cluster/resource_table.h"
#include "tests/properties/choices.h"

namespace covey::head {
namespace {

// The model: a column for each name, in their order.
constexpr std::array<absl::string_view, 5> kColumns = {"A", kCpu, kGpu, "disk", kMemory};
constexpr size_t kCpuColumn = 1;
constexpr size_t kGpuColumn = 2;
using Columns = std::array<int64_t, kColumns.size()>;

Resources FromColumns(const Columns& columns) {
  Resources resources;
  const size_t first = Between(0, kColumns.size() - 1);
  for (size_t i = first; i < first + kColumns.size(); ++i) {
    resources.Set(kColumns[i % kColumns.size()], columns[i % kColumns.size()]);
  }
  return resources;
}

// Two values are equal only if their entries are, so those must be in order and without zeros.
bool Matches(const Resources& resources, const Columns& columns) {
  std::vector<Resources::Entry> entries;
  for (size_t i = 0; i < kColumns.size(); ++i) {
    if (resources.Get(kColumns[i]) != columns[i]) return false;
    if (columns[i] != 0) entries.emplace_back(kColumns[i], columns[i]);
  }
  return resources.entries() == entries;
}

Columns SomeColumns() {
  Columns columns{};
  for (int64_t& amount : columns) amount = OneIn(5) ? UpToDigits(15) : Between(0, 2);
  return columns;
}

RC_GTEST_PROP(Resources, SumsDifferencesAndComparisonsGoByName, ()) {
  Columns model = SomeColumns();
  Resources resources = FromColumns(model);
  for (int64_t steps = Between(1, 6); steps > 0; --steps) {
    const Columns other = SomeColumns();
    bool covers = true;
    for (size_t i = 0; i < model.size(); ++i) covers &= other[i] == 0 || model[i] >= other[i];
    RC_ASSERT(resources.Covers(FromColumns(other)) == covers);

    const bool adds = OneIn(2);
    adds ? resources += FromColumns(other) : resources -= FromColumns(other);
    for (size_t i = 0; i < model.size(); ++i) model[i] += adds ? other[i] : -other[i];
    RC_ASSERT(Matches(resources, model));
    RC_ASSERT(Matches(Resources::FromProto(resources.ToProto()), model));
  }
}

RC_GTEST_PROP(Resources, EveryAmountOfFourDecimalsIsExact, ()) {
  Columns model = SomeColumns();
  if (model[kGpuColumn] > kWhole) model[kGpuColumn] -= model[kGpuColumn] % kWhole;
  ResourceMap typed;
  for (size_t i = 0; i < model.size(); ++i) {
    const std::string text = kColumns[i] == kMemory
                                 ? std::to_string(model[i])
                                 : absl::StrFormat("%d.%04d", model[i] / 10'000, model[i] % 10'000);
    if (model[i] != 0) typed[std::string(kColumns[i])] = std::strtod(text.c_str(), nullptr);
  }
  const absl::StatusOr<Resources> resources = Resources::FromMap(typed);
  RC_ASSERT(resources.ok());
  RC_ASSERT(Matches(*resources, model));
  const ResourceMap shown = resources->ToMap();
  RC_ASSERT(shown.size() == typed.size());
  for (const auto& [name, amount] : typed) RC_ASSERT(shown.at(name) == amount);
}

// One node's table, beside a model that keeps only the leases and works out all else from them.
class Books {
 public:
  Books() {
    for (int64_t& amount : total_) amount = Between(0, 4) * kWhole;
    table_.AddNode(kNode, "node", FromColumns(total_));
  }

  void TryToGrant() {
    static constexpr std::array<int64_t, 8> kAmounts = {1,    2500,   3333,   5000,
                                                        7500, kWhole, kWhole, 2 * kWhole};
    Columns wanted{};
    for (int64_t& amount : wanted) amount = OneIn(4) ? OneOf(kAmounts) : 0;
    if (OneIn(2)) wanted[kGpuColumn] = OneOf(kAmounts);
    const Resources request = FromColumns(wanted);
    const Pool& pool = *table_.FindNode(kNode);
    const bool fits = Fits(wanted);
    RC_ASSERT(pool.free.Fits(request) == fits);
    RC_ASSERT(pool.free.Shortages(request).empty() == fits);
    if (!fits) return;

    const Lease lease = {.allocation = pool.Allocate(pool.free, request),
                         .tenure = OneIn(2) ? Tenure::kLasting : Tenure::kToItsEnd};
    RC_ASSERT(table_.Admits(lease));
    table_.Grant(LeaseId{++last_id_}, lease);
    held_[last_id_] = {wanted, lease.allocation.gpus};
  }

  void LendOrResume() {
    if (held_.empty()) return;
    const uint64_t id = OneOf(held_).first;
    held_[id].lent = OneIn(2);
    table_.SetLent(LeaseId{id}, held_[id].lent);
  }

  void Release() {
    if (held_.empty()) return;
    const uint64_t id = OneOf(held_).first;
    table_.Release(LeaseId{id});
    held_.erase(id);
  }

  void Check() const {
    const Pool& pool = *table_.FindNode(kNode);
    Columns free = Free();
    RC_ASSERT(Matches(pool.free.amounts, free));
    RC_ASSERT(pool.free.of_gpu == FreeOfEachGpu());
    RC_ASSERT(table_.Oversubscribed().empty() == (free[kCpuColumn] >= 0));
    free[kCpuColumn] = std::max<int64_t>(0, free[kCpuColumn]);
    RC_ASSERT(Matches(table_.Available(), free));

    // The devices are not promised twice, and make up the amount.
    int64_t on_devices = 0;
    for (const int64_t share : FreeOfEachGpu()) {
      RC_ASSERT(share >= 0);
      on_devices += share;
    }
    RC_ASSERT(on_devices == free[kGpuColumn]);
    table_.CheckInvariants();
  }

  void ReleaseAll() {
    while (!held_.empty()) Release();
    const Pool& pool = *table_.FindNode(kNode);
    const bool as_new = pool.free == pool.total && pool.attainable == pool.total;
    RC_ASSERT(as_new && !table_.has_lenders() && table_.lease_count() == 0);
  }

 private:
  static constexpr NodeId kNode{1};

  struct Held {
    Columns amounts;
    std::vector<int> gpus;
    bool lent = false;
  };

  Columns Free() const {
    Columns free = total_;
    for (const auto& [id, held] : held_) {
      for (size_t i = 0; i < free.size(); ++i) {
        if (i != kCpuColumn || !held.lent) free[i] -= held.amounts[i];
      }
    }
    return free;
  }

  std::vector<int64_t> FreeOfEachGpu() const {
    std::vector<int64_t> shares(total_[kGpuColumn] / kWhole, kWhole);
    for (const auto& [id, held] : held_) {
      for (const int gpu : held.gpus) shares.at(gpu) -= held.amounts[kGpuColumn] / held.gpus.size();
    }
    return shares;
  }

  bool Fits(const Columns& wanted) const {
    const Columns free = Free();
    for (size_t i = 0; i < free.size(); ++i) {
      if (wanted[i] > 0 && wanted[i] > free[i]) return false;
    }
    const int64_t gpus = wanted[kGpuColumn];
    const std::vector<int64_t> shares = FreeOfEachGpu();
    if (gpus % kWhole == 0) return std::ranges::count(shares, kWhole) >= gpus / kWhole;
    return std::ranges::max(shares) >= gpus;
  }

  ResourceTable table_;
  Columns total_{};
  std::map<uint64_t, Held> held_;
  uint64_t last_id_ = 0;
};

RC_GTEST_PROP(ResourceTable, WhatIsFreeIsTheTotalLessTheLeases, ()) {
  Books books;
  for (int64_t steps = Between(1, 30); steps > 0; --steps) {
    const int64_t action = Between(0, 4);
    if (action < 3) books.TryToGrant();
    if (action == 3) books.LendOrResume();
    if (action == 4) books.Release();
    books.Check();
  }
  books.ReleaseAll();
}

}  // namespace
}  // namespace covey::head
