#include "sdk/cpp/client/reporter.h"

#include <cmath>

#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/report.h"
#include "common/text.h"
#include "common/value.h"
#include "sdk/cpp/client/inbox.h"
#include "sdk/cpp/client/requests.h"

namespace covey::client {
namespace {

// How far a trial runs ahead of its worker.
constexpr int kMostUnconfirmedReports = 256;
constexpr size_t kMostUnconfirmedBytes = 256 << 10;

double SecondsOf(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// The worker has another working directory.
absl::StatusOr<std::string> AbsoluteFolder(const std::string& path) {
  std::error_code error;
  if (const fs::path folder = fs::canonical(path, error); fs::is_directory(folder, error)) {
    return folder.native();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("cannot save \"", ToUtf8(path), "\" as a checkpoint: there is no such folder"));
}

}  // namespace

std::string RealJson(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  v1::Value value;
  value.set_real(number);
  return ValueJson(value);
}

Reporter::Reporter(const Incoming& trial, Connection& connection, Requests& requests, Inbox& inbox)
    : call_(ObjectId::Of(trial.call.id())),
      assignment_(trial.assignment),
      connection_(connection),
      requests_(requests),
      inbox_(inbox) {}

void Reporter::SetConstants(std::string constants) {
  const std::lock_guard lock(mutex_);
  constants_ = std::move(constants);
}

bool Reporter::WantsCheckpoint(v1::Report& report) {
  if (!connection_.status().ok() || told_to_stop_) return false;
  const std::lock_guard lock(mutex_);
  Stamp(report, number_ + 1, Clock::now());
  return covey::WantsCheckpoint(directive_, report);
}

absl::StatusOr<bool> Reporter::Send(v1::Report report, const std::string& checkpoint) {
  // First, since in the child of a fork the lock may be held for good.
  COVEY_RETURN_IF_ERROR(connection_.status());
  const std::lock_guard lock(mutex_);
  // A thread that has outlasted its trial must not report for the next one.
  if (told_to_stop_ || inbox_.StateOf(call_) == Inbox::State::kFinished) return true;

  const Instant now = Clock::now();
  Stamp(report, number_ + 1, now);
  if (number_ == 0) report.set_constants(constants_);
  report.set_waits(MustWait(directive_, report));
  const bool done = report.done();
  COVEY_RETURN_IF_ERROR(Deliver(std::move(report), checkpoint));
  ++number_;
  last_report_ = now;
  told_to_stop_ = done || directive_.stop() || is_stopping();
  return told_to_stop_.load();
}

absl::Status Reporter::Save(const std::string& checkpoint) {
  COVEY_RETURN_IF_ERROR(connection_.status());
  if (checkpoint.empty()) return absl::InvalidArgumentError("a checkpoint's path cannot be empty");
  const std::lock_guard lock(mutex_);
  if (inbox_.StateOf(call_) == Inbox::State::kFinished) {
    return absl::FailedPreconditionError("this trial has ended, and can save no checkpoint");
  }
  v1::Report report;
  Stamp(report, number_, last_report_);
  report.set_only_checkpoint(true);
  return Deliver(std::move(report), checkpoint);
}

bool Reporter::is_stopping() const {
  return told_to_stop_ || !connection_.status().ok() ||
         inbox_.StateOf(call_) != Inbox::State::kRunning;
}

void Reporter::Stamp(v1::Report& report, int64_t number, Instant now) const {
  report.set_number(number);
  report.set_step(brief().step() + number);
  report.set_attempt_seconds(SecondsOf(now - start_));
  report.set_seconds(brief().seconds() + report.attempt_seconds());
  report.set_step_seconds(SecondsOf(now - last_report_));
  report.set_date(SecondsOf(std::chrono::system_clock::now().time_since_epoch()));
  report.set_attempt(brief().attempt());
}

absl::Status Reporter::Deliver(v1::Report report, const std::string& checkpoint) {
  const size_t size = report.ByteSizeLong();
  if (size > kLargestReport) return ReportIsTooLarge();
  ++unconfirmed_reports_;
  unconfirmed_bytes_ += size;
  const bool waits = report.waits();
  if (!waits && checkpoint.empty() && unconfirmed_reports_ < kMostUnconfirmedReports &&
      unconfirmed_bytes_ < kMostUnconfirmedBytes) {
    internal::FromProcess message;
    *message.mutable_report() = std::move(report);
    return connection_.sender().Send(message, Sender::Haste::kNone);
  }

  internal::Request request;
  *request.mutable_report()->mutable_report() = std::move(report);
  if (!checkpoint.empty()) {
    COVEY_ASSIGN_OR_RETURN(*request.mutable_report()->mutable_checkpoint(),
                           AbsoluteFolder(checkpoint));
  }
  COVEY_ASSIGN_OR_RETURN(const auto exchange,
                         requests_.Ask(std::move(request), {.may_spin = false}));
  unconfirmed_reports_ = 0;
  unconfirmed_bytes_ = 0;
  const internal::Directive& answer = exchange->reply.directive();
  if (waits || answer.stop()) directive_ = answer;
  return absl::OkStatus();
}

absl::Status ReportIsTooLarge() {
  return absl::InvalidArgumentError(
      absl::StrCat("this report is over the limit of ", FormatBytes(kLargestReport),
                   "; save what is large in it as a checkpoint, or in the trial's folder"));
}

}  // namespace covey::client
