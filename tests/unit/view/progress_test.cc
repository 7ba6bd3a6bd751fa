#include "common/view/progress.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/view/display.h"
#include "tests/support/proto.h"

namespace covey::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Instant At(int seconds) { return Instant() + std::chrono::seconds(seconds); }

v1::ExperimentStatus Svm(const std::string& rest) {
  auto status =
      Proto<v1::ExperimentStatus>(R"(id: "svm/1" state: RUNNING objective {maximize: "acc"})");
  status.MergeFrom(Proto<v1::ExperimentStatus>(rest));
  return status;
}

std::vector<std::string> Texts(const Lines& lines) {
  std::vector<std::string> texts;
  for (const Line& line : lines) texts.push_back(line.text);
  return texts;
}

// A view that opened at second 0 of both clocks, with its first notice taken.
ProgressView Open(const std::string& first, bool live = false,
                  Opening opening = Opening::kStarted) {
  ProgressView view({opening,
                     "a private cluster",
                     {"svm/1", " --head lab:1"},
                     live ? Detail::kFrames : Detail::kNotices},
                    Svm(first), At(0), absl::UnixEpoch());
  EXPECT_THAT(Texts(view.TakeNotices(At(0))), ElementsAre(HasSubstr("svm/1 (")));
  return view;
}

std::vector<std::string> After(ProgressView& view, const std::string& status, int seconds) {
  view.Update(Svm(status), At(seconds));
  return Texts(view.TakeNotices(At(seconds)));
}

constexpr char kCrash[] = R"(
  first {id: 2 parameters {values {name: "kernel" value {text: "a b"}}}
         error {kind: CRASHED message: "exited with status 1" last_output: "fitting\nValueError\n"
                log: "/e/2.log"}})";

TEST(Progress, AFailureShowsAtOnceAndItsEqualsAreOnlyCounted) {
  ProgressView view = Open("counts {planned: 9}");
  EXPECT_THAT(After(view, absl::StrCat("failures {count: 1 ids: 2", kCrash, "}"), 1),
              ElementsAre("trial 2 exited with status 1", "  parameters: kernel='a b'",
                          "  | fitting", "  | ValueError", "  log: /e/2.log",
                          "  read it with: covey logs svm/1 2 --head lab:1"));
  const std::string seven =
      absl::StrCat("failures {count: 7 ids: [2, 3, 4, 5, 6, 7, 8]", kCrash, "}");
  EXPECT_THAT(After(view, seven, 2), IsEmpty());
  EXPECT_THAT(
      After(view, seven + "state: SUCCEEDED counts {planned: 9 succeeded: 2 failed: 7}", 3),
      ElementsAre(
          "svm/1 succeeded after 3 s: 9/9 trials done (2 succeeded, 7 failed)",
          "  trials 2, 3, 4, 5, 6 and 2 more exited with status 1; the first printed: ValueError"));
}

TEST(Progress, AnExceptionWithNoTracebackIsShownOnce) {
  ProgressView view = Open("");
  EXPECT_THAT(After(view, R"(failures {count: 1 first {id: 1 error {
                               kind: RAISED message: "raised bad: no" last_output: "bad: no\n"}}})",
                    1),
              ElementsAre("trial 1 raised bad: no"));
}

TEST(Progress, AGroupOfFailuresIsSummedUpInThePlural) {
  ProgressView view = Open("");
  EXPECT_THAT(After(view, R"(state: FAILED failures {count: 2 ids: [1, 2]
                               first {id: 1 error {message: "was killed by SIGKILL"}}})",
                    1),
              testing::Contains("  trials 1 and 2 were killed by SIGKILL"));
}

TEST(Progress, TheEndDoesNotRepeatAFailureAsItsReason) {
  ProgressView view = Open("counts {planned: 1}");
  EXPECT_THAT(
      After(view, R"(
    state: FAILED state_reason: "trial 1 needs 3 CPU" counts {planned: 1 failed: 1}
    failures {count: 1 first {id: 1 error {message: "needs 3 CPU"}}})",
            1),
      ElementsAre("trial 1 needs 3 CPU", "svm/1 failed after 1 s: 1/1 trials done (1 failed)"));
}

TEST(Progress, AStopIsExplainedOnlyToThoseWhoDidNotAskForIt) {
  const std::string end =
      R"(state: STOPPED state_reason: "it was told to stop" counts {planned: 2})";
  ProgressView onlooker = Open("", /*live=*/false, Opening::kWatching);
  EXPECT_THAT(After(onlooker, end, 1),
              ElementsAre("svm/1 stopped: 0/2 trials done", "  it was told to stop"));
  ProgressView asker = Open("");
  asker.ExpectStop();
  EXPECT_THAT(After(asker, end, 1), ElementsAre("svm/1 stopped after 1 s: 0/2 trials done"));
}

