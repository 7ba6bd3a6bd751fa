#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <utility>

#include <absl/strings/string_view.h>

namespace covey::head {

// Metrics in Prometheus's text format. Users choose some labels' values, so each metric has a
// limit.
class Exposition {
 public:
  static constexpr size_t kMostSeries = 1000;

  using Labels = std::initializer_list<std::pair<absl::string_view, absl::string_view>>;

  // Each starts a metric, to which the samples that follow belong.
  void Gauge(absl::string_view name, absl::string_view help) { Begin(name, "gauge", help); }
  void Counter(absl::string_view name, absl::string_view help) { Begin(name, "counter", help); }

  // Samples with the same labels are summed.
  void Add(double value, Labels labels = {});

  // Ends with a count of the samples that were past the limit.
  std::string Finish();

 private:
  void Begin(absl::string_view name, absl::string_view type, absl::string_view help);
  void EndMetric();

  std::string text_;
  std::string name_;
  std::map<std::string, double> series_;
  size_t left_out_ = 0;
};

}  // namespace covey::head
