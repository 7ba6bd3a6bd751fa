#include "cli/view/resuming.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/proto.h"

namespace covey::cli {
namespace {

// Of a search that had ended with 6 trials succeeded and 2 failed.
std::string News(const std::string& request, const std::string& after) {
  return DescribeResume(Proto<v1::GetResponse>(R"(
                          experiment {search: "tpe"}
                          status {counts {planned: 8 succeeded: 6 failed: 2}})"),
                        Proto<v1::ResumeRequest>(request), Proto<v1::ExperimentStatus>(after),
                        {.name = "svm/1"});
}

TEST(Resuming, SaysWhatItAddsToTheWork) {
  EXPECT_EQ(News("", "state: RUNNING counts {planned: 9}"), "");
  EXPECT_THAT(News("trials: 12", "state: RUNNING counts {planned: 12}"),
              testing::StartsWith("4 new points to run"));
  EXPECT_THAT(News("experiment {} failed: GO_ON", "state: RUNNING counts {planned: 9}"),
              testing::StartsWith("1 new point and 2 failed trials to run"));
}

TEST(Resuming, WithNothingToDoSaysWhyAndWhatWouldRunMore) {
  EXPECT_EQ(News("", R"(id: "svm/1" state: SUCCEEDED counts {planned: 8 succeeded: 6 failed: 2})"),
            R"(svm/1 has nothing left to run: all its trials are done (6 succeeded, 2 failed)
  covey resume svm/1 --retry-failed             runs the failed ones again
  covey resume svm/1 --trials N                 extends the search to N trials in all
  covey resume svm/1 --trials N -p NAME=VALUES  does so with other values
  covey resume svm/1 FILE                       goes on as an edited file says)");
  EXPECT_THAT(News("", R"(state: SUCCEEDED state_reason: "trial 3 reached the goal"
                          counts {planned: 8 succeeded: 3})"),
              testing::HasSubstr("nothing left to run: trial 3 reached the goal\n"));
}

}  // namespace
}  // namespace covey::cli
