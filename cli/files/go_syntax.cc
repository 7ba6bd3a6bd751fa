#include "cli/files/go_syntax.h"

#include <algorithm>
#include <deque>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "cli/files/draft.h"
#include "common/text.h"

namespace covey::cli::go {
namespace {

constexpr int kDeepestNesting = 100;

class Parser {
 public:
  explicit Parser(absl::string_view source) : rest_(source.data(), source.size()) {}

  std::vector<Statement> ParseAll() {
    std::vector<Statement> statements = ParseBlock(0);
    if (!tokens_.empty()) Fail(absl::StrCat("{{", tokens_.front(), "}} has no if, with or range"));
    return statements;
  }

 private:
  [[noreturn]] void Fail(std::string message) const { throw Error{line_, std::move(message)}; }

  // Removes a match of `pattern`, whose one group must be all of it, from the start of the source.
  bool Consume(const RE2& pattern, std::string& text) {
    if (!RE2::Consume(&rest_, pattern, &text)) return false;
    line_ += std::ranges::count(text, '\n');
    return true;
  }

  // The text up to the next action, less what the trim markers on each side remove.
  Statement ScanText() {
    static const RE2 kSpace(R"((\s*))");
    static const RE2 kTrimMarker(R"(^\{\{-\s)");
    Statement statement;
    if (trim_next_) Consume(kSpace, statement.text);
    statement.line = line_;
    statement.text = std::string(rest_.substr(0, rest_.find("{{")));
    rest_.remove_prefix(statement.text.size());
    line_ += std::ranges::count(statement.text, '\n');
    if (RE2::PartialMatch(rest_.substr(0, 4), kTrimMarker)) {
      absl::StripTrailingAsciiWhitespace(&statement.text);
    }
    return statement;
  }

  // Fills `tokens_` from "{{ ... }}". A comment has none.
  void ScanAction() {
    static const RE2 kOpen(R"((\{\{(?:-\s)?\s*(?s:/\*.*?\*/)?))");
    static const RE2 kClose(R"((\s+-\}\}|\s*\}\}))");
    static const RE2 kToken(R"((\s*(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|:=|[-+]?[\w.$]+|[^\s{}])))");
    std::string text;
    Consume(kOpen, text);
    const int first_line = line_;
    while (!Consume(kClose, text)) {
      if (!Consume(kToken, text)) throw Error{first_line, "this \"{{\" has no \"}}\""};
      tokens_.emplace_back(absl::StripLeadingAsciiWhitespace(text));
      // To go on would be to search the rest of the line again, for each quote in it.
      if (tokens_.back() == "\"") Fail("a quote is not closed");
    }
    trim_next_ = text.ends_with("-}}");
  }

  bool Next(absl::string_view token) const { return !tokens_.empty() && tokens_.front() == token; }

  bool Take(absl::string_view token) {
    if (!Next(token)) return false;
    tokens_.pop_front();
    return true;
  }

  [[noreturn]] void Refuse(absl::string_view token) const {
    Fail(absl::StrCat(Quoted(token),
                      " is not supported here; a template may use if, else, with, "
                      "range, variables, eq, ne, and, or and not"));
  }

  void EndAction() const {
    if (!tokens_.empty()) Refuse(tokens_.front());
  }

  // Stops at the end of the source, or with the tokens of an {{else}} or {{end}} still to take.
  std::vector<Statement> ParseBlock(int depth) {
    std::vector<Statement> block;
    while (!rest_.empty()) {
      block.push_back(ScanText());
      if (rest_.empty()) break;
      ScanAction();
      if (Next("else") || Next("end")) break;
      if (!tokens_.empty()) block.push_back(ParseStatement(depth));
    }
    return block;
  }

  Statement ParseStatement(int depth) {
    Statement statement = {.kind = Statement::kPrint, .line = line_};
    if (Take("if")) {
      statement.kind = Statement::kIf;
    } else if (Take("with")) {
      statement.kind = Statement::kWith;
    } else if (Take("range")) {
      statement.kind = Statement::kRange;
    }
    const bool has_body = statement.kind != Statement::kPrint;
    ParseVariables(statement);
    statement.expression = ParseExpression(depth);
    EndAction();
    if (has_body) ParseBranches(statement, depth + 1);
    return statement;
  }

  void ParseVariables(Statement& statement) {
    const bool pair =
        statement.kind == Statement::kRange && tokens_.size() > 1 && tokens_[1] == ",";
    const size_t sign = pair ? 3 : 1;
    if (tokens_.size() <= sign || !tokens_[sign - 1].starts_with('$')) return;
    const bool alone = statement.kind == Statement::kPrint;
    if (tokens_[sign] != ":=" && !(alone && tokens_[sign] == "=")) return;
    if (alone) statement.kind = tokens_[sign] == "=" ? Statement::kAssign : Statement::kDeclare;
    if (pair) statement.variables.push_back(tokens_[0]);
    statement.variables.push_back(tokens_[sign - 1]);
    tokens_.erase(tokens_.begin(), tokens_.begin() + sign + 1);
  }

  void ParseBranches(Statement& statement, int depth) {
    statement.body = ParseBlock(depth);
    if (Take("else")) {
      // The inner statement takes the one {{end}} that they share.
      if (Next("if") || Next("with")) return statement.otherwise.push_back(ParseStatement(depth));
      EndAction();
      statement.otherwise = ParseBlock(depth);
    }
    if (!Take("end")) throw Error{statement.line, "this if, with or range has no {{end}}"};
    EndAction();
  }

  Expression ParseExpression(int depth) {
    if (depth > kDeepestNesting) Fail("the template is nested more than 100 deep");
    if (!Next("eq") && !Next("ne") && !Next("and") && !Next("or") && !Next("not")) {
      return ParseOperand(depth);
    }
    Expression call = {.kind = Expression::kCall, .text = tokens_.front()};
    tokens_.pop_front();
    while (!tokens_.empty() && !Next(")")) call.arguments.push_back(ParseOperand(depth));
    const size_t count = call.arguments.size();
    const bool comparison = call.text == "eq" || call.text == "ne";
    if (count < (comparison ? 2 : 1) || (call.text == "ne" && count > 2) ||
        (call.text == "not" && count > 1)) {
      Fail(absl::StrCat(Quoted(call.text), " has the wrong number of arguments"));
    }
    return call;
  }

  Expression ParseOperand(int depth) {
    static const RE2 kInteger(R"(0|-?[1-9]\d*)");
    if (tokens_.empty()) Fail("a value is missing in this action");
    if (Take("(")) {
      Expression inner = ParseExpression(depth + 1);
      if (tokens_.empty()) Fail("a \"(\" is not closed");
      if (!Take(")")) Refuse(tokens_.front());
      return inner;
    }
    const std::string token = std::move(tokens_.front());
    tokens_.pop_front();
    if (token[0] == '.' || token[0] == '$') return {Expression::kPath, token};
    if (token == "true" || token == "false") return {Expression::kBoolean, token};
    if (RE2::FullMatch(token, kInteger)) return {Expression::kInteger, token};
    if (token.size() < 2 || (token[0] != '"' && token[0] != '`')) Refuse(token);
    std::string text = token.substr(1, token.size() - 2);
    if (token[0] == '"' && !absl::CUnescape(std::string(text), &text)) Refuse(token);
    return {Expression::kText, text};
  }

  re2::StringPiece rest_;
  int line_ = 0;
  bool trim_next_ = false;
  std::deque<std::string> tokens_;
};

}  // namespace

std::vector<Statement> Parse(absl::string_view source) { return Parser(source).ParseAll(); }

}  // namespace covey::cli::go
