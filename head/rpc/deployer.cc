#include "head/rpc/deployer.h"

#include <string>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/json_util.h>

#include "common/check.h"
#include "common/companion.h"
#include "common/resources.h"
#include "common/secrets.h"
#include "common/serve_options.h"

namespace covey::head {
namespace {

absl::Status CheckApplication(const v1::RunApplicationRequest& request) {
  if (request.import_path().empty() || request.import_path().starts_with('-')) {
    return absl::InvalidArgumentError(
        "import_path must name a module and an application in it, as \"model:app\" does");
  }
  for (const auto& [key, value] : request.arguments()) {
    if (key.empty() || key.starts_with('-') || absl::StrContains(key, '=')) {
      return absl::InvalidArgumentError(
          R"(a key of arguments must not be empty, start with "-" or have an "=")");
    }
  }
  COVEY_RETURN_IF_ERROR(CheckApplicationName(request.name()));
  if (!request.route_prefix().empty()) {
    COVEY_RETURN_IF_ERROR(CheckRoutePrefix(request.route_prefix()));
  }
  return WithContext(Completed(request.http()).status(), "http");
}

std::string HttpJson(const v1::HttpOptions& options) {
  google::protobuf::util::JsonPrintOptions style;
  style.preserve_proto_field_names = true;
  std::string json;
  COVEY_CHECK(google::protobuf::util::MessageToJsonString(options, &json, style).ok());
  return json;
}

std::vector<std::string> DeployerArguments(const v1::RunApplicationRequest& request) {
  std::vector<std::string> args = {request.python().empty() ? "python3" : request.python(), "-m",
                                   "covey.serve", request.import_path()};
  for (const auto& [key, value] : request.arguments())
    args.push_back(absl::StrCat(key, "=", value));
  args.insert(args.end(), {"--non-blocking", "--working-dir=.", "--name=" + request.name(),
                           absl::StrCat("--address=", kOwnWorkerAddress)});
  if (request.has_route_prefix()) {
    args.push_back(request.route_prefix().empty() ? "--no-route"
                                                  : "--route-prefix=" + request.route_prefix());
  }
  if (request.has_http()) args.push_back("--http-json=" + HttpJson(request.http()));
  return args;
}

}  // namespace

absl::StatusOr<v1::SubmitRequest> MakeDeployer(const v1::RunApplicationRequest& request) {
  COVEY_RETURN_IF_ERROR(CheckApplication(request));
  v1::SubmitRequest submission;
  v1::Experiment& experiment = *submission.mutable_experiment();
  experiment.set_name("serve-run");
  experiment.set_parallel(1);
  experiment.set_discard_files(true);
  // It waits for replicas, which may need every CPU that there is.
  (*experiment.mutable_resources())[std::string(kCpu)] = 0;

  v1::Assignment& label = *experiment.add_points()->add_values();
  label.set_name("application");
  label.mutable_value()->set_text(request.name());

  v1::Command& command = *experiment.mutable_command();
  for (std::string& arg : DeployerArguments(request)) command.add_args(std::move(arg));
  *command.mutable_env() = request.environment();
  // With a placeholder that occurs nowhere, braces in the user's text are left alone.
  v1::Placeholder& unused = *command.add_placeholders();
  unused.set_text(RandomKey());
  unused.set_trial_name(true);
  return submission;
}

}  // namespace covey::head
