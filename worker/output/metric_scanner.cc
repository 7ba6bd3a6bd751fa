#include "worker/output/metric_scanner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <optional>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <json/reader.h>
#include <re2/re2.h>

#include "common/text.h"
#include "worker/output/assignments.h"

namespace covey::worker {
namespace {

using AddMetric = absl::FunctionRef<void(absl::string_view name, double value)>;

constexpr int kDeepestJson = 32;

// In the order of the line. JsonCpp keeps members sorted by name.
void AddMembers(const Json::Value& object, absl::string_view prefix, AddMetric add) {
  std::vector<Json::ValueConstIterator> members;
  for (auto member = object.begin(); member != object.end(); ++member) members.push_back(member);
  std::sort(members.begin(), members.end(),
            [](const auto& a, const auto& b) { return a->getOffsetStart() < b->getOffsetStart(); });
  for (const Json::ValueConstIterator& member : members) {
    const std::string name = absl::StrCat(prefix, member.name());
    if (member->isNumeric()) {
      add(name, member->asDouble());
    } else if (member->isString()) {
      if (const std::optional<double> value = OnlyNumber(member->asString())) add(name, *value);
    } else if (member->isObject()) {
      // Cut, it is still too long, and no longer costs its whole length for each member.
      AddMembers(*member, name.substr(0, MetricScanner::kLongestName) + "/", add);
    }
  }
}

absl::string_view Trimmed(re2::StringPiece group) {
  return absl::StripAsciiWhitespace(absl::string_view(group.data(), group.size()));
}

}  // namespace

// The libraries' parsers, each built when it is first needed: most trials need neither.
class MetricScanner::Parsers {
 public:
  explicit Parsers(const internal::Launch& launch)
      : sources_(launch.metric_patterns().begin(), launch.metric_patterns().end()) {}

  bool has_patterns() const { return !sources_.empty(); }
  bool had_deep_json() const { return had_deep_json_; }

  void ScanPatterns(absl::string_view line, size_t end, AddMetric add) {
    if (patterns_.empty()) {
      for (const std::string& source : sources_) patterns_.emplace_back(source, RE2::Quiet);
    }
    const re2::StringPiece text(line.data(), line.size());
    std::array<re2::StringPiece, 3> groups;
    for (const RE2& pattern : patterns_) {
      size_t at = 0;
      while (at < end &&
             pattern.Match(text, at, text.size(), RE2::UNANCHORED, groups.data(), groups.size())) {
        const size_t start = groups[0].data() - text.data();
        if (start >= end) break;
        const std::optional<double> value = OnlyNumber(Trimmed(groups[2]));
        if (value && std::isfinite(*value)) add(Trimmed(groups[1]), *value);
        at = start + std::max<size_t>(1, groups[0].size());
      }
    }
  }

  void ScanJson(absl::string_view line, AddMetric add) {
    if (!json_) {
      Json::CharReaderBuilder builder;
      builder["allowComments"] = false;
      builder["allowSingleQuotes"] = true;
      builder["allowSpecialFloats"] = true;
      builder["failIfExtra"] = true;
      builder["stackLimit"] = kDeepestJson;
      json_.reset(builder.newCharReader());
    }
    Json::Value object;
    try {
      if (!json_->parse(line.data(), line.data() + line.size(), &object, nullptr)) return;
    } catch (const Json::Exception&) {
      had_deep_json_ = true;
      return;
    }
    AddMembers(object, "", add);
  }

 private:
  std::vector<std::string> sources_;
  std::deque<RE2> patterns_;
  std::unique_ptr<Json::CharReader> json_;
  bool had_deep_json_ = false;
};

MetricScanner::MetricScanner(const internal::Launch& launch)
    : parsers_(std::make_unique<Parsers>(launch)),
      only_json_(launch.only_json()),
      names_(launch.wanted_metrics().begin(), launch.wanted_metrics().end()) {}

MetricScanner::MetricScanner(MetricScanner&& other) noexcept = default;
MetricScanner& MetricScanner::operator=(MetricScanner&& other) noexcept = default;
MetricScanner::~MetricScanner() = default;

void MetricScanner::Scan(absl::string_view line, size_t end, Reports& reports) {
  const auto add = [this](absl::string_view name, double value) { Add(name, value); };
  if (parsers_->has_patterns() && !only_json_) {
    parsers_->ScanPatterns(line, end, add);
  } else {
    if (!only_json_) ScanAssignments(line, end);
    // Last, so that a member counts over an assignment in one of the strings.
    if (StartsJsonObject(line) && absl::EndsWith(absl::StripTrailingAsciiWhitespace(line), "}")) {
      parsers_->ScanJson(line, add);
    }
  }
  if (!report_.metrics().empty()) reports.Add()->Swap(&report_);
}

std::vector<std::string> MetricScanner::Losses() const {
  std::vector<std::string> losses;
  if (!first_name_past_limit_.empty()) {
    losses.push_back(absl::StrCat("an attempt may have ", kMostNames, " metric names, so ",
                                  JsonQuote(first_name_past_limit_),
                                  " and any later ones were not kept"));
  }
  if (had_long_name_) {
    losses.push_back(
        absl::StrCat("metrics with names of over ", kLongestName, " bytes were not kept"));
  }
  if (parsers_->had_deep_json()) {
    losses.push_back(absl::StrCat("JSON that is nested more than ", kDeepestJson,
                                  " deep was not read for metrics"));
  }
  return losses;
}

void MetricScanner::ScanAssignments(absl::string_view line, size_t end) {
  for (size_t at = line.find('='); at != absl::string_view::npos; at = line.find('=', at + 1)) {
    const std::optional<Assignment> found = AssignmentAt(line, at);
    if (found && found->name.data() < line.data() + end) Add(found->name, found->value);
  }
}

void MetricScanner::Add(absl::string_view name, double value) {
  if (!names_.contains(name)) {
    if (name.size() > kLongestName) {
      had_long_name_ = true;
      return;
    }
    if (room_for_names_ == 0 && !first_name_past_limit_.empty()) return;
    if (name.empty() || std::ranges::any_of(name, absl::ascii_iscntrl) || ToUtf8(name) != name) {
      return;
    }
    if (room_for_names_ == 0) {
      first_name_past_limit_ = std::string(name);
      return;
    }
    names_.emplace(name);
    --room_for_names_;
  }
  v1::Metric& metric = *report_.add_metrics();
  metric.set_name(name.data(), name.size());
  metric.set_value(value);
}

bool StartsJsonObject(absl::string_view line) {
  constexpr size_t kDeepestIndent = 64;
  return absl::StartsWith(absl::StripLeadingAsciiWhitespace(line.substr(0, kDeepestIndent)), "{");
}

}  // namespace covey::worker
