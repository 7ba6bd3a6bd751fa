#include <sys/wait.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/csv.h"
#include "common/process.h"
#include "common/text.h"
#include "head/spec/command_template.h"
#include "tests/properties/choices.h"
#include "tests/support/scratch.h"

namespace covey::head {
namespace {

// What it prints on both streams, in a folder that has a file for "*" to match.
std::string OutputOf(const internal::Program& program) {
  const Scratch scratch;
  scratch.Write("file", "");
  std::vector<std::string> args = {"env", "-C", scratch.path(), "HOME=home"};
  args.insert(args.end(), program.env().begin(), program.env().end());
  args.insert(args.end(), program.args().begin(), program.args().end());
  Pipe pipe = MakePipe().value();
  const int writer = pipe.writer.get();
  const pid_t child = Spawn("env", args, {.descriptors = {{1, writer}, {2, writer}}}).value();
  pipe.writer = {};
  std::string output = ReadUpTo(pipe.reader.get(), 1 << 20).value();
  pipe.reader = {};
  waitpid(child, nullptr, 0);
  return output;
}

std::string OutputOf(const char* shell, const std::string& script) {
  internal::Program program;
  for (const char* arg : {shell, "-c", script.c_str()}) program.add_args(arg);
  return OutputOf(program);
}

// Some of a script, and the text that it stands for.
struct Phrase {
  std::string source;
  std::string meaning;

  Phrase& operator+=(const Phrase& next) {
    source += next.source;
    meaning += next.meaning;
    return *this;
  }
};

// Writes random scripts that have a placeholder in every kind of quoting, each within the others.
class ScriptWriter {
 public:
  ScriptWriter(Phrase placeholder, bool for_bash)
      : placeholder_(std::move(placeholder)), for_bash_(for_bash) {}

  // Commands, which stand for what they print. That ends in ">", and so survives a substitution.
  Phrase Commands() {
    Phrase commands;
    if (OneIn(6)) commands.source = absl::StrCat("# it's ", placeholder_.source, "\n");
    if (OneIn(4)) commands += Document();
    const Phrase word = Word();
    const std::string print = absl::StrCat("printf '<%s>' .", word.source);
    static constexpr std::array kForms = {"@", "@", " (@) ", "{ @; }", "case a in a) @;; esac"};
    commands +=
        {absl::StrReplaceAll(OneOf(kForms), {{"@", print}}), absl::StrCat("<.", word.meaning, ">")};
    return commands;
  }

 private:
  // Up to three of what `other` gives. The deeper they are, the more are the placeholder instead.
  template <typename Other>
  Phrase Some(Other other) {
    Phrase phrase;
    ++depth_;
    for (int64_t count = Between(1, 3); count > 0; --count) {
      phrase += Between(0, 6) <= depth_ ? placeholder_ : other();
    }
    --depth_;
    return phrase;
  }

  static Phrase Within(absl::string_view opener, Phrase inner, absl::string_view closer) {
    return {absl::StrCat(opener, inner.source, closer), std::move(inner.meaning)};
  }

  static Phrase Plain(const std::vector<std::string>& texts) {
    const std::string text = OneOf(texts);
    return {text, text};
  }

  static Phrase Escaped(const std::vector<std::string>& texts) {
    return Within("\\", Plain(texts), "");
  }

  Phrase Word() {
    return Some([&] {
      switch (Between(0, for_bash_ ? 6 : 5)) {
        case 0:
          return OneIn(2) ? Plain({"a", "=", "a#"}) : Escaped({"'", "\"", " ", "\\", "`", ")"});
        case 1:
          return Within("'", Some([] { return Plain({"\"", "\\", "$a ", "`", "\n", "#"}); }), "'");
        case 2:
          return Within("${unset:-", Word(), "}");
        case 6:
          return Within("$'", Some([] { return Escaped({"'", "\\"}); }), "'");
        default:
          return Within("\"", Text(/*in_quotes=*/true), "\"");
      }
    });
  }

  // What is in double quotes, or in a here-document that expands.
  Phrase Text(bool in_quotes) {
    return Some([&] {
      switch (Between(0, 5)) {
        case 0:
          return Plain({"'", " ", "#", ")", "\\a", in_quotes ? "<<" : "\""});
        case 1:
          return Escaped({"\\", "`", in_quotes ? "\"" : "\\"});
        case 2:
          return Within("${unset:-", Some([] { return Plain({"a", " ", "'a'"}); }), "}");
        case 3:
          return Backticks(in_quotes);
        default:
          return Within("$( ", Commands(), ")");
      }
    });
  }

