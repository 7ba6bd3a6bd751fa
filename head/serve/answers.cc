#include "head/serve/answers.h"

#include <absl/algorithm/container.h>

namespace covey::head {
namespace {

using internal::AnswerRecord;

std::string AnswerKey(ObjectId id) { return "answer " + id.Hex(); }

}  // namespace

bool Answers::AnyWaits() const {
  return absl::c_any_of(answers_, [](const auto& entry) {
    return entry.second.record.awaits() != AnswerRecord::NOTHING;
  });
}

void Answers::Add(ObjectId id, Awaits awaits, const std::string& application) {
  AnswerRecord record;
  id.WriteTo(record.mutable_id());
  record.set_awaits(awaits);
  record.set_application(application);
  Restore(std::move(record));
  Store(answers_.at(id));
}

void Answers::Restore(AnswerRecord record) {
  const ObjectId id = ObjectId::Of(record.id());
  context_.objects().Adopt(id);
  if (record.awaits() == AnswerRecord::NOTHING) context_.objects().Make(id, record.value());
  answers_[id] = {std::move(record)};
}

void Answers::Pass(Awaits awaits, const std::string& application) {
  for (auto& [id, answer] : answers_) {
    if (answer.record.awaits() != awaits || answer.record.application() != application) continue;
    answer.record.set_awaits(AnswerRecord::WORKERS);
    Store(answer);
  }
}

void Answers::Fail(Awaits awaits, const std::string& application, const std::string& message) {
  for (auto& [id, answer] : answers_) {
    if (answer.record.awaits() != awaits || answer.record.application() != application) continue;
    *answer.record.mutable_value() = FailedValue(internal::Failure::DEPLOY_FAILED, message);
    answer.record.set_awaits(AnswerRecord::WORKERS);
    Store(answer);
  }
}

void Answers::Advance() {
  if (context_.recovering()) return;
  std::vector<ObjectId> made;
  for (auto& [id, answer] : answers_) {
    if (answer.record.awaits() != AnswerRecord::WORKERS) continue;
    if (answer.mark == 0) answer.mark = gateway_.Mark();
    if (!gateway_.IsPast(answer.mark)) continue;
    answer.record.set_awaits(AnswerRecord::NOTHING);
    context_.objects().Make(id, answer.record.value());
    Store(answer);
    context_.Sync();
    made.push_back(id);
  }
  for (const ObjectId id : made) {
    if (!context_.objects().IsHeld(id)) OnUnheld(id);
  }
}

void Answers::OnUnheld(ObjectId id) {
  const auto found = answers_.find(id);
  if (found == answers_.end() || found->second.record.awaits() != AnswerRecord::NOTHING) return;
  answers_.erase(found);
  context_.objects().Disown(id);
  context_.Erase(AnswerKey(id));
}

void Answers::Store(const Answer& answer) {
  internal::ServingRecord row;
  *row.mutable_answer() = answer.record;
  context_.Store(AnswerKey(ObjectId::Of(answer.record.id())), row);
}

}  // namespace covey::head
