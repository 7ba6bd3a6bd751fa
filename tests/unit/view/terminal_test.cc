#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/view/cluster.h"
#include "cli/view/log_labels.h"
#include "common/view/layout.h"
#include "common/view/screen.h"
#include "tests/support/proto.h"

namespace covey::cli {
namespace {

using testing::HasSubstr;

TEST(Layout, ControlCharactersAndBadBytesNeverPass) {
  EXPECT_EQ(Printable("a\x1b[2Jb\a\x7f"), "a?[2Jb??");
  EXPECT_EQ(Printable("one\r\ntwo\tthree"), "one  two three");
  EXPECT_EQ(Printable("\u009b2J"), "?2J");
  EXPECT_EQ(Printable("caf\xe9 \xe6\x97"), "caf? ??");
  EXPECT_EQ(Printable(std::string("a\0b", 3)), "a?b");
  EXPECT_EQ(PrintableLines("größe\n\x1b"), "größe\n?");
}

TEST(Layout, WidthIsInColumnsNotBytes) {
  EXPECT_EQ(TextWidth("größe"), 5);
  EXPECT_EQ(TextWidth("日本語"), 6);
  EXPECT_EQ(Fit("日本語です", 8), "日本...");
  EXPECT_EQ(Fit("exactly", 7), "exactly");
  EXPECT_EQ(Fit("too long", 2), "..");
}

TEST(Layout, ColumnsLineUpAndEmptyOnesVanish) {
  EXPECT_EQ(FormatTable({{"日本", "", "x"}, {"a", "", ""}, {"b", "", "y"}}),
            "日本  x\na\nb     y\n");
}

TEST(Screen, NoticesAloneArePlainText) {
  Screen screen(/*colour=*/false);
  EXPECT_EQ(screen.Draw({{"bad \x1b[31m", Tone::kBad}}, {}, {}), "bad ?[31m\n");
}

TEST(Screen, AFrameIsWrittenOverTheLastAndOnlyWhenItChanges) {
  Screen screen(/*colour=*/true);
  EXPECT_EQ(screen.Draw({}, {{"one"}, {"two"}}, {}), "one\x1b[K\ntwo\x1b[K\n");
  EXPECT_EQ(screen.Draw({}, {{"one"}, {"two"}}, {}), "");
  EXPECT_EQ(screen.Draw({}, {{"three"}}, {}), "\r\x1b[2Athree\x1b[K\n\x1b[J");
  EXPECT_EQ(screen.Draw({{"done", Tone::kGood}}, {}, {}), "\r\x1b[1A\x1b[J\x1b[32mdone\x1b[m\n");
}

TEST(Screen, AFrameFitsTheTerminalEvenAfterItShrinks) {
  Screen screen(/*colour=*/false);
  EXPECT_EQ(screen.Draw({}, {{"0123456789abc"}, {"b"}, {"c"}}, {.columns = 11, .rows = 3}),
            "0123456...\x1b[K\nb\x1b[K\n");
  EXPECT_EQ(screen.Draw({}, {}, {.columns = 6, .rows = 9}), "\r\x1b[3A\x1b[J");
}

TEST(LogLabeller, EachLineNamesItsTrialWhereverChunksEnd) {
  LogLabeller labeller;
  std::string text;
  for (const char* chunk :
       {R"(trial: 1 attempt: 1 data: "a\nb")", R"(trial: 1 attempt: 1 data: "c\nd")",
        R"(trial: 1 attempt: 2 data: "e\n\n")", R"(trial: 2 attempt: 1 data: "f")"}) {
    text += labeller.Add(Proto<v1::LogChunk>(chunk));
  }
  EXPECT_EQ(text + labeller.Finish(), "[1] a\n[1] bc\n[1] d\n[1.2] e\n[1.2] \n[2] f\n");
}

v1::ClusterStatus BusyCluster() {
  return Proto<v1::ClusterStatus>(R"(
    cluster [{key: "GPU" value: 1}, {key: "CPU" value: 4}]
    available [{key: "GPU" value: 0}, {key: "CPU" value: 1.5}]
    nodes {name: "n1" state: READY host: "lab" pid: 40 total {key: "CPU" value: 4}
           available {key: "CPU" value: 1.5}}
    nodes {name: "n2" state: LOST host: "far" pid: 7 state_reason: "silent for 10 s"}
    owners {kind: "experiment" name: "svm/1" held {key: "GPU" value: 1}
            wait_reason: "trial 2 waits for 1 GPU"
            children {kind: "trial" name: "1" ending: true
                      leases {node: "n1" resources {key: "GPU" value: 1} gpus: "0"}}})");
}

TEST(ClusterView, ResourcesAsJsonKeepUsedUpOnesAndWholeNumbers) {
  EXPECT_EQ(ResourcesJson(BusyCluster()),
            R"({"cluster": {"CPU": 4, "GPU": 1}, "available": {"CPU": 1.5, "GPU": 0}})"
            "\n");
}

TEST(ClusterView, StatusShowsWhoHoldsWhatAndWhoWaits) {
  EXPECT_EQ(FormatClusterStatus(BusyCluster()), R"(resource  available  total
CPU       1.5        4
GPU       0          1

node  state  host  pid  available
n1    ready  lab   40   1.5/4 CPU
n2    lost   far   7
n2 is lost: silent for 10 s

experiment svm/1 holds 1 GPU
  trial 1 is ending and holds 1 GPU on n1 (GPU 0)
  trial 2 waits for 1 GPU
)");
  EXPECT_THAT(ClusterStatusJson(BusyCluster()),
              HasSubstr(R"("leases": [{"node": "n1", "resources": {"GPU": 1}, "gpus": ["0"], )"
                        R"("lent": false, "in_group": false, "reserved": false}])"));
}

TEST(ClusterView, StatusLeadsWithAStorageError) {
  EXPECT_THAT(FormatClusterStatus(Proto<v1::ClusterStatus>(R"(storage_error: "disk full")")),
              testing::StartsWith(
                  "no trial can start or end until the head can write to its disk: disk full\n"));
}

}  // namespace
}  // namespace covey::cli
