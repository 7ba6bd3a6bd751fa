// Go's text/template as a tree.

#pragma once

#include <string>
#include <vector>

#include <absl/strings/string_view.h>

namespace covey::cli::go {

// Thrown by the parser and the renderer, and caught in RenderGoTemplate. Lines count from 0.
struct Error {
  int line;
  std::string message;
};

struct Expression {
  enum Kind {
    kText,
    kInteger,
    kBoolean,
    kPath,  // ".", ".Name", "$" or "$p.Value"
    kCall,
  };

  Kind kind = kText;

  // The constant, the path or the function's name.
  std::string text;

  std::vector<Expression> arguments;
};

struct Statement {
  enum Kind { kText, kPrint, kDeclare, kAssign, kIf, kWith, kRange };

  Kind kind = kText;
  int line = 0;
  std::string text;

  // Those before ":=" or "=".
  std::vector<std::string> variables;

  Expression expression;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

std::vector<Statement> Parse(absl::string_view source);

}  // namespace covey::cli::go
