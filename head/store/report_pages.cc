#include "head/store/report_pages.h"

#include <unistd.h>

#include <limits>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/text.h"
#include "common/value.h"
#include "head/store/experiment_folder.h"
#include "head/store/journal.h"
#include "head/tune/folder_layout.h"

namespace covey::head {
namespace {

// Where a listing stands. Reports from before the folder had a journal come first, from the table
// `reports`.
struct ReportCursor {
  // The last line that was read from that table, and its step.
  int64_t attempt = 0;
  int64_t line = 0;
  int64_t step = 0;

  // The first line that the journal has.
  int64_t journal_attempt = std::numeric_limits<int64_t>::max();
  int64_t journal_line = 0;

  // The last entry that was read, and then the last of each page to come. A chain can only be
  // walked backwards, so these are found in one walk at the start.
  std::vector<int64_t> bounds = {0};

  std::string Encode() const {
    return absl::StrCat(absl::StrJoin({attempt, line, step, journal_attempt, journal_line}, " "),
                        " ", absl::StrJoin(bounds, " "));
  }
};

absl::Status ForeignCursor() {
  return absl::InvalidArgumentError("the cursor is not from a listing of this trial's reports");
}

absl::StatusOr<ReportCursor> DecodeCursor(absl::string_view text) {
  std::vector<int64_t> numbers;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (!absl::SimpleAtoi(word, &numbers.emplace_back()) || numbers.back() < 0) {
      return ForeignCursor();
    }
  }
  if (numbers.size() < 6) return ForeignCursor();
  return ReportCursor{numbers[0], numbers[1], numbers[2],
                      numbers[3], numbers[4], {numbers.begin() + 5, numbers.end()}};
}

absl::StatusOr<ReportCursor> PlanPages(Database& database, int64_t trial) {
  ReportCursor cursor;
  if (!HasJournal(database)) return cursor;
  COVEY_ASSIGN_OR_RETURN(const int64_t last, LastEntry(database, trial));
  COVEY_ASSIGN_OR_RETURN(const std::vector<ChainLink> chain, ReadChain(database, 0, last));
  if (chain.empty()) return cursor;
  JournalEntry entry;
  COVEY_RETURN_IF_ERROR(ReadEntry(database, chain.front().id, entry));
  cursor.journal_attempt = entry.attempt();
  cursor.journal_line = static_cast<int64_t>(entry.first_line());

  size_t bytes = chain.front().bytes;
  for (size_t i = 1; i < chain.size(); ++i) {
    if (bytes + chain[i].bytes > kPageBytes) {
      COVEY_RETURN_IF_ERROR(ReadEntry(database, chain[i].id, entry));
      // A checkpoint stays on the page of the report that it belongs to.
      if (entry.reports().empty() || !entry.reports(0).only_checkpoint()) {
        cursor.bounds.push_back(chain[i - 1].id);
        bytes = 0;
      }
    }
    bytes += chain[i].bytes;
  }
  cursor.bounds.push_back(last);
  return cursor;
}

// Format 1 kept no steps, so they are counted as a worker counts them.
absl::Status CountSteps(Database& database, const fs::path& folder, ReportCursor& cursor,
                        v1::ListReportsResponse& page) {
  COVEY_ASSIGN_OR_RETURN(const internal::ExperimentRecord record, ReadRecord(database, folder));
  const std::string& objective = ObjectiveMetric(record.experiment().objective());
  for (v1::Report& report : *page.mutable_reports()) {
    if (std::exchange(cursor.attempt, report.attempt()) != report.attempt()) cursor.step = 0;
    if (objective.empty() || std::ranges::count(report.metrics(), objective, &v1::Metric::name)) {
      ++cursor.step;
    }
    report.set_step(cursor.step);
    report.set_number(cursor.step);
  }
  return absl::OkStatus();
}

// Fills an empty page with reports that the journal lacks, if any are left.
absl::Status ReadOldReports(Database& database, const fs::path& folder, int64_t trial,
                            ReportCursor& cursor, v1::ListReportsResponse& page) {
  constexpr size_t kBytesBesideName = 32;
  size_t bytes = 0;
  std::pair at(cursor.attempt, cursor.line);
  const auto add = [&](const Row& row) {
    if (const std::pair place(row.Int(0), row.Int(1)); place != at || bytes == 0) {
      if (bytes > kPageBytes) return Database::Enough();
      at = place;
      page.add_reports()->set_attempt(static_cast<int32_t>(at.first));
    }
    v1::Metric& metric = *page.mutable_reports()->rbegin()->add_metrics();
    metric.set_name(ToUtf8(row.Bytes(2)));
    metric.set_value(row.Real(3));
    bytes += metric.name().size() + kBytesBesideName;
    return absl::OkStatus();
  };
  COVEY_RETURN_IF_ERROR(database.Query(
      "SELECT attempt, step, name, value FROM reports WHERE trial = ? AND (attempt, step) >= (?, ? "
      "+ 1) "
      "AND (attempt, step) < (?, ?) ORDER BY attempt, step",
      {trial, at.first, at.second, cursor.journal_attempt, cursor.journal_line}, add));
  cursor.line = at.second;
  return bytes == 0 ? absl::OkStatus() : CountSteps(database, folder, cursor, page);
}

absl::Status ReadJournalReports(Database& database, int64_t trial, ReportCursor& cursor,
                                v1::ListReportsResponse& page) {
  if (cursor.bounds.size() < 2) return absl::OkStatus();
  if (!HasJournal(database)) return ForeignCursor();
  COVEY_ASSIGN_OR_RETURN(const std::vector<ChainLink> chain,
                         ReadChain(database, cursor.bounds[0], cursor.bounds[1]));
  cursor.bounds.erase(cursor.bounds.begin());
  JournalEntry entry;
  for (const ChainLink& link : chain) {
    COVEY_RETURN_IF_ERROR(ReadEntry(database, link.id, entry));
    if (entry.trial() != trial) return ForeignCursor();
    for (v1::Report& report : *entry.mutable_reports()) {
      if (!report.only_checkpoint()) {
        page.add_reports()->Swap(&report);
      } else if (!page.reports().empty() && !report.checkpoint().empty()) {
        page.mutable_reports()->rbegin()->set_checkpoint(report.checkpoint());
      }
    }
  }
  return absl::OkStatus();
}

void Present(const fs::path& folder, v1::Report& report) {
  report.clear_upload();
  report.clear_waits();
  if (report.checkpoint().empty()) return;
  if (access((folder / report.checkpoint()).c_str(), F_OK) != 0) report.clear_checkpoint();
  Locate(folder, report);
}

}  // namespace

absl::StatusOr<v1::ListReportsResponse> ReadReportPage(Database& database, const fs::path& folder,
                                                       const v1::ListReportsRequest& request) {
  v1::ListReportsResponse page;
  const auto read = [&]() -> absl::Status {
    const int64_t trial = request.trial();
    COVEY_ASSIGN_OR_RETURN(ReportCursor cursor, request.cursor().empty()
                                                    ? PlanPages(database, trial)
                                                    : DecodeCursor(request.cursor()));
    COVEY_RETURN_IF_ERROR(ReadOldReports(database, folder, trial, cursor, page));
    const bool old = !page.reports().empty();
    if (!old) COVEY_RETURN_IF_ERROR(ReadJournalReports(database, trial, cursor, page));
    if (old || cursor.bounds.size() > 1) page.set_cursor(cursor.Encode());
    return absl::OkStatus();
  };
  COVEY_RETURN_IF_ERROR(database.Transaction(read));
  for (v1::Report& report : *page.mutable_reports()) Present(folder, report);
  return page;
}

}  // namespace covey::head
