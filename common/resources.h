// Resource arithmetic, in fixed point so that sums and differences are exact.

#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>
#include <google/protobuf/map.h>

#include "common/status.h"
#include "covey/internal/lease.pb.h"

namespace covey {

inline constexpr absl::string_view kCpu = "CPU";
inline constexpr absl::string_view kGpu = "GPU";
inline constexpr absl::string_view kMemory = "memory";

// One CPU, one GPU or one of a custom resource, in amounts. Memory is counted in bytes.
inline constexpr int64_t kWhole = 10'000;

// Resources as the public API gives them: in CPUs, devices and bytes.
using ResourceMap = google::protobuf::Map<std::string, double>;

// An amount of each of some resources. A resource that is not there has the amount 0.
class Resources {
 public:
  using Entry = std::pair<std::string, int64_t>;

  // Accepts "cpu", "gpu" and "memory" in any case. Refuses a bad name, and an amount that is
  // negative, too large, above 0 but under 0.0001, or a fraction of more than one GPU.
  static absl::StatusOr<Resources> FromMap(const ResourceMap& map);
  static Resources FromProto(const internal::Amounts& amounts);

  ResourceMap ToMap() const;
  internal::Amounts ToProto() const;

  int64_t Get(absl::string_view name) const;
  void Set(absl::string_view name, int64_t amount);

  // The amounts other than 0, sorted by name.
  const std::vector<Entry>& entries() const { return entries_; }

  // Whether there is at least as much of everything as in `request`.
  bool Covers(const Resources& request) const;

  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);
  bool operator==(const Resources& other) const = default;

 private:
  std::vector<Entry> entries_;
};

// An amount in the units of the public API.
double ToPublicAmount(absl::string_view name, int64_t amount);

// "0.5", or for memory "2 GiB".
std::string FormatAmount(absl::string_view name, double amount);

// "0.5 GPU", "2 GiB memory".
std::string FormatResource(absl::string_view name, double amount);

// "1 CPU, 0.5 GPU, 2 GiB memory", or "nothing".
std::string FormatResources(const ResourceMap& resources);

// The keys of `resources` in the order that people expect: CPU, GPU, memory, then the others.
std::vector<std::string> ResourceNames(const ResourceMap& resources);

}  // namespace covey
