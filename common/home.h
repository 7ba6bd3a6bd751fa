// COVEY_HOME: where the daemons and commands of one user on one host find each other.
//
//   token             the standing head's token; its join string, once it listens beyond loopback
//   .keys/            that head's keys and join string, unless it has --state-dir
//   heads/ID          one record for each running head, locked by it
//   workers/ID        the same for each worker that drivers may use
//   head.db           the standing head's state, unless it has --state-dir
//   experiments/      NAME/RUN folders, of that head and of private clusters
//   work/             workers' working directories

#pragma once

#include <string>
#include <vector>

#include "common/file.h"
#include "common/join_string.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"

namespace covey {

// $COVEY_HOME, else ~/.covey, as an absolute path. It may not exist yet.
fs::path HomeFolder();

// $COVEY_TOKEN, else the one in the home folder. NOT_FOUND, with advice, if there is neither. It
// may be a join string, and is one if the home folder's own head has that token.
absl::StatusOr<std::string> FindToken();

// As FindToken, but leaves a new token in the home folder if there is none.
absl::StatusOr<std::string> FindOrMakeToken();

// If the home folder's token is `former`, replaces it. Returns whether it did.
absl::StatusOr<bool> ReplaceStoredToken(const std::string& former, const JoinString& next);

// Where the head with that state folder keeps its join string.
fs::path JoinFile(const fs::path& state_dir);

// Whether the file or folder has a token or keys in it, and so must go with no program's files.
bool HoldsSecrets(const fs::path& path, const fs::path& home);

// Gives the file that content, all at once and for good, and closes it to other users. It writes
// nothing if there is no change, and so works on a full disk.
absl::Status StoreSecret(const fs::path& path, absl::string_view text);

// 128 random bits, in hexadecimal.
std::string RandomKey();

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
