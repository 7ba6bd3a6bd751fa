#include "head/web/exports.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

#include "common/check.h"
#include "common/rpc/certificates.h"
#include "common/sheet/csv_sheet.h"
#include "common/text.h"
#include "common/view/phrases.h"
#include "head/tune/objectives.h"
#include "head/tune/tally.h"
#include "head/web/curves.h"
#include "head/web/files.h"
#include "head/web/json.h"
#include "head/web/log_pieces.h"
#include "head/web/trial_feed.h"

namespace covey::head {
namespace {

// Beside its table, a report stays small enough to mail.
constexpr size_t kMostDetailedTrials = 1000;
constexpr size_t kCurveBudgetBytes = 6 << 20;
constexpr size_t kLogBudgetBytes = 4 << 20;
constexpr int64_t kReportedLogBytes = 8 << 10;

absl::Status ForEveryTrial(ExperimentReader& reader,
                           absl::FunctionRef<void(const internal::TrialRecord&)> use) {
  return reader.VisitTrials(1, std::numeric_limits<int64_t>::max(),
                            [&](internal::TrialRecord& record, absl::string_view /*stored*/) {
                              use(record);
                              return true;
                            });
}

// The best trials with a failed one after every third, and then all others.
absl::StatusOr<std::vector<int64_t>> ByInterest(ExperimentReader& reader,
                                                const v1::ExperimentStatus& status) {
  std::vector<std::pair<double, int64_t>> by_loss;
  std::vector<int64_t> failed;
  COVEY_RETURN_IF_ERROR(ForEveryTrial(reader, [&](const internal::TrialRecord& record) {
    const v1::Trial& trial = record.trial();
    if (trial.state() == v1::Trial::FAILED) return failed.push_back(trial.id());
    const double loss = IsRanked(record) ? LossesOf({status.objective()}, trial).front() : NAN;
    by_loss.emplace_back(std::isnan(loss) ? INFINITY : loss, trial.id());
  }));
  std::ranges::sort(by_loss);
  std::vector<int64_t> ids;
  auto next_failed = failed.begin();
  for (const auto& [loss, id] : by_loss) {
    while (next_failed != failed.end() && (ids.size() % 4 == 3 || loss == INFINITY)) {
      ids.push_back(*next_failed++);
    }
    ids.push_back(id);
  }
  ids.insert(ids.end(), next_failed, failed.end());
  return ids;
}

// The elements of a JSON array, for as many trials as fit.
class Rationed {
 public:
  explicit Rationed(size_t budget) : budget_(budget) {}

  bool HasRoom() const { return json_.size() < budget_; }

  void AddTrial(const std::vector<std::string>& elements) {
    for (const std::string& element : elements) {
      absl::StrAppend(&json_, json_.empty() ? "" : ",", element);
    }
    ++trials_;
  }

  void NoteIfShort(absl::string_view what, size_t total, std::vector<std::string>& notes) const {
    if (trials_ == total) return;
    notes.push_back(JsonQuote(absl::StrCat("This report has the ", what, " of ", trials_, " of ",
                                           total, " trials: the best and the failed first.")));
  }

  const std::string& json() const { return json_; }

