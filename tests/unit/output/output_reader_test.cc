#include "worker/output/output_reader.h"

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/text.h"
#include "tests/support/proto.h"

namespace covey::worker {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

struct Outcome {
  std::string log;
  std::vector<std::string> reports;  // Each like "a=1 b=2".
  std::string last_lines;

  bool operator==(const Outcome& other) const = default;
};

Outcome ReadInWrites(absl::string_view output, const std::string& launch, size_t write_size) {
  OutputReader reader(Proto<internal::Launch>(launch), {});
  Outcome outcome;
  Reports reports;
  for (size_t at = 0; at < output.size(); at += write_size) {
    reader.Read(output.substr(at, write_size), outcome.log, reports);
  }
  reader.EndRecord(reports);
  reader.FinishLog(outcome.log);
  outcome.last_lines = reader.LastLines();
  for (const v1::Report& line : reports) {
    outcome.reports.push_back(absl::StrJoin(line.metrics(), " ", [](std::string* out, auto& m) {
      absl::StrAppend(out, m.name(), "=", FormatNumber(m.value()));
    }));
    if (line.upload() != 0) absl::StrAppend(&outcome.reports.back(), "<", line.checkpoint(), ">");
  }
  return outcome;
}

// Every test also checks that it does not matter how the output is split.
Outcome Read(absl::string_view output, const std::string& launch = "") {
  Outcome whole = ReadInWrites(output, launch, output.size());
  for (const size_t write_size : {1, 7, 4096}) {
    EXPECT_TRUE(ReadInWrites(output, launch, write_size) == whole) << "writes of " << write_size;
  }
  return whole;
}

std::string Metrics(absl::string_view output, const std::string& launch = "") {
  return absl::StrJoin(Read(output, launch).reports, "; ");
}

std::string Repeat(absl::string_view text, size_t count) {
  return absl::StrJoin(std::vector(count, text), "");
}

TEST(Metrics, NumbersAreReadExactly) {
  EXPECT_EQ(Metrics("a=-2.5e-06\nb=417.25\nc=.5\nd=3E2\ne=+4\nf=5.\ng=0.30000000000000004\n"),
            "a=-2.5e-06; b=417.25; c=0.5; d=300; e=4; f=5; g=0.30000000000000004");
  EXPECT_EQ(Metrics("a=nan b=inf c=-Infinity d=NaN e=1e999 f=1e-999"),
            "a=nan b=inf c=-inf d=nan e=inf f=0");
}

TEST(Metrics, StandAnywhereInALine) {
  EXPECT_EQ(Metrics("epoch 3: loss = 0.5, acc=\t.9 (best=0.95)\nplain\nINFO:root:x=1,y=2\n"),
            "loss=0.5 acc=0.9 best=0.95; x=1 y=2");
  EXPECT_EQ(Metrics("training...loss=3 │acc=1│ ✅f1=0.5±0.1"), "loss=3 acc=1 f1=0.5");
}

TEST(Metrics, CanBeLimitedToJson) {
  EXPECT_EQ(Metrics("a=1\n{\"b\": \"2\", \"note\": \"c=3\"}\n", "only_json: true"), "b=2");
}

TEST(CheckpointLines, ThePathRunsToTheNextPair) {
  EXPECT_EQ(Metrics("covey-checkpoint=my run/step 3 \n"), "<my run/step 3>");
  EXPECT_EQ(Metrics("a=1 covey-checkpoint=epoch=3.ckpt  val/b=2 note=x"),
            "a=1 val/b=2<epoch=3.ckpt>");
  EXPECT_EQ(Metrics("covey-checkpoint=12"), "<12>");
  EXPECT_EQ(Metrics("covey-checkpoint= a=1"), "a=1<>");
  EXPECT_EQ(Metrics("  print(f'covey-checkpoint={path}')"), "");
}

TEST(Log, HasCoveysNotesOnLinesOfTheirOwn) {
  OutputReader reader(internal::Launch(), {});
  std::string log;
  Reports reports;
  reader.Read("text", log, reports);
  reader.Note("a=1", log);
  reader.Note("more", log);
  reader.EndRecord(reports);
  EXPECT_EQ(log, "text\n[covey] a=1\n[covey] more\n");
  EXPECT_THAT(reports, IsEmpty());
}

TEST(Metrics, NamesAreKeptWhole) {
  for (const char* line : {"val/loss=0.3", "top-1=3", "recall@5=0.2", "a.loss=2", "précision=1",
                           "損失=2", "R²=0.9", "mAP50(B)=0.4", "acc[0]=1", "mAP@0.5:0.95=0.3"}) {
    EXPECT_EQ(Metrics(line), line);
  }
}

TEST(Metrics, UnitsAndPunctuationMayFollow) {
  EXPECT_EQ(Metrics("a=12ms b=98% c=0.5, d=3.5it/s e=4µs [f=1] g=7: h=0.25."),
            "a=12 b=98 c=0.5 d=3.5 e=4 f=1 g=7 h=0.25");
}

TEST(Metrics, LookalikesAreNotReports) {
  for (
      const char* line : {
          "v=1.2.3",        "id=3fa4",    "p=0x10",     "p=0xff",     "acc=0,98",  "day=2027-01-02",
          "at=12:30",       "epoch=3/10", "file=3.txt", "level=info", "size=nano", "loss=",
          "loss= ",         "loss=-",     "loss=+-1",   "--loss=3",   "-j=3",      "loss==3",
          "loss>=3",        "loss-=3",    "2=2",        "=3",         "loss: 3",   "n=1_000",
          "pr\351cision=1",
      }) {
    EXPECT_EQ(Metrics(line), "") << line;
  }
}

TEST(Metrics, ALineOfJsonIsAReport) {
  EXPECT_EQ(Metrics(R"( {"step": 3, "loss": "1e-3", "val": {"acc": 0.9}, "ok": true, "tag": "a",)"
                    R"( "list": [1], "none": null, "bad\n": 1} )"),
            "step=3 loss=0.001 val/acc=0.9");
  EXPECT_EQ(Metrics("{'loss': NaN, 'top': -Infinity, 'acc': 0.5}"), "loss=nan top=-inf acc=0.5");
  EXPECT_EQ(Metrics(R"({"acc": 0.9, "message": "was acc=0.8"})"), "acc=0.8 acc=0.9");
}

TEST(Metrics, BrokenJsonSpoilsNothingElse) {
  const std::string deep = Repeat(R"({"a":)", 5000) + "1" + Repeat("}", 5000);
  EXPECT_EQ(Metrics(deep + "\n{\"a\": }\n{\"a\": 1} {}\n{x=1}\n{\"b\": 2}"), "x=1; b=2");
}

TEST(Metrics, PatternsReplaceTheDefaultForms) {
  const std::string launch = R"pb(
    metric_patterns: "{metricName: ([\\w ]+), metricValue: ([^}]*)}"
    metric_patterns: "(loss):(\\S*)"
  )pb";
  EXPECT_EQ(Metrics("{metricName: top one , metricValue:  0.5 } loss:1 loss:2 x=3\n"
                    "loss:nan loss: loss:abc\n{\"x\": 1}\n",
                    launch),
            "top one=0.5 loss=1 loss=2");
  EXPECT_EQ(Metrics("- a1", "metric_patterns: '([a-z]*)([0-9]*)'"), "a=1");
}

