#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "head/search/searcher.h"
#include "head/spec/command_template.h"
#include "head/spec/experiment_check.h"
#include "tests/support/proto.h"
#include "tests/unit/files/katib_files.h"
#include "tests/unit/files/loading.h"

namespace covey::cli {
namespace {

// The shell line of a v1alpha3 file with more words after "fit depth=...".
std::string AlphaWords(absl::string_view words) {
  return absl::StrReplaceAll(Load(Alpha({{"#words", words}})).command().shell(),
                             {{"fit depth=${trialParameters.depth} ", ""}});
}

TEST(Katib, ReadsAV1beta1File) {
  EXPECT_EQ(Load(Beta()).DebugString(), Proto<v1::Experiment>(R"x(
    name: "depths"
    command {
      shell: "python3 /opt/fit.py --depth=${trialParameters.d}"
      env {key: "KATIB_TRIAL_NAME" value: "${trialSpec.Name}"}
      placeholders {text: "${trialSpec.Name}" trial_name: true}
      placeholders {text: "${trialParameters.d}" parameter: "depth"}
    }
    parameters {name: "depth" range {max: 15 integer: true}}
    objective {maximize: "score" finish_running: true}
    search: "grid" trials: 15 parallel: 3 discard_files: true
    metrics {
      patterns: "([\\w|-]+)\\s*=\\s*([+-]?\\d*(?:\\.\\d+)?(?:[Ee][+-]?\\d+)?)"
      names: "score"
      picks {key: "score" value: MAX}
    }
  )x")
                                            .DebugString());
  EXPECT_THAT(Notices(Beta()), ElementsAre(HasSubstr("--map-path")));
}

TEST(Katib, AGridFrom0To15With15TrialsRuns0To14InBothVersions) {
  for (const std::string& file : {Beta(), Alpha()}) {
    const v1::Experiment experiment = head::CompleteExperiment(Load(file), 1);
    const std::unique_ptr<head::Searcher> searcher = head::MakeSearcher(experiment);
    std::string depths;
    head::Suggestion next;
    for (int i = 0; i < experiment.trials(); ++i) {
      next = searcher->Suggest(next.position);
      absl::StrAppend(&depths, ValueText(next.point.values(0).value()), " ");
    }
    EXPECT_EQ(depths, "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 ");
  }
}

TEST(Katib, AV1alpha3GridLeavesOutItsMax) {
  const auto range = [](absl::string_view bounds, absl::string_view algorithm = "grid") {
    return FirstParameter(Load(
        Alpha({{R"(min: "0", max: "15")", bounds}, {": int", ": double"}, {"grid", algorithm}})));
  };
  EXPECT_EQ(FirstParameter(Load(Alpha())), "max: 14 integer: true");
  EXPECT_EQ(range("min: 0.1, max: 0.7, step: 0.2"), "min: 0.1 max: 0.5 step: 0.2");
  EXPECT_EQ(range("min: 0.1, max: 0.8, step: 0.2"), "min: 0.1 max: 0.8 step: 0.2");
  EXPECT_EQ(range("min: -0.3, max: 0.1, step: 0.1"), "min: -0.3 step: 0.1");
  EXPECT_EQ(range("min: 2, max: 2, step: 1"), "min: 2 max: 2 step: 1");
  EXPECT_EQ(range("min: 1, max: 2, distribution: logUniform", "random"), "min: 1 max: 2 log: true");
}

TEST(Katib, ListItemsReachTheCommandAsWritten) {
  const std::string file =
      Beta({{": int", ": discrete"},
            {R"(min: "0", max: "15")", R"(list: ["8", 1e-3, "1_0", True, a])"}});
  EXPECT_EQ(FirstParameter(Load(file)), R"(8 0.001<1e-3> "1_0" "True" "a")");
}

TEST(Katib, ConvertsTheCounts) {
  EXPECT_EQ(Load(Beta({{"#spec", "maxFailedTrialCount: 0"}})).failure_limit(), 1);
  EXPECT_EQ(Load(Beta({{"#spec", "maxFailedTrialCount: 3"}})).failure_limit(), 3);
  EXPECT_EQ(Load(Alpha({{"#spec", "maxFailedTrialCount: 3"}})).failure_limit(), 4);
  EXPECT_EQ(Load(Beta({{"#spec", "parallelTrialCount: 20"}})).parallel(), 20);
  EXPECT_TRUE(Load(Beta({{"maxTrialCount: 15", ""}})).endless());
  EXPECT_EQ(Load(Beta({{"grid", "random, algorithmSettings: [{name: random_state, value: '7'}]"}}))
                .seed(),
            7);
}

TEST(Katib, ReadsMetricRules) {
  const v1::Experiment experiment = Load(Beta({
      {"score}",
       "score, goal: 0, additionalMetricNames: [loss, time], "
       "metricStrategies: [{name: time, value: latest}, {name: score, value: min}]}"},
      {"#spec",
       R"x(metricsCollectorSpec: {source: {filter: {metricsFormat: ['([(\w]+)\(: (\d+(\.\d+)?)']}}})x"},
  }));
  EXPECT_TRUE(experiment.objective().has_goal());
  EXPECT_EQ(experiment.metrics().DebugString(), Proto<v1::MetricRules>(R"x(
    patterns: "([(\\w]+)\\(: (\\d+(?:\\.\\d+)?)"
    names: ["score", "loss", "time"]
    picks {key: "score" value: MIN} picks {key: "loss" value: MAX} picks {key: "time" value: LAST}
  )x")
                                                    .DebugString());
}

TEST(Katib, ReadsWhatKubernetesWouldApply) {
  const v1::Experiment experiment = Load(Beta({
      {"#template", "retain: true"},
      {"#job", "backoffLimit: 2\n        activeDeadlineSeconds: 60"},
      {"#container",
       "resources: {requests: {cpu: 500m}, limits: {cpu: 2, memory: 1Gi, "
       "nvidia.com/gpu: 1, example.org/fpga: 2, ephemeral-storage: 1G}}"},
  }));
  EXPECT_FALSE(experiment.discard_files());
  EXPECT_EQ(experiment.retries(), 2);
  EXPECT_EQ(experiment.timeout().seconds(), 60);
  const std::map<std::string, double> expected = {
      {"CPU", 0.5}, {"GPU", 1}, {"memory", 1 << 30}, {"example.org/fpga", 2}};
  EXPECT_EQ(decltype(expected)(experiment.resources().begin(), experiment.resources().end()),
            expected);
}

TEST(Katib, ExpandsVariablesAndMetadata) {
  const v1::Experiment experiment = Load(Beta({
      {"#reference",
       "- {name: n, reference: '${trialSpec.Name}'}\n"
       "      - {name: s, reference: '${trialSpec.Labels[stage]}'}\n"
       "      - {name: ns, reference: '${trialSpec.Namespace}'}"},
      {"[python3, /opt/fit.py]", "[bash, -c, 'fit $(B) $$(B) $(date) $$$$']"},
      {"#container",
       "env: [{name: A, value: '${trialParameters.ns}-${trialParameters.s}'}, "
       "{name: B, value: '$(A)/${trialParameters.n}'}]"},
  }));
  EXPECT_THAT(
      experiment.command().args(),
      ElementsAre("bash", "-c",
                  "fit lab-two/${trialSpec.Name} $(B) $(date) $$ --depth=${trialParameters.d}"));
  const internal::Program program =
      head::CommandTemplate(head::CompleteExperiment(experiment, 1))
          .Render(Proto<v1::Point>("values {name: 'depth' value {integer: 3}}"), 4, 1);
  EXPECT_THAT(program.env(), Contains("B=lab-two/depths-4"));
  EXPECT_THAT(program.env(), Contains("KATIB_TRIAL_NAME=depths-4"));
}

TEST(Katib, MapsWholePathsAndQuotesThem) {
  const std::string file = Beta({
      {"/opt/fit.py", R"('/opt/fit.py --in=/opt/data/a "/opt/b" ''/opt'' /optics /x/opt')"},
      {"#container", "workingDir: /opt\n                env: [{name: P, value: '/lib:/opt/lib'}]"},
  });
  const RunFlags flags = {.path_maps = {{"/opt/", "/my $rc"}, {"/opt/data", "/d"}, {"/no", "/n"}}};
  const v1::Command command = Load(file, flags).command();
  EXPECT_EQ(command.shell(), R"(python3 '/my $rc'/fit.py --in=/d/a "/my \$rc/b" '/my $rc' /optics )"
                             "/x/opt --depth=${trialParameters.d}");
  EXPECT_EQ(command.directory(), "/my $rc");
  EXPECT_EQ(command.env().at("P"), "/lib:/my $rc/lib");
  EXPECT_THAT(Notices(file, flags), ElementsAre(HasSubstr("image"), HasSubstr("\"/no\"")));
}

TEST(Katib, FindsTheExperimentAmongOtherObjects) {
  const std::string other = "apiVersion: v1\nkind: Namespace\n";
  EXPECT_EQ(Load(other + "---\n" + Beta() + "status: {trials: 3}\n---\n" + other).name(), "depths");
  EXPECT_THAT(Faults(other), StartsWith("sweep.yaml:2: the file has no object"));
  EXPECT_THAT(Faults(Beta() + "---\n" + Beta()), HasSubstr("second Experiment"));
}

TEST(Katib, AnUnknownKeyIsANoticeUnlessItIsASlip) {
  EXPECT_THAT(Notices(Beta({{"#spec", "owner: me"}})),
              Contains("sweep.yaml:8: unknown key \"owner\" is ignored"));
  EXPECT_EQ(Faults(Beta({{"maxTrialCount", "maxTrailCount"}})),
            R"(sweep.yaml:7: unknown key "maxTrailCount"; did you mean "maxTrialCount"?)");
}

TEST(Katib, RefusesTheRestByNameAndLine) {
  struct Case {
    const char* old;
    const char* edit;
    const char* cause;
  };
  const std::vector<Case> cases = {
      {"v1beta1", "v2", "apiVersion"},
      {"grid", "darts", "\"darts\" is not supported"},
      {"grid", "sobel", "did you mean \"sobol\""},
      {"grid", "grid, algorithmSettings: [{name: eta, value: '3'}]", "\"eta\""},
      {"#spec", "earlyStopping: {algorithmName: meanstop}", "\"meanstop\""},
      {"#spec", "nasConfig: {graphConfig: {}}", "nasConfig"},
      {"#spec", "metricsCollectorSpec: {collector: {kind: Push}}", "\"Push\""},
      {"#spec", "parallelTrialCount: 0", "1 or more"},
      {"max: \"15\"", "max: 15, distribution: beta", "\"beta\""},
      {"max: \"15\"", "max: 15, every: 2", "\"every\""},
      {"max: \"15\"", "max: 15, step: 0", "step"},
      {"max: \"15\"", "max: 15, list: [1]", "\"list\""},
      {"reference: depth", "reference: dept", "did you mean \"depth\""},
      {"#reference", "- {name: k, reference: '${trialSpec.Kind}'}", "never uses"},
      {"#template", "configMap: {configMapName: a}", "configMap"},
      {"#template", "successCondition: status.done", "successCondition"},
      {"kind: Job", "kind: PyTorchJob", "PyTorchJob"},
      {"#job", "parallelism: 2", "parallelism"},
      {"#pod", "initContainers: [{name: a}]", "initContainers"},
      {"#pod", "volumes: [{name: a}]", "volumes"},
      {"                #container", "              - name: helper", "one container"},
      {"#container", "envFrom: [{secretRef: {name: a}}]", "envFrom"},
      {"#container", "env: [{name: A, valueFrom: {fieldRef: {}}}]", "valueFrom"},
      {"#container", "resources: {limits: {cpu: '${trialParameters.d}'}}", "in \"cpu\""},
      {"#container", "workingDir: ${trialParameters.e}", "not declared"},
  };
  for (const Case& c : cases) {
    const std::string file = Beta({{c.old, c.edit}});
    EXPECT_THAT(Faults(file),
                AllOf(StartsWith(At(file, c.edit)), HasSubstr(c.cause), Not(HasSubstr("\n"))));
  }
  EXPECT_THAT(Faults(Beta({{"command: [python3, /opt/fit.py]", ""}})), HasSubstr("no \"command\""));
  EXPECT_THAT(Faults(Beta({{"#parameter",
                            "- {name: w, parameterType: int, feasibleSpace: {min: 1, max: 2}}"}})),
              HasSubstr("has the reference \"w\""));
}

TEST(GoTemplate, KnowsVariablesConditionsCommentsAndTrimming) {
  EXPECT_EQ(AlphaWords("- {{.Experiment}}/{{ .NameSpace -}}  /{{.Trial}}"),
            "depths/lab/${trialSpec.Name}");
  EXPECT_EQ(AlphaWords("- a {{- /* }} */ -}} b {{`}}`}}{{\"\\x41\"}}"), "ab }}A");
  EXPECT_EQ(AlphaWords("- {{$n := 1}}{{range $i, $p := .HyperParameters}}{{$n = $p.Name}}"
                       "{{$i}}{{$.Experiment}}{{end}}{{$n}}"),
            "0depthsdepth");
  EXPECT_EQ(
      AlphaWords(R"(- {{if ne .NameSpace "lab"}}a{{else if and (eq .Experiment "x" "depths") )"
                 R"((not false)}}{{or "" "b"}}{{else}}c{{end}})"),
      "b");
}

TEST(GoTemplate, ComparingAValueGivesCommandCases) {
  const std::string file = Alpha({
      {"#parameter",
       "- {name: --opt, parameterType: categorical, feasibleSpace: {list: [a, b, c]}}"},
      {R"("{{.Name}}={{.Value}}")",
       R"({{if eq .Value "a"}}first{{else if eq .Value "b" "3"}}second{{else if eq .Value "z"}})"
       R"(never{{else}}other{{end}})"},
  });
  const head::CommandTemplate command(head::CompleteExperiment(Load(file), 1));
  const auto line = [&](int depth, const char* opt) {
    const auto point =
        Proto<v1::Point>(absl::StrCat("values {name: 'depth' value {integer: ", depth,
                                      "}} values {name: '--opt' value {text: '", opt, "'}}"));
    return command.Render(point, 0, 1).args(2);
  };
  EXPECT_EQ(line(3, "a"), "fit second first");
  EXPECT_EQ(line(3, "c"), "fit second other");
  EXPECT_EQ(line(4, "b"), "fit other second");
  EXPECT_EQ(line(4, "c"), "fit other other");
  EXPECT_EQ(Load(file).command_cases_size(), 5);
  EXPECT_THAT(Notices(file), Contains(HasSubstr("image")).Times(1));
}

TEST(GoTemplate, FaultsNameTheLineOfTheFile) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"- {{printf \"%d\" 1}}", "\"printf\" is not supported"},
      {"- {{.Trial | html}}", "\"|\" is not supported"},
      {"- {{.Namespace}}", "did you mean \"NameSpace\""},
      {"- {{$x}}", "not declared"},
      {"- {{if true}}", "no {{end}}"},
      {"- {{end }}", "has no if"},
      {"- {{.Trial ]", "no \"}}\""},
      {"- a: b: c", "in quotes"},
      {"envFrom: [a]", "envFrom"},
      {"resources: {limits: {cpu: {{range .HyperParameters}}{{.Value}}{{end}} }}", "in \"cpu\""},
  };
  for (const auto& [line, cause] : cases) {
    const std::string file = Alpha({{"#words", line}});
    EXPECT_THAT(Faults(file), AllOf(StartsWith(At(file, line)), HasSubstr(cause)));
  }
  EXPECT_THAT(Faults(Alpha({{"#container",
                             "resources: {limits: {cpu: {{range .HyperParameters}}"
                             "{{if eq .Value \"3\"}}2{{else}}1{{end}}{{end}} }}"}})),
              HasSubstr("depend on a parameter"));
}

