// COVEY_HOME: where the daemons and commands of one user on one host find each other.
//
//   token             the standing head's token
//   heads/ID          one record for each running head, locked by it
//   head.db           the standing head's state, unless it has --state-dir
//   experiments/      NAME/RUN folders, of that head and of private clusters
//   work/             workers' working directories

#pragma once

#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"

namespace covey {

// $COVEY_HOME, else ~/.covey, as an absolute path. It may not exist yet.
fs::path HomeFolder();

// $COVEY_TOKEN, else the one in the home folder. NOT_FOUND, with advice, if there is neither.
absl::StatusOr<std::string> FindToken();

// As FindToken, but leaves a new token in the home folder if there is none.
absl::StatusOr<std::string> FindOrMakeToken();

// 128 random bits, in hexadecimal.
std::string RandomKey();

// Makes a head visible to RunningHeads until this is destroyed or its process dies.
class HeadListing {
 public:
  static absl::StatusOr<HeadListing> Publish(const internal::HeadRecord& record);

  HeadListing(HeadListing&&) = default;
  ~HeadListing();

 private:
  HeadListing(fs::path path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  fs::path path_;
  Fd lock_;
};

// The standing and private heads that run with this home folder, oldest first.
std::vector<internal::HeadRecord> RunningHeads();

// `given` if it is not empty, else $COVEY_ADDRESS, else the address of the home folder's standing
// head, else "". An address with no port gets the default one.
std::string FindHeadAddress(const std::string& given);

}  // namespace covey
