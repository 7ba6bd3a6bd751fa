#include "cli/files/go_template.h"

#include <algorithm>
#include <span>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "cli/files/go_syntax.h"
#include "common/text.h"

namespace covey::cli {
namespace {

using go::Expression;
using go::Statement;

constexpr size_t kLongestRendering = 1 << 20;
constexpr size_t kMostSteps = 100'000;

// Copying or comparing long text counts as many steps, which bounds memory too.
constexpr size_t kBytesPerStep = 100;

// A value in a template.
struct Datum {
  enum Kind {
    kText,
    kInteger,
    kBoolean,
    kRoot,
    kParameters,
    kParameter,
    kValue,  // A parameter's value: text that differs from trial to trial.
  };

  Kind kind = kText;
  std::string text;
  size_t parameter = 0;
};

Datum Boolean(bool truth) { return {Datum::kBoolean, truth ? "true" : "false"}; }

class Renderer {
 public:
  explicit Renderer(const TemplateData& data) : data_(data) {}

  // Its lines are those of the template, from 0.
  Rendering Render(const std::vector<Statement>& statements) && {
    variables_.emplace_back("$", Datum{Datum::kRoot});
    RunBlock(statements, {Datum::kRoot});
    return std::move(out_);
  }

 private:
  [[noreturn]] void Fail(std::string message) const { throw go::Error{line_, std::move(message)}; }

  void Step() {
    ++steps_;
    Charge(0);
  }

  void Charge(size_t bytes) {
    steps_ += bytes / kBytesPerStep;
    if (steps_ > kMostSteps || out_.text.size() > kLongestRendering) {
      Fail("the template takes more than 100,000 steps or prints more than 1 MiB");
    }
  }

  void RunBlock(const std::vector<Statement>& block, const Datum& dot) {
    Step();
    const size_t scope = variables_.size();
    for (const Statement& statement : block) Run(statement, dot);
    variables_.resize(scope);
  }

  void Run(const Statement& statement, const Datum& dot) {
    line_ = statement.line;
    if (statement.kind == Statement::kText) return Print(statement.text, /*from_source=*/true);
    for (const std::string& name : statement.variables) Charge(name.size());
    Datum datum = Evaluate(statement.expression, dot);
    if (statement.kind == Statement::kPrint) {
      if (datum.kind == Datum::kRoot || datum.kind == Datum::kParameters ||
          datum.kind == Datum::kParameter) {
        Fail("only text and numbers can be printed; use a field such as .Name or .Value");
      }
      Print(datum.text, /*from_source=*/false);
    } else if (statement.kind == Statement::kDeclare) {
      variables_.emplace_back(statement.variables.front(), std::move(datum));
    } else if (statement.kind == Statement::kAssign) {
      Variable(statement.variables.front()) = std::move(datum);
    } else {
      const size_t scope = variables_.size();
      for (const std::string& name : statement.variables) variables_.emplace_back(name, datum);
      RunBranches(statement, datum, dot);
      variables_.resize(scope);
    }
  }

  void RunBranches(const Statement& statement, const Datum& datum, const Datum& dot) {
    if (statement.kind == Statement::kRange && datum.kind != Datum::kParameters) {
      Fail("range works on .HyperParameters only");
    }
    if (!IsTrue(datum)) return RunBlock(statement.otherwise, dot);
    if (statement.kind != Statement::kRange) {
      return RunBlock(statement.body, statement.kind == Statement::kWith ? datum : dot);
    }
    const std::vector<std::string>& names = statement.variables;
    for (size_t i = 0; i < data_.parameters.size(); ++i) {
      const Datum item = {.kind = Datum::kParameter, .parameter = i};
      if (names.size() == 2) Variable(names.front()) = {Datum::kInteger, absl::StrCat(i)};
      if (!names.empty()) Variable(names.back()) = item;
      RunBlock(statement.body, item);
    }
  }

  // All lines of a value come from the line that prints it.
  void Print(const std::string& text, bool from_source) {
    out_.text += text;
    Step();
    for (const char c : text) {
      if (c == '\n') out_.lines.push_back(from_source ? ++line_ : line_);
    }
  }

  Datum& Variable(absl::string_view name) {
    for (size_t i = variables_.size(); i-- > 0;) {
      if (variables_[i].first != name) continue;
      Charge((variables_.size() - i) * name.size());
      return variables_[i].second;
    }
    Fail(absl::StrCat("the variable ", Quoted(name), " is not declared"));
  }

