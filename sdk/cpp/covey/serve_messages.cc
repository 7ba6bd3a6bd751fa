#include "sdk/cpp/covey/serve_messages.h"

#include "common/serve_options.h"
#include "sdk/cpp/covey/calls.h"

namespace covey::inline sdk::serve {
namespace {

// Leaves the field to its default unless the option is given.
template <typename Message, typename Field, typename T>
void SetGiven(Message& message, void (Message::*set)(Field), const std::optional<T>& option) {
  if (!option) return;
  if constexpr (std::same_as<T, absl::Duration>) {
    (message.*set)(absl::ToDoubleSeconds(*option));
  } else {
    (message.*set)(*option);
  }
}

v1::Autoscaling AutoscalingMessage(const Autoscaling& options) {
  using M = v1::Autoscaling;
  M message;
  SetGiven(message, &M::set_min_replicas, options.min_replicas);
  SetGiven(message, &M::set_max_replicas, options.max_replicas);
  SetGiven(message, &M::set_initial_replicas, options.initial_replicas);
  SetGiven(message, &M::set_target_ongoing_requests, options.target_ongoing_requests);
  SetGiven(message, &M::set_upscale_delay_s, options.upscale_delay);
  SetGiven(message, &M::set_downscale_delay_s, options.downscale_delay);
  SetGiven(message, &M::set_downscale_to_zero_delay_s, options.downscale_to_zero_delay);
  SetGiven(message, &M::set_look_back_period_s, options.look_back_period);
  SetGiven(message, &M::set_upscaling_factor, options.upscaling_factor);
  SetGiven(message, &M::set_downscaling_factor, options.downscaling_factor);
  return message;
}

DeploymentStatus DeploymentFrom(const v1::DeploymentStatus& message) {
  DeploymentStatus status;
  status.state = v1::DeploymentStatus::State_Name(message.state());
  status.last_change = message.last_change();
  status.target_replicas = message.target_replicas();
  for (const v1::ReplicaStatus& replica : message.replicas()) {
    status.replicas.push_back({.name = replica.name(),
                               .state = v1::ReplicaStatus::State_Name(replica.state()),
                               .reason = replica.reason(),
                               .version = replica.version(),
                               .node = replica.node(),
                               .pid = replica.pid()});
  }
  status.queued = message.queued();
  status.ongoing = message.ongoing();
  if (message.has_latency()) {
    status.latency = {.p50 = absl::Milliseconds(message.latency().p50_ms()),
                      .p90 = absl::Milliseconds(message.latency().p90_ms()),
                      .p99 = absl::Milliseconds(message.latency().p99_ms())};
  }
  status.counts = {.answered = message.counts().answered(),
                   .failed = message.counts().failed(),
                   .refused = message.counts().refused(),
                   .expired = message.counts().expired(),
                   .cancelled = message.counts().cancelled()};
  return status;
}

}  // namespace

absl::StatusOr<v1::DeploymentOptions> ToMessage(const Options& options) {
  COVEY_RETURN_IF_ERROR(CheckText("user_config", options.user_config));
  COVEY_RETURN_IF_ERROR(CheckText("version", options.version));
  using M = v1::DeploymentOptions;
  M message;
  SetGiven(message, &M::set_num_replicas, options.replicas);
  if (options.autoscaling)
    *message.mutable_autoscaling() = AutoscalingMessage(*options.autoscaling);
  SetGiven(message, &M::set_max_ongoing_requests, options.max_ongoing_requests);
  SetGiven(message, &M::set_max_queued_requests, options.max_queued_requests);
  SetGiven(message, &M::set_request_timeout_s, options.request_timeout);
  message.set_user_config(options.user_config);
  message.set_version(options.version);
  SetGiven(message, &M::set_health_check_period_s, options.health_check_period);
  SetGiven(message, &M::set_health_check_timeout_s, options.health_check_timeout);
  SetGiven(message, &M::set_graceful_shutdown_timeout_s, options.graceful_shutdown_timeout);
  SetGiven(message, &M::set_max_constructor_retry_count, options.max_constructor_retry_count);
  COVEY_ASSIGN_OR_RETURN(const M completed, Completed(message));
  if (!options.max_ongoing_requests && options.max_concurrency > completed.max_ongoing_requests()) {
    message.set_max_ongoing_requests(options.max_concurrency);
  }
  return message;
}

absl::StatusOr<v1::HttpOptions> ToMessage(const HttpOptions& options) {
  COVEY_RETURN_IF_ERROR(CheckText("host", options.host));
  using M = v1::HttpOptions;
  M message;
  message.set_host(options.host);
  SetGiven(message, &M::set_port, options.port);
  if (options.location == HttpOptions::Location::kOneNode) message.set_location(M::ONE_NODE);
  if (options.location == HttpOptions::Location::kDisabled) message.set_location(M::DISABLED);
  SetGiven(message, &M::set_request_timeout_s, options.request_timeout);
  SetGiven(message, &M::set_keep_alive_timeout_s, options.keep_alive_timeout);
  SetGiven(message, &M::set_slow_client_timeout_s, options.slow_client_timeout);
  SetGiven(message, &M::set_max_header_bytes, options.max_header_bytes);
  SetGiven(message, &M::set_max_body_bytes, options.max_body_bytes);
  return Completed(std::move(message));
}

ServeStatus FromMessage(const v1::ServeStatus& message) {
  ServeStatus status;
  for (const v1::ApplicationStatus& given : message.applications()) {
    ApplicationStatus& application = status.applications[given.name()];
    application.state = v1::ApplicationStatus::State_Name(given.state());
    application.reason = given.reason();
    application.route_prefix = given.route_prefix();
    for (const v1::DeploymentStatus& deployment : given.deployments()) {
      application.deployments[deployment.name()] = DeploymentFrom(deployment);
    }
  }
  for (const v1::ServeStatus::Listener& listener : message.listeners()) {
    status.listeners.push_back(
        {.node = listener.node(), .address = listener.address(), .error = listener.error()});
  }
  return status;
}

}  // namespace covey::inline sdk::serve
