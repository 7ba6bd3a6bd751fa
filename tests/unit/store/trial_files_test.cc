#include <thread>

#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include "head/store/result_lines.h"
#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

using ::testing::StartsWith;

constexpr const char* kOwnHeadings =
    "timestamp,done,training_iteration,time_this_iter_s,time_total_s,time_since_restore,"
    "iterations_since_restore,date";

std::pair<std::string, std::string> LinesOf(const std::string& json) {
  v1::Report report;
  report.set_json(json);
  std::pair<std::string, std::string> lines;
  ResultLines().Add(report, lines.first, lines.second);
  return lines;
}

TEST(ResultLines, HaveTheUsersValuesThenTheReportsAndThenTheConstants) {
  const absl::Time date =
      absl::FromCivil(absl::CivilSecond(2027, 1, 2, 13, 45, 10), absl::LocalTimeZone());
  auto report = Proto<v1::Report>(R"(
      json: '{"loss": 1e-07, "done": "no", "pid": 1}' step: 3 number: 1 seconds: 2.5
      step_seconds: 0.5 attempt_seconds: 0.75
      constants: '{"trial_id": "ab_00000", "pid": 7, "config": {"lr": 0.1}}')");
  const int64_t seconds = absl::ToUnixSeconds(date);
  report.set_date(seconds + 0.5);
  std::string json;
  std::string csv;
  ResultLines().Add(report, json, csv);
  EXPECT_EQ(json, absl::StrCat(R"({"loss": 1e-07, "done": "no", "pid": 1, "timestamp": )", seconds,
                               R"(, "training_iteration": 3, "time_this_iter_s": 0.5, )"
                               R"("time_total_s": 2.5, "time_since_restore": 0.75, )"
                               R"("iterations_since_restore": 1, "date": "2027-01-02_13-45-10", )"
                               R"("trial_id": "ab_00000", "config": {"lr": 0.1}})",
                               "\n"));
  EXPECT_EQ(csv, absl::StrCat("loss,done,pid,timestamp,training_iteration,time_this_iter_s,"
                              "time_total_s,time_since_restore,iterations_since_restore,date,"
                              "trial_id\r\n1e-07,no,1,",
                              seconds, ",3,0.5,2.5,0.75,1,2027-01-02_13-45-10,ab_00000\r\n"));
}

TEST(ResultLines, TextStaysTextInTheTable) {
  const auto [json, csv] = LinesOf(R"json({"=a": "=SUM(A1)", "n": -1.5, "q": "\"x\", {y}\n\u00e9",
      "in": {"list": [1, "]"], "deep": {"ok": true}}, "no": null, "low": -Infinity})json");
  EXPECT_THAT(csv, StartsWith("'=a,n,q,in/list,in/deep/ok,no,low,timestamp"));
  EXPECT_THAT(
      csv, HasSubstr("\r\n'=SUM(A1),-1.5,\"\"\"x\"\", {y}\né\",\"[1, \"\"]\"\"]\",True,,-inf,0"));
  EXPECT_EQ(json.find('\n'), json.size() - 1);
}

TEST(ResultLines, WhatIsNotJsonStillGivesOneLine) {
  const std::string whole = R"({"a": {"b": ["\\", "\u12"]}, "c": "\""})";
  for (size_t size = 0; size <= whole.size(); ++size) {
    const std::string json = LinesOf(whole.substr(0, size)).first;
    EXPECT_EQ(json.find('\n'), json.size() - 1) << size;
  }
}

class FunctionsFolder : public Folder {
 protected:
  FunctionsFolder() : Folder(Record("function { name: 'f' key_prefix: 'abcde' }")) {}

  void Trial(const std::string& fields, int finish_order = 0) {
    Apply(absl::StrCat("trials { finish_order: ", finish_order, " trial { id: 1 folder: 't' ",
                       "parameters { values { name: 'x' value { integer: 4 } } } ", fields,
                       " } }"));
  }

  void Report(const std::string& json, const std::string& constants = "") {
    Apply(absl::StrCat("journal { trial: 1 reports { json: '", json, "' constants: '", constants,
                       "' } }"));
  }

  std::vector<std::string> Lines(const std::string& path) const {
    return absl::StrSplit(File(path), absl::ByAnyChar("\r\n"), absl::SkipEmpty());
  }