TEST(GoTemplate, RefusesEndlessWork) {
  std::string loops;
  for (int i = 0; i < 60; ++i)
    loops = absl::StrCat("{{range $.HyperParameters}}", loops, "{{end}}");
  const char* second = "- {name: w, parameterType: int, feasibleSpace: {min: 1, max: 2}}";
  EXPECT_THAT(Faults(Alpha({{"#words", loops}, {"#parameter", second}})), HasSubstr("steps"));
  EXPECT_THAT(Faults(Alpha({{"#words", "{{" + std::string(100'000, '(') + "}}"}})),
              HasSubstr("nested"));
}

TEST(GoTemplate, RefusesWorkThatGrowsWithTheSquareOfItsSize) {
  const auto times = [](int count, const std::string& text) {
    return absl::StrJoin(std::vector<std::string>(count, text), "");
  };
  const std::string copies_of_the_dot =
      absl::StrCat("{{with \"", times(100'000, "a"), "\"}}", times(200, "{{$a := .}}"), "{{end}}");
  const std::string far_lookups =
      absl::StrCat("{{$a := true}}", times(4'000, "{{$b := 1}}"), times(4'000, "{{$a = 1}}"));
  for (const std::string& words : {copies_of_the_dot, far_lookups}) {
    EXPECT_THAT(Faults(Alpha({{"#words", words}})), HasSubstr("steps"));
  }
  EXPECT_THAT(Faults(Alpha({{"#words", "{{\"" + times(400'000, "\\\"") + "}}"}})),
              HasSubstr("a quote is not closed"));
}

TEST(Katib, FlagsReplaceWhatTheFileSays) {
  const v1::Experiment experiment = Load(Beta(), {.parameters = {"depth=1,2"},
                                                  .command = {"echo", "{depth}"},
                                                  .options = {{"minimize", "loss"}}});
  EXPECT_EQ(FirstParameter(experiment), "1 2");
  EXPECT_EQ(experiment.metrics().picks().at("loss"), v1::MetricRules::MIN);
  const internal::Program program =
      head::CommandTemplate(head::CompleteExperiment(experiment, 1))
          .Render(Proto<v1::Point>("values {name: 'depth' value {integer: 2}}"), 0, 1);
  EXPECT_THAT(program.args(), ElementsAre("echo", "2"));
}

}  // namespace
}  // namespace covey::cli
