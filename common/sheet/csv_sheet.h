#pragma once

#include <absl/functional/function_ref.h>
#include <absl/strings/string_view.h>

#include "common/sheet/sheet.h"

namespace covey {

// An experiment's trials as CSV, for `covey results` and the dashboard alike.
class CsvSheet {
 public:
  explicit CsvSheet(const v1::ExperimentStatus& status);

  // Call for each trial, by id.
  void Add(const v1::Trial& trial);

  // `output` gets a row at a time.
  void Write(absl::FunctionRef<void(absl::string_view)> output) const;

 private:
  Row objectives_;
  Front front_;
  Sheet sheet_;
  bool any_reason_ = false;
};

}  // namespace covey
