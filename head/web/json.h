// Messages in the shapes of dashboard/src/api_types.ts.

#pragma once

#include <string>

#include <google/protobuf/message.h>

#include "common/status.h"
#include "covey/v1/experiments.pb.h"

namespace covey::head {

// A number, or else "NaN", "Infinity" or "-Infinity" in quotes.
std::string RealJson(double number);

inline const char* FlagJson(bool flag) { return flag ? "true" : "false"; }

// Protobuf's JSON, with the fields that have their defaults.
absl::StatusOr<std::string> ProtoJson(const google::protobuf::Message& message);

// Reads a request's body.
absl::Status ParseProtoJson(const std::string& json, google::protobuf::Message& message);

// ExperimentDetails. It leaves out what may be secret, and the lists that may be huge.
absl::StatusOr<std::string> DetailsJson(v1::GetResponse details);

// TrialDetails.
std::string TrialDetailsJson(const v1::Trial& trial);

}  // namespace covey::head
