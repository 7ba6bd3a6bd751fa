#include "head/store/experiment_reader.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "head/store/journal.h"
#include "head/store/report_pages.h"
#include "head/tune/folder_layout.h"

namespace covey::head {
namespace {

void AddEventsOf(JournalEntry& entry, const std::string& folder, v1::FollowResponse& response) {
  const auto add = [&]() -> v1::Event& {
    v1::Event& event = *response.add_events();
    event.set_trial(entry.trial());
    return event;
  };
  for (v1::Report& report : *entry.mutable_reports()) {
    if (report.only_checkpoint() && !report.waits()) continue;
    report.clear_upload();
    Locate(folder, report);
    add().mutable_report()->Swap(&report);
  }
  if (!entry.has_changed()) return;
  Locate(folder, *entry.mutable_changed());
  add().mutable_changed()->Swap(entry.mutable_changed());
}

}  // namespace

absl::StatusOr<ExperimentReader> ExperimentReader::Open(const fs::path& folder) {
  std::string warning;
  if (!IsLocked(folder / kLockName)) {
    COVEY_ASSIGN_OR_RETURN(warning, InspectExperiment(folder));
  }
  COVEY_ASSIGN_OR_RETURN(Database database, OpenExperiment(folder, Database::Mode::kRead));
  return ExperimentReader(folder, std::move(database), std::move(warning));
}

absl::StatusOr<internal::ExperimentRecord> ExperimentReader::Record() {
  return ReadRecord(database_, folder_);
}

absl::StatusOr<v1::ExperimentStatus> ExperimentReader::Status() {
  COVEY_ASSIGN_OR_RETURN(v1::ExperimentStatus status, StoredStatus());
  if (!warning_.empty()) status.set_notice(ToUtf8(warning_ + "; `covey resume` makes up for them"));
  return status;
}

absl::StatusOr<v1::ExperimentStatus> ExperimentReader::StoredStatus() {
  // Asked first: a head stores the end before it lets go of the lock.
  const bool running = IsRunning();
  COVEY_ASSIGN_OR_RETURN(v1::ExperimentStatus status, ReadFinalStatus(database_));
  if (HasEnded(status.state())) return status;

  if (!running) COVEY_RETURN_IF_ERROR(CheckNoneMissing(database_));
  COVEY_ASSIGN_OR_RETURN(ExperimentState state,
                         ReadState(database_, folder_, ExperimentState::Purpose::kToDescribe));
  // Its head is still writing its files.
  if (running && HasEnded(state.progress.state())) {
    state.progress.set_state(v1::ExperimentStatus::STOPPING);
  }
  if (running || HasEnded(state.progress.state())) return state.Describe();
  const bool standing = state.progress.on_standing_head();
  state.Reopen();
  status = state.Describe();
  status.set_state(v1::ExperimentStatus::STOPPED);
  status.set_head_is_down(standing);
  status.set_state_reason(standing ? "its head is down. Its trials may still be running, and it "
                                     "goes on when `covey head` is started again"
                                   : "its head ended before it did");
  return status;
}

absl::StatusOr<std::vector<v1::Trial>> ExperimentReader::Trials(int64_t first, int64_t most) {
  std::vector<v1::Trial> trials;
  size_t bytes = 0;
  const auto add = [&](internal::TrialRecord& record, absl::string_view /*stored*/) {
    bytes += trials.emplace_back(std::move(*record.mutable_trial())).ByteSizeLong();
    return bytes < kPageBytes;
  };
  COVEY_RETURN_IF_ERROR(VisitTrials(first, most, add));
  return trials;
}

absl::Status ExperimentReader::VisitTrials(int64_t first, int64_t most, Visitor visit) {
  const bool running = IsRunning();
  // Once for each listing of all.
  if (!running && first <= 1 && most > 1) COVEY_RETURN_IF_ERROR(CheckNoneMissing(database_));
  return Visit(first, most, running, visit);
}

absl::Status ExperimentReader::VisitTrials(absl::Span<const int64_t> ids, Visitor visit) {
  const bool running = IsRunning();
  bool goes_on = true;
  const auto note = [&](internal::TrialRecord& record, absl::string_view stored) {
    return goes_on = visit(record, stored);
  };
  return database_.Transaction([&] {
    for (size_t i = 0; goes_on && i < ids.size(); ++i) {
      COVEY_RETURN_IF_ERROR(Visit(ids[i], 1, running, note));
    }
    return absl::OkStatus();
  });
}

absl::Status ExperimentReader::Visit(int64_t first, int64_t most, bool running, Visitor visit) {
  internal::TrialRecord record;
  int64_t id = std::max<int64_t>(first, 1);
  const auto read = [&](const Row& row) {
    COVEY_RETURN_IF_ERROR(ParseTrial(database_, row, id++, record));
    v1::Trial& trial = *record.mutable_trial();
    if (!running && trial.state() == v1::Trial::RUNNING) MakePending(trial);
    Locate(folder_, trial);
    return visit(record, row.Bytes(0)) ? absl::OkStatus() : Database::Enough();
  };
  return database_.Query("SELECT record FROM trials WHERE id >= ? ORDER BY id LIMIT ?",
                         {first, most}, read);
}

absl::StatusOr<int64_t> ExperimentReader::CountTrials() {
  return database_.Number("SELECT max(id) FROM trials");
}

absl::StatusOr<v1::ListReportsResponse> ExperimentReader::Reports(
    const v1::ListReportsRequest& request) {
  COVEY_ASSIGN_OR_RETURN(const int64_t found,
                         database_.Number("SELECT 1 FROM trials WHERE id = ?", {request.trial()}));
  if (found == 0) {
    return absl::NotFoundError(absl::StrCat(request.name(), " has no trial ", request.trial()));
  }
  return ReadReportPage(database_, folder_, request);
}

absl::StatusOr<int64_t> ExperimentReader::Present() {
  return HasJournal(database_) ? JournalEnd(database_) : 0;
}

absl::Status ExperimentReader::AddEvents(int64_t end, v1::FollowResponse& response) {
  return database_.Transaction([&] {
    JournalEntry entry;
    for (size_t bytes = 0; bytes < kPageBytes && response.cursor() < end;) {
      response.set_cursor(response.cursor() + 1);
      COVEY_RETURN_IF_ERROR(ReadEntry(database_, response.cursor(), entry));
      bytes += entry.ByteSizeLong();
      AddEventsOf(entry, folder_, response);
    }
    return absl::OkStatus();
  });
}

bool ExperimentReader::IsRunning() const { return IsLocked(folder_ / kLockName); }

}  // namespace covey::head
