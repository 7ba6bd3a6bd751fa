#include "head/spec/experiment_check.h"

#include <string>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <google/protobuf/util/message_differencer.h>

#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

using ::google::protobuf::util::MessageDifferencer;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* kDepth = R"( parameters { name: "depth" range { min: 1 max: 3 step: 1 } } )";
constexpr const char* kCommand = R"( command { shell: "train {depth}" } )";

// One line for each problem.
std::string Check(const v1::Experiment& experiment) {
  return absl::StrJoin(CheckExperiment(experiment), "\n", [](std::string* out, const Problem& p) {
    absl::StrAppend(out, p.notice ? "notice " : "", p.field, ": ", p.message);
  });
}

std::string Check(const std::string& text) { return Check(Proto<v1::Experiment>(text)); }
std::string CheckWith(const std::string& text) { return Check(kDepth + text + kCommand); }

std::string CheckDepth(const std::string& text) {
  return Check(absl::StrCat("parameters { name: 'depth' ", text, "}", kCommand));
}

std::string CheckCommand(const std::string& text) {
  return Check(absl::StrCat(kDepth, "command {", text, "}"));
}

std::string CheckShell(const std::string& line) {
  return CheckCommand(absl::StrCat("shell: '", absl::CEscape(line), "'"));
}

// Each input gives problems that start as expected.
struct Row {
  std::string input;
  std::string expected;
};

void ExpectRows(std::string (*check)(const std::string&), const std::vector<Row>& rows) {
  for (const Row& row : rows) EXPECT_THAT(check(row.input), StartsWith(row.expected)) << row.input;
}

TEST(Check, NeedsOnlyACommandAndParameters) {
  EXPECT_EQ(CheckWith(""), "");
  EXPECT_EQ(Check(""),
            "parameters: there is nothing to search; give parameters or points\n"
            "command: there is no command; give a shell line or a list of arguments");
}

