#include "tests/unit/schedule/sweep.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "common/report.h"
#include "common/value.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

using OrderKind = TrialScheduler::Order::Kind;

double RateOf(const v1::Trial& trial) { return trial.parameters().values(0).value().real(); }

}  // namespace

Sweep::Sweep(Script script) : script_(std::move(script)) {
  auto experiment = Proto<v1::Experiment>(absl::StrCat(script_.experiment, R"pb(
    command { shell: "train {rate}" }
    parameters {
      name: "rate"
      range { min: 0 max: 1000 }
    })pb"));
  if (!experiment.has_objective()) experiment.mutable_objective()->set_minimize("loss");
  experiment_ = Completed(experiment);
  scheduler_ = MakeTrialScheduler(experiment_, *this);
}

Sweep& Sweep::Run() {
  for (FillSlots(); !running_.empty() || MoreMayCome() ||
                    std::ranges::any_of(trials_, [&](const auto& t) { return Find(t.first); });
       FillSlots()) {
    if (running_.empty()) {
      const size_t before = orders_.size();
      scheduler_->OnIdle();
      Commit();
      if (orders_.size() == before) Crash("trials are left paused");
      continue;
    }
    std::ranges::rotate(running_, running_.begin() + 1);
    Step(trials_[running_.back()]);
    if (steps_made_ > 1'000'000) Crash("the sweep makes no progress");
  }
  return *this;
}

Sweep& Sweep::RetryFailed() {
  for (auto& [id, trial] : trials_) {
    if (trial.state() != v1::Trial::FAILED) continue;
    Move(trial, v1::Trial::PENDING);
    scheduler_->OnAdded(trial);
    Commit();
  }
  return Run();
}

std::vector<int64_t> Sweep::LastSteps() const {
  std::vector<int64_t> steps;
  steps.reserve(trials_.size());
  for (const auto& [id, trial] : trials_) steps.push_back(trial.step());
  return steps;
}

std::vector<TrialScheduler::Order> Sweep::Orders(OrderKind kind) const {
  std::vector<TrialScheduler::Order> orders = orders_;
  std::erase_if(orders, [&](const TrialScheduler::Order& order) { return order.kind != kind; });
  return orders;
}

const v1::Trial* Sweep::Find(int64_t id) const {
  const v1::Trial& found = trial(id);
  return found.state() <= v1::Trial::PAUSED ? &found : nullptr;
}

bool Sweep::CanAdd() const {
  return MoreMayCome() && (!script_.searcher_waits_after_each || trials_.empty() ||
                           Find(trials_.rbegin()->first) == nullptr);
}

void Sweep::FillSlots() {
  while (running_.size() < script_.slots && OthersWait()) {
    if (!CanAdd()) {
      v1::Trial& trial = trials_[pending_.front()];
      trial.set_step(trial.checkpoint().step());
      weights_[trial.id()] = FindMetric(trial.checkpoint(), "weight").value_or(0);
      Move(trial, v1::Trial::RUNNING);
      continue;
    }
    const auto id = static_cast<int64_t>(trials_.size() + 1);
    v1::Trial& trial = trials_[id];
    trial.set_id(id);
    v1::Assignment& rate = *trial.mutable_parameters()->add_values();
    rate.set_name("rate");
    rate.mutable_value()->set_real(static_cast<double>(id));
    weights_[id] = 0;
    Move(trial, v1::Trial::RUNNING);
    scheduler_->OnAdded(trial);
    Commit();
  }
}

void Sweep::Step(v1::Trial& trial) {
  const int64_t id = trial.id();
  const int64_t step = trial.step() + 1;
  if (step > script_.steps || script_.crashes.erase({id, step}) > 0) {
    Move(trial, step > script_.steps ? v1::Trial::SUCCEEDED : v1::Trial::FAILED);
    Commit();
    return;
  }
  ++steps_made_;
  trial.set_step(step);
  const double weight = weights_[id] += RateOf(trial);
  const std::optional<TrialScheduler::Check> check = scheduler_->NextCheck(trial);
  const bool waits = check && static_cast<double>(step) >= check->time;
  if (waits) trace_.push_back(absl::StrCat(id, " checks at ", step, " ", check->wants_checkpoint));
  if (script_.saves_every > 0 && step % script_.saves_every == 0) {
    trial.clear_checkpoint();
    trial.mutable_checkpoint()->set_step(step);
    v1::Metric& saved = *trial.mutable_checkpoint()->add_metrics();
    saved.set_name("weight");
    saved.set_value(weight);
  }
  const size_t before = orders_.size();
  scheduler_->OnReport(trial, static_cast<double>(step), script_.loss(id, step, weight));
  Commit();
  EXPECT_TRUE(waits || orders_.size() == before) << "trial " << id << " did not wait at " << step;
}

void Sweep::Apply(const TrialScheduler::Order& order) {
  orders_.push_back(order);
  trace_.push_back(absl::StrCat(order.trial, " gets ", static_cast<int>(order.kind), " ",
                                order.reason, PointJson(order.parameters)));
  ASSERT_NE(Find(order.trial), nullptr) << trace_.back();
  v1::Trial& trial = trials_[order.trial];
  if (!order.reason.empty()) trial.set_reason(order.reason);
  switch (order.kind) {
    case OrderKind::kComplete:
      return Move(trial, v1::Trial::SUCCEEDED);
    case OrderKind::kStop:
      return Move(trial, v1::Trial::STOPPED);
    case OrderKind::kPause:
      return Move(trial, v1::Trial::PAUSED);
    case OrderKind::kResume:
      EXPECT_EQ(trial.state(), v1::Trial::PAUSED);
      break;
    case OrderKind::kYield:
      break;
    case OrderKind::kClone:
      ASSERT_NE(Find(order.donor), nullptr);
      ASSERT_TRUE(trials_[order.donor].has_checkpoint());
      *trial.mutable_checkpoint() = trials_[order.donor].checkpoint();
      *trial.mutable_parameters() = order.parameters;
      break;
  }
  Move(trial, v1::Trial::PENDING);
}

void Sweep::Move(v1::Trial& trial, v1::Trial::State state) {
  std::erase(running_, trial.id());
  std::erase(pending_, trial.id());
  trial.set_state(state);
  if (state == v1::Trial::RUNNING) running_.push_back(trial.id());
  if (state == v1::Trial::PENDING) pending_.push_back(trial.id());
  if (Find(trial.id()) == nullptr) just_finished_.push_back(trial.id());
}

void Sweep::Commit() {
  while (true) {
    for (const int64_t id : scheduler_->TakeChanged()) {
      EXPECT_NE(Find(id), nullptr) << "the note of a finished trial has changed";
      notes_[id] = scheduler_->Note(id);
      EXPECT_LE(notes_[id].size(), 2048);
    }
    for (const TrialScheduler::Order& order : scheduler_->TakeOrders()) Apply(order);
    if (just_finished_.empty()) break;
    const int64_t id = just_finished_.front();
    just_finished_.pop_front();
    scheduler_->OnFinished(trials_[id]);
    notes_[id] = scheduler_->Note(id);
  }
  if (!script_.forgets) return;
  scheduler_ = MakeTrialScheduler(experiment_, *this);
  for (const auto& [id, trial] : trials_) scheduler_->Restore(trial, notes_[id]);
}

}  // namespace covey::head
