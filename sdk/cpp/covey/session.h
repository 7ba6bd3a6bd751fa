#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

#include <absl/container/flat_hash_map.h>

#include "covey/options.h"
#include "covey/wire.h"
#include "sdk/cpp/client/client.h"
#include "sdk/cpp/covey/program.h"

namespace covey::inline sdk {

inline constexpr absl::Duration kCentury = absl::Hours(24 * 365 * 100);

// This process's place in a cluster, from Init to Shutdown. Any thread may use it.
class Session {
 public:
  // FAILED_PRECONDITION if there is none, or in the child of a fork.
  static absl::StatusOr<std::shared_ptr<Session>> Current();

  // Changes with each Shutdown.
  static uint32_t Generation();

  // `args` are those of Programs.
  template <typename... Args>
  explicit Session(std::shared_ptr<client::Client> client, Args... args)
      : client_(std::move(client)), programs_(*client_, std::move(args)...) {}

  client::Client& client() { return *client_; }
  Programs& programs() { return programs_; }

  // What a task with these options needs in its Call.
  struct Profile {
    uint32_t number;
    ObjectId code;
  };
  absl::StatusOr<Profile> ProfileFor(const TaskOptions& options);

 private:
  using Request = std::tuple<double, double, int64_t, Amounts>;

  const std::shared_ptr<client::Client> client_;
  Programs programs_;

  std::mutex mutex_;
  absl::flat_hash_map<Request, Profile> profiles_;
};

// INVALID_ARGUMENT if an amount or a name is bad.
absl::StatusOr<internal::Amounts> ToAmounts(double cpus, double gpus, int64_t memory,
                                            const Amounts& custom);

absl::StatusOr<client::Payload> ToPayload(const Writer& writer);

Instant DeadlineAfter(absl::Duration timeout);

// For a wait that also ends if the current call is cancelled.
client::Patience PatienceFor(absl::Duration timeout);

}  // namespace covey::inline sdk