 private:
  size_t budget_;
  size_t trials_ = 0;
  std::string json_;
};

// The members "curves", "trials" and "leftOut".
absl::StatusOr<std::string> DetailedTrials(ExperimentReader& reader,
                                           const v1::ExperimentStatus& status) {
  COVEY_ASSIGN_OR_RETURN(std::vector<int64_t> ids, ByInterest(reader, status));
  const size_t total = ids.size();
  ids.resize(std::min(total, kMostDetailedTrials));
  Rationed curves(kCurveBudgetBytes);
  const CurveRequest request = {.metrics = ObjectiveMetrics(status)};
  for (size_t i = 0; i < ids.size() && curves.HasRoom(); ++i) {
    std::vector<std::string> of_trial;
    COVEY_RETURN_IF_ERROR(AppendCurves(reader, ids[i], request, of_trial));
    curves.AddTrial(of_trial);
  }

  Rationed logs(kLogBudgetBytes);
  absl::StatusOr<std::string> log = "";
  COVEY_RETURN_IF_ERROR(
      reader.VisitTrials(ids, [&](internal::TrialRecord& record, absl::string_view /*stored*/) {
        log = LogPieceJson(reader.folder(), record.trial(), {.tail_bytes = kReportedLogBytes});
        if (!log.ok()) return false;
        logs.AddTrial({absl::StrCat(R"({"details":)", TrialDetailsJson(record.trial()),
                                    R"(,"log":)", *log, "}")});
        return logs.HasRoom();
      }));
  COVEY_RETURN_IF_ERROR(log.status());

  std::vector<std::string> left_out;
  curves.NoteIfShort("learning curves", total, left_out);
  logs.NoteIfShort("logs and errors", total, left_out);
  return absl::StrCat(R"("curves":[)", curves.json(), R"(],"trials":[)", logs.json(),
                      R"(],"leftOut":[)", absl::StrJoin(left_out, ","), "]");
}

absl::StatusOr<std::string> ReportJson(ExperimentReader& reader, const v1::GetResponse& details) {
  COVEY_ASSIGN_OR_RETURN(const std::string described, DetailsJson(details));
  std::string json =
      absl::StrCat(R"({"release":")" COVEY_VERSION R"(","written":)",
                   absl::ToUnixSeconds(absl::Now()), R"(,"details":)", described, R"(,"tables":[)");
  TrialFeed feed;
  for (TrialFeed::Page page = {.more = true}; page.more;) {
    COVEY_ASSIGN_OR_RETURN(page, feed.Read(reader, page.cursor));
    absl::StrAppend(&json, page.json, page.more ? "," : "],");
  }
  COVEY_ASSIGN_OR_RETURN(const std::string detailed, DetailedTrials(reader, details.status()));
  absl::StrAppend(&json, detailed, "}");
  return json;
}

// How a policy names an inline script or style sheet.
std::string PolicyHash(absl::string_view text) {
  return absl::StrCat("'sha256-", absl::Base64Escape(absl::HexStringToBytes(DigestOf(text))), "'");
}

}  // namespace

absl::StatusOr<std::string> ExportCsv(ExperimentReader& reader,
                                      const v1::ExperimentStatus& status) {
  CsvSheet sheet(status);
  COVEY_RETURN_IF_ERROR(ForEveryTrial(
      reader, [&](const internal::TrialRecord& record) { sheet.Add(Summary(record.trial())); }));
  std::string csv;
  sheet.Write([&](absl::string_view row) { absl::StrAppend(&csv, row); });
  return csv;
}

absl::StatusOr<std::string> ExportReport(ExperimentReader& reader, const v1::GetResponse& details) {
  COVEY_ASSIGN_OR_RETURN(std::string json, ReportJson(reader, details));
  // JSON has a "<" only within a string, and with none nothing of a user's can end the element.
  absl::StrReplaceAll({{"<", "\\u003c"}}, &json);
  const std::string style =
      absl::StrCat(R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; )",
                   "script-src ", PolicyHash(PageScript()), "; style-src ", PolicyHash(PageStyle()),
                   R"(; img-src data:; base-uri 'none'; form-action 'none'">)", "\n<style>",
                   PageStyle(), "</style>");
  const std::string scripts = absl::StrCat(R"(<script type="application/json" id="covey-report">)",
                                           json, "</script>\n<script>", PageScript(), "</script>");
  std::string html(PageHtml());
  const int replaced = absl::StrReplaceAll({{R"(<link rel="stylesheet" href="app.css">)", style},
                                            {R"(<script src="app.js"></script>)", scripts}},
                                           &html);
  COVEY_CHECK(replaced == 2);
  return html;
}

}  // namespace covey::head
