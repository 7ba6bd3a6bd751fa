#include "head/spec/shell_line.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace covey::head {
namespace {

constexpr int kDeepestNesting = 40;

// Each level doubles the backslashes within it.
constexpr int kDeepestBackticks = 5;

constexpr size_t kNowhere = absl::string_view::npos;

bool IsOneOf(char c, absl::string_view set) { return absl::StrContains(set, c); }
bool EndsWord(char c) { return IsOneOf(c, " \t\n;&|<>()"); }

// The ways in which a shell reads text.
enum class Context {
  kBare,
  kSingleQuotes,
  kDollarQuotes,  // $'...'
  kDoubleQuotes,
  kBraces,  // ${NAME:-...}
  kArithmetic,
  kDocument,  // A here-document.
};

std::string Reference(int slot, Context context) {
  std::string variable = absl::StrCat("${", kValueVariablePrefix, slot, "}");
  switch (context) {
    case Context::kBare:
    case Context::kBraces:
      return absl::StrCat("\"", variable, "\"");
    case Context::kSingleQuotes:
      return absl::StrCat("'\"", variable, "\"'");
    case Context::kDollarQuotes:
      return absl::StrCat("'\"", variable, "\"$'");
    default:
      return variable;
  }
}

// Tracks what else a ")" could close: a subshell, or a pattern of a `case`.
class Nesting {
 public:
  bool empty() const { return parentheses_ == 0 && cases_ == 0; }

  void PassWord(absl::string_view word) {
    if (starts_command_ && word == "case") ++cases_;
    if (starts_command_ && word == "esac" && cases_ > 0) --cases_;
    starts_command_ = word == "do" || word == "then" || word == "else" || word == "{";
  }

  void PassSeparator(char c) {
    if (c == '(') ++parentheses_;
    if (c == ')' && parentheses_ > 0) --parentheses_;
    starts_command_ |= IsOneOf(c, "\n;&|()");
  }

 private:
  int parentheses_ = 0;
  int cases_ = 0;
  bool starts_command_ = true;
};

// Follows a line's quoting (POSIX, "Shell Command Language") and notes the edits that it needs.
// The methods that are named for a construct start just inside it and return just past it.
class Lexer {
 public:
  Lexer(absl::string_view line, const Placeholders& placeholders, int depth, int backticks)
      : line_(line), placeholders_(placeholders), depth_(depth), backticks_(backticks) {}

