#include "common/serve_options.h"

#include <algorithm>
#include <memory>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <json/reader.h>

#include "common/address.h"
#include "common/text.h"

namespace covey {
namespace {

constexpr int kMostReplicas = 10'000;
constexpr int kMostRequests = 1'000'000;
constexpr int kMostStarts = 1'000'000;
constexpr double kLargestFactor = 1000;
constexpr double kLongestSeconds = 365 * 24 * 3600;

constexpr size_t kLongestName = 200;
constexpr size_t kLongestPath = 1000;

// It travels to every replica's host with each change.
constexpr size_t kLargestUserConfig = 1 << 20;

// The parser recurses, and may be on a fiber's stack.
constexpr int kDeepestUserConfig = 100;

constexpr int64_t kSmallestHeaderLimit = 256;
constexpr int64_t kLargestHeaderLimit = 1 << 20;
constexpr int64_t kLargestBodyLimit = int64_t{4} << 30;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckCount(absl::string_view option, int64_t count, int64_t least, int64_t most) {
  if (count >= least && count <= most) return absl::OkStatus();
  return Refuse(option, " must be from ", least, " to ", most, ", not ", count);
}

// In these three, NaN fails the comparisons.
absl::Status CheckPositive(absl::string_view option, double number, double most) {
  if (number > 0 && number <= most) return absl::OkStatus();
  return Refuse(option, " must be more than 0 and at most ", FormatNumber(most), ", not ",
                FormatNumber(number));
}

absl::Status CheckPeriod(absl::string_view option, double seconds) {
  if (seconds > 0 && seconds <= kLongestSeconds) return absl::OkStatus();
  return Refuse(option, " must be more than 0 seconds and at most a year, not ",
                FormatNumber(seconds));
}

absl::Status CheckDelay(absl::string_view option, double seconds) {
  if (seconds >= 0 && seconds <= kLongestSeconds) return absl::OkStatus();
  return Refuse(option, " must be from 0 seconds to a year, not ", FormatNumber(seconds));
}

// For what goes into logs, tables and headers.
absl::Status CheckText(absl::string_view what, absl::string_view text, size_t longest) {
  if (text.size() > longest) {
    return Refuse(what, " must be at most ", longest, " bytes long, not ", text.size());
  }
  if (std::ranges::any_of(text, absl::ascii_iscntrl) || ToUtf8(text) != text) {
    return Refuse(what, " must be UTF-8 with no control characters, not ", Quoted(text));
  }
  return absl::OkStatus();
}

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (name.empty()) return Refuse(what, " must not be empty");
  return CheckText(what, name, kLongestName);
}

absl::Status CheckPath(absl::string_view option, absl::string_view path) {
  COVEY_RETURN_IF_ERROR(CheckText(option, path, kLongestPath));
  if (!absl::StartsWith(path, "/") || (path != "/" && absl::EndsWith(path, "/"))) {
    return Refuse(option, " must start with \"/\" and not end with one, as \"/models\" does, not ",
                  Quoted(path));
  }
  if (path.find_first_of("{}?#") != absl::string_view::npos) {
    return Refuse(option, " must be a plain path, with no wildcard, query or fragment, not ",
                  Quoted(path));
  }
  return absl::OkStatus();
}

absl::Status CheckUserConfig(const std::string& json) {
  if (json.empty()) return absl::OkStatus();
  if (json.size() > kLargestUserConfig) {
    return Refuse("user_config must be at most ", FormatBytes(kLargestUserConfig), " as JSON, not ",
                  json.size(), " bytes; give large values to the constructor");
  }
  Json::CharReaderBuilder builder;
  Json::CharReaderBuilder::strictMode(&builder.settings_);
  builder["strictRoot"] = false;
  builder["stackLimit"] = kDeepestUserConfig;
  // Python writes both: Infinity for a float, and the keys 1 and "1" alike.
  builder["allowSpecialFloats"] = true;
  builder["rejectDupKeys"] = false;
  const std::unique_ptr<Json::CharReader> reader(builder.newCharReader());
  try {
    Json::Value value;
    if (!absl::StrContains(json, '\0') && ToUtf8(json) == json &&
        reader->parse(json.data(), json.data() + json.size(), &value, nullptr)) {
      return absl::OkStatus();
    }
  } catch (const Json::Exception&) {
    return Refuse("user_config must be nested at most ", kDeepestUserConfig, " deep");
  }
  return Refuse("user_config must be JSON, such as {\"threshold\": 0.5}");
}

void FillIn(v1::Autoscaling& scaling) {
  if (!scaling.has_min_replicas()) scaling.set_min_replicas(1);
  if (!scaling.has_max_replicas()) scaling.set_max_replicas(1);
  if (!scaling.has_initial_replicas()) scaling.set_initial_replicas(scaling.min_replicas());
  if (!scaling.has_target_ongoing_requests()) scaling.set_target_ongoing_requests(2);
  if (!scaling.has_upscale_delay_s()) scaling.set_upscale_delay_s(30);
  if (!scaling.has_downscale_delay_s()) scaling.set_downscale_delay_s(600);
  if (!scaling.has_downscale_to_zero_delay_s()) {
    scaling.set_downscale_to_zero_delay_s(scaling.downscale_delay_s());
  }
  if (!scaling.has_look_back_period_s()) scaling.set_look_back_period_s(30);
  if (!scaling.has_upscaling_factor()) scaling.set_upscaling_factor(1);
  if (!scaling.has_downscaling_factor()) scaling.set_downscaling_factor(1);
}

void FillIn(v1::DeploymentOptions& options) {
  if (options.has_autoscaling()) {
    FillIn(*options.mutable_autoscaling());
  } else if (!options.has_num_replicas()) {
    options.set_num_replicas(1);
  }
  if (!options.has_max_ongoing_requests()) options.set_max_ongoing_requests(5);
  if (!options.has_max_queued_requests()) options.set_max_queued_requests(10'000);
  if (options.max_queued_requests() == -1) options.set_max_queued_requests(kMostRequests);
  if (!options.has_health_check_period_s()) options.set_health_check_period_s(10);
  if (!options.has_health_check_timeout_s()) options.set_health_check_timeout_s(30);
  if (!options.has_graceful_shutdown_timeout_s()) options.set_graceful_shutdown_timeout_s(20);
  if (!options.has_max_constructor_retry_count()) options.set_max_constructor_retry_count(20);
}

void FillIn(v1::HttpOptions& options) {
  if (options.host().empty()) options.set_host("127.0.0.1");
  if (!options.has_port()) options.set_port(8000);
  if (options.root_path() == "/") options.clear_root_path();
  if (!options.has_keep_alive_timeout_s()) options.set_keep_alive_timeout_s(90);
  if (!options.has_slow_client_timeout_s()) options.set_slow_client_timeout_s(30);
  if (!options.has_max_header_bytes()) options.set_max_header_bytes(64 << 10);
  if (!options.has_max_body_bytes()) options.set_max_body_bytes(100 << 20);
}

absl::Status CheckScaling(const v1::Autoscaling& scaling) {
  const int least = scaling.min_replicas();
  const int most = scaling.max_replicas();
  COVEY_RETURN_IF_ERROR(CheckCount("min_replicas", least, 0, kMostReplicas));
  COVEY_RETURN_IF_ERROR(CheckCount("max_replicas", most, 1, kMostReplicas));
  if (least > most) {
    return Refuse("max_replicas must be at least min_replicas, which is ", least, ", not ", most,
                  most == 1 ? " (its default)" : "");
  }
  if (scaling.initial_replicas() < least || scaling.initial_replicas() > most) {
    return Refuse("initial_replicas must be from min_replicas to max_replicas, ", least, " to ",
                  most, ", not ", scaling.initial_replicas());
  }
  absl::Status status =
      CheckPositive("target_ongoing_requests", scaling.target_ongoing_requests(), kMostRequests);
  status.Update(CheckDelay("upscale_delay_s", scaling.upscale_delay_s()));
  status.Update(CheckDelay("downscale_delay_s", scaling.downscale_delay_s()));
  status.Update(CheckDelay("downscale_to_zero_delay_s", scaling.downscale_to_zero_delay_s()));
  status.Update(CheckPeriod("look_back_period_s", scaling.look_back_period_s()));
  status.Update(CheckPositive("upscaling_factor", scaling.upscaling_factor(), kLargestFactor));
  status.Update(CheckPositive("downscaling_factor", scaling.downscaling_factor(), kLargestFactor));
  return status;
}

absl::Status CheckReplicas(const v1::DeploymentOptions& options) {
  if (options.has_autoscaling()) {
    if (!options.has_num_replicas()) {
      return WithContext(CheckScaling(options.autoscaling()), "autoscaling_config");
    }
    return Refuse("num_replicas cannot be a number beside autoscaling_config; drop one of them");
  }
  if (options.num_replicas() == 0) {
    return Refuse(
        "num_replicas must be at least 1, not 0; to have no replica while there are no requests, "
        "set min_replicas to 0 in autoscaling_config");
  }
  return CheckCount("num_replicas", options.num_replicas(), 1, kMostReplicas);
}

absl::Status CheckHost(const std::string& host) {
  COVEY_RETURN_IF_ERROR(CheckText("host", host, kLongestName));
  const absl::StatusOr<Address> parsed = ParseAddress(Address{host, 0}.ToString(), 0);
  // An IPv6 address has at least two colons.
  if (parsed.ok() && parsed->host == host && std::ranges::count(host, ':') != 1) {
    return absl::OkStatus();
  }
  return Refuse("host must be a name or an IP address, with no port, such as \"0.0.0.0\", not ",
                Quoted(host));
}

}  // namespace

absl::StatusOr<v1::DeploymentOptions> Completed(v1::DeploymentOptions options) {
  FillIn(options);
  absl::Status status = CheckReplicas(options);
  status.Update(
      CheckCount("max_ongoing_requests", options.max_ongoing_requests(), 1, kMostRequests));
  status.Update(CheckCount("max_queued_requests, unless it is -1,", options.max_queued_requests(),
                           1, kMostRequests));
  status.Update(CheckPeriod("health_check_period_s", options.health_check_period_s()));
  status.Update(CheckPeriod("health_check_timeout_s", options.health_check_timeout_s()));
  status.Update(CheckDelay("graceful_shutdown_timeout_s", options.graceful_shutdown_timeout_s()));
  status.Update(CheckUserConfig(options.user_config()));
  status.Update(CheckText("version", options.version(), kLongestName));
  status.Update(CheckCount("max_constructor_retry_count", options.max_constructor_retry_count(), 1,
                           kMostStarts));
  if (options.has_request_timeout_s()) {
    status.Update(CheckPeriod("request_timeout_s", options.request_timeout_s()));
  }
  if (!status.ok()) return status;
  return options;
}

absl::StatusOr<v1::HttpOptions> Completed(v1::HttpOptions options) {
  FillIn(options);
  absl::Status status = CheckHost(options.host());
  status.Update(CheckCount("port", options.port(), 0, 65535));
  if (!v1::HttpOptions::Location_IsValid(options.location())) {
    status.Update(Refuse("location must be EVERY_NODE, ONE_NODE or DISABLED, not ",
                         static_cast<int>(options.location())));
  }
  if (!options.root_path().empty()) status.Update(CheckPath("root_path", options.root_path()));
  if (options.has_request_timeout_s()) {
    status.Update(CheckPeriod("request_timeout_s", options.request_timeout_s()));
  }
  status.Update(CheckPeriod("keep_alive_timeout_s", options.keep_alive_timeout_s()));
  status.Update(CheckPeriod("slow_client_timeout_s", options.slow_client_timeout_s()));
  status.Update(CheckCount("max_header_bytes", options.max_header_bytes(), kSmallestHeaderLimit,
                           kLargestHeaderLimit));
  status.Update(CheckCount("max_body_bytes", options.max_body_bytes(), 0, kLargestBodyLimit));
  if (!status.ok()) return status;
  return options;
}

absl::Status CheckApplicationName(absl::string_view name) {
  COVEY_RETURN_IF_ERROR(CheckName("an application's name", name));
  if (!absl::StrContains(name, '/')) return absl::OkStatus();
  return Refuse("an application's name must have no \"/\", unlike ", Quoted(name));
}

absl::Status CheckDeploymentName(absl::string_view name) {
  return CheckName("a deployment's name", name);
}

absl::Status CheckRoutePrefix(absl::string_view prefix) {
  if (absl::StartsWith(prefix, "/-/")) {
    return absl::InvalidArgumentError("route_prefix must not start with /-/, which is Covey's own");
  }
  return CheckPath("route_prefix", prefix);
}

}  // namespace covey
