#include "cli/view/results.h"

#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include "covey/v1/experiments.pb.h"
#include "tests/support/proto.h"

namespace covey::cli {
namespace {

struct Written {
  std::string text;
  size_t columns_left_out;
};

Written Write(ResultsFormat format, const std::string& status, const std::string& trials,
              size_t width = 80) {
  std::string text;
  const auto writer =
      ResultsWriter::Make(format, Proto<v1::ExperimentStatus>(status), width,
                          [&](absl::string_view more) { absl::StrAppend(&text, more); });
  const auto page = Proto<v1::ListTrialsResponse>(trials);
  for (const v1::Trial& trial : page.trials()) writer->Add(trial);
  const size_t left_out = writer->Finish();
  return {text, left_out};
}

constexpr char kSvm[] =
    R"(name: "svm" id: "svm/1" folder: "/e" state: FAILED objective {minimize: "loss"})";

constexpr char kTrials[] = R"(
  trials {id: 1 state: FAILED attempts: 2 parameters {values {name: "c" value {real: 1}}}
           metrics {key: "loss" value: nan}
           error {kind: CRASHED message: "exited with status 1" last_output: "a\nsaid \"no\", twice\n"}}
  trials {id: 2 state: SUCCEEDED attempts: 1 parameters {values {name: "c" value {real: 0.3}}}
           metrics [{key: "loss" value: 0.123456789}, {key: "epoch" value: 3}]}
  trials {id: 3 state: SUCCEEDED attempts: 1 parameters {values {name: "c" value {real: -2.5}}}
           metrics {key: "loss" value: -1e-7}})";

TEST(Results, JsonHasNumbersAsNumbersAndNullForWhatIsNot) {
  EXPECT_EQ(Write(ResultsFormat::kJson, kSvm, kTrials).text,
            R"({"name": "svm", "id": "svm/1", "state": "failed", "reason": null,
 "folder": "/e",
 "best": null,
 "trials": [
  {"id": 1, "state": "failed", "parameters": {"c": 1.0}, "metrics": {"loss": null}, "attempts": 2, "error": "exited with status 1\na\nsaid \"no\", twice", "reason": null, "step": 0, "checkpoint": null},
  {"id": 2, "state": "succeeded", "parameters": {"c": 0.3}, "metrics": {"epoch": 3, "loss": 0.123456789}, "attempts": 1, "error": null, "reason": null, "step": 0, "checkpoint": null},
  {"id": 3, "state": "succeeded", "parameters": {"c": -2.5}, "metrics": {"loss": -1e-07}, "attempts": 1, "error": null, "reason": null, "step": 0, "checkpoint": null}]}
)");
}

TEST(Results, CsvHasEveryColumnThatAnyTrialHas) {
  EXPECT_EQ(Write(ResultsFormat::kCsv, kSvm, kTrials).text,
            "id,state,c,loss,epoch,attempts,error\r\n"
            "1,failed,1.0,nan,,2,\"exited with status 1: said \"\"no\"\", twice\"\r\n"
            "2,succeeded,0.3,0.123456789,3,1,\r\n"
            "3,succeeded,-2.5,-1e-07,,1,\r\n");
}

TEST(Results, CsvHoldsNoFormulaAndNoHeadingTwice) {
  const std::string trial = R"text(
    trials {id: 1 state: SUCCEEDED attempts: 1 metrics [{key: "x" value: -1}, {key: "@m" value: 2}]
             parameters {values [{name: "x" value {text: "=SUM(1,2)"}}, {name: "id" value {text: "-1+2"}}]}})text";
  EXPECT_EQ(Write(ResultsFormat::kCsv, "", trial).text,
            "id,state,x,parameter.id,'@m,metric.x,attempts,error\r\n"
            "1,succeeded,\"'=SUM(1,2)\",'-1+2,2,-1,1,\r\n");
}

