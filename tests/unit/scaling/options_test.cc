#include <gmock/gmock.h>

#include "common/serve_options.h"
#include "tests/support/proto.h"

namespace covey {
namespace {

template <typename Options>
void ExpectRefusals(std::initializer_list<std::pair<std::string, std::string>> cases) {
  for (const auto& [text, message] : cases) {
    const absl::Status status = Completed(Proto<Options>(text)).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(std::string(status.message()), ::testing::HasSubstr(message));
  }
}

TEST(ServeOptions, DefaultsAreFilledInOnce) {
  const auto options = Completed(Proto<v1::DeploymentOptions>(R"(
      autoscaling { min_replicas: 2 max_replicas: 3 downscale_delay_s: 0 }
      max_queued_requests: -1 user_config: '{"limit": Infinity}')"));
  ASSERT_TRUE(options.ok()) << options.status();
  EXPECT_FALSE(options->has_num_replicas() || options->has_request_timeout_s());
  EXPECT_EQ(options->autoscaling().initial_replicas(), 2);
  EXPECT_EQ(options->autoscaling().downscale_to_zero_delay_s(), 0);
  EXPECT_EQ(options->max_queued_requests(), 1'000'000);
  EXPECT_EQ(Completed(*options)->DebugString(), options->DebugString());

  EXPECT_EQ(Completed(v1::HttpOptions())->host(), "127.0.0.1");
  EXPECT_EQ(Completed(Proto<v1::HttpOptions>("host: '::' port: 0"))->port(), 0);
}

TEST(ServeOptions, ABadOptionIsRefusedByName) {
  ExpectRefusals<v1::DeploymentOptions>({
      {"num_replicas: 0", "set min_replicas to 0"},
      {"num_replicas: 2000000000", "num_replicas must be from 1 to 10000"},
      {"num_replicas: 1 autoscaling {}", "beside autoscaling_config"},
      {"autoscaling { min_replicas: 2 }", "max_replicas must be at least min_replicas"},
      {"autoscaling { initial_replicas: 2 }", "initial_replicas"},
      {"autoscaling { target_ongoing_requests: 0 }", "target_ongoing_requests"},
      {"autoscaling { upscale_delay_s: nan }", "upscale_delay_s"},
      {"max_ongoing_requests: -1", "max_ongoing_requests"},
      {"max_queued_requests: 0", "max_queued_requests"},
      {"health_check_period_s: inf", "health_check_period_s"},
      {"request_timeout_s: 0", "request_timeout_s"},
      {"user_config: '{} {}'", "user_config must be JSON"},
      {"user_config: '" + std::string(5000, '[') + "'", "at most 100 deep"},
      {"user_config: '" + std::string(2 << 20, '1') + "'", "at most 1 MiB"},
      {R"(version: 'a\nb')", R"(no control characters, not "a\nb")"},
  });
  ExpectRefusals<v1::HttpOptions>({
      {"host: 'localhost:80'", "with no port"},
      {"port: 65536", "port"},
      {"location: 7", "location"},
      {"root_path: 'api'", "root_path"},
      {"slow_client_timeout_s: -1", "slow_client_timeout_s"},
      {"max_header_bytes: 0", "max_header_bytes"},
  });
}

TEST(ServeOptions, NamesAndRoutesArePlainText) {
  for (const char* prefix : {"/", "/a", "/a/é"}) EXPECT_TRUE(CheckRoutePrefix(prefix).ok());
  for (const char* prefix : {"", "a", "/a/", "/{id}", "/a?b", "/a\r\n"}) {
    EXPECT_FALSE(CheckRoutePrefix(prefix).ok()) << prefix;
  }
  EXPECT_TRUE(CheckApplicationName("Modèle 2").ok());
  for (const char* name : {"", "a/b", "a\x1b[0m", "\xff"}) {
    EXPECT_FALSE(CheckApplicationName(name).ok()) << name;
  }
  EXPECT_FALSE(CheckDeploymentName(std::string(201, 'a')).ok());
}

}  // namespace
}  // namespace covey