TEST(Metrics, NamesAreLimitedButWantedOnesAlwaysCount) {
  std::string output = absl::StrCat(std::string(201, 'n'), "=1\n");
  for (int i = 0; i < 300; ++i) absl::StrAppend(&output, "m", i, "=1\n");
  const Outcome outcome = Read(output + "m0=2 m299=2 acc=3", R"(wanted_metrics: "acc")");
  ASSERT_EQ(outcome.reports.size(), 257);
  EXPECT_EQ(outcome.reports[255], "m255=1");
  EXPECT_EQ(outcome.reports[256], "m0=2 acc=3");
}

TEST(Records, EndAtACarriageReturnAndLoseTheirEscapes) {
  EXPECT_EQ(Metrics("a=1\ra=2\r\n\x1b[1;32mb\x1b[0m=\x1b(B3\x1b]0;c=4\a \x1b]8;;d=5\x1b\\e=67\b8"),
            "a=1; a=2; b=3 e=68");
  EXPECT_EQ(Metrics("\x1b]never ended\nacc=1\n"), "acc=1");
}

TEST(Records, AMetricFollowsMegabytesOfRedraws) {
  const std::string output =
      "start\n" + Repeat("\r\x1b[32m 42%|████      |\x1b[0m", 60'000) + "\rdone, accuracy=0.98";
  const Outcome outcome = Read(output);
  EXPECT_THAT(outcome.reports, ElementsAre("accuracy=0.98"));
  EXPECT_EQ(outcome.last_lines, "start\ndone, accuracy=0.98");
}

TEST(Records, AnOverLongLineLosesNoMetricAtItsCuts) {
  for (const auto& [item, launch] :
       {std::pair("val/loss = 0.125 ", ""), std::pair("val/loss=0.125,", ""),
        std::pair("val/loss: 0.125 ", "metric_patterns: '([a-z/]+): ([0-9.]+)'")}) {
    const Outcome outcome = Read(Repeat(item, 20'000), launch);
    EXPECT_GT(outcome.reports.size(), 1);
    EXPECT_TRUE(absl::StrJoin(outcome.reports, " ") + " " == Repeat("val/loss=0.125 ", 20'000));
  }
  EXPECT_EQ(Metrics(Repeat(".", 200'000) + "acc=0.5"), "acc=0.5");
  EXPECT_EQ(Metrics(R"({"curve": [)" + Repeat("0.5, ", 40'000) + R"(1], "acc": 0.5})"), "acc=0.5");
}

TEST(Log, IsPassedOnAtOnceEvenByAReaderThatMoved) {
  OutputReader first(Proto<internal::Launch>("log_limit_bytes: 1024"), {});
  std::string log;
  Reports reports;
  first.Read("loading... acc=0.", log, reports);
  EXPECT_EQ(log, "loading... acc=0.");
  EXPECT_THAT(reports, IsEmpty());
  EXPECT_EQ(first.LastLines(), "loading... acc=0.");

  OutputReader second = std::move(first);
  second.Read("5\n", log, reports);
  EXPECT_EQ(reports[0].metrics(0).value(), 0.5);
}

TEST(Log, UpToTheLimitIsKeptByteForByte) {
  std::string output;
  for (int i = 0; i < 1024; ++i) output += static_cast<char>(i * 7);
  EXPECT_EQ(Read(output, "log_limit_bytes: 1024").log, output);
  const std::string cut = Read(output + "!", "log_limit_bytes: 1024").log;
  EXPECT_LE(cut.size(), 1024);
  EXPECT_THAT(cut, HasSubstr("left out"));
}

TEST(Log, AHundredTimesTheLimitKeepsBothEndsAndEveryMetric) {
  std::string output;
  for (int i = 0; i < 10'000; ++i) absl::StrAppend(&output, "step=", i, "\n");
  const Outcome outcome = Read(output, "log_limit_bytes: 1024");
  EXPECT_EQ(outcome.reports.size(), 10'000);
  EXPECT_EQ(outcome.log,
            absl::StrCat(output.substr(0, 512), "\n[covey: ", output.size() - 512 - 384,
                         " bytes are left out here, as log_limit is 1 KiB]\n",
                         output.substr(output.size() - 384)));
  EXPECT_LE(Read(output, "log_limit_bytes: 10").log.size(), 10);
}

TEST(LastLines, AreTheLastTenThatAreNotBlank) {
  EXPECT_EQ(Read("1\n2\n3\n4\n5\n6\n7\r\n8\n\n  9\n10\n11 \n12\r\n \n").last_lines,
            "3\n4\n5\n6\n7\n8\n  9\n10\n11\n12");
  EXPECT_EQ(Read("").last_lines, "");
}

TEST(LastLines, AreCleanAndShort) {
  EXPECT_EQ(Read("\x1b[31mError\x1b[0m:\a caf\xe9 \xc2\x9b é").last_lines, "Error: caf? ? é");
  const std::string text = Read(Repeat(Repeat("é", 5000) + "!\n", 5)).last_lines;
  EXPECT_LE(text.size(), 2048);
  EXPECT_THAT(text, StartsWith("...é"));
  EXPECT_THAT(text, EndsWith("é!"));
}

}  // namespace
}  // namespace covey::worker
