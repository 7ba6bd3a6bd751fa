#include "sdk/cpp/client/run_times.h"

#include <algorithm>

namespace covey::client {

void RunTimes::Run(ObjectId call, Instant now) {
  const auto found = handlers_.find(call);
  if (found != handlers_.end() && !found->second.running_since) found->second.running_since = now;
}

void RunTimes::Pause(ObjectId call, Instant now) {
  const auto found = handlers_.find(call);
  if (found == handlers_.end()) return;
  Handler& handler = found->second;
  handler.ran += now - handler.running_since.value_or(now);
  handler.running_since.reset();
}

void RunTimes::Turn(ObjectId call, Instant now) {
  EndTurn(now);
  turn_ = call;
  turn_since_ = now;
  Run(call, now);
}

void RunTimes::Rest(Instant now) {
  EndTurn(now);
  resting_since_ = now;
}

void RunTimes::EndTurn(Instant now) {
  Pause(std::exchange(turn_, {}), now);
  turn_since_.reset();
  rested_ = Rested(now);
  resting_since_.reset();
}

void RunTimes::OnProgress(ObjectId call, Instant now) {
  const auto found = handlers_.find(call);
  if (found == handlers_.end() || found->second.rested_at_cancel) return;
  found->second.ran = {};
  if (found->second.running_since) found->second.running_since = now;
  if (turn_ == call) turn_since_ = now;
}

void RunTimes::OnCancel(ObjectId call, Instant now) {
  const auto found = handlers_.find(call);
  if (found == handlers_.end() || found->second.rested_at_cancel) return;
  found->second.rested_at_cancel = Rested(now);
}

void RunTimes::ExcuseTurns(bool excused, Instant now) {
  turns_are_excused_ = excused;
  if (turn_since_) turn_since_ = now;
}

Duration RunTimes::Rested(Instant now) const {
  return rested_ + (now - resting_since_.value_or(now));
}

Duration RunTimes::Longest(Instant now) const {
  Duration longest = turns_are_excused_ ? Duration() : now - turn_since_.value_or(now);
  const Duration rested = Rested(now);
  for (const auto& [call, handler] : handlers_) {
    const Duration running = now - handler.running_since.value_or(now);
    const Duration lingering = rested - handler.rested_at_cancel.value_or(rested);
    longest = std::max(longest, handler.ran + running + lingering);
  }
  return longest;
}

}  // namespace covey::client
