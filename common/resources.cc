#include "common/resources.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text.h"

namespace covey {
namespace {

constexpr std::array kStandardNames = {kCpu, kGpu, kMemory};

// In the public tables only: it is no resource that a lease could hold.
constexpr absl::string_view kObjectStore = "object_store_memory";
constexpr std::array kLeadingNames = {kCpu, kGpu, kMemory, kObjectStore};

// In amounts. Thousands of nodes at the limit still add up within 64 bits.
constexpr double kLargestAmount = 1e15;
constexpr size_t kLongestName = 100;
constexpr size_t kMostNames = 100;

absl::string_view StandardName(absl::string_view name) {
  for (const absl::string_view standard : kStandardNames) {
    if (absl::EqualsIgnoreCase(name, standard)) return standard;
  }
  return name;
}

double Scale(absl::string_view name) { return name == kMemory ? 1 : kWhole; }

absl::StatusOr<int64_t> ToAmount(absl::string_view name, double value) {
  const auto bad = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(name, " is ", FormatNumber(value), ", ", why));
  };
  const double scaled = value * Scale(name);
  if (std::isnan(value) || value < 0) return bad("but must be 0 or more");
  if (scaled > kLargestAmount) return bad("which is too large");
  const int64_t amount = std::llround(scaled);
  if (amount == 0 && value > 0) {
    return bad(absl::StrCat("but the smallest amount is ", FormatNumber(1 / Scale(name))));
  }
  if (name == kGpu && amount > kWhole && amount % kWhole != 0) {
    return bad("but must be a share of one device or a whole number of devices");
  }
  return amount;
}

}  // namespace

absl::StatusOr<Resources> Resources::FromMap(const ResourceMap& map) {
  if (map.size() > kMostNames) {
    return absl::InvalidArgumentError(absl::StrCat("there are over ", kMostNames, " resources"));
  }
  Resources resources;
  for (const auto& [given, value] : map) {
    if (given.empty() || given.size() > kLongestName ||
        !std::ranges::all_of(given, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", given, "\" cannot name a resource: use 1 to ", kLongestName,
                       " letters, digits and punctuation marks"));
    }
    const absl::string_view name = StandardName(given);
    if (resources.Get(name) != 0) {
      return absl::InvalidArgumentError(absl::StrCat(name, " is given twice"));
    }
    COVEY_ASSIGN_OR_RETURN(const int64_t amount, ToAmount(name, value));
    resources.Set(name, amount);
  }
  return resources;
}

Resources Resources::FromProto(const internal::Amounts& amounts) {
  Resources resources;
  for (const auto& [name, amount] : amounts.custom()) resources.Set(name, amount);
  resources.Set(kCpu, amounts.cpu());
  resources.Set(kGpu, amounts.gpu());
  resources.Set(kMemory, amounts.memory());
  return resources;
}

ResourceMap Resources::ToMap() const {
  ResourceMap map;
  for (const auto& [name, amount] : entries_) map[name] = ToPublicAmount(name, amount);
  return map;
}

internal::Amounts Resources::ToProto() const {
  internal::Amounts amounts;
  for (const auto& [name, amount] : entries_) {
    if (name == kCpu) {
      amounts.set_cpu(amount);
    } else if (name == kGpu) {
      amounts.set_gpu(amount);
    } else if (name == kMemory) {
      amounts.set_memory(amount);
    } else {
      (*amounts.mutable_custom())[name] = amount;
    }
  }
  return amounts;
}

int64_t Resources::Get(absl::string_view name) const {
  for (const auto& [entry_name, amount] : entries_) {
    if (entry_name == name) return amount;
  }
  return 0;
}

void Resources::Set(absl::string_view name, int64_t amount) {
  const auto place =
      std::ranges::find_if(entries_, [&](const Entry& e) { return e.first >= name; });
  if (place == entries_.end() || place->first != name) {
    if (amount != 0) entries_.emplace(place, name, amount);
  } else if (amount != 0) {
    place->second = amount;
  } else {
    entries_.erase(place);
  }
}

bool Resources::Covers(const Resources& request) const {
  return std::ranges::all_of(
      request.entries_, [&](const Entry& wanted) { return Get(wanted.first) >= wanted.second; });
}

Resources& Resources::operator+=(const Resources& other) {
  for (const auto& [name, amount] : other.entries_) Set(name, Get(name) + amount);
  return *this;
}

Resources& Resources::operator-=(const Resources& other) {
  for (const auto& [name, amount] : other.entries_) Set(name, Get(name) - amount);
  return *this;
}

double ToPublicAmount(absl::string_view name, int64_t amount) {
  return static_cast<double>(amount) / Scale(name);
}

std::string FormatAmount(absl::string_view name, double amount) {
  return name == kMemory || name == kObjectStore ? FormatBytes(amount) : FormatNumber(amount);
}

std::string FormatResource(absl::string_view name, double amount) {
  return absl::StrCat(FormatAmount(name, amount), " ", name);
}

std::string FormatResources(const ResourceMap& resources) {
  if (resources.empty()) return "nothing";
  return absl::StrJoin(ResourceNames(resources), ", ",
                       [&](std::string* out, const std::string& name) {
                         *out += FormatResource(name, resources.at(name));
                       });
}

std::vector<std::string> ResourceNames(const ResourceMap& resources) {
  std::vector<std::string> names;
  for (const auto& [name, amount] : resources) names.push_back(name);
  std::ranges::sort(names, {}, [](const std::string& name) {
    return std::pair(std::ranges::find(kLeadingNames, absl::string_view(name)), name);
  });
  return names;
}

}  // namespace covey
