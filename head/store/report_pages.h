#pragma once

#include "covey/v1/experiments.pb.h"
#include "head/store/sqlite.h"

namespace covey::head {

// One answer of Experiments.ListReports, from the database of the experiment in `folder`. The pages
// of one listing have the reports that there were at its start, and together take time in
// proportion to those. It blocks.
absl::StatusOr<v1::ListReportsResponse> ReadReportPage(Database& database, const fs::path& folder,
                                                       const v1::ListReportsRequest& request);

}  // namespace covey::head
