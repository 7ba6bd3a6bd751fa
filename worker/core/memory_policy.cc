#include "worker/core/memory_policy.h"

#include <algorithm>
#include <cstdlib>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::worker {
namespace {

// While nothing grows there is no hurry, and a little waiting may show who does.
constexpr Duration kTimeToShowGrowth = std::chrono::seconds(1);

// A process that is stuck in the kernel must not shield the next offender.
constexpr Duration kLongestDeath = std::chrono::seconds(5);

// Less than this is noise.
int64_t NotableBytes(const MemoryUse& use) { return use.limit_bytes / 100; }

int64_t Undeclared(const Suspect& suspect) {
  return std::max<int64_t>(suspect.bytes - suspect.declared_bytes, 0);
}

int64_t Held(const Suspect& suspect) { return suspect.bytes; }

std::string DescribeUse(const MemoryUse& use) {
  const char* whose = "its host's ";
  if (use.limit == MemoryUse::Limit::kCgroup) whose = "its cgroup's ";
  if (use.limit == MemoryUse::Limit::kWorker) whose = "its limit of ";
  return absl::StrCat(FormatBytes(use.used_bytes), " of ", whose, FormatBytes(use.limit_bytes),
                      " in use");
}

std::string Accuse(const Suspect& victim, const MemoryUse& use) {
  const std::string declared =
      victim.declared_bytes == 0 ? "none" : FormatBytes(victim.declared_bytes);
  return absl::StrCat("ran out of memory and was killed: it held ", FormatBytes(victim.bytes),
                      " and had asked for ", declared, ", and the worker had ", DescribeUse(use),
                      ". Use less, or ask for the `memory` that it needs, so that less runs beside "
                      "it");
}

}  // namespace

// A process is the same suspect from one lease to the next.
MemoryPolicy::Key MemoryPolicy::KeyOf(const Suspect& suspect) {
  return {suspect.process == ProcessId{} ? suspect.lease : LeaseId{}, suspect.process};
}

void MemoryPolicy::OnRoom() {
  baseline_.reset();
  shortage_.clear();
}

std::optional<MemoryPolicy::Verdict> MemoryPolicy::OnShortage(const MemoryUse& use,
                                                              int64_t covey_bytes,
                                                              std::vector<Suspect> suspects,
                                                              Instant now) {
  Describe(use, covey_bytes);
  const size_t gone = std::erase_if(dying_, [&](const Dying& dying) {
    return std::erase_if(suspects, [&](const Suspect& one) { return KeyOf(one) == dying.key; }) ==
           0;
  });
  // The reading may be older than the death.
  if (gone > 0 || (!dying_.empty() && now - dying_.back().since < kLongestDeath)) {
    baseline_.reset();
    return std::nullopt;
  }
  if (!baseline_ || baseline_->use.limit != use.limit) {
    baseline_ = Baseline{now, use};
    for (const Suspect& suspect : suspects) baseline_->bytes[KeyOf(suspect)] = suspect.bytes;
  }
  const Suspect* victim = Choose(use, covey_bytes, suspects, now);
  if (!victim) return std::nullopt;
  dying_.push_back({KeyOf(*victim), now});
  return Verdict{*victim, Accuse(*victim, use)};
}

int64_t MemoryPolicy::Growth(const Suspect& suspect) const {
  const auto before = baseline_->bytes.find(KeyOf(suspect));
  return suspect.bytes - (before == baseline_->bytes.end() ? 0 : before->second);
}

void MemoryPolicy::Describe(const MemoryUse& use, int64_t covey_bytes) {
  if (!shortage_.empty() && std::abs(use.used_bytes - described_bytes_) < NotableBytes(use)) return;
  described_bytes_ = use.used_bytes;
  shortage_ = DescribeUse(use);
  if (const int64_t outside = use.used_bytes - covey_bytes; outside > 0) {
    absl::StrAppend(&shortage_, ", ", FormatBytes(outside), " of that outside Covey");
  }
  absl::StrAppend(&shortage_, "; it takes work again below ", FormatBytes(use.threshold_bytes()));
}

const Suspect* MemoryPolicy::Choose(const MemoryUse& use, int64_t covey_bytes,
                                    const std::vector<Suspect>& suspects, Instant now) const {
  int64_t held = 0;
  int64_t undeclared = 0;
  int64_t most_undeclared = 0;
  int64_t growth = 0;
  std::vector<const Suspect*> leased;
  for (const Suspect& suspect : suspects) {
    if (suspect.lease == LeaseId{}) {
      // Nobody loses anything by it.
      if (suspect.bytes >= NotableBytes(use)) return &suspect;
      continue;
    }
    leased.push_back(&suspect);
    held += suspect.bytes;
    undeclared += Undeclared(suspect);
    most_undeclared = std::max(most_undeclared, Undeclared(suspect));
    growth += Growth(suspect);
  }

  const bool leases_grow =
      growth >= NotableBytes(use) && 2 * growth >= use.used_bytes - baseline_->use.used_bytes;
  const bool is_coveys = use.used_bytes - covey_bytes <= 2 * use.reserve_bytes();
  if (!leases_grow && (!is_coveys || now - baseline_->time < kTimeToShowGrowth)) return nullptr;

  const int64_t enough = std::max(-use.room_bytes(), use.reserve_bytes());
  if (undeclared < enough && (!is_coveys || held < enough)) return nullptr;
  // One that keeps to what it asked for does not pay for another whose excess is all that is short.
  const bool one_is_to_blame = most_undeclared >= std::max(-use.room_bytes(), NotableBytes(use));
  const auto weigh = undeclared >= enough || one_is_to_blame ? Undeclared : Held;

  // Of those that weigh at least half as much as the heaviest, the one that grows fastest.
  int64_t heaviest = 0;
  for (const Suspect* suspect : leased) heaviest = std::max(heaviest, weigh(*suspect));
  return std::ranges::max(leased, {}, [&](const Suspect* suspect) {
    return std::tuple(2 * weigh(*suspect) >= heaviest,
                      Growth(*suspect) >= NotableBytes(use) / 2 ? Growth(*suspect) : 0,
                      weigh(*suspect));
  });
}

}  // namespace covey::worker
