// The part of Go's text/template that Katib v1alpha3 files use.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/files/draft.h"
#include "cli/files/yaml.h"

namespace covey::cli {

// What a template's "." stands for.
struct TemplateData {
  struct Parameter {
    std::string name;

    // What {{.Value}} prints.
    std::string printed;
  };

  std::string experiment;
  std::string trial;
  std::string name_space;
  std::vector<Parameter> parameters;

  // Answers {{eq .Value "text"}} for the parameter with this index.
  std::function<bool(size_t parameter, const std::string& text)> has_value;
};

struct Rendering {
  std::string text;

  // For each line of `text`, the line of the file that it came from.
  std::vector<int> lines;
};

// Renders the scalar `source`, or reports a fault. It knows if, else, with, range, variables,
// comments, trim markers and the functions eq, ne, and, or and not.
std::optional<Rendering> RenderGoTemplate(Draft& draft, const Node& source,
                                          const TemplateData& data);

}  // namespace covey::cli
