// Reads an input as what a trial prints. Its first byte picks the launch's rules, and each byte 1
// after that ends a write.

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/check.h"
#include "common/text.h"
#include "tests/fuzz/target.h"
#include "worker/output/output_reader.h"

// Null unless a sanitizer has replaced the allocator.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[gnu::weak, gnu::visibility("default")]] size_t
__sanitizer_get_current_allocated_bytes();
// NOLINTEND(bugprone-reserved-identifier)

namespace covey::worker {
namespace {

using Writes = std::vector<std::string>;

constexpr size_t kKiB = 1024;

struct Rules {
  explicit Rules(uint8_t bits)
      : wanted{.metrics = (bits & 7) != 7, .checkpoints = (bits & 7) != 6} {
    static constexpr std::array<int64_t, 8> kLogLimits = {0, 1, 2, 7, 64, 300, 1000, 4096};
    launch.set_log_limit_bytes(kLogLimits[(bits >> 3) & 7]);
    launch.add_wanted_metrics("last");
    launch.set_only_json((bits & 7) == 5);
    if ((bits & 7) == 4) {
      launch.add_metric_patterns(R"((\w+): (\S+))");
      launch.add_metric_patterns(R"(<([^|]*)\|([^>]*)>|)");
    }
  }

  internal::Launch launch;
  OutputReader::Wanted wanted;
};

struct Outcome {
  std::string log;
  Reports reports;
  std::string last_lines;
  std::vector<std::string> losses;
};

Outcome ReadAll(const Rules& rules, const Writes& writes) {
  Outcome outcome;
  OutputReader reader(rules.launch, rules.wanted);
  for (const std::string& bytes : writes) reader.Read(bytes, outcome.log, outcome.reports);
  reader.EndRecord(outcome.reports);
  reader.FinishLog(outcome.log);
  outcome.last_lines = reader.LastLines();
  outcome.losses = reader.Losses();
  return outcome;
}

void CheckSame(const Outcome& a, const Outcome& b) {
  const auto bytes = [](const v1::Report& report) { return report.SerializeAsString(); };
  COVEY_CHECK(a.log == b.log && a.last_lines == b.last_lines && a.losses == b.losses);
  COVEY_CHECK(std::ranges::equal(a.reports, b.reports, {}, bytes, bytes));
}

void CheckLog(const std::string& log, absl::string_view printed, size_t limit) {
  if (limit == 0 || printed.size() <= limit) return COVEY_CHECK(log == printed);
  COVEY_CHECK(log.size() <= limit && absl::StartsWith(log, printed.substr(0, limit / 2)));
  if (limit >= 1000) COVEY_CHECK(absl::EndsWith(log, printed.substr(printed.size() - limit / 4)));
}

void CheckLastLines(const std::string& text) {
  COVEY_CHECK(text.size() <= 2 * kKiB && ToUtf8(text) == text);
  COVEY_CHECK(std::ranges::none_of(
      text, [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; }));
}

void CheckReports(const Rules& rules, const Reports& reports) {
  std::set<std::string> names;
  for (const v1::Report& report : reports) {
    COVEY_CHECK(report.metrics().empty() == report.only_checkpoint());
    COVEY_CHECK(report.metrics().empty() || rules.wanted.metrics);
    COVEY_CHECK(report.upload() == 0 || rules.wanted.checkpoints);
    COVEY_CHECK(ToUtf8(report.checkpoint()) == report.checkpoint());
    for (const v1::Metric& metric : report.metrics()) names.insert(metric.name());
  }
  names.erase("last");
  COVEY_CHECK(names.size() <= MetricScanner::kMostNames);
  for (const std::string& name : names) {
    COVEY_CHECK(!name.empty() && name.size() <= MetricScanner::kLongestName);
    COVEY_CHECK(ToUtf8(name) == name && std::ranges::none_of(name, absl::ascii_iscntrl));
  }
}

// Whatever came before, the next line is read as it should be. It prints a number that was read.
void CheckNextLine(const Rules& rules, Writes writes, const Reports& earlier) {
  if (!rules.wanted.metrics) return;
  const bool any = !earlier.empty() && !earlier[0].metrics().empty();
  const double value = any ? earlier[0].metrics(0).value() : 0.1;
  const char* before = "last=";
  const char* after = "";
  if (!rules.launch.metric_patterns().empty()) before = "last: ";
  if (rules.launch.only_json()) before = R"({"last": ")", after = R"("})";
  writes.push_back(absl::StrCat("\n", before, FormatNumber(value), after, "\n"));

  const Reports reports = ReadAll(rules, writes).reports;
  COVEY_CHECK(reports.size() == earlier.size() + 1);
  const auto& metrics = reports[earlier.size()].metrics();
  COVEY_CHECK(metrics.size() == 1 && metrics[0].name() == "last");
  COVEY_CHECK(std::isnan(value) ? std::isnan(metrics[0].value()) : metrics[0].value() == value);
}

size_t HeapBytes() {
  if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Only a JSON object is held whole. The memory of the patterns is RE2's to limit.
void CheckMemory(const Rules& rules, const Writes& writes, absl::string_view printed) {
  if (absl::StrContains(printed, '{') || !rules.launch.metric_patterns().empty()) return;
  const size_t before = HeapBytes();
  OutputReader reader(rules.launch, rules.wanted);
  for (const std::string& bytes : writes) {
    Outcome passed_on;
    reader.Read(bytes, passed_on.log, passed_on.reports);
  }
  COVEY_CHECK(HeapBytes() <= before + 512 * kKiB);
}

// Repeats the middle write until it has `size` bytes.
void Stretch(Writes& writes, size_t size) {
  std::string& middle = writes[writes.size() / 2];
  while (!middle.empty() && middle.size() < size) middle += middle.substr(0, size - middle.size());
}

void Check(absl::string_view input) {
  const Rules rules(input.front());
  Writes writes = absl::StrSplit(input.substr(1), '\1');

  // Long output is slow to read, so the sum of the bytes picks a few inputs to have it: past the
  // size of a piece, and more rarely past that of the longest JSON.
  const auto add = [](size_t sum, uint8_t byte) { return sum + byte; };
  const size_t sum = std::accumulate(input.begin(), input.end(), size_t{0}, add);
  const bool is_long = sum % 251 == 0;
  if (is_long) Stretch(writes, (sum / 251 % 16 == 0 ? 1025 : 65) * kKiB);

  const std::string printed = absl::StrJoin(writes, "");
  const Outcome outcome = ReadAll(rules, writes);
  CheckLog(outcome.log, printed, rules.launch.log_limit_bytes());
  CheckLastLines(outcome.last_lines);
  CheckReports(rules, outcome.reports);
  if (writes.size() > 1) CheckSame(outcome, ReadAll(rules, {printed}));
  if (!printed.empty()) {
    CheckSame(outcome, ReadAll(rules, absl::StrSplit(printed, absl::ByLength(is_long ? 4093 : 1))));
  }
  if (is_long) {
    CheckMemory(rules, writes, printed);
  } else {
    CheckNextLine(rules, writes, outcome.reports);
  }
}

}  // namespace
}  // namespace covey::worker

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) covey::worker::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
