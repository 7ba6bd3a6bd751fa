#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "sdk/cpp/client/client.h"

namespace covey::client {

class Connection;
class Inbox;
class Requests;

absl::Status ReportIsTooLarge();

// `number` as JSON: "1.0", "1e-05", and as Python has them "NaN" and "-Infinity".
std::string RealJson(double number);

// Sends the reports of one attempt of a trial. Any thread may use it, and they take turns.
//
// Its waits lend no CPU and cannot be interrupted, since the caller would then delete a checkpoint
// that the worker is reading. The worker ends them when the trial is stopped.
class Reporter {
 public:
  // The references must outlive this, as they do in a process that runs calls.
  Reporter(const Incoming& trial, Connection& connection, Requests& requests, Inbox& inbox);

  const internal::TrialBrief& brief() const { return assignment_->trial(); }
  bool may_be_reused() const { return assignment_->may_be_reused(); }

  // A JSON object, which goes with the first report.
  void SetConstants(std::string constants);

  // Whether the experiment wants a checkpoint with `report`, were it sent now.
  bool WantsCheckpoint(v1::Report& report);

  // Fills in the report's step, number, times and attempt, sends it, and waits if the directive
  // says so. `checkpoint` is the path of a folder, which may be deleted afterwards, or empty.
  // Returns whether the trial is to stop; once it has said so, reports are dropped. A report that
  // is refused uses up no step.
  absl::StatusOr<bool> Send(v1::Report report, const std::string& checkpoint);

  // Adds a checkpoint to the last report, even if the trial is to stop.
  absl::Status Save(const std::string& checkpoint);

  // Of the last report, or else of the checkpoint from which the attempt goes on.
  int64_t step() const { return brief().step() + number_; }

  // Whether Send has said so, or the trial's call has been cancelled.
  bool is_stopping() const;

 private:
  // These need the lock.
  void Stamp(v1::Report& report, int64_t number, Instant now) const;
  absl::Status Deliver(v1::Report report, const std::string& checkpoint);

  const ObjectId call_;
  const std::shared_ptr<const internal::ToProcess::Assignment> assignment_;
  Connection& connection_;
  Requests& requests_;
  Inbox& inbox_;
  const Instant start_ = Clock::now();

  // Held during a wait. These two are changed only under it.
  std::mutex mutex_;
  std::atomic<int64_t> number_ = 0;
  std::atomic<bool> told_to_stop_ = false;

  Instant last_report_ = start_;
  internal::Directive directive_ = brief().directive();
  std::string constants_;

  // Since the worker last said that it has room.
  int unconfirmed_reports_ = 0;
  size_t unconfirmed_bytes_ = 0;
};

}  // namespace covey::client