TEST(Check, RefusesBadParameters) {
  EXPECT_EQ(CheckDepth("range { min: 1 max: 2 step: 0 }"),
            R"(parameters[0].range.step: parameter "depth" has a step of 0; use a step above 0)");
  const std::string range = "parameters[0].range";
  const std::string value = R"(parameters[0].values[0]: a value of parameter "depth" )";
  ExpectRows(
      CheckDepth,
      {{"", R"(parameters[0]: parameter "depth" has no values)"},
       {"values { integer: 1 } range {}", R"(parameters[0]: parameter "depth" has both)"},
       {"range { min: 2 max: 1 }", range + R"(: parameter "depth" has a reversed range)"},
       {"range { max: inf }", range + R"(.max: parameter "depth" has a max of inf)"},
       {"range { max: 1 log: true }", range + R"(.min: parameter "depth" is a log range)"},
       {"range { max: 2.5 integer: true }", range + R"(.max: parameter "depth" is an integer)"},
       {"range { max: 1e17 integer: true }", range + R"(: parameter "depth" goes from 0 to 1e+17)"},
       {"range { min: 1e-20 max: 1 step: 0.1 }", range + R"(: parameter "depth" needs over 15)"},
       {"range { min: -1e300 max: 1e300 step: 1e-300 }", range + R"(: parameter "depth" needs)"},
       {"values {}", value + "is unset"},
       {"values { real: nan }", value + "is nan"},
       {R"(values { text: "a\0b" })", value + "has a NUL byte"},
       {"values { text: '" + std::string(70'000, 'a') + "' }", value + "is over 64 KiB"}});
  ExpectRows(CheckWith,
             {{kDepth, R"(parameters[1].name: parameter "depth" is declared twice)"},
              {R"(parameters { name: "a\033" })",
               R"(parameters[1].name: the parameter name "a\x1b" is not printable)"},
              {"search: 'Grid' parameters { name: 'c' range { max: 1 } }",
               "notice parameters[1]: the command does not use parameter \"c\"; a trial can still "
               "read it from COVEY_PARAMETERS\nparameters[1].range: a grid cannot cover"}});
}

TEST(Check, RefusesBadPoints) {
  EXPECT_EQ(CheckWith("points { values { name: 'dept' value { integer: 1 } } }"),
            R"(points[0].values[0]: point 1 sets the undeclared parameter "dept" (declared: depth))"
            R"(; did you mean "depth"?)");
  EXPECT_EQ(Check(absl::StrCat(kCommand, "points { values { name: 'depth' value { real: 1 } } }",
                               "points {}")),
            R"(points[1]: point 2 does not set "depth"; every point must set depth)");
}

TEST(Check, RefusesBadSettings) {
  ExpectRows(
      CheckWith,
      {{"name: 'a/b'", R"(name: "a/b" cannot name an experiment)"},
       {"name: '-a'", R"(name: "-a" cannot name an experiment)"},
       {"search: 'radnom'", R"(search: unknown search "radnom"; did you mean "random"?)"},
       {"search: 'DARTS'", R"(search: there is no search "darts")"},
       {"trials: 0", "trials: trials is 0; use 1 or more"},
       {"trials: 1 endless: true", "endless: "},
       {"parallel: -1", "parallel: parallel is -1"},
       {"retries: -1", "retries: retries is -1; use 0 or more"},
       {"failure_limit: 0", "failure_limit: "},
       {"log_limit: 1023", "log_limit: log_limit is 1023; use 1024 or more"},
       {"timeout {}", "timeout: timeout is 0"},
       {"grace { nanos: -1 }", "grace: grace is negative"},
       {"resources { key: 'gpu' value: 1.5 }", "resources: GPU is 1.5"},
       {"resources { key: 'cpu' value: 0 }", "resources: a trial asks for no resources"},
       {"objective { maximize: '' }", "objective.maximize: the objective's metric is empty"},
       {"objective { goal: 1 }", "objective.goal: the goal has no metric"},
       {"objective { minimize: 'a' goal: nan }", "objective.goal: the goal is nan"},
       {"metrics { patterns: '(' }", R"(metrics.patterns[0]: the metric pattern "(" is not)"},
       {"metrics { patterns: '(a)' }",
        R"re(metrics.patterns[0]: the metric pattern "(a)" has 1 group)re"},
       {"command_cases { when { key: 'd' value: '1' } command { shell: 'a' } }",
        "command_cases[0].when: a command case tests the undeclared parameter"}});
}

TEST(Check, RefusesBadLimitsAndSettingsThatLackAnother) {
  ExpectRows(
      CheckWith,
      {{"time_budget {}", "time_budget: time_budget is 0"},
       {"time_budget { seconds: -1 }", "time_budget: time_budget is negative"},
       {"stop_at { key: 'a' value: nan }", R"(stop_at: trials are to stop when "a" reaches nan)"},
       {"stop_at { key: '' value: 1 }", "stop_at: the metric name is empty"},
       {"checkpoints { keep: 0 }", "checkpoints.keep: checkpoints.keep is 0; use 1 or more"},
       {"checkpoints { rank_by {} }", "checkpoints.rank_by: checkpoints.rank_by has no metric"},
       {"checkpoints { rank_by { maximize: 'a' goal: 1 } }", "checkpoints.rank_by.goal: "},
       {"metrics { file: '../a' }", R"(metrics.file: the metrics file "../a" is not a plain)"},
       {"metrics { file: '..' }", "metrics.file: "},
       {"metrics { only_json: true patterns: '(a)(b)' }", "metrics.only_json: "},
       {"waits_for_nodes: true placement_timeout {}", "waits_for_nodes: "},
       {"fails_fast: true", "fails_fast: fails_fast acts at the failure limit"},
       {"in_batches: true", "in_batches: in_batches needs the size of a batch; set parallel"},
       {"client { rules: true }", "client.rules: client.rules is for a function"},
       {"children { bundles {} }", "children: children is for a function"}});
  ExpectRows(CheckCommand,
             {{"shell: 'a $d' placeholders { text: '$d' metrics_folder: true }",
               R"(command.placeholders[0]: the placeholder "$d" stands for the metrics file's)"},
              {"shell: 'a $d' placeholders { text: '$d' checkpoint_folder: true }",
               R"(command.placeholders[0]: the placeholder "$d" stands for the checkpoint)"}});
}

std::string CheckFunctionWith(const std::string& text) {
  return Check("trials: 1 resources { key: 'cpu' value: 1 } " + text);
}

TEST(Check, AFunctionNeedsNoParametersButMustSayWhatItHolds) {
  EXPECT_EQ(CheckFunctionWith("function {}"), "");
  EXPECT_THAT(Check("trials: 1 function {}"), StartsWith("resources: a trial asks for no"));
  EXPECT_EQ(Check("trials: 1 function {} client { prepares: true }"), "");
  std::string crowd = "function {} children {";
  for (int i = 0; i < 4097; ++i) crowd += " bundles {}";
  ExpectRows(
      CheckFunctionWith,
      {{"function {} command { shell: 'a' }", "command: there is both a function and a command"},
       {"function { name: '../a' }", R"(function.name: "../a" cannot name the trials' folders)"},
       {"function { key_prefix: 'a/b' }", R"(function.key_prefix: "a/b" cannot start)"},
       {"function {} metrics { file: 'a' }", "metrics.file: metrics.file is for a command"},
       {"function {} checkpoints { at_exit: true }", "checkpoints.at_exit: "},
       {"function {} children { bundles {} }", "children.bundles[0]: in bundle 1 for a trial's"},
       {"function {} children { bundles { resources { key: 'gpu' value: 1.5 } } }",
        "children.bundles[0]: in bundle 1 for a trial's children, GPU is 1.5"},
       {crowd + "}", "children.bundles: there are 4097 bundles"}});
}

std::string CheckScheduled(const std::string& text) {
  return CheckWith("objective { minimize: 'loss' } scheduler { " + text + " }");
}

TEST(Check, RefusesBadSchedulers) {
  EXPECT_THAT(CheckWith("scheduler { asha {} }"),
              StartsWith("scheduler: the scheduler has nothing to rank trials by"));
  EXPECT_EQ(CheckWith("scheduler { asha {} objective { maximize: 'a' } }"), "");
  EXPECT_EQ(CheckScheduled("asha { grace_period: 5 max_time: 2 }"),
            "scheduler.asha.max_time: max_time is 2; use at least the grace_period of 5, or "
            "shorten that");
  ExpectRows(
      CheckScheduled,
      {{"clock: 'epoch'", "scheduler: the scheduler has no kind"},
       {"asha { grace_period: 0 }", "scheduler.asha.grace_period: grace_period is 0; use a finite"},
       {"asha { reduction_factor: 1 }", "scheduler.asha.reduction_factor: reduction_factor is 1;"},
       {"asha { brackets: 0 }", "scheduler.asha.brackets: brackets is 0; use a number from 1"},
       {"asha { max_time: nan }", "scheduler.asha.max_time: max_time is nan"},
       {"hyperband { max_time: inf }", "scheduler.hyperband.max_time: "},
       {"median { min_trials: 0 }", "scheduler.median.min_trials: "},
       {"mean { step: 0 }", "scheduler.mean.step: "},
       {"mean {} clock: 'epoch'", "scheduler.clock: the mean rule counts reports"},
       {"population { quantile: 0.6 }", "scheduler.population.quantile: "},
       {"population { factors: [1, -1] }", "scheduler.population.factors[1]: "},
       {"population { mutations { name: 'dept' } }",
        "scheduler.population.mutations[0].name: a mutation changes the undeclared parameter"},
       {"population { mutations { name: 'depth' range { min: 1 } } }",
        R"(scheduler.population.mutations[0].range: parameter "depth" has a reversed range)"},
       {"population { mutations: [{ name: 'depth' }, { name: 'depth' }] }",
        R"(scheduler.population.mutations[1]: "depth" is mutated twice)"}});
}

TEST(Check, RefusesBadSearchesInStages) {
  const auto check = [](const std::string& text) {
    return CheckWith("objective { minimize: 'loss' } search: " + text);
  };
  ExpectRows(
      check,
      {{"'brackets'", R"(search_options.brackets.parameter: the search "brackets" gives each)"},
       {"'brackets' search_options { brackets { parameter: 'dept' max_budget: 9 } }",
        "search_options.brackets.parameter: the budget is the undeclared parameter"},
       {"'brackets' search_options { brackets { parameter: 'depth' } }",
        "search_options.brackets.max_budget: max_budget is 0"},
       {"'brackets' trials: 5 search_options { brackets { parameter: 'depth' max_budget: 9 } }",
        "notice trials: trials is 5, but it takes 13 for a point to reach the budget of 9"},
       {"'generations'", "search_options.generations.population: population is 0"},
       {"'generations' search_options { generations { population: 2 } } scheduler { population {} "
        "}",
        R"(search: the search "generations" and population based training would both)"}});
}

TEST(Check, AClientMayGiveACommandAnyValuesButOnlyItsParameters) {
  const v1::Experiment experiment = Completed(absl::StrCat(kDepth, kCommand));
  const auto check = [&](const std::string& point) {
    return std::string(CheckPreparedPoint(experiment, Proto<v1::Point>(point)).message());
  };
  EXPECT_EQ(check("values { name: 'depth' value { text: 'deep' } }"), "");
  EXPECT_THAT(check(""), StartsWith(R"(the point does not set "depth")"));
  EXPECT_THAT(check("values { name: 'dept' }"), HasSubstr(R"(did you mean "depth"?)"));
  EXPECT_THAT(check(R"(values { name: 'depth' value { text: '\0' } })"), HasSubstr("NUL"));
}

TEST(Check, RefusesBadCommands) {
  std::string many_args;
  for (int i = 0; i < 11; ++i)
    absl::StrAppend(&many_args, "args: '", std::string(100'000, 'a'), "'");
  ExpectRows(
      CheckCommand,
      {{"shell: 'a' args: 'b'", "command: the command has both"},
       {R"(args: ["a", "\0"])", "command.args[1]: the command has a NUL byte"},
       {"shell: 'a' env { key: 'A=B' }", R"(command.env: "A=B" cannot name)"},
       {"shell: 'a' env { key: 'COVEY_VALUE_0' }", "command.env: variables that start"},
       {"shell: 'a' placeholders { text: '$a' parameter: 'b' }",
        R"(command.placeholders[0]: the placeholder "$a" stands for the undeclared)"},
       {"shell: '" + std::string(131'072, 'a') + "'", "command.shell: a part of the command"},
       {many_args, "command: the command can reach 1 MiB"}});
  EXPECT_THAT(CheckShell(absl::StrJoin(std::vector<std::string>(50'000, "$("), " ")),
              StartsWith("command: the command nests over 40 levels deep"));
}

TEST(Check, RefusesACommandThatWouldGrowAsItIsRead) {
  std::string line = "echo a";
  for (int depth = 1; depth <= 6; ++depth) {
    line = absl::StrCat("echo `", absl::StrReplaceAll(line, {{"\\", "\\\\"}, {"`", "\\`"}}), "`");
    const std::string problems = CheckShell(line);
    EXPECT_EQ(absl::StrContains(problems, "backticks over 5"), depth == 6) << problems;
  }
  // Its size is refused before its nesting is seen.
  EXPECT_THAT(CheckShell(line + std::string(2 << 20, ' ')),
              StartsWith("command: the command can reach 2 MiB"));
}

TEST(Check, CountsTheValuesInACommandsSize) {
  const std::string value = "values { text: '" + std::string(50'000, 'a') + "' }";
  EXPECT_THAT(Check("parameters { name: 'x' " + value + "} command { args: '{x}{x}{x}' }"),
              StartsWith("command.args[0]: a part of the command can reach 146.5 KiB"));
  EXPECT_THAT(CheckDepth("values { text: '" + std::string(30'000, '\1') + "' }"),
              StartsWith("parameters: a point can reach"));
}

TEST(Check, FindsUndeclaredParameters) {
  EXPECT_EQ(CheckShell("train {depth} {dept}"),
            R"(command.shell: the command uses the undeclared parameter "dept" (declared: depth; )"
            R"(for literal braces, quote them as \{dept\}); did you mean "depth"?)");
  for (const char* word : {"a{lr}b", "'{lr}'", R"("--lr={lr}")", R"(--lr="{lr}")", "$(({lr}))"}) {
    EXPECT_THAT(CheckShell(absl::StrCat("train {depth} ", word)), HasSubstr("undeclared")) << word;
  }
  EXPECT_THAT(CheckCommand("args: ['train', '{depth}', '--lr={lr}']"),
              StartsWith(R"(command.args[2]: the command uses the undeclared parameter "lr")"));
  EXPECT_THAT(CheckShell("echo 'y is {dpeth}'"), HasSubstr(R"(did you mean "depth"?)"));
}

TEST(Check, LetsOtherBracesPass) {
  for (const char* word : {"'{print}'", "{}", "${lr}", R"(\{lr\})", "'y is {dpeth}'", "{a..z}",
                           R"('f"{lr}"')", "{fd}>file", "# {lr}"}) {
    EXPECT_EQ(CheckShell(absl::StrCat("train {depth} ", word)), "") << word;
  }
  EXPECT_EQ(CheckCommand(R"pb(args: [ "python3", "-c", "print(f'a={a}', {depth})" ])pb"), "");
}

TEST(Check, TellsAShellVariableFromAParameter) {
  EXPECT_EQ(CheckShell("train ${depth}"),
            R"(command.shell: ${depth} is a shell variable, not the parameter "depth"; )"
            "write {depth} without the $");
  EXPECT_EQ(CheckShell("depth={depth}; train ${depth}"), "");
  EXPECT_EQ(CheckShell("depth=$(pick \"$COVEY_PARAMETERS\"); train ${depth}"), "");
}

TEST(Check, KeepsTextOutOfArithmetic) {
  EXPECT_THAT(Check(R"pb(
                parameters {
                  name: "x"
                  values { integer: 1 }
                  values { text: "a[0]" }
                }
                command { shell: "echo $(({x} + 1))" }
              )pb"),
              StartsWith(R"(command.shell: the command does arithmetic with "a[0]")"));
}

TEST(Check, GivesNotices) {
  EXPECT_EQ(CheckDepth("values { integer: 1 } values { real: 1 }"),
            R"(notice parameters[0].values[1]: parameter "depth" repeats a value: "1" and "1.0" )"
            "are the same, and count once; quote them to keep both");
  EXPECT_EQ(CheckDepth("values { text: '1' } values { text: '1.0' }"), "");
  EXPECT_EQ(CheckWith("trials: 5"), "notice trials: trials is 5, but the grid has only 3 points");
  EXPECT_THAT(CheckDepth("range { max: 1 }"),
              StartsWith("notice trials: the space is continuous, so 100 trials will run"));
}

TEST(Check, StopsAtTwentyErrors) {
  auto experiment = Proto<v1::Experiment>(absl::StrCat(kDepth, kCommand));
  for (int i = 0; i < 1000; ++i) experiment.add_points();
  EXPECT_EQ(CheckExperiment(experiment).size(), 20);
}

// Also checks that the result is sound, and that completing it again changes nothing.
v1::Experiment Complete(const std::string& text) {
  v1::Experiment once = Completed(text + kCommand);
  EXPECT_TRUE(MessageDifferencer::Equals(Completed(once), once)) << text;
  return once;
}

TEST(Complete, FillsInTheDefaults) {
  const v1::Experiment expected = Proto<v1::Experiment>(absl::StrCat(kDepth, kCommand, R"pb(
    name: "experiment"
    search: "grid"
    trials: 3
    seed: 1
    log_limit: 67108864
    grace { seconds: 5 }
    resources { key: "CPU" value: 1 }
    resources { key: "GPU" value: 0.5 }
  )pb"));
  EXPECT_EQ(Complete(absl::StrCat(kDepth, "resources { key: 'gpu' value: 0.5 }")).DebugString(),
            expected.DebugString());
  EXPECT_EQ(Complete(absl::StrCat(kDepth, "parallel: 2 resources { key: 'cpu' value: 0 }"))
                .resources()
                .at("CPU"),
            0);
}

TEST(Complete, GivesASchedulerItsClockObjectiveAndMutations) {
  const v1::Experiment done = Complete(absl::StrCat(kDepth, R"pb(
    objective { maximize: "accuracy" goal: 1 }
    scheduler { population {} })pb"));
  EXPECT_EQ(done.scheduler().DebugString(), Proto<v1::Scheduler>(R"pb(
                                              clock: "training_iteration"
                                              objective { maximize: "accuracy" }
                                              population {
                                                interval: 1
                                                quantile: 0.25
                                                resample_probability: 0.25
                                                factors: [ 1.2, 0.8 ]
                                                clamps: true
                                                mutations {
                                                  name: "depth"
                                                  range { min: 1 max: 3 step: 1 }
                                                }
                                              })pb")
                                                .DebugString());
  EXPECT_FALSE(Complete(absl::StrCat(kDepth, "scheduler {}")).has_scheduler());
}

TEST(Complete, FillsInWhatAFunctionAndItsClientImply) {
  const v1::Experiment done = Completed(R"pb(
    function {}
    search: "Client"
    client { rules: true }
    children { bundles { resources { key: "cpu" value: 2 } } }
    objective { minimize: "loss" }
    scheduler { population { mutations { name: "rate" } } }
  )pb");
  EXPECT_TRUE(MessageDifferencer::Equals(Completed(done), done));
  EXPECT_TRUE(done.client().prepares() && done.client().listens());
  EXPECT_EQ(done.resources().at("CPU"), 0);
  EXPECT_EQ(done.children().bundles(0).resources().at("CPU"), 2);
  EXPECT_THAT(done.function().key_prefix(), testing::MatchesRegex("[0-9a-f]{5}"));
  EXPECT_EQ(done.scheduler().population().mutations(0).ShortDebugString(), R"(name: "rate")");
}

TEST(Complete, SettlesTheSearchAndItsLength) {
  const auto plan = [](const std::string& depth, const std::string& rest) {
    const v1::Experiment done = Complete("parameters { name: 'depth' " + depth + "} " + rest);
    EXPECT_NE(done.has_trials(), done.endless());
    return absl::StrCat(done.search(), " ",
                        done.endless() ? "endless" : absl::StrCat(done.trials()));
  };
  const std::string three = "range { min: 0.1 max: 0.3 step: 0.1 }";
  EXPECT_EQ(plan(three, "trials: 2"), "grid 2");
  EXPECT_EQ(plan(three, "trials: 9"), "grid 3");
  EXPECT_EQ(plan(three, "endless: true"), "grid 3");
  EXPECT_EQ(plan(three, "search: 'Auto'"), "sobol 3");
  EXPECT_EQ(plan(three, "search: 'random' trials: 9"), "random 9");
  EXPECT_EQ(plan(three, "search: 'random' endless: true"), "random endless");
  EXPECT_EQ(plan(three, "points { values { name: 'depth' value { real: 0.3 } } }"), "grid 3");
  EXPECT_EQ(plan(three, "points { values { name: 'depth' value { real: 0.25 } } }"), "grid 4");
  EXPECT_EQ(plan("range { max: 1 }", ""), "sobol 100");
  EXPECT_EQ(plan("values { real: 0.001 } values { real: 1e-3 spelling: '1e-3' }", ""), "grid 1");
  EXPECT_EQ(plan("range { max: 1e15 integer: true }",
                 "parameters { name: 'b' range { max: 1e15 integer: true } }"),
            "grid endless");
}

}  // namespace
}  // namespace covey::head
