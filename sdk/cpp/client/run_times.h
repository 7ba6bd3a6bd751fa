#pragma once

#include <optional>

#include "common/clock.h"
#include "common/id_tables.h"

namespace covey::client {

// How long each handler of a replica has itself run: see Replica::Run and Replica::Turn. It reads
// no clock, and ignores calls that it does not have. Not thread-safe.
class RunTimes {
 public:
  void Add(ObjectId call) { handlers_.try_emplace(call); }
  void Remove(ObjectId call) { handlers_.erase(call); }

  void Run(ObjectId call, Instant now);
  void Pause(ObjectId call, Instant now);

  void Turn(ObjectId call, Instant now);
  void Rest(Instant now);

  // The handler has made part of its answer. Its time starts again, unless it has been cancelled.
  void OnProgress(ObjectId call, Instant now);
  void OnCancel(ObjectId call, Instant now);

  // While this is on, as it is at first, a turn counts only for its call.
  void ExcuseTurns(bool excused, Instant now);

  Duration Longest(Instant now) const;

 private:
  struct Handler {
    Duration ran{};
    std::optional<Instant> running_since;
    std::optional<Duration> rested_at_cancel;
  };

  void EndTurn(Instant now);

  // How long the loop has had nothing to do, in all.
  Duration Rested(Instant now) const;

  IdMap<Handler> handlers_;

  ObjectId turn_;
  std::optional<Instant> turn_since_;
  bool turns_are_excused_ = true;

  Duration rested_{};
  std::optional<Instant> resting_since_;
};

}  // namespace covey::client
