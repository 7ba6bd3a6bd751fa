#include "head/spec/command_template.h"

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "common/protocol.h"
#include "common/text.h"
#include "head/search/searcher.h"
#include "tests/support/scratch.h"
#include "tests/unit/spec/experiments.h"

namespace covey::head {
namespace {

using ::testing::ElementsAre;

// The program for the first point.
internal::Program Render(const v1::Experiment& experiment) {
  return CommandTemplate(experiment).Render(MakeSearcher(experiment)->Suggest(0).point, 3, 2);
}

// What the program prints, on both streams, in a folder with one file for "*" to match.
std::string Output(const internal::Program& program) {
  const Scratch scratch;
  scratch.Write("file", "");
  std::string line = absl::StrCat("cd ", ShellQuote(scratch.path().string()), " && env");
  for (const std::string& word : program.env()) absl::StrAppend(&line, " ", ShellQuote(word));
  for (const std::string& word : program.args()) absl::StrAppend(&line, " ", ShellQuote(word));
  FILE* pipe = popen(absl::StrCat(line, " 2>&1").c_str(), "r");
  COVEY_CHECK(pipe != nullptr);
  std::string output;
  for (int c = 0; (c = fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  pclose(pipe);
  return output;
}

// Runs `script` with `value` for `placeholder`.
std::string RunScript(const std::string& shell, const std::string& script, const std::string& value,
                      const std::string& placeholder = "{x}") {
  v1::Experiment experiment;
  v1::Parameter& parameter = *experiment.add_parameters();
  parameter.set_name("x");
  parameter.add_values()->set_text(value);
  v1::Command& command = *experiment.mutable_command();
  const std::string text = absl::StrReplaceAll(script, {{"{x}", placeholder}});
  if (shell == "sh") {
    command.set_shell(text);
  } else {
    for (const std::string& arg : {shell, std::string("-c"), text}) command.add_args(arg);
  }
  if (placeholder != "{x}") {
    command.add_placeholders()->set_text(placeholder);
    command.mutable_placeholders(0)->set_parameter("x");
  }
  return Output(Render(Completed(experiment)));
}

constexpr std::array kAwkwardValues = {
    "", "a  b * ~ $HOME {x} \\n \\",
    "'; echo ran; ' \"; echo ran; \" $(echo ran) `echo ran` ) } é日本 '",
    "-n\nEOF\n_END\n\techo ran #"};

// `expected` has "@" where the value belongs.
void ExpectLiteral(const std::string& script, const std::string& expected,
                   const std::vector<std::string>& shells = {"sh", "bash"}) {
  for (const std::string& shell : shells) {
    for (const char* value : kAwkwardValues) {
      for (const char* placeholder : {"{x}", "${trialParameters.x}"}) {
        EXPECT_EQ(RunScript(shell, script, value, placeholder),
                  absl::StrReplaceAll(expected, {{"@", value}}))
            << shell << ": " << script << " with " << placeholder;
      }
    }
  }
}

TEST(ShellLine, AValueIsLiteralBareOrInQuotes) {
  ExpectLiteral(R"(printf '<%s>' {x} "{x}" '{x}' a{x}{x}b "it's {x}" '"{x}"' \"{x}\')",
                R"(<@><@><@><a@@b><it's @><"@"><"@'>)");
  ExpectLiteral(R"(printf '<%s>' "\{x}" '\{x}' "\\{x}" "\"{x}" a#{x})", R"(<\@><\@><\@><"@><a#@>)");
  ExpectLiteral("# it's {x}\nv={x}; printf '<%s>' \"$v\" \\\n {x}", "<@><@>");
  ExpectLiteral(R"(printf '<%s>' $'\'\t{x}\t'; cat <<< {x})", "<'\t@\t>@\n", {"bash"});
}

TEST(ShellLine, AValueIsLiteralInSubstitutions) {
  ExpectLiteral(R"sh(printf %s "$(printf '<%s>' {x} '{x}' "$( (printf %s "{x}") )") {x}")sh",
                "<@><@><@> @");
  ExpectLiteral(R"sh(printf %s "$(case a in a) printf '<%s>' {x};; esac) {x}")sh", "<@> @");
  ExpectLiteral(R"(v=`printf '<%s>' {x} "{x}" '{x}'`; printf %s "$v")", "<@><@><@>");
  ExpectLiteral(R"(printf %s "`printf '<%s>' {x} \"{x}\" \"\`printf %s {x}\`\"`{x}")",
                "<@><@><@>@");
  ExpectLiteral(R"(printf '<%s>' ${u:-a{x}} "${u:-{x}}" ${u:-'{x}'} "${u:-'{x}'}" {x})",
                "<a@><@><@><'@'><@>");
}

TEST(ShellLine, AValueIsLiteralInHereDocuments) {
  ExpectLiteral("cat <<EOF\nit's \"{x}\" $(printf %s {x}) ${u:-{x}}\n{x}\nEOF\nprintf %s {x}",
                "it's \"@\" @ @\n@\n@");
  ExpectLiteral("cat <<'EOF'\n$HOME `a` \\{x} \\\n_END\n{x}\nEOF\nprintf %s {x}",
                "$HOME `a` \\@ \\\n_END\n@\n@");
  ExpectLiteral("cat <<-\"A B\"; cat << \\C # it's\n\t$u{x}\n\tA B\n$u '\nC\nprintf %s '{x}'",
                "$u@\n$u '\n@");
  ExpectLiteral("printf %s \"$(cat <<'EOF'\n<{x}>\nEOF\n)\"", "<@>");
}

TEST(ShellLine, ArithmeticTakesNumbers) {
  for (const char* shell : {"sh", "bash"}) {
    EXPECT_EQ(RunScript(shell, R"sh(echo $(( (1 << 2) - {x} )) "$(({x}*2))" '{x}')sh", "-3"),
              "7 -6 -3\n");
    EXPECT_EQ(RunScript(shell, "echo $(( $(printf %s {x} | wc -c) + 1 ))", "a b"), "4\n");
  }
}

TEST(ShellLine, OtherBracesAreLeftAlone) {
  for (const char* line : {
           "echo a | awk '{print}' | awk '{print $1}'",
           "find . -exec echo {} ';' ; { echo ${HOME} {a,b} {1..3}; }",
           R"(echo '{"a": {"b": 1}}' \{x} \{literal\})",
           R"sh(python3 -c 'print(f"acc={acc}")')sh",
           "cat <<'EOF'\n$a {b}\nEOF",
           "echo 'never closed $(`",
       }) {
    auto experiment = Proto<v1::Experiment>(R"(parameters { name: "x" values { integer: 1 } })");
    experiment.mutable_command()->set_shell(line);
    EXPECT_THAT(Render(Completed(experiment)).args(), ElementsAre("/bin/sh", "-c", line));
  }
}

TEST(CommandTemplate, FillsArgumentsVariablesAndTheDirectoryInOnePass) {
  const internal::Program program = Render(Completed(R"pb(
    name: "svm"
    parameters {
      name: "--lr"
      values { real: 0.001 spelling: "1e-3" }
    }
    parameters {
      name: "k"
      values { text: "{--lr} $k" }
    }
    command {
      args: [ "train", "--lr={--lr}", "{k}", "${k}", "{{k}}" ]
      env { key: "B" value: "{k}" }
      env { key: "A" value: "1" }
      directory: "runs/{--lr}"
    }
  )pb"));
  EXPECT_THAT(program.args(),
              ElementsAre("train", "--lr=1e-3", "{--lr} $k", "${k}", "{{--lr} $k}"));
  EXPECT_THAT(program.env(), ElementsAre("COVEY_EXPERIMENT=svm", "COVEY_TRIAL=3", "COVEY_ATTEMPT=2",
                                         R"(COVEY_PARAMETERS={"--lr": 0.001, "k": "{--lr} $k"})",
                                         "A=1", "B={--lr} $k"));
  EXPECT_EQ(program.directory(), "runs/1e-3");
}

TEST(CommandTemplate, FindsAShellsScriptAmongItsOptions) {
  EXPECT_EQ(
      Output(Render(Completed(R"pb(
        parameters {
          name: "x"
          values { text: "a; echo ran" }
        }
        command {
          args: [ "/bin/bash", "--norc", "-o", "pipefail", "-ec", "echo {x} \"$1\"", "-", "{x}" ]
        }
      )pb"))),
      "a; echo ran a; echo ran\n");
}

TEST(CommandTemplate, GivenPlaceholdersReplaceTheBraces) {
  EXPECT_EQ(Output(Render(Completed(R"pb(
              name: "svm"
              parameters {
                name: "x"
                values { integer: 5 }
              }
              command {
                shell: "echo $X $${p.x} <name> {x} {y}"
                env { key: "X" value: "${p.x}0" }
                placeholders { text: "${p.x}" parameter: "x" }
                placeholders { text: "<name>" trial_name: true }
              }
            )pb"))),
            "50 $5 svm-3 {x} {y}\n");
}

TEST(CommandTemplate, TheFirstCaseThatMatchesReplacesTheCommand) {
  const v1::Experiment experiment = Completed(R"pb(
    parameters {
      name: "x"
      range { min: 1 max: 3 integer: true }
    }
    command { args: "usual" }
    command_cases {
      when { key: "x" value: "2" }
      command { args: "first-{x}" }
    }
    command_cases {
      when { key: "x" value: "2" }
      command { args: "second" }
    }
  )pb");
  const CommandTemplate command(experiment);
  const std::unique_ptr<Searcher> searcher = MakeSearcher(experiment);
  Suggestion next;
  for (const char* expected : {"usual", "first-2", "usual"}) {
    next = searcher->Suggest(next.position);
    EXPECT_THAT(command.Render(next.point, 1, 1).args(), ElementsAre(expected));
  }
}

TEST(CommandTemplate, TakesValuesByNameAndFillsInThoseThatDoNotApply) {
  const CommandTemplate command(Completed(R"pb(
    parameters {
      name: "kernel"
      values:
      [ { text: "rbf" }
        , { text: "poly" }]
    }
    parameters {
      name: "degree"
      values { integer: 2 }
      when {
        parameter: "kernel"
        values { text: "poly" }
      }
      otherwise { integer: 0 }
    }
    parameters {
      name: "bias"
      values { integer: 1 }
      when {
        parameter: "kernel"
        values { text: "poly" }
      }
    }
    command { shell: "echo {kernel} {degree} [{bias}] $COVEY_PARAMETERS" }
  )pb"));
  const auto output = [&](const std::string& point) {
    return Output(command.Render(Proto<v1::Point>(point), 1, 1));
  };
  EXPECT_EQ(output("values { name: 'kernel' value { text: 'rbf' } }"),
            "rbf 0 [] {\"kernel\": \"rbf\"}\n");
  EXPECT_EQ(output("values { name: 'degree' value { real: 2.4 } } "
                   "values { name: 'kernel' value { text: 'new' } }"),
            "new 2.4 [] {\"degree\": 2.4, \"kernel\": \"new\"}\n");
}

TEST(CommandTemplate, TheAttemptsFoldersStandAsMarksOutsideTheShellLine) {
  const internal::Program program = Render(Completed(R"pb(
    parameters {
      name: "x"
      values { integer: 5 }
    }
    metrics { file: "log" }
    checkpoints { at_exit: true }
    command {
      args: [ "sh", "-c", "train '/out/log'", "/saved" ]
      env { key: "LOG" value: "/out/log" }
      placeholders { text: "/out" metrics_folder: true }
      placeholders { text: "/saved" checkpoint_folder: true }
    }
  )pb"));
  EXPECT_THAT(program.args(), ElementsAre("sh", "-c", R"(train ''"${COVEY_VALUE_2}"'/log')",
                                          kCheckpointFolderMark));
  EXPECT_THAT(program.env(),
              testing::IsSupersetOf({absl::StrCat("COVEY_VALUE_2=", kMetricsFolderMark),
                                     absl::StrCat("LOG=", kMetricsFolderMark, "/log")}));
}

}  // namespace
}  // namespace covey::head