  Phrase Backticks(bool in_quotes) {
    Phrase inner = Commands();
    // Shells do not agree on what \" means in the backticks of a here-document.
    if (!in_quotes && absl::StrContains(inner.source, "\\\"")) return Within("$( ", inner, ")");
    inner.source = absl::StrReplaceAll(
        inner.source, {{"\\", "\\\\"}, {"`", "\\`"}, {"\"", in_quotes ? "\\\"" : "\""}});
    return Within("`", inner, "`");
  }

  Phrase Document() {
    const std::string end = absl::StrCat("EOF", ++documents_);
    const absl::string_view quote = OneOf(std::array{"", "", "'", "\""});
    const Phrase body = quote.empty()
                            ? Text(/*in_quotes=*/false)
                            : Some([] { return Plain({"$a ", "`", "\\", "'", "\"", "\n_END\n"}); });
    return {absl::StrCat("cat <<", quote, end, quote, "\n", body.source, ".\n", end, "\n"),
            body.meaning + ".\n"};
  }

  Phrase placeholder_;
  bool for_bash_;
  int depth_ = 0;
  int documents_ = 0;
};

RC_GTEST_PROP(CommandTemplate, AValueReachesTheShellUnchangedHoweverItIsQuoted, ()) {
  v1::Experiment experiment;
  experiment.add_parameters()->set_name("x");
  v1::Command& command = *experiment.mutable_command();
  const std::string value = AwkwardText();
  Phrase placeholder = {"{x}", "VALUE"};
  if (OneIn(3)) {
    placeholder.source = OneOf(std::array{"${trialParameters.x}", "<x>"});
    command.add_placeholders()->set_text(placeholder.source);
    command.mutable_placeholders(0)->set_parameter("x");
  }
  const bool for_bash = OneIn(4);
  const Phrase script = ScriptWriter(placeholder, for_bash).Commands();
  if (for_bash) {
    // bash misreads a few deeply nested scripts even when they have no placeholder.
    RC_PRE(OutputOf("bash", absl::StrReplaceAll(script.source, {{placeholder.source, "VALUE"}})) ==
           script.meaning);
    for (const char* arg : {"bash", "-c", script.source.c_str()}) command.add_args(arg);
  } else {
    command.set_shell(script.source);
  }
  v1::Point point;
  point.add_values()->set_name("x");
  point.mutable_values(0)->mutable_value()->set_text(value);

  const internal::Program program = CommandTemplate(experiment).Render(point, 1, 1);
  RC_LOG() << script.source << "\nbecame\n" << absl::StrJoin(program.args(), " ");
  RC_ASSERT(OutputOf(program) == absl::StrReplaceAll(script.meaning, {{"VALUE", value}}));
}

RC_GTEST_PROP(ShellQuote, TheShellReadsBackTheSameWords, ()) {
  std::string line = "printf '<%s>'";
  std::string expected;
  for (int64_t count = Between(1, 8); count > 0; --count) {
    const std::string word = AwkwardText();
    absl::StrAppend(&line, " ", ShellQuote(word));
    absl::StrAppend(&expected, "<", word, ">");
  }
  RC_ASSERT(OutputOf("/bin/sh", line) == expected);
}

// The fields of one row, by RFC 4180.
std::vector<std::string> ReadCsvRow(absl::string_view row) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (size_t i = 0; i < row.size(); ++i) {
    const char c = row[i];
    if (quoted && row.substr(i, 2) == "\"\"") {
      fields.back() += row[i++];
    } else if (c == '"') {
      RC_ASSERT(quoted || fields.back().empty());
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      fields.emplace_back();
    } else {
      RC_ASSERT(quoted || (c != '\n' && c != '\r'));
      fields.back() += c;
    }
  }
  RC_ASSERT(!quoted);
  return fields;
}

RC_GTEST_PROP(Csv, FieldsReadBackAndNoneIsAFormula, ()) {
  std::vector<std::string> fields(Between(1, 8));
  for (std::string& field : fields) field = AwkwardText();
  const std::vector<std::string> read = ReadCsvRow(absl::StrJoin(fields, ",", AppendCsvField));
  RC_ASSERT(read.size() == fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const bool starts_a_formula =
        absl::StripLeadingAsciiWhitespace(fields[i]).find_first_of("=+-@") == 0;
    const bool guarded = starts_a_formula && !ParseNumber(fields[i]) && fields[i] != "-inf";
    RC_ASSERT(read[i] == (guarded ? "'" : "") + fields[i]);
  }
}

}  // namespace
}  // namespace covey::head
