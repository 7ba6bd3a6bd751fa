#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

using Journal = Folder;

constexpr const char* kTwoTrials = "trials { trial { id: 1 } } trials { trial { id: 2 } }";

// Reports of y = `first`, and so on.
internal::ExperimentWrite Lines(int trial, int attempt, int first, int count) {
  internal::ExperimentWrite write;
  internal::ExperimentWrite::Entry& entry = *write.add_journal();
  entry.set_trial(trial);
  entry.set_attempt(attempt);
  entry.set_first_line(first);
  for (int line = first; line < first + count; ++line) {
    v1::Report& report = *entry.add_reports();
    report.set_attempt(attempt);
    report.set_step(line);
    report.set_date(1.8e9);
    v1::Metric& metric = *report.add_metrics();
    metric.set_name("y");
    metric.set_value(line);
  }
  return write;
}

// "ATTEMPT.STEP NAME=VALUE" for each.
std::vector<std::string> Told(const std::vector<v1::Report>& reports) {
  std::vector<std::string> told;
  for (const v1::Report& report : reports) {
    std::string& text = told.emplace_back(absl::StrCat(report.attempt(), ".", report.step()));
    for (const v1::Metric& metric : report.metrics()) {
      absl::StrAppend(&text, " ", metric.name(), "=", FormatNumber(metric.value()));
    }
  }
  return told;
}

std::string Select(const fs::path& folder, const char* sql) {
  std::string text;
  EXPECT_EQ(OpenExperiment(folder, Database::Mode::kRead)
                ->Query(sql, {},
                        [&](const Row& row) {
                          text = std::string(row.Bytes(0));
                          return absl::OkStatus();
                        }),
            absl::OkStatus());
  return text;
}

TEST_F(Journal, ListsOneTrialsReportsOverItsAttemptsAndHeads) {
  Apply(kTwoTrials);
  internal::ExperimentWrite write = Lines(1, 1, 1, 2);
  write.MergeFrom(Lines(2, 1, 1, 1));
  write.MergeFrom(Lines(1, 1, 3, 1));
  ASSERT_TRUE(writer_->Apply(write).ok());
  Apply(kTwoTrials);
  Reopen();
  ASSERT_TRUE(writer_->Apply(Lines(1, 2, 1, 1)).ok());

  EXPECT_THAT(Told(AllReports(scratch_.path(), 1)),
              ElementsAre("1.1 y=1", "1.2 y=2", "1.3 y=3", "2.1 y=1"));
  EXPECT_THAT(Told(AllReports(scratch_.path(), 2)), ElementsAre("1.1 y=1"));
  EXPECT_EQ(Select(scratch_.path(),
                   "SELECT group_concat(trial || attempt || step || name || value) FROM reports"),
            "111y1.0,112y2.0,113y3.0,121y1.0,211y1.0");
  EXPECT_TRUE(
      absl::IsNotFound(Reader().Reports(Proto<v1::ListReportsRequest>("trial: 3")).status()));
}

