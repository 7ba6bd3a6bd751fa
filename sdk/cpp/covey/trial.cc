#include "covey/trial.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/check.h"
#include "common/file.h"
#include "common/text.h"
#include "common/value.h"
#include "sdk/cpp/client/reporter.h"
#include "sdk/cpp/covey/running.h"

namespace covey::inline sdk {
namespace {

absl::StatusOr<const v1::Value*> FindParameter(const v1::Point& point, const std::string& name) {
  std::vector<std::string> names;
  for (const v1::Assignment& assignment : point.values()) {
    if (assignment.name() == name) return &assignment.value();
    names.push_back(assignment.name());
  }
  return absl::NotFoundError(
      absl::StrCat("this trial has no parameter \"", name, "\"", DidYouMean(name, names)));
}

absl::Status WrongType(const std::string& name, const v1::Value& value, absl::string_view wanted) {
  return absl::InvalidArgumentError(
      absl::StrCat("the parameter \"", name, "\" is ", ValueJson(value), ", not ", wanted));
}

v1::Report ToReport(const tune::Metrics& metrics) {
  v1::Report report;
  for (const auto& [name, value] : metrics) {
    v1::Metric& metric = *report.add_metrics();
    metric.set_name(ToUtf8(name));
    metric.set_value(value);
  }
  const auto member = [](std::string* out, const v1::Metric& metric) {
    absl::StrAppend(out, JsonQuote(metric.name()), ": ", client::RealJson(metric.value()));
  };
  report.set_json(absl::StrCat("{", absl::StrJoin(report.metrics(), ", ", member), "}"));
  return report;
}

absl::Status WriteState(const Writer& state, const fs::path& path) {
  COVEY_RETURN_IF_ERROR(state.status());
  if (!detail::Wire::Handles(state).empty()) {
    return absl::InvalidArgumentError(
        "a checkpoint cannot have a Ref or an Actor, since it outlives them; save the value");
  }
  COVEY_ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT));
  for (const absl::string_view piece : detail::Wire::Pieces(state)) {
    COVEY_RETURN_IF_ERROR(WriteAll(file.get(), piece));
  }
  return absl::OkStatus();
}

}  // namespace

namespace detail {

absl::StatusOr<std::string> TextIn(const v1::Point& point, const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(const v1::Value* value, FindParameter(point, name));
  if (!value->has_text()) return WrongType(name, *value, "text");
  return value->text();
}

absl::StatusOr<bool> BooleanIn(const v1::Point& point, const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(const v1::Value* value, FindParameter(point, name));
  if (!value->has_boolean()) return WrongType(name, *value, "a bool");
  return value->boolean();
}

absl::StatusOr<double> RealIn(const v1::Point& point, const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(const v1::Value* value, FindParameter(point, name));
  if (value->has_integer()) return static_cast<double>(value->integer());
  if (!value->has_real()) return WrongType(name, *value, "a number");
  return value->real();
}

absl::StatusOr<int64_t> IntegerIn(const v1::Point& point, const std::string& name, int64_t lowest,
                                  uint64_t highest) {
  COVEY_ASSIGN_OR_RETURN(const v1::Value* value, FindParameter(point, name));
  if (!value->has_integer()) return WrongType(name, *value, "an integer");
  if (value->integer() < lowest || std::cmp_greater(value->integer(), highest)) {
    return WrongType(name, *value, absl::StrCat("from ", lowest, " to ", highest));
  }
  return value->integer();
}

}  // namespace detail

namespace tune {

class Trial::Attempt {
 public:
  Attempt() {
    COVEY_CHECK(reporter_ != nullptr);
    reporter_->SetConstants(absl::StrCat(
        R"({"trial_id": )", JsonQuote(brief().key()), R"(, "pid": )", getpid(), R"(, "hostname": )",
        JsonQuote(HostName()), R"(, "config": )", PointJson(brief().parameters()), "}"));
  }

  client::Reporter& reporter() const { return *reporter_; }
  const internal::TrialBrief& brief() const { return reporter_->brief(); }

  absl::StatusOr<bool> SendWithState(const Metrics& metrics, const Writer& state) const {
    // Here, since the worker clears this folder whatever becomes of the process.
    std::string folder = brief().directory() + "/.checkpoint-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) return ErrnoError("cannot make a checkpoint's folder");
    const absl::Cleanup remove = [&] {
      std::error_code ignored;
      fs::remove_all(folder, ignored);
    };
    COVEY_RETURN_IF_ERROR(WriteState(state, fs::path(folder) / detail::kStateFile));
    return reporter_->Send(ToReport(metrics), folder);
  }

  // From the result of a Send. The first error stands.
  bool GoesOn(const absl::StatusOr<bool>& stops) {
    const std::lock_guard lock(mutex_);
    error_.Update(stops.status());
    return error_.ok() && !*stops;
  }

  absl::Status error() {
    const std::lock_guard lock(mutex_);
    return error_;
  }

 private:
  const std::shared_ptr<client::Reporter> reporter_ = CurrentReporter();
  std::mutex mutex_;
  absl::Status error_;
};

Trial::Trial() : attempt_(std::make_unique<Attempt>()) {}
Trial::~Trial() = default;

const v1::Point& Trial::parameters() const { return attempt_->brief().parameters(); }
int64_t Trial::id() const { return attempt_->brief().id(); }
int Trial::attempt() const { return attempt_->brief().attempt(); }
int64_t Trial::step() const { return attempt_->reporter().step(); }
std::filesystem::path Trial::folder() const { return attempt_->brief().directory(); }
std::filesystem::path Trial::checkpoint() const { return attempt_->brief().checkpoint(); }

bool Trial::Report(const Metrics& metrics) {
  return attempt_->GoesOn(attempt_->reporter().Send(ToReport(metrics), ""));
}

bool Trial::ReportWithFolder(const Metrics& metrics, const std::filesystem::path& checkpoint) {
  return attempt_->GoesOn(attempt_->reporter().Send(ToReport(metrics), checkpoint));
}

bool Trial::ReportWithState(const Metrics& metrics, const Writer& state) {
  return attempt_->GoesOn(attempt_->SendWithState(metrics, state));
}

bool Trial::WantsCheckpoint(const Metrics& metrics) const {
  v1::Report report = ToReport(metrics);
  return attempt_->reporter().WantsCheckpoint(report);
}

absl::StatusOr<std::string> Trial::ReadState() const {
  constexpr size_t kLargestState = size_t{1} << 40;
  return ReadFile(checkpoint() / detail::kStateFile, kLargestState);
}

absl::Status Trial::Conclude(const absl::Status& status) {
  absl::Status first = attempt_->error();
  first.Update(status);
  return first;
}

absl::Status Trial::Conclude(const absl::StatusOr<Metrics>& last) {
  if (last.ok() && !last->empty()) Report(*last);
  return Conclude(last.status());
}

}  // namespace tune
}  // namespace covey::inline sdk
