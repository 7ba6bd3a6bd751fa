#include "sdk/cpp/client/inbox.h"

#include <algorithm>

namespace covey::client {

Incoming* Inbox::Front() {
  while (!waiting_.empty() && !waiting_.front()) PopFront();
  return waiting_.empty() ? nullptr : &*waiting_.front();
}

void Inbox::PopFront() {
  waiting_.pop_front();
  ++front_position_;
}

std::optional<Incoming> Inbox::Next(Patience patience) {
  std::unique_lock lock(mutex_);
  if (assignment_->has_trial()) patience.may_spin = false;
  while (!stopped_ && !Front()) {
    // The thread that reads the socket gets the first call, and so needs to wake no other.
    Waiter waiter;
    idle_.insert(connection_.has_leader() ? idle_.end() : idle_.begin(), &waiter);
    lock.unlock();
    const absl::Status waited = connection_.Await(waiter, patience);
    if (connection_.is_abandoned()) return std::nullopt;

    Errands errands;
    lock.lock();
    if (waited.ok()) continue;
    if (!waiter.woken()) {
      idle_.erase(std::ranges::find(idle_, &waiter));
    } else if (!idle_.empty()) {
      // It was woken for a call, which it leaves to another.
      idle_.front()->Wake(errands);
      idle_.pop_front();
    }
    lock.unlock();
    return std::nullopt;
  }
  return stopped_ ? std::nullopt : StartFront();
}

std::optional<Incoming> Inbox::Take() {
  const std::lock_guard lock(mutex_);
  return stopped_ || !Front() ? std::nullopt : StartFront();
}

size_t Inbox::waiting() {
  const std::lock_guard lock(mutex_);
  return stopped_ || !Front() ? 0 : waiting_.size();
}

void Inbox::SetListener(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

std::optional<Incoming> Inbox::StartFront() {
  std::optional<Incoming> next = std::move(waiting_.front());
  PopFront();
  records_[ObjectId::Of(next->call.id())].started = Clock::now();
  return next;
}

Inbox::Run Inbox::Finish(ObjectId call) {
  const Instant now = Clock::now();
  const std::lock_guard lock(mutex_);
  const auto record = records_.extract(call);
  return {.duration = now - (record ? record.mapped().started.value_or(now) : now),
          .was_last = records_.empty()};
}

Inbox::State Inbox::StateOf(ObjectId call) {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(call);
  if (found == records_.end()) return State::kFinished;
  return found->second.cancelled ? State::kCancelled : State::kRunning;
}

void Inbox::GiveBack(Occasion occasion, Errands& errands) {
  const auto may_go = [occasion](const Incoming& incoming) {
    const internal::ToProcess::Assignment& assignment = *incoming.assignment;
    return !assignment.has_actor() ||
           (occasion == Occasion::kRecall && assignment.has_replica() &&
            ObjectId::Of(incoming.call.id()) != ObjectId::Of(assignment.actor()));
  };
  internal::FromProcess message;
  const std::lock_guard lock(mutex_);
  for (Incoming* next = Front(); next && may_go(*next); next = Front()) {
    records_.erase(ObjectId::Of(next->call.id()));
    *message.mutable_give_back()->add_ids() = next->call.id();
    PopFront();
  }
  if (message.has_give_back()) connection_.TellLater(std::move(message), errands);
}

void Inbox::SetInterrupt(std::function<void(ObjectId)> interrupt) {
  decltype(interrupt_) other;
  if (interrupt) other = std::make_shared<std::function<void(ObjectId)>>(std::move(interrupt));
  const std::lock_guard lock(mutex_);
  interrupt_.swap(other);
}

void Inbox::OnCalls(internal::ToProcess& message, Errands& errands) {
  const std::lock_guard lock(mutex_);
  if (message.has_assignment()) {
    assignment_ =
        std::make_shared<internal::ToProcess::Assignment>(std::move(*message.mutable_assignment()));
  }
  for (internal::Call& call : *message.mutable_calls()) {
    records_[ObjectId::Of(call.id())] = {.position = front_position_ + waiting_.size()};
    Incoming& incoming = waiting_.emplace_back(std::in_place).value();
    incoming.call.Swap(&call);
    incoming.assignment = assignment_;
    if (idle_.empty()) continue;
    idle_.front()->Wake(errands);
    idle_.pop_front();
  }
  if (listener_) listener_();
}

void Inbox::OnCancel(const internal::Cancel& cancel, Errands& errands) {
  const ObjectId call = ObjectId::Of(cancel.object());
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(call);
  if (found == records_.end()) return;
  if (found->second.started) {
    if (cancel.only_if_waiting()) return;
    found->second.cancelled = true;
    if (interrupt_) errands.Add([interrupt = interrupt_, call] { (*interrupt)(call); });
    return;
  }
  waiting_[found->second.position - front_position_].reset();
  records_.erase(found);

  internal::FromProcess message;
  call.WriteTo(message.mutable_finish()->mutable_call());
  *message.mutable_finish()->add_results() =
      FailedValue(internal::Failure::CANCELLED, "the call was cancelled before it started");
  connection_.TellLater(std::move(message), errands);
}

void Inbox::Stop(Errands& errands) {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  for (Waiter* waiter : idle_) waiter->Wake(errands);
  idle_.clear();
  if (listener_) listener_();
}

}  // namespace covey::client