TEST(Results, TheTablePutsTheBestFirst) {
  EXPECT_EQ(Write(ResultsFormat::kTable, kSvm, kTrials).text,
            R"(trial  state      loss      c     epoch  error
3      succeeded  -1e-07    -2.5
2      succeeded  0.123457  0.3   3
1      failed     nan       1.0          exited with status 1: said "no", twice
)");
}

TEST(Results, ANarrowTableKeepsTheObjectiveAndCountsWhatItDrops) {
  const Written narrow = Write(ResultsFormat::kTable, kSvm, kTrials, 40);
  EXPECT_EQ(narrow.text, R"(trial  state      loss      error
3      succeeded  -1e-07
2      succeeded  0.123457
1      failed     nan       exited wi...
)");
  EXPECT_EQ(narrow.columns_left_out, 2);
}

constexpr char kTwoAims[] = R"(
  name: "nets" folder: "/e" objective {maximize: "acc"} more_objectives {minimize: "size"}
  best {id: 2} front: [2, 3])";

// Trials of two optimizers, each with a parameter of its own.
constexpr char kNets[] = R"(
  trials {id: 1 state: SUCCEEDED step: 9 metrics [{key: "acc" value: 0.8}, {key: "size" value: 9}]
          parameters {values [{name: "mom" value {real: 0.9}}, {name: "n" value {integer: 1}}]}}
  trials {id: 2 state: SUCCEEDED step: 9 metrics [{key: "acc" value: 0.9}, {key: "size" value: 8}]
          parameters {values [{name: "beta" value {real: 0.5}}, {name: "n" value {integer: 2}}]}}
  trials {id: 3 state: STOPPED step: 3 reason: "fell behind"
          metrics [{key: "acc" value: 0.5}, {key: "size" value: 1}]
          checkpoint {checkpoint: "checkpoints/3/1" step: 2}}
  trials {id: 4 state: PAUSED step: 1 reason: "waits at a rung" metrics {key: "acc" value: 1}})";

TEST(Results, TheTableMarksTheFrontAndGivesReasons) {
  EXPECT_EQ(Write(ResultsFormat::kTable, kTwoAims, kNets).text,
            R"(trial  state      pareto  steps  acc  size  mom  beta  n  reason
2      succeeded  *       9      0.9  8          0.5   2
3      stopped    *       3      0.5  1                   fell behind
1      succeeded          9      0.8  9     0.9        1
4      paused             1      1                        waits at a rung
)");
}

TEST(Results, CsvLeavesWhatDoesNotApplyEmpty) {
  EXPECT_EQ(Write(ResultsFormat::kCsv, kTwoAims, kNets).text,
            "id,state,mom,beta,n,acc,size,attempts,error,reason,pareto\r\n"
            "1,succeeded,0.9,,1,0.8,9,0,,,false\r\n"
            "2,succeeded,,0.5,2,0.9,8,0,,,true\r\n"
            "3,stopped,,,,0.5,1,0,,fell behind,true\r\n"
            "4,paused,,,,1,,0,,waits at a rung,false\r\n");
}

TEST(Results, JsonEndsWithTheTrialsOfTheFront) {
  const std::string json = Write(ResultsFormat::kJson, kTwoAims, kNets).text;
  EXPECT_EQ(json.substr(json.find(R"("pareto")")), R"("pareto": [
  {"id": 2, "state": "succeeded", "parameters": {"beta": 0.5, "n": 2}, "metrics": {"acc": 0.9, "size": 8}, "attempts": 0, "error": null, "reason": null, "step": 9, "checkpoint": null},
  {"id": 3, "state": "stopped", "parameters": {}, "metrics": {"acc": 0.5, "size": 1}, "attempts": 0, "error": null, "reason": "fell behind", "step": 3, "checkpoint": {"path": "/e/checkpoints/3/1", "step": 2}}]}
)");
}

}  // namespace
}  // namespace covey::cli
