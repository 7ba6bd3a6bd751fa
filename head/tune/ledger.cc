#include "head/tune/ledger.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace covey::head {

std::string TrialKey(const v1::Function& function, int64_t id) {
  return absl::StrFormat("%s_%05d", function.key_prefix(), id - 1);
}

Ledger::Ledger(ExperimentState& state) : state_(state) {
  for (const auto& [id, record] : state_.unfinished) changed_.insert(id);
  write_.Swap(&state_.litter);
}

const Ledger::Record* Ledger::Find(int64_t id) const {
  const auto found = state_.unfinished.find(id);
  return found == state_.unfinished.end() ? nullptr : &found->second;
}

Ledger::Record& Ledger::Change(int64_t id) {
  changed_.insert(id);
  return state_.unfinished.at(id);
}

Ledger::Record& Ledger::Add() {
  const int64_t id = ++state_.last_trial;
  v1::Trial& trial = *state_.unfinished[id].mutable_trial();
  trial.set_id(id);
  trial.set_state(v1::Trial::PENDING);
  if (state_.spec().has_function()) {
    const v1::Function& function = state_.spec().function();
    trial.set_key(TrialKey(function, id));
    trial.set_name(absl::StrCat(function.name(), "_", trial.key()));
    trial.set_folder(trial.name());
  }
  return Change(id);
}

void Ledger::Announce(const Record& record) {
  if (!state_.spec().client().listens()) return;
  internal::ExperimentWrite::Entry& entry = *write_.add_journal();
  entry.set_trial(record.trial().id());
  entry.set_attempt(record.trial().attempts());
  *entry.mutable_changed() = record.trial();
}

void Ledger::Retire(Record& record, absl::FunctionRef<void(const Record&)> last_look) {
  const int64_t id = record.trial().id();
  record.set_finish_order(++state_.last_finish_order);
  state_.tally.Add(record);
  Announce(record);
  last_look(record);
  *write_.add_trials() = std::move(record);
  state_.unfinished.erase(id);
  changed_.erase(id);
}

void Ledger::TakeWrites(const std::string& folder, internal::StoreBatch& batch) {
  if (!progress_changed_ && changed_.empty() && write_.trials().empty()) return;
  write_.set_folder(folder);
  for (const int64_t id : std::exchange(changed_, {})) {
    *write_.add_trials() = state_.unfinished.at(id);
  }
  if (std::exchange(state_.record_changed, false)) *write_.mutable_record() = state_.record;
  if (std::exchange(progress_changed_, false)) *write_.mutable_progress() = state_.progress;
  if (HasEnded(state_.progress.state())) *write_.mutable_final_status() = state_.Describe();
  batch.add_experiments()->Swap(&write_);
}

}  // namespace covey::head
