#include "cli/files/katib_collector.h"

#include <filesystem>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "cli/files/form.h"
#include "common/text.h"

namespace covey::cli {
namespace {

constexpr const char* kDefaultMetricsFile = "/var/log/katib/metrics.log";
constexpr const char* kDefaultPattern = R"(([\w|-]+)\s*=\s*([+-]?\d*(?:\.\d+)?(?:[Ee][+-]?\d+)?))";

// Katib takes a pattern's first two groups and allows more. Here the others capture nothing.
std::string WithTwoGroups(const std::string& pattern) {
  static const RE2 kPiece(
      R"((?s)(\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\(\?P<\w+>|\(\?|.))");
  re2::StringPiece rest(pattern);
  std::string rewritten;
  int groups = 0;
  for (std::string piece; RE2::Consume(&rest, kPiece, &piece);) {
    const bool group = piece == "(" || piece.starts_with("(?P");
    rewritten += group && ++groups > 2 ? "(?:" : piece;
  }
  return rewritten;
}

void ReadFilter(Draft& draft, const Node* node) {
  constexpr size_t kLongestFormat = 4096;
  v1::MetricRules& rules = *draft.experiment().mutable_metrics();
  const Fields filter(draft, node, {.keys = "metricsFormat", .lenient = true});
  for (const Node& item : ReadList(draft, filter.Get("metricsFormat"))) {
    const std::string text = ReadText(draft, &item).value_or("");
    // Katib passes the list on joined by ";", so one inside a pattern splits it.
    for (const absl::string_view part : absl::StrSplit(text, ';', absl::SkipEmpty())) {
      const std::string pattern(part);
      draft.Record(absl::StrCat("metrics.patterns[", rules.patterns_size(), "]"), item.place);
      rules.add_patterns(pattern.size() > kLongestFormat ? pattern : WithTwoGroups(pattern));
    }
  }
}

void UseDefaultPattern(Draft& draft, Place place) {
  static const RE2 kReadable(R"([\w|-]+)");
  v1::MetricRules& rules = *draft.experiment().mutable_metrics();
  rules.add_patterns(kDefaultPattern);
  for (const std::string& name : rules.names()) {
    if (RE2::FullMatch(name, kReadable)) continue;
    draft.Notice(place,
                 absl::StrCat("Katib's default pattern cannot read the metric ", Quoted(name),
                              "; add metricsCollectorSpec.source.filter.metricsFormat"));
  }
}

// `collector` is where the file asks for the collector File.
void ReadMetricsFile(Draft& draft, const Fields& source, Place collector, PathMap& paths) {
  const Fields fields(draft, source.Get("fileSystemPath"),
                      {.keys = "path kind format", .lenient = true});
  ReadChoice(draft, fields.Get("kind"), "File");
  v1::MetricRules& rules = *draft.experiment().mutable_metrics();
  rules.set_only_json(ReadChoice(draft, fields.Get("format"), "TEXT JSON") == "JSON");
  if (rules.only_json() && !rules.patterns().empty()) {
    draft.Fault(source.Get("filter")->place,
                "the format JSON takes no \"filter\"; remove one of them");
    rules.clear_patterns();
  }
  const Node* node = fields.Get("path");
  const std::filesystem::path path = ReadAbsolutePath(draft, node).value_or(kDefaultMetricsFile);
  if (!path.has_filename()) return WrongForm(draft, *node, "the path of a file");
  const Place place = node ? node->place : collector;
  draft.Record("metrics.file", place);
  rules.set_file(path.filename());
  paths.SetMetricsFile(path, place);
}

}  // namespace

void ReadKatibCollector(Draft& draft, const Node* node, Place objective, PathMap& paths) {
  const Fields fields(draft, node, {.keys = "collector source", .lenient = true});
  const Fields collector(draft, fields.Get("collector"),
                         {.keys = "kind customCollector", .lenient = true});
  const Fields source(draft, fields.Get("source"),
                      {.keys = "filter fileSystemPath httpGet", .lenient = true});
  ReadFilter(draft, source.Get("filter"));
  const std::string kind = ReadText(draft, collector.Get("kind")).value_or("StdOut");
  if (absl::EqualsIgnoreCase(kind, "File")) {
    ReadMetricsFile(draft, source, collector.Get("kind")->place, paths);
  } else if (!absl::EqualsIgnoreCase(kind, "StdOut")) {
    draft.Fault(collector.Get("kind")->place,
                absl::StrCat("the collector ", Quoted(kind),
                             " is not supported; print the metrics and use StdOut, or write them "
                             "to a file and use File"));
  }
  const v1::MetricRules& rules = draft.experiment().metrics();
  if (rules.patterns().empty() && !rules.only_json()) UseDefaultPattern(draft, objective);
}

}  // namespace covey::cli