  absl::StatusOr<ShellLine> Compile() && {
    Commands(/*nested=*/false);
    if (too_deep_) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the command nests over ", kDeepestNesting, " levels deep, or backticks over ",
          kDeepestBackticks, "; move it into a script file"));
    }
    std::ranges::stable_sort(edits_, {}, &Edit::at);
    std::string text;
    size_t copied = 0;
    for (const Edit& edit : edits_) {
      absl::StrAppend(&text, line_.substr(copied, edit.at - copied), edit.text);
      copied = edit.at + edit.length;
    }
    absl::StrAppend(&text, line_.substr(copied));
    return ShellLine{std::move(text), std::move(mentions_)};
  }

 private:
  struct Edit {
    size_t at;
    size_t length;
    std::string text;
  };

  // A here-document that was announced, and starts on the next line.
  struct Document {
    size_t word_at = 0;
    size_t word_length = 0;
    std::string delimiter;
    bool quoted = false;
    bool strips_tabs = false;
  };

  bool More() const { return at_ < line_.size() && !too_deep_; }
  void Skip(size_t count) { at_ = std::min(at_ + count, line_.size()); }

  bool Take(absl::string_view text) {
    if (!absl::StartsWith(line_.substr(at_), text)) return false;
    at_ += text.size();
    return true;
  }

  // To the end of the line or, if `nested`, to the ")" that closes "$(".
  void Commands(bool nested) {
    Nesting nesting;
    while (More()) {
      if (Take("((")) {
        Arithmetic();
      } else if (Take("<<")) {
        if (!Take("<")) AnnounceDocument();
      } else if (Take("#")) {
        at_ = std::min(line_.find('\n', at_), line_.size());
      } else if (InWord()) {
        nesting.PassWord(Word());
      } else {
        const char c = line_[at_++];
        if (c == ')' && nested && nesting.empty()) return;
        if (c == '\n') Documents();
        nesting.PassSeparator(c);
      }
    }
  }

  bool InWord() const { return More() && (!EndsWord(line_[at_]) || placeholders_.At(line_, at_)); }

  absl::string_view Word() {
    const size_t start = at_;
    while (InWord()) {
      word_start_ = start;
      Step(Context::kBare);
    }
    return line_.substr(start, at_ - start);
  }

  void Until(absl::string_view closer, Context context) {
    while (More() && !Take(closer)) Step(context);
  }

  void Arithmetic() {
    const bool was_in_arithmetic = std::exchange(in_arithmetic_, true);
    for (int open = 2; open > 0 && More();) {
      if (line_[at_] == '(') ++open;
      if (line_[at_] == ')') --open;
      Step(Context::kArithmetic);
    }
    in_arithmetic_ = was_in_arithmetic;
  }

  // Passes one placeholder, one character, or all that the character opens.
  void Step(Context context) {
    if (Substitute(context)) return;
    const char c = line_[at_++];
    if (context == Context::kSingleQuotes) return;
    if (c == '\\') {
      Backslash(context);
    } else if (context != Context::kDollarQuotes && IsOneOf(c, "$`'\"")) {
      too_deep_ |= ++depth_ > kDeepestNesting;
      Open(c, context);
      --depth_;
    }
  }

  bool Substitute(Context context) {
    const std::optional<Placeholders::Match> match = placeholders_.At(line_, at_);
    if (!match) {
      NoteLookalike(context);
      return false;
    }
    const auto kind = in_arithmetic_ ? Mention::Kind::kOperand : Mention::Kind::kValue;
    mentions_.push_back({.kind = kind, .slot = match->slot});
    edits_.push_back({at_, match->length, Reference(match->slot, context)});
    at_ += match->length;
    return true;
  }

  void NoteLookalike(Context context) {
    std::optional<Mention> mention = placeholders_.LookalikeAt(line_, at_);
    if (!mention) return;
    if (mention->kind == Mention::Kind::kUndeclaredText &&
        StandsAlone(mention->name.size() + 2, context)) {
      mention->kind = Mention::Kind::kUndeclaredWord;
    }
    mentions_.push_back(*std::move(mention));
  }

  // Whether the next `length` characters are bare, or are a whole quoted word.
  bool StandsAlone(size_t length, Context context) const {
    const absl::string_view after = line_.substr(at_ + length, 2);
    // bash's "exec {fd}>file" names a descriptor.
    if (context == Context::kBare) return after.empty() || !IsOneOf(after[0], "<>");
    if (context == Context::kArithmetic) return true;
    if (context != Context::kSingleQuotes && context != Context::kDoubleQuotes) return false;
    return absl::StartsWith(after, context == Context::kSingleQuotes ? "'" : "\"") &&
           (after.size() == 1 || EndsWord(after[1])) &&
           IsEmptyOrKey(line_.substr(word_start_, at_ - word_start_));
  }

  // A bare \{name} is literal. In quotes that backslash is text, and must not escape the reference.
  void Backslash(Context context) {
    if (context != Context::kBare && placeholders_.At(line_, at_)) {
      edits_.push_back({at_, 0, "\\"});
    } else {
      Skip(1);
    }
  }

  void Open(char opener, Context context) {
    const bool quotes_count = context == Context::kBare || context == Context::kBraces;
    const bool single_quotes_count = context == Context::kBare || (quotes_count && !in_text_);
    const bool was_in_text = std::exchange(in_text_, !single_quotes_count);
    if (opener == '$') {
      Dollar(single_quotes_count);
    } else if (opener == '`') {
      Backticks(context == Context::kDoubleQuotes);
    } else if (opener == '"' && quotes_count) {
      Until("\"", Context::kDoubleQuotes);
    } else if (opener == '\'' && single_quotes_count) {
      Until("'", Context::kSingleQuotes);
    }
    in_text_ = was_in_text;
  }

  void Dollar(bool single_quotes_count) {
    if (placeholders_.At(line_, at_)) {
      edits_.push_back({at_ - 1, 0, "\\"});
    } else if (Take("((")) {
      Arithmetic();
    } else if (Take("(")) {
      Substitution();
    } else if (single_quotes_count && Take("'")) {
      Until("'", Context::kDollarQuotes);
    } else if (More() && line_[at_] == '{') {
      Until("}", Context::kBraces);
    } else {
      Take("$");
    }
  }

  void Substitution() {
    std::vector<Document> outer_documents = std::exchange(documents_, {});
    const bool was_in_arithmetic = std::exchange(in_arithmetic_, false);
    Commands(/*nested=*/true);
    in_arithmetic_ = was_in_arithmetic;
    documents_ = std::move(outer_documents);
  }

  // The shell removes one level of backslashes from the text, then reads it as a line of its own.
  void Backticks(bool in_double_quotes) {
    too_deep_ |= backticks_ == kDeepestBackticks;
    if (too_deep_) return;
    const absl::string_view escapable = in_double_quotes ? "$`\\\"" : "$`\\";
    const size_t start = at_;
    std::string inner;
    for (; More() && line_[at_] != '`'; ++at_) {
      if (line_[at_] == '\\' && at_ + 1 < line_.size() && IsOneOf(line_[at_ + 1], escapable)) ++at_;
      inner += line_[at_];
    }
    absl::StatusOr<ShellLine> compiled =
        Lexer(inner, placeholders_, depth_, backticks_ + 1).Compile();
    too_deep_ |= !compiled.ok();
    if (too_deep_) return;
    mentions_.insert(mentions_.end(), compiled->mentions.begin(), compiled->mentions.end());
    if (compiled->text != inner) {
      edits_.push_back(
          {start, at_ - start,
           absl::StrReplaceAll(
               compiled->text,
               {{"\\", "\\\\"}, {"`", "\\`"}, {"\"", in_double_quotes ? "\\\"" : "\""}})});
    }
    Skip(1);
  }

  void AnnounceDocument() {
    Document document{.strips_tabs = Take("-")};
    at_ = std::min(line_.find_first_not_of(" \t", at_), line_.size());
    document.word_at = at_;
    for (char quote = 0; More() && (quote != 0 || !EndsWord(line_[at_]));) {
      const char c = line_[at_++];
      document.quoted |= IsOneOf(c, "'\"\\");
      if (quote != 0 ? c == quote : IsOneOf(c, "'\"")) {
        quote = quote != 0 ? '\0' : c;
      } else {
        document.delimiter += c == '\\' && quote == 0 && More() ? line_[at_++] : c;
      }
    }
    document.word_length = at_ - document.word_at;
    documents_.push_back(std::move(document));
  }

  void Documents() {
    for (const Document& document : std::exchange(documents_, {})) {
      const size_t end = FindDelimiter(document);
      const absl::string_view whole = std::exchange(line_, line_.substr(0, end));
      if (document.quoted) {
        QuotedDocument(document, /*closed=*/end != kNowhere);
      } else {
        while (More()) Step(Context::kDocument);
      }
      at_ = line_.size();
      line_ = whole;
      Skip(document.delimiter.size() + 1);
    }
  }

  size_t FindDelimiter(const Document& document) const {
    for (size_t start = at_; start < line_.size();) {
      const size_t end = std::min(line_.find('\n', start), line_.size());
      while (document.strips_tabs && start < end && line_[start] == '\t') ++start;
      if (line_.substr(start, end - start) == document.delimiter) return start;
      start = end + 1;
    }
    return kNowhere;
  }

  // Nothing expands in a quoted document. So one that has placeholders becomes a plain document,
  // with its own text escaped.
  void QuotedDocument(const Document& document, bool closed) {
    const absl::string_view body = line_.substr(at_);
    const size_t earlier_edits = edits_.size();
    bool substituted = false;
    while (More()) {
      if (Substitute(Context::kDocument)) {
        substituted = true;
      } else if (IsOneOf(line_[at_++], "$`\\")) {
        edits_.push_back({at_ - 1, 0, "\\"});
      }
    }
    if (!substituted) {
      edits_.resize(earlier_edits);
      return;
    }
    // Longer than any run of underscores in the body, so no line of it can be taken for the end.
    size_t longest = 0;
    size_t run = 0;
    for (const char c : body) longest = std::max(longest, run = c == '_' ? run + 1 : 0);
    const std::string delimiter = absl::StrCat("_", std::string(longest, '_'), "END");
    edits_.push_back({document.word_at, document.word_length, delimiter});
    if (closed) edits_.push_back({at_, document.delimiter.size(), delimiter});
  }

  absl::string_view line_;  // Cut short while a here-document is read.
  const Placeholders& placeholders_;
  size_t at_ = 0;
  size_t word_start_ = 0;
  int depth_;
  int backticks_;  // How many enclose the line.
  bool in_arithmetic_ = false;
  bool too_deep_ = false;
  bool in_text_ = false;  // Within double quotes or a document, where ${A:-'b'} keeps its quotes.
  std::vector<Document> documents_;
  std::vector<Edit> edits_;
  std::vector<Mention> mentions_;
};

}  // namespace

absl::StatusOr<ShellLine> CompileShellLine(absl::string_view line,
                                           const Placeholders& placeholders) {
  return Lexer(line, placeholders, /*depth=*/0, /*backticks=*/0).Compile();
}

}  // namespace covey::head
