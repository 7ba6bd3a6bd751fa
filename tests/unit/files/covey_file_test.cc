#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "tests/support/proto.h"
#include "tests/unit/files/loading.h"

namespace covey::cli {
namespace {

// The parameter is on line 3.
std::string WithX(const std::string& x) {
  return "command: echo {x}\nparameters:\n  x: " + x + "\n";
}

std::string X(const std::string& x) { return FirstParameter(Load(WithX(x))); }

std::string Repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(CoveyFile, ReadsEveryKey) {
  const LoadedExperiment loaded = Accepted(LoadFile("a.yaml", R"(
name: svm
command: [python3, train.py, --c, {c}, 1.50, null]
env: {SEED: 007, C: {c}, EMPTY: }
directory: src
parameters:
  c: [0.5, 1]
points: [{c: 2}]
objective: {Maximize: accuracy, goal: "0.99"}
search: Random
trials: 1e3
Parallel: "4"
resources: {cpu: 2, GPU: .5, memory: 2GiB, tpu: 1}
timeout: 10m
grace: 2
placement-timeout: 1h
retries: 1
failure_limit: 3
seed: 18446744073709551615
log_limit: 1MiB
keep_files: no
include: data
exclude: ["*.ckpt", runs]
early_stopping: none
)",
                                                    {}));
  EXPECT_EQ(loaded.experiment.DebugString(), Proto<v1::Experiment>(R"(
    name: "svm"
    command {
      args: ["python3", "train.py", "--c", "{c}", "1.50", "null"]
      env {key: "SEED" value: "007"} env {key: "C" value: "{c}"} env {key: "EMPTY" value: ""}
      directory: "src"
    }
    parameters {name: "c" values {real: 0.5} values {integer: 1}}
    points {values {name: "c" value {integer: 2}}}
    objective {maximize: "accuracy" goal: 0.99}
    search: "random" trials: 1000 parallel: 4
    resources {key: "CPU" value: 2} resources {key: "GPU" value: 0.5}
    resources {key: "memory" value: 2147483648} resources {key: "tpu" value: 1}
    timeout {seconds: 600} grace {seconds: 2} placement_timeout {seconds: 3600}
    retries: 1 failure_limit: 3 seed: 18446744073709551615 log_limit: 1048576 discard_files: true
  )")
                                                 .DebugString());
  EXPECT_THAT(loaded.include, ElementsAre("data"));
  EXPECT_THAT(loaded.exclude, ElementsAre("*.ckpt", "runs"));
  EXPECT_TRUE(Load(With("trials: Endless")).endless());
}

TEST(CoveyFile, IsNamedAfterTheFile) {
  EXPECT_EQ(Load(With("")).name(), "sweep");
  EXPECT_EQ(Accepted(LoadFile("dir/.-a:b.yml", With(""), {})).experiment.name(), "a-b");
}

TEST(CoveyFile, TypesPlainScalarsAndKeepsTheirSpelling) {
  EXPECT_EQ(X("[3, -4, +5, 1_000, 0.3, 1e-3, .5, 2.0, 1.10]"),
            "3 -4 5<+5> 1000 0.3 0.001<1e-3> 0.5<.5> 2.0 1.1<1.10>");
  EXPECT_EQ(X("[true, False, '3', !!str 4]"), R"(true false<False> "3" "4")");
  EXPECT_EQ(X("[yes, off, None, null, NULL, ~]"), R"("yes" "off" "None" "null" "NULL" "~")");
  EXPECT_EQ(X("[007, 1.2.3, 0x1F, ../data, 99999999999999999999]"),
            R"("007" "1.2.3" "0x1F" "../data" "99999999999999999999")");
  EXPECT_EQ(X("[[64, 1e-3], {a: null, b: c}]"), R"("[64, 0.001]" "{\"a\": null, \"b\": \"c\"}")");
  EXPECT_EQ(X("rbf"), R"("rbf")");
  EXPECT_EQ(X("'1,2'"), R"("1,2")");
  EXPECT_EQ(X("{values: [1,2,3, 4]}"), "1 2 3 4");
}

TEST(CoveyFile, TellsWholeRangesFromContinuousOnes) {
  EXPECT_EQ(X("{min: 1, max: 9, step: 2}"), "min: 1 max: 9 step: 2 integer: true");
  EXPECT_EQ(X("{min: '1', max: 9.0}"), "min: 1 max: 9");
  EXPECT_EQ(X("{min: 1, max: 9, type: Float}"), "min: 1 max: 9");
  EXPECT_EQ(X("{min: 1, max: 9, log: true}"), "min: 1 max: 9 log: true");
  EXPECT_EQ(X("{min: 1, max: 1e3, log: true, type: int}"),
            "min: 1 max: 1000 integer: true log: true");
  EXPECT_EQ(X("{min: 0, max: 1}"), "max: 1");
  EXPECT_EQ(X("1..8"), "min: 1 max: 8 integer: true");
  EXPECT_THAT(Notices(WithX("{min: 1, max: 9}")),
              ElementsAre("sweep.yaml:3: parameter \"x\" takes whole numbers only; write "
                          "\"max: 9.0\" for a continuous range"));
}

TEST(CoveyFile, MemoryWithNoUnitGetsANotice) {
  EXPECT_THAT(Notices(With("resources: {memory: 4}")),
              ElementsAre(StartsWith("sweep.yaml:3: memory is only 4 B")));
}

TEST(CoveyFile, ReportsAllFaultsTogetherInOrder) {
  const std::vector<std::string> faults = absl::StrSplit(Faults(R"(command: echo {x} {y}
paralel: 4
parameters:
  x:
    min: 1
    max: 5
    step: 0
  y: {low: 1, max: 2}
retries: few
)"),
                                                         '\n');
  EXPECT_THAT(faults,
              ElementsAre(R"(sweep.yaml:2: unknown key "paralel"; did you mean "parallel"?)",
                          AllOf(StartsWith("sweep.yaml:7: "), HasSubstr("step")),
                          R"(sweep.yaml:8: unknown key "low"; did you mean "min"?)",
                          R"(sweep.yaml:9: "retries" must be a whole number, not "few")"));
}

TEST(CoveyFile, AMisspeltKeyIsOneFault) {
  EXPECT_EQ(Faults("command: echo {x}\nparamters: {x: [1]}"),
            R"(sweep.yaml:2: unknown key "paramters"; did you mean "parameters"?)");
  EXPECT_EQ(Faults("comand: echo {x}\nparameters: {x: [1]}"),
            R"(sweep.yaml:1: unknown key "comand"; did you mean "command"?)");
}

TEST(CoveyFile, NamesTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {With("num_samples: 3"), "did you mean \"trials\""},
      {With("command: ls"), "already on line 1"},
      {With("Command: ls"), "repeats \"command\""},
      {With("resources: {gpus: 1}"), "did you mean \"gpu\""},
      {With("resources: {mem: 1G}"), "did you mean \"memory\""},
      {With("resources: {gpu: 1.5,\n  cpu: 1}"), "GPU"},
      {With("resources: {gpu: 0,5}"), "decimal comma"},
      {With("search: gird"), "did you mean \"grid\""},
      {With("trials: 2.5"), "whole number"},
      {With("parallel: 1e12"), "2147483647"},
      {With("seed: -1"), "from 0"},
      {With("timeout: soon"), "not a duration"},
      {With("objective: accuracy"), "{maximize: NAME}"},
      {With("name: \u201csvm\u201d"), "curly quotes"},
      {With("name:\u00a0svm\nseed: 1"), "non-breaking"},
      {With("name: caf\xe9"), "not UTF-8"},
      {With("name: \"svm\nseed: 1\n"), "never closed"},
      {With("directory: a: b"), "put the whole value in quotes"},
      {With("name: a\rseed: 1\r"), "CR alone"},
      {With("```"), "Markdown"},
      {With("include: *.csv"), "alias"},
      {With("include: [--lr={x}]"), "needs quotes"},
      {With("include: {{x}}"), "one pair of braces"},
      {"parameters: {x: [1]}\ncommand:\n  - echo y: {x}", "put it in quotes"},
      {"parameters: {x: [1]}\n\ncommand: \"echo\" {x}", "put the whole value in quotes"},
      {"parameters: {x: [1]}\n\ncommand: echo {y}", "undeclared"},
      {"command: echo {x}\nparameters:\n\tx: [1]", "tab"},
      {WithX(""), "a value is missing"},
      {WithX("0.1,0.01"), "write a list"},
      {WithX("[1..8]"), "cannot be an item"},
      {WithX("[0,1, 0,2]"), "decimal comma"},
      {WithX("[0,01]"), "decimal comma"},
      {WithX("{min: 0,1, max: 0,1}"), "decimal comma"},
      {WithX("{min:1, max:5}"), "space after the colon"},
      {WithX("{min: 1}"), "needs a value for \"max\""},
      {WithX("{min: 5, max: 1}"), "\"x\""},
      {WithX("{values: [1], step: 2}"), "cannot go with"},
      {WithX("&a [1, *a]"), "inside its own anchor"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(Faults(text), AllOf(StartsWith("sweep.yaml:3: "), HasSubstr(cause))) << text;
  }
  EXPECT_THAT(Faults(""), HasSubstr("empty"));
  EXPECT_THAT(Faults("parameters: {x: [1]}"), StartsWith("sweep.yaml:1: there is no command"));
  EXPECT_THAT(Faults(With("---\nname: b")), StartsWith("sweep.yaml:4: a second document"));
}

TEST(CoveyFile, ReadsFilesAsPeopleSaveThem) {
  const std::string clean =
      "command: |\n  echo {x}\n  echo {y}\nparameters:\n  x: [Null, 1]\n  y: {min: 1, max: 2}\n";
  const std::string expected = Load(clean).DebugString();
  std::string little_endian = "\xFF\xFE";
  std::string big_endian = "\xFE\xFF";
  for (const char c : clean) {
    little_endian += {c, '\0'};
    big_endian += {'\0', c};
  }
  const std::vector<std::string> forms = {
      absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
      "\xEF\xBB\xBF" + clean,
      little_endian,
      big_endian,
      "# caf\xe9\n---\n" + clean + "---\n...\n---\n",
      R"({"command": "echo {x}\necho {y}\n","parameters":{"x":["Null",1],"y":{"min":1,"max":2}}})",
  };
  for (const std::string& form : forms) EXPECT_EQ(Load(form).DebugString(), expected) << form;
}

TEST(CoveyFile, ResolvesAliasesAndMergeKeys) {
  const v1::Experiment experiment = Load(R"(
command: echo {a} {b} {c}
parameters:
  a: &range {min: 1, max: 9, step: 2}
  b: *range
  c: {max: 5, <<: *range}
)");
  ASSERT_EQ(experiment.parameters_size(), 3);
  EXPECT_EQ(experiment.parameters(1).range().max(), 9);
  EXPECT_EQ(experiment.parameters(2).range().ShortDebugString(),
            "min: 1 max: 5 step: 2 integer: true");
}

TEST(CoveyFile, RefusesWhatWouldExhaustTheMachine) {
  std::string laughs = "a0: &a0 [x]\n";
  for (int i = 1; i < 12; ++i) {
    absl::StrAppend(&laughs, "a", i, ": &a", i, " [", Repeated(absl::StrCat("*a", i - 1, ", "), 9),
                    "]\n");
  }
  EXPECT_THAT(Faults(laughs), HasSubstr("aliases expand"));
  EXPECT_THAT(Faults(std::string(1'000'000, '[')), HasSubstr("nested"));
  EXPECT_THAT(Faults(Repeated("- ", 100'000)), HasSubstr("nested"));
  EXPECT_THAT(Faults(", a"), HasSubstr("not valid YAML"));
  EXPECT_THAT(Faults(std::string(kLargestExperimentFile + 1, ' ')), HasSubstr("16 MiB"));

  std::string unknown_keys;
  for (int i = 0; i < 100; ++i) absl::StrAppend(&unknown_keys, "key", i, ": 1\n");
  EXPECT_EQ(std::ranges::count(Faults(unknown_keys), '\n'), 20);
}

TEST(CoveyFile, ReadsALongList) {
  std::string list;
  for (int i = 0; i < 100'000; ++i) absl::StrAppend(&list, i, ", ");
  const v1::Experiment experiment = Load(WithX("[" + list + "]"));
  ASSERT_EQ(experiment.parameters_size(), 1);
  EXPECT_EQ(experiment.parameters(0).values_size(), 100'000);
}

}  // namespace
}  // namespace covey::cli