TEST(Progress, ResumingDoesNotShowOldFailuresAsNews) {
  const std::string old = absl::StrCat("failures {count: 1", kCrash, "}");
  ProgressView view = Open(old, /*live=*/false, Opening::kResumed);
  EXPECT_THAT(After(view, old, 1), IsEmpty());
}

TEST(Progress, AWaitIsExplainedAfterTenIdleSecondsAndAgainOnlyWhenItChanges) {
  ProgressView view = Open(R"(counts {running: 1} wait_reason: "busy")");
  EXPECT_THAT(Texts(view.TakeNotices(At(60))), IsEmpty());
  EXPECT_THAT(After(view, R"(wait_reason: "no worker")", 61), IsEmpty());
  EXPECT_THAT(Texts(view.TakeNotices(At(70))), IsEmpty());
  EXPECT_THAT(Texts(view.TakeNotices(At(71))), ElementsAre("no worker"));
  EXPECT_THAT(Texts(view.TakeNotices(At(500))), IsEmpty());
  EXPECT_THAT(After(view, R"(wait_reason: "too small")", 501), ElementsAre("too small"));
}

TEST(Progress, AWaitThatWasANoticeIsNotExplainedAgain) {
  ProgressView view = Open("");
  EXPECT_THAT(After(view, R"(notice: "rejected" wait_reason: "rejected")", 1),
              ElementsAre("rejected"));
  EXPECT_THAT(Texts(view.TakeNotices(At(60))), IsEmpty());
}

TEST(Progress, TrialsTooQuickToBeSeenRunningStillCountAsActivity) {
  ProgressView view = Open("", /*live=*/true);
  EXPECT_THAT(After(view, R"(counts {succeeded: 50} wait_reason: "busy")", 30), IsEmpty());
}

TEST(Progress, PipedLinesComeAtWideningGaps) {
  ProgressView view = Open("counts {planned: 1000 running: 1}");
  std::vector<int> seconds;
  std::vector<std::string> last;
  for (int second = 1; second <= 100; ++second) {
    const auto lines = After(view,
                             absl::StrCat("counts {planned: 1000 running: 1 succeeded: ", second,
                                          R"(} best {metrics {key: "acc" value: 0.5}})"),
                             second);
    if (lines.empty()) continue;
    seconds.push_back(second);
    last = lines;
  }
  EXPECT_THAT(seconds, ElementsAre(5, 15, 35, 75));
  EXPECT_THAT(last, ElementsAre("75/1000 trials done (1 running, 75 succeeded) in 1 min 15 s, "
                                "about 15 min 25 s left; best acc=0.5"));
  EXPECT_THAT(view.Frame(At(100), {}), IsEmpty());
}

TEST(Progress, TheFrameCreditsWorkInProgressAndFitsTheHeight) {
  ProgressView view = Open("counts {planned: 4 running: 2}", /*live=*/true);
  view.Update(Svm(R"(
    counts {planned: 4 running: 2 succeeded: 1}
    best {id: 1 metrics {key: "acc" value: 0.9} parameters {values {name: "c" value {integer: 1}}}}
    running {id: 2 node: "n1" start_time {} parameters {values {name: "c" value {integer: 2}}}
             metrics [{key: "a" value: 7}, {key: "acc" value: 0.25}]}
    running {id: 3 node: "n2" start_time {seconds: 20} parameters {values {name: "c" value {integer: 30}}}}
    wait_reason: "trial 4 waits for 1 CPU")"),
              At(20));
  EXPECT_THAT(
      Texts(view.Frame(At(20), {.columns = 68, .rows = 24})),
      ElementsAre("[===>        ] 1/4 trials  20 s, about 20 s left", "2 running, 1 succeeded",
                  "best: acc=0.9 in trial 1  c=1", "  trial 2  n1  20 s  c=2   acc=0.25 a=7",
                  "  trial 3  n2  0 s   c=30", "trial 4 waits for 1 CPU"));
  const auto low = Texts(view.Frame(At(20), {.columns = 68, .rows = 7}));
  ASSERT_EQ(low.size(), 6);
  EXPECT_EQ(low[4], "  and 1 more");
}

TEST(Progress, TheBestTrialIsGivenInFull) {
  EXPECT_EQ(FormatBest(Svm(R"(best {id: 7 metrics {key: "acc" value: 0.123456789}
                                    parameters {values {name: "c" value {real: 0.001 spelling: "1e-3"}}}})")),
            "best trial  7\nparameters  c=1e-3\nmetrics     acc=0.123456789\n");
}

