#pragma once

#include "common/file.h"
#include "covey/v1/experiments.pb.h"

namespace covey::head {

// One answer of Experiments.ReadFiles, for the experiment in `folder`, which must be canonical.
// Names come in order, each folder before its contents, and an empty file has one piece. No link is
// followed, and an experiment's database is left out. It blocks.
absl::StatusOr<v1::ReadFilesResponse> ReadFilePage(const fs::path& folder,
                                                   const v1::ReadFilesRequest& request);

}  // namespace covey::head