  // The test's time limit ends a wait that is in vain.
  void AwaitText(const std::string& path, const std::string& text) const {
    while (File(path).find(text) == std::string::npos) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
};

TEST_F(FunctionsFolder, ATrialWithNoReportHasItsParametersAndItsError) {
  Trial(R"(attempts: 1 error { message: "raised KeyError" last_output: "Traceback\n" })", 1);
  Apply("trials { trial { id: 2 folder: 'waiting' } }");
  End();
  EXPECT_EQ(File("t/params.json"), "{\"x\": 4}\n");
  EXPECT_EQ(File("t/error.txt"), "trial 1 raised KeyError\nTraceback\n");
  EXPECT_FALSE(Has("t/result.json"));
  EXPECT_FALSE(Has("waiting"));
}

TEST_F(FunctionsFolder, ARunningTrialsFilesGrowAndGainColumns) {
  Trial("attempts: 1");
  Report(R"({"a": 1})", R"({"config": {"x": 4, "y": [1]}})");
  AwaitText("t/progress.csv", "\n1,");
  Report(R"({"a": 2})");
  AwaitText("t/progress.csv", "\n2,");
  Report(R"({"b": 3})");
  End();
  EXPECT_EQ(File("t/params.json"), "{\"x\": 4, \"y\": [1]}\n");
  EXPECT_THAT(Lines("t/result.json"),
              ElementsAre(StartsWith(R"({"a": 1)"), HasSubstr("config"), StartsWith(R"({"b": 3)")));
  EXPECT_THAT(Lines("t/progress.csv"),
              ElementsAre(absl::StrCat("a,", kOwnHeadings, ",b"), ::testing::EndsWith(","),
                          StartsWith("2,"), ::testing::MatchesRegex(",.*,3")));
}

TEST_F(FunctionsFolder, ALineNamesItsCheckpointEvenIfThatCameLater) {
  const auto checkpoint = [&](const char* name) {
    Apply(absl::StrCat("journal { trial: 1 reports { only_checkpoint: true checkpoint: 't/", name,
                       "' } }"));
  };
  Trial("attempts: 1");
  Apply("journal { trial: 1 reports { checkpoint: 't/a' } reports { json: '{\"n\": 2}' } }");
  AwaitText("t/progress.csv", ",2\r\n");
  checkpoint("b");
  Report("{}");
  checkpoint("c");
  Report("{}");
  End();
  const auto names = [](const char* name) {
    return ::testing::EndsWith(absl::StrCat(R"(", "checkpoint_dir_name": ")", name, "\"}"));
  };
  EXPECT_THAT(Lines("t/result.json"), ElementsAre(names("a"), names("b"), names("c"),
                                                  ::testing::Not(HasSubstr("checkpoint"))));
}

TEST_F(FunctionsFolder, TheNextHeadMendsWhatAKilledOneLeft) {
  Trial("attempts: 1");
  Report(R"({"a": 1})");
  Report(R"({"a": 2})");
  Trial("attempts: 1", 1);
  Apply(kEnd);
  writer_.reset();
  scratch_.Write("t/result.json", "{\"a\": 1}\n{\"a");
  Reopen();
  ASSERT_TRUE(writer_->Finish().ok());
  EXPECT_THAT(Lines("t/result.json"),
              ElementsAre(StartsWith(R"({"a": 1, )"), StartsWith(R"({"a": 2, )")));
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::STOPPED);
}

TEST_F(FunctionsFolder, AResumedTrialKeepsItsLinesAndLosesItsError) {
  Trial("attempts: 1");
  Report(R"({"a": 1})", R"({"config": {"x": 4}})");
  Trial("attempts: 1 error { message: 'was killed' }", 1);
  End();
  ASSERT_TRUE(Has("t/error.txt"));

  Reopen();
  Apply("progress { state: RUNNING }");
  Trial("attempts: 2");
  Report(R"({"a": 2})", R"({"config": {"x": 5}})");
  Trial("attempts: 2", 1);
  End();
  EXPECT_THAT(Lines("t/result.json"), ElementsAre(HasSubstr(R"("x": 4)"), HasSubstr(R"("x": 5)")));
  EXPECT_EQ(Lines("t/progress.csv").size(), 3);
  EXPECT_EQ(File("t/params.json"), "{\"x\": 5}\n");
  EXPECT_FALSE(Has("t/error.txt"));
}

TEST_F(FunctionsFolder, AFileThatCannotBeWrittenIsToldAtTheEndAndStopsNoOther) {
  scratch_.Write("t", "in the way");
  Trial("attempts: 1", 1);
  Apply("trials { finish_order: 2 trial { id: 2 folder: 'u' attempts: 1 } }");
  Apply(kEnd);
  EXPECT_THAT(writer_->Finish().ToString(), HasSubstr("t/params.json"));
  EXPECT_EQ(File("u/params.json"), "{}\n");
  writer_.reset();
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::STOPPED);
}

}  // namespace
}  // namespace covey::head
