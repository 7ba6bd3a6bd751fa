// An experiment's trials as a table, JSON or CSV.

#pragma once

#include <functional>
#include <memory>

#include <absl/strings/string_view.h>

#include "covey/v1/trial.pb.h"

namespace covey::cli {

enum class ResultsFormat { kTable, kJson, kCsv };

class ResultsWriter {
 public:
  // Gets the text, a row or so at a time.
  using Output = std::function<void(absl::string_view)>;

  // Only a table keeps to `width` columns.
  static std::unique_ptr<ResultsWriter> Make(ResultsFormat format,
                                             const v1::ExperimentStatus& status, size_t width,
                                             Output output);

  virtual ~ResultsWriter() = default;

  // Call for each trial, by id.
  virtual void Add(const v1::Trial& trial) = 0;

  // Writes the rest. Returns how many columns did not fit.
  virtual size_t Finish() = 0;
};

}  // namespace covey::cli