TEST_F(Journal, ManyReportsComeInPagesAndTakeLittleRoom) {
  Apply(kTwoTrials);
  for (int first = 1; first < 150'000; first += 5000) {
    ASSERT_TRUE(writer_->Apply(Lines(1, 1, first, 5000)).ok());
  }
  const std::vector<v1::Report> reports = AllReports(scratch_.path(), 1);
  ASSERT_EQ(reports.size(), 150'000);
  for (size_t i = 0; i < reports.size(); ++i) ASSERT_EQ(reports[i].metrics(0).value(), i + 1);
  EXPECT_LT(std::stoi(Select(scratch_.path(), "SELECT sum(length(entry)) FROM journal")),
            10 * reports.size());

  EXPECT_EQ(Select(scratch_.path(), "SELECT count(*) FROM reports WHERE step = value"), "150000");

  auto request = Proto<v1::ListReportsRequest>("trial: 1");
  request.set_cursor(Reader().Reports(request)->cursor());
  request.set_trial(2);
  EXPECT_TRUE(absl::IsInvalidArgument(Reader().Reports(request).status()));
  request.set_cursor("nonsense");
  EXPECT_TRUE(absl::IsInvalidArgument(Reader().Reports(request).status()));
}

TEST_F(Journal, ACheckpointJoinsTheReportBeforeItEvenAtTheEndOfAPage) {
  Apply(kTwoTrials);
  scratch_.Write("kept/weights", "w");
  Apply("journal { trial: 1 reports { step: 1 checkpoint: 'pruned' upload: 1 waits: true } }");
  internal::ExperimentWrite large = Lines(1, 1, 2, 1);
  large.mutable_journal(0)->mutable_reports(0)->set_details(std::string(kPageBytes, 'x'));
  ASSERT_TRUE(writer_->Apply(large).ok());
  Apply("journal { trial: 1 reports { only_checkpoint: true checkpoint: 'kept' upload: 2 } }");

  const std::vector<v1::Report> reports = AllReports(scratch_.path(), 1);
  ASSERT_EQ(reports.size(), 2);
  EXPECT_EQ(reports[0].ShortDebugString(), "step: 1");
  EXPECT_EQ(reports[1].checkpoint(), scratch_.path() / "kept");
}

TEST_F(Journal, EventsComeInTheOrderOfTheirCommitsFromAnyCursor) {
  Apply(kTwoTrials);
  Apply(R"(journal { trial: 2 changed { state: RUNNING folder: "two" } }
           journal { trial: 1 reports { step: 1 } reports { step: 2 waits: true upload: 1 } })");
  Apply("journal { trial: 2 reports { only_checkpoint: true } }");
  EXPECT_EQ(*Reader().Present(), 3);

  v1::FollowResponse all;
  ASSERT_TRUE(Reader().AddEvents(3, all).ok());
  ASSERT_EQ(all.events_size(), 3);
  EXPECT_EQ(all.events(0).changed().folder(), scratch_.path() / "two");
  EXPECT_EQ(all.events(2).ShortDebugString(), "trial: 1 report { step: 2 waits: true }");
  EXPECT_EQ(all.cursor(), 3);

  auto later = Proto<v1::FollowResponse>("cursor: 1");
  ASSERT_TRUE(Reader().AddEvents(2, later).ok());
  EXPECT_EQ(later.events_size(), 2);
  EXPECT_EQ(later.cursor(), 2);
}

TEST_F(Journal, ADamagedEntryIsAnError) {
  Apply(kTwoTrials);
  ASSERT_TRUE(writer_->Apply(Lines(1, 1, 1, 1000)).ok());
  ASSERT_TRUE(writer_->Apply(Lines(2, 1, 1, 1)).ok());
  Database database = *OpenExperiment(scratch_.path(), Database::Mode::kWrite);
  ASSERT_TRUE(database.Run("UPDATE journal SET entry = substr(entry, 1, 99) WHERE id = 1").ok());
  ASSERT_TRUE(database.Run("UPDATE journal SET previous = id WHERE id = 2").ok());
  for (const char* request : {"trial: 1", "trial: 2"}) {
    EXPECT_TRUE(
        absl::IsDataLoss(Reader().Reports(Proto<v1::ListReportsRequest>(request)).status()));
  }
}

// In the sample, trial 1 has reported y=1, and trial 3 was interrupted.
TEST(Format1, IsReadAsItIsAndGetsAJournalFromItsNextWriter) {
  const Scratch home;
  UnpackSample("format-1.tar.gz", home.path());
  const fs::path folder = home.path() / "experiments/sample/1";
  EXPECT_THAT(Told(AllReports(folder, 1)), ElementsAre("1.1 y=1"));
  EXPECT_EQ(*ExperimentReader::Open(folder)->Present(), 0);
  EXPECT_EQ(Select(folder, "PRAGMA user_version"), "1");

  ASSERT_TRUE(Database::Open(DatabasePath(folder), Database::Mode::kWrite, {""})
                  ->Run("INSERT INTO reports VALUES (3, 1, 1, 'loss', NULL), (3, 1, 2, 'loss', 5), "
                        "(3, 1, 2, 'y', 0.5)")
                  .ok());
  ExperimentWriter writer = *ExperimentWriter::Open(folder);
  EXPECT_EQ(Select(folder, "PRAGMA user_version"), "2");
  EXPECT_EQ(writer.Load(ExperimentState::Purpose::kToResume)->last_trial, 3);
  ASSERT_TRUE(writer.Apply(Lines(3, 1, 3, 1)).ok());
  ASSERT_TRUE(writer.Apply(Lines(3, 2, 1, 1)).ok());
  EXPECT_THAT(Told(AllReports(folder, 3)),
              ElementsAre("1.0 loss=nan", "1.1 loss=5 y=0.5", "1.3 y=3", "2.1 y=1"));
}

TEST(Format1, ManyReportsComeInPages) {
  const Scratch home;
  UnpackSample("format-1.tar.gz", home.path());
  const fs::path folder = home.path() / "experiments/sample/1";
  ASSERT_TRUE(Database::Open(DatabasePath(folder), Database::Mode::kWrite, {""})
                  ->Run("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) "
                        "INSERT INTO reports SELECT 3, 1, i, name, i FROM n, "
                        "(SELECT 'x' AS name UNION SELECT 'y')")
                  .ok());
  const std::vector<std::string> told = Told(AllReports(folder, 3));
  ASSERT_EQ(told.size(), 50'000);
  for (size_t i = 1; i <= told.size(); ++i) {
    ASSERT_EQ(told[i - 1], absl::StrCat("1.", i, " x=", i, " y=", i));
  }
}

// In the sample, trial 1 has reported y=1 to y=200, and trial 2 was interrupted after a checkpoint.
TEST(Format2, OpensWhole) {
  const Scratch folder;
  UnpackSample("experiment-format-2.tar.gz", folder.path());
  const std::vector<std::string> told = Told(AllReports(folder.path(), 1));
  ASSERT_EQ(told.size(), 200);
  EXPECT_EQ(told.back(), "1.200 y=200");
  EXPECT_EQ(Contents(AllReports(folder.path(), 2).at(0).checkpoint() + "/weights"), "7\n");

  ExperimentReader reader = *ExperimentReader::Open(folder.path());
  EXPECT_EQ(reader.Status()->state(), v1::ExperimentStatus::STOPPED);
  v1::FollowResponse events;
  ASSERT_TRUE(reader.AddEvents(*reader.Present(), events).ok());
  EXPECT_EQ(events.events().rbegin()->changed().state(), v1::Trial::PENDING);

  const absl::StatusOr<ExperimentState> state =
      ExperimentWriter::Open(folder.path())->Load(ExperimentState::Purpose::kToResume);
  ASSERT_EQ(state.status(), absl::OkStatus());
  EXPECT_EQ(state->unfinished.at(2).trial().checkpoint().step(), 1);
}

}  // namespace
}  // namespace covey::head
