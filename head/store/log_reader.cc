#include "head/store/log_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include "head/tune/folder_layout.h"

namespace covey::head {
namespace {

constexpr size_t kChunkBytes = 1 << 20;
constexpr size_t kMostChunks = 1000;

}  // namespace

absl::StatusOr<std::vector<v1::LogChunk>> LogReader::Read() {
  if (std::exchange(caught_up_, false)) COVEY_RETURN_IF_ERROR(Revisit());
  std::vector<v1::LogChunk> chunks;
  for (size_t bytes = 0; bytes < kChunkBytes && chunks.size() < kMostChunks;) {
    if (queue_.empty()) COVEY_RETURN_IF_ERROR(QueueNewTrials());
    if (queue_.empty()) break;
    Cursor& cursor = queue_.front();
    COVEY_ASSIGN_OR_RETURN(std::string data, ReadAt(cursor));
    const size_t size = data.size();
    if (size > 0) {
      v1::LogChunk& chunk = chunks.emplace_back();
      chunk.set_trial(cursor.trial);
      chunk.set_attempt(cursor.attempt);
      chunk.set_data(std::move(data));
    }
    cursor.offset += size;
    bytes += size;
    if (size == kChunkBytes) continue;
    if (cursor.attempt < cursor.attempts) {
      ++cursor.attempt;
      cursor.offset = 0;
      continue;
    }
    if (!cursor.finished) unfinished_.push_back(cursor);
    queue_.pop_front();
  }
  caught_up_ = chunks.empty();
  return chunks;
}

absl::Status LogReader::Revisit() {
  for (Cursor& cursor : std::exchange(unfinished_, {})) {
    COVEY_ASSIGN_OR_RETURN(const std::vector<v1::Trial> trials,
                           experiment_.Trials(cursor.trial, 1));
    if (trials.empty()) continue;
    cursor.attempts = trials.front().attempts();
    cursor.finished = IsFinished(trials.front());
    queue_.push_back(cursor);
  }
  return absl::OkStatus();
}

absl::Status LogReader::QueueNewTrials() {
  if (only_trial_ && next_trial_ > 1) return absl::OkStatus();
  COVEY_ASSIGN_OR_RETURN(
      const std::vector<v1::Trial> trials,
      experiment_.Trials(only_trial_.value_or(next_trial_), only_trial_ ? 1 : kMostChunks));
  for (const v1::Trial& trial : trials) {
    queue_.push_back(
        {.trial = trial.id(), .attempts = trial.attempts(), .finished = IsFinished(trial)});
    next_trial_ = trial.id() + 1;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LogReader::ReadAt(const Cursor& cursor) const {
  const absl::StatusOr<Fd> file =
      OpenFile(experiment_.folder() / LogPath(cursor.trial, cursor.attempt), O_RDONLY);
  if (absl::IsNotFound(file.status())) return "";  // It has printed nothing.
  COVEY_RETURN_IF_ERROR(file.status());
  lseek(file->get(), cursor.offset, SEEK_SET);
  return ReadUpTo(file->get(), kChunkBytes);
}

}  // namespace covey::head
