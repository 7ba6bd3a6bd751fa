#include "head/web/exposition.h"

#include <cstddef>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "head/web/metrics.h"
#include "tests/support/proto.h"

namespace covey::head {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(Exposing, SumsLikeSeriesAndKeepsLabelsAsText) {
  Exposition out;
  out.Counter("a_total", "Help.");
  out.Add(1, {{"name", "x\"} 1\n\\"}, {"state", "b"}});
  out.Add(2.5, {{"name", "x\"} 1\n\\"}, {"state", "b"}});
  EXPECT_THAT(out.Finish(), StartsWith("# HELP a_total Help.\n# TYPE a_total counter\n"
                                       R"(a_total{name="x\"} 1\n\\",state="b"} 3.5)"
                                       "\n# HELP covey_series_left_out "));
}

TEST(Exposing, CountsTheSeriesPastItsLimit) {
  Exposition out;
  out.Gauge("many", "Help.");
  for (size_t i = 0; i < Exposition::kMostSeries + 3; ++i) out.Add(1, {{"n", std::to_string(i)}});
  out.Add(1, {{"n", "0"}});
  out.Gauge("next", "Help.");
  out.Add(7);
  const std::string text = out.Finish();
  EXPECT_THAT(text, HasSubstr("\nmany{n=\"0\"} 2\n"));
  EXPECT_THAT(text, Not(HasSubstr("n=\"1000\"")));
  EXPECT_THAT(text, HasSubstr("\nnext 7\n"));
  EXPECT_THAT(text, EndsWith("\ncovey_series_left_out 3\n"));
}

TEST(Exposing, TellsOfOwnersAtAnyDepthAndOfTrouble) {
  Exposition out;
  ExposeCluster(Proto<v1::ClusterStatus>(R"(
      nodes { state: READY } nodes { state: READY } nodes { state: LOST }
      owners { kind: "job" children { kind: "actor" children { kind: "actor" wait_reason: "w" } } }
      storage_error: "full"
      autoscaler {
        types { name: "gpu" failures: 4 } types { name: "cpu" }
        launches { type: "gpu" state: STARTING } launches { type: "cpu" state: JOINED }
      })"),
                out);
  const std::string text = out.Finish();
  for (const std::string line : {
           R"(covey_nodes{state="ready"} 2)",
           R"(covey_nodes{state="unavailable"} 0)",
           R"(covey_nodes{state="lost"} 1)",
           R"(covey_owners{kind="actor"} 2)",
           R"(covey_owners_waiting{kind="actor"} 1)",
           R"(covey_owners_waiting{kind="job"} 0)",
           R"(covey_storage_failing 1)",
           R"(covey_autoscaler_launches{type="gpu",state="starting"} 1)",
           R"(covey_autoscaler_launches{type="gpu",state="joined"} 0)",
           R"(covey_autoscaler_failures{type="gpu"} 4)",
           R"(covey_autoscaler_provider_failing 0)",
       }) {
    EXPECT_THAT(text, HasSubstr("\n" + line + "\n"));
  }
}

}  // namespace
}  // namespace covey::head
