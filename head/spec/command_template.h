#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "covey/internal/lease.pb.h"
#include "covey/v1/experiment.pb.h"
#include "head/spec/compiled_command.h"
#include "head/spec/placeholders.h"

namespace covey::head {

// Turns points into programs to start.
class CommandTemplate {
 public:
  // `experiment` must have come from CompleteExperiment. It is not kept. If it has a function,
  // there is nothing to render.
  explicit CommandTemplate(const v1::Experiment& experiment);

  // `point` may have any values, in any order. A parameter that it leaves out stands for its
  // `otherwise`, and the attempt's folders for the marks in common/protocol.h.
  //
  // The environment has COVEY_EXPERIMENT, COVEY_TRIAL, COVEY_ATTEMPT and COVEY_PARAMETERS (`point`
  // as JSON), the variables that carry values into a shell line, and then the command's own.
  internal::Program Render(const v1::Point& point, int64_t trial, int attempt) const;

 private:
  struct Case {
    // Slots, each with the text that its value must have.
    std::vector<std::pair<int, std::string>> when;
    CompiledCommand command;
  };

  const CompiledCommand& Choose(const std::vector<std::string>& values) const;

  std::string experiment_name_;
  Slots slots_;

  // By slot: what stands where the point says nothing.
  std::vector<std::string> fallbacks_;

  // The last one is the experiment's own command, and matches every point.
  std::vector<Case> cases_;
};

}  // namespace covey::head
