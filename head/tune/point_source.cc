#include "head/tune/point_source.h"

#include <algorithm>
#include <limits>

#include "head/tune/objectives.h"

namespace covey::head {

PointSource::PointSource(TuneContext& context, std::string folder, ExperimentState& state)
    : context_(context),
      folder_(std::move(folder)),
      state_(state),
      learns_(Learns(state.spec())),
      objectives_(ObjectivesOf(state.spec())),
      searcher_(MakeSearcher(state.spec())) {
  state.ForEachTrial([&](const internal::TrialRecord& record) {
    if (learns_) {
      news_.push_back(ObservationOf(record));
    } else if (record.trial().id() <= state.record.trials_of_earlier_spaces()) {
      searcher_->Observe(ObservationOf(record));
    }
  });
}

Observation PointSource::ObservationOf(const internal::TrialRecord& record) const {
  const v1::Trial& trial = record.trial();
  Observation observation = {.trial = trial.id(),
                             .point = trial.parameters(),
                             .note = record.search_note(),
                             .finished = record.finish_order() > 0,
                             .cut_short = trial.state() == v1::Trial::STOPPED,
                             .checkpoint = trial.checkpoint().checkpoint()};
  if (IsRanked(record)) {
    observation.losses = LossesOf(objectives_, trial);
  } else if (observation.finished) {
    observation.losses.assign(objectives_.size(), std::numeric_limits<double>::quiet_NaN());
  }
  return observation;
}

void PointSource::Observe(const internal::TrialRecord& record) {
  if (!learns_) return;
  news_.push_back(ObservationOf(record));
  if (!news_.back().finished) return;
  has_new_result_ = true;
  is_stale_ = next_.has_value();
  needs_a_result_ = false;
}

bool PointSource::ended() const {
  const v1::Experiment& spec = state_.spec();
  return state_.progress.exhausted() || (spec.has_trials() && state_.last_trial >= spec.trials());
}

void PointSource::End() {
  state_.progress.set_exhausted(true);
  next_.reset();
}

void PointSource::Want() {
  if (next_ || is_thinking() || needs_a_result_ || ended()) return;
  if (!learns_) return Accept(searcher_->Suggest(state_.search_position));
  has_new_result_ = false;
  ticket_ = ++context_.last_ticket;
  const auto news = std::make_shared<std::vector<Observation>>(std::exchange(news_, {}));
  context_.searches.push_back(
      {folder_, ticket_, [searcher = searcher_, news, position = state_.search_position] {
         for (Observation& observation : *news) searcher->Observe(std::move(observation));
         return searcher->Suggest(position);
       }});
}

void PointSource::OnSuggested(uint64_t ticket, Suggestion suggestion) {
  if (ticket != ticket_) return;
  ticket_ = 0;
  Accept(std::move(suggestion));
}

void PointSource::Accept(Suggestion suggestion) {
  if (ended()) return;
  if (suggestion.kind == Suggestion::Kind::kPoint) {
    // Even if a result came meanwhile: asking again for that could go on for ever.
    next_ = std::move(suggestion);
    is_stale_ = false;
  } else if (has_new_result_) {
    Want();
  } else if (suggestion.kind == Suggestion::Kind::kWait && !state_.unfinished.empty()) {
    needs_a_result_ = true;
  } else {
    End();
  }
}

Suggestion PointSource::Take() {
  Suggestion taken = std::exchange(next_, std::nullopt).value_or(Suggestion());
  state_.search_position = taken.position;
  return taken;
}

bool PointSource::DropIfStale() {
  if (!next_ || !is_stale_) return false;
  next_.reset();
  return true;
}

}  // namespace covey::head
