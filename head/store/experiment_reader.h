#pragma once

#include <vector>

#include "covey/v1/experiments.pb.h"
#include "head/store/experiment_folder.h"

namespace covey::head {

// Reads a folder, whether or not a head is writing it. A trial that was running when its head died
// is shown as pending, and its experiment as stopped. It blocks, and is used by one thread at a
// time.
class ExperimentReader {
 public:
  static absl::StatusOr<ExperimentReader> Open(const fs::path& folder);

  absl::StatusOr<internal::ExperimentRecord> Record();

  // As ExperimentState::Describe. Quick for an experiment that has ended; else it reads every
  // trial. Its `notice` tells if the latest changes have been lost.
  absl::StatusOr<v1::ExperimentStatus> Status();

  // By id, from `first` on: `most` trials, or fewer if they fill a page or there are no more.
  absl::StatusOr<std::vector<v1::Trial>> Trials(int64_t first, int64_t most);

  // Gets a trial, and bytes that change whenever its row does. It returns whether to go on.
  using Visitor = absl::FunctionRef<bool(internal::TrialRecord& record, absl::string_view stored)>;

  // As Trials, but with no pages; and for the trials with those ids, in that order.
  absl::Status VisitTrials(int64_t first, int64_t most, Visitor visit);
  absl::Status VisitTrials(absl::Span<const int64_t> ids, Visitor visit);

  absl::StatusOr<int64_t> CountTrials();

  // See Experiments.ListReports.
  absl::StatusOr<v1::ListReportsResponse> Reports(const v1::ListReportsRequest& request);

  // The cursor that comes after all events so far.
  absl::StatusOr<int64_t> Present();

  // Adds a page of the events between the response's cursor and `end`, and moves that cursor on.
  absl::Status AddEvents(int64_t end, v1::FollowResponse& response);

  // Whether some head is running it now.
  bool IsRunning() const;

  const fs::path& folder() const { return folder_; }

 private:
  ExperimentReader(fs::path folder, Database database, std::string warning)
      : folder_(std::move(folder)), database_(std::move(database)), warning_(std::move(warning)) {}

  absl::StatusOr<v1::ExperimentStatus> StoredStatus();
  absl::Status Visit(int64_t first, int64_t most, bool running, Visitor visit);

  fs::path folder_;
  Database database_;
  std::string warning_;
};

}  // namespace covey::head