  Datum Evaluate(const Expression& expression, const Datum& dot) {
    Charge(expression.text.size());
    Step();
    switch (expression.kind) {
      case Expression::kPath:
        return Follow(expression.text, dot);
      case Expression::kCall:
        return Call(expression.text, expression.arguments, dot);
      case Expression::kInteger:
        return {Datum::kInteger, expression.text};
      case Expression::kBoolean:
        return {Datum::kBoolean, expression.text};
      default:
        return {Datum::kText, expression.text};
    }
  }

  Datum Follow(const std::string& path, const Datum& dot) {
    std::vector<std::string> parts = absl::StrSplit(path, '.');
    if (path == ".") parts.pop_back();
    Datum datum = parts.front().empty() ? dot : Variable(parts.front());
    for (size_t i = 1; i < parts.size(); ++i) datum = Field(datum, parts[i]);
    Charge(datum.text.size());
    return datum;
  }

  Datum Field(const Datum& datum, const std::string& name) const {
    std::vector<std::string> known;
    if (datum.kind == Datum::kRoot) {
      if (name == "Experiment") return {Datum::kText, data_.experiment};
      if (name == "Trial") return {Datum::kText, data_.trial};
      if (name == "NameSpace") return {Datum::kText, data_.name_space};
      if (name == "HyperParameters") return {Datum::kParameters};
      known = {"Experiment", "Trial", "NameSpace", "HyperParameters"};
    } else if (datum.kind == Datum::kParameter) {
      const TemplateData::Parameter& parameter = data_.parameters[datum.parameter];
      if (name == "Name") return {Datum::kText, parameter.name};
      if (name == "Value") return {Datum::kValue, parameter.printed, datum.parameter};
      known = {"Name", "Value"};
    }
    Fail(absl::StrCat("unknown field ", Quoted(name), " (there ",
                      known.empty() ? "are none here" : "are " + JoinWords(known), ")",
                      DidYouMean(name, known)));
  }

  Datum Call(const std::string& function, const std::vector<Expression>& arguments,
             const Datum& dot) {
    Datum first = Evaluate(arguments.front(), dot);
    if (function == "not") return Boolean(!IsTrue(first));
    const auto others = std::span(arguments).subspan(1);
    if (function == "eq" || function == "ne") {
      const bool equal = std::ranges::any_of(
          others, [&](const Expression& other) { return Equal(first, Evaluate(other, dot)); });
      return Boolean(equal == (function == "eq"));
    }
    // "and" gives its first false argument and "or" its first true one, or else the last.
    for (const Expression& other : others) {
      if (IsTrue(first) == (function == "or")) break;
      first = Evaluate(other, dot);
    }
    return first;
  }

  bool Equal(const Datum& a, const Datum& b) const {
    if (a.kind == Datum::kText && b.kind == Datum::kValue) return Equal(b, a);
    if (a.kind == Datum::kValue && b.kind == Datum::kText) {
      return data_.has_value(a.parameter, b.text);
    }
    if (a.kind != b.kind || a.kind > Datum::kBoolean) {
      Fail("these cannot be compared; a .Name or a .Value can be compared with text in quotes");
    }
    return a.text == b.text;
  }

  bool IsTrue(const Datum& datum) const {
    switch (datum.kind) {
      case Datum::kText:
        return !datum.text.empty();
      case Datum::kInteger:
        return datum.text != "0";
      case Datum::kBoolean:
        return datum.text == "true";
      case Datum::kParameters:
        return !data_.parameters.empty();
      case Datum::kValue:
        return !data_.has_value(datum.parameter, "");
      default:
        return true;
    }
  }

  const TemplateData& data_;
  Rendering out_ = {.lines = {0}};
  std::vector<std::pair<std::string, Datum>> variables_;
  int line_ = 0;
  size_t steps_ = 0;
};

}  // namespace

std::optional<Rendering> RenderGoTemplate(Draft& draft, const Node& source,
                                          const TemplateData& data) {
  // Only after "|" are the template's lines those of the file.
  const auto file_line = [&](int line) {
    return source.place.line + (source.style == Node::kLiteralBlock ? line + 1 : 0);
  };
  try {
    if (source.text.size() > kLongestRendering) throw go::Error{0, "the template is over 1 MiB"};
    Rendering rendering = Renderer(data).Render(go::Parse(source.text));
    std::ranges::transform(rendering.lines, rendering.lines.begin(), file_line);
    return rendering;
  } catch (const go::Error& error) {
    draft.Fault({.line = file_line(error.line)}, error.message);
    return std::nullopt;
  }
}

}  // namespace covey::cli