TEST(Progress, TheFrameShowsPausedTrialsStepsAndTheFront) {
  ProgressView view = Open("", /*live=*/true);
  view.Update(Svm(R"(
    counts {running: 1 paused: 2 succeeded: 3 stopped: 4}
    more_objectives {minimize: "size"} front: [1, 5]
    best {id: 1 metrics [{key: "size" value: 70}, {key: "acc" value: 0.9}]}
    running {id: 9 node: "n1" step: 12 metrics {key: "acc" value: 0.25}})"),
              At(1));
  EXPECT_THAT(Texts(view.Frame(At(1), {})),
              ElementsAre("7 trials  1 s", "1 running, 2 paused, 3 succeeded, 4 stopped early",
                          "best: acc=0.9 size=70 in trial 1  ", "front: trials 1 and 5",
                          "  trial 9  n1  0 s  step 12  acc=0.25"));
}

constexpr char kUnderWay[] = "counts {planned: 2 running: 1}";
constexpr char kEnded[] = R"(
  state: SUCCEEDED folder: "/e" counts {planned: 2 succeeded: 2}
  best {id: 2 metrics {key: "acc" value: 0.5}})";

TEST(Display, ALogHasTheStartAndOneSummary) {
  ExperimentDisplay display({.resume_advice = "call restore"});
  EXPECT_EQ(display.Show(Svm(kUnderWay), {}, At(0)).text, "started svm/1 (2 trials)\n");
  EXPECT_EQ(display.Show(Svm(kUnderWay), {}, At(1)).text, "");
  EXPECT_EQ(display.Show(Svm(kEnded), {}, At(2)).text, R"(svm/1 succeeded after 2 s: 2/2 trials done
best trial  2
metrics     acc=0.5
results are in /e
)");
  EXPECT_EQ(display.Show(Svm(kEnded), {}, At(3)).text, "");
}

TEST(Display, ANotebookGetsItsBlockApartAndWithNoEscapes) {
  ExperimentDisplay display({.medium = Medium::kNotebook});
  const ExperimentDisplay::Output first = display.Show(Svm(kUnderWay), {.columns = 64}, At(0));
  EXPECT_EQ(first.text, "started svm/1 (2 trials)\n");
  EXPECT_THAT(first.block, testing::StartsWith("[>       ] 0/2 trials  0 s\n1 running\n"));
  EXPECT_EQ(display.Show(Svm(kEnded), {}, At(1)).block, "");
}

TEST(Display, ATerminalsBlockComesBackAfterItIsErased) {
  ExperimentDisplay display({.medium = Medium::kTerminal});
  EXPECT_THAT(display.Show(Svm(kUnderWay), {}, At(0)).text, HasSubstr("1 running"));
  EXPECT_EQ(display.Show(Svm(kUnderWay), {}, At(0)).text, "");
  EXPECT_THAT(display.Erase(), testing::EndsWith("A\x1b[J"));
  EXPECT_THAT(display.Show(Svm(kUnderWay), {}, At(0)).text, HasSubstr("1 running"));
}

TEST(Display, AQuietOneSpeaksOnlyOfTrouble) {
  ExperimentDisplay clean({.medium = Medium::kQuiet});
  EXPECT_EQ(clean.Show(Svm(kUnderWay), {}, At(0)).text, "");
  EXPECT_EQ(clean.Show(Svm(kEnded), {}, At(60)).text, "");

  ExperimentDisplay display({.medium = Medium::kQuiet, .resume_advice = "call restore"});
  const std::string failed = absl::StrCat("failures {count: 1", kCrash, "}");
  EXPECT_THAT(display.Show(Svm(failed), {}, At(0)).text,
              testing::EndsWith("  | ValueError\n  log: /e/2.log\n"));
  EXPECT_EQ(display.Show(Svm(failed + R"(wait_reason: "no GPU")"), {}, At(10)).text, "no GPU\n");
  EXPECT_EQ(display.Show(Svm(failed + "state: STOPPED"), {}, At(11)).text,
            "svm/1 stopped after 11 s: 0 trials done\ncall restore\n");
}

TEST(Progress, OnlyAnExperimentWithPointsLeftIsWorthResuming) {
  EXPECT_TRUE(HasWorkLeft(Svm("state: STOPPED counts {planned: 2 succeeded: 1}")));
  EXPECT_TRUE(HasWorkLeft(Svm("state: FAILED counts {planned: 2 failed: 1}")));
  EXPECT_FALSE(HasWorkLeft(Svm("state: FAILED counts {planned: 2 failed: 2}")));
  EXPECT_FALSE(HasWorkLeft(Svm("state: SUCCEEDED counts {planned: 2 succeeded: 1}")));
}

}  // namespace
}  // namespace covey::cli
