// How commands and drivers find the daemons that share their home folder (see home.h).

#pragma once

#include <string>
#include <vector>

#include "common/file.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"

namespace covey {

// Makes a head visible to RunningHeads until this is destroyed or its process dies, or to
// RunningWorkers if the record has a socket.
class Listing {
 public:
  static absl::StatusOr<Listing> Publish(const internal::HeadRecord& record);

  Listing(Listing&&) = default;
  Listing& operator=(Listing&& other) noexcept;
  ~Listing();

 private:
  Listing(fs::path path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  fs::path path_;
  Fd lock_;
};

// The standing and private heads that run with this home folder, oldest first.
std::vector<internal::HeadRecord> RunningHeads();

// The same for workers. A worker's record is private only if its cluster will never have another.
std::vector<internal::HeadRecord> RunningWorkers();

// Connects to a worker's socket for drivers. Any user can take a name in the abstract namespace, so
// it is an error if another one answers.
absl::StatusOr<Fd> ConnectToWorker(const std::string& socket_name);

// `given` if it is not empty, else $COVEY_ADDRESS, else the address of the home folder's standing
// head, else "". An address with no port gets the default one.
std::string FindHeadAddress(const std::string& given);

}  // namespace covey
