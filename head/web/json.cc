#include "head/web/json.h"

#include <cmath>

#include <absl/strings/str_cat.h>
#include <google/protobuf/util/json_util.h>

#include "common/text.h"

namespace covey::head {
namespace {

// The page asks for the description at every poll, and has each trial's values from the table.
constexpr int kMostListedValues = 1000;

}  // namespace

std::string RealJson(double number) {
  if (std::isfinite(number)) return FormatNumber(number);
  if (std::isnan(number)) return R"("NaN")";
  return number > 0 ? R"("Infinity")" : R"("-Infinity")";
}

absl::StatusOr<std::string> ProtoJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto printed = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (printed.ok()) return json;
  return absl::InternalError("cannot write the answer as JSON: " + std::string(printed.message()));
}

absl::Status ParseProtoJson(const std::string& json, google::protobuf::Message& message) {
  const auto parsed = google::protobuf::util::JsonStringToMessage(json, &message);
  if (parsed.ok()) return absl::OkStatus();
  return absl::InvalidArgumentError("the body is not the JSON that this takes: " +
                                    std::string(parsed.message()));
}

absl::StatusOr<std::string> DetailsJson(v1::GetResponse details) {
  v1::Experiment& experiment = *details.mutable_experiment();
  if (!experiment.has_command() && !experiment.command_cases().empty()) {
    *experiment.mutable_command() = experiment.command_cases(0).command();
  }
  experiment.clear_command_cases();
  if (experiment.has_command()) experiment.mutable_command()->clear_env();
  experiment.clear_points();
  for (v1::Parameter& parameter : *experiment.mutable_parameters()) {
    const int surplus = parameter.values_size() - kMostListedValues;
    if (surplus > 0) parameter.mutable_values()->DeleteSubrange(kMostListedValues, surplus);
  }
  return ProtoJson(details);
}

std::string TrialDetailsJson(const v1::Trial& trial) {
  std::string json = absl::StrCat(R"({"id":)", trial.id(), R"(,"name":)", JsonQuote(trial.name()),
                                  R"(,"folder":)", JsonQuote(trial.folder()), R"(,"checkpoint":)",
                                  JsonQuote(trial.checkpoint().checkpoint()), R"(,"reason":)",
                                  JsonQuote(trial.reason()));
  if (trial.has_error()) {
    const v1::TrialError& error = trial.error();
    absl::StrAppend(&json, R"(,"error":{"kind":)",
                    JsonQuote(v1::TrialError::Kind_Name(error.kind())), R"(,"message":)",
                    JsonQuote(error.message()), R"(,"lastOutput":)", JsonQuote(error.last_output()),
                    R"(,"log":)", JsonQuote(error.log()), "}");
  }
  return json + "}";
}

}  // namespace covey::head
