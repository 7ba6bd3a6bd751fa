#include "common/discovery.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/address.h"
#include "common/home.h"
#include "common/process.h"

namespace covey {
namespace {

constexpr size_t kLargestRecord = 4096;
constexpr char kHeads[] = "heads";
constexpr char kWorkers[] = "workers";

std::vector<internal::HeadRecord> ReadListings(const char* folder) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(HomeFolder() / folder, ignored)) {
    if (!entry.path().filename().native().starts_with('.')) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  std::vector<internal::HeadRecord> records;
  for (const fs::path& path : paths) {
    internal::HeadRecord record;
    const absl::StatusOr<std::string> bytes = ReadFile(path, kLargestRecord);
    const bool is_whole = bytes.ok() && record.ParseFromString(*bytes);
    // On some shared file systems, another host's lock cannot be seen.
    if (is_whole && record.host() != HostName()) continue;
    if (!IsLocked(path)) {
      unlink(path.c_str());  // Its daemon was killed.
    } else if (is_whole) {
      records.push_back(std::move(record));
    }
  }
  return records;
}

}  // namespace

absl::StatusOr<Listing> Listing::Publish(const internal::HeadRecord& record) {
  const char* kind = record.socket().empty() ? kHeads : kWorkers;
  // Reading clears the records of killed daemons, and on a worker's host nobody else may ever read.
  ReadListings(kind);
  // Named by time, so that they sort by age. A record takes its name only once it is locked and
  // whole.
  const fs::path folder = HomeFolder() / kind;
  const std::string name = absl::StrCat(absl::ToUnixMicros(absl::Now()), "-", getpid());
  const fs::path draft = folder / absl::StrCat(".", name);
  COVEY_RETURN_IF_ERROR(MakeFolders(folder));
  COVEY_ASSIGN_OR_RETURN(Fd lock, LockFile(draft));
  COVEY_RETURN_IF_ERROR(WriteAll(lock.get(), record.SerializeAsString()));
  if (rename(draft.c_str(), (folder / name).c_str()) != 0) {
    return ErrnoError("cannot add a record to " + folder.native());
  }
  return Listing(folder / name, std::move(lock));
}

Listing& Listing::operator=(Listing&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(lock_, other.lock_);
  return *this;
}

Listing::~Listing() {
  if (lock_.valid()) unlink(path_.c_str());
}

std::vector<internal::HeadRecord> RunningHeads() { return ReadListings(kHeads); }

std::vector<internal::HeadRecord> RunningWorkers() { return ReadListings(kWorkers); }

absl::StatusOr<Fd> ConnectToWorker(const std::string& socket_name) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t length = socket_name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (!fd.valid() ||
      TEMP_FAILURE_RETRY(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address),
                                 offsetof(sockaddr_un, sun_path) + 1 + length)) != 0 ||
      getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return ErrnoError("cannot connect to this host's worker");
  }
  if (peer.uid != geteuid()) {
    return absl::PermissionDeniedError("this host's worker belongs to another user");
  }
  return fd;
}

std::string FindHeadAddress(const std::string& given) {
  const absl::string_view address = given.empty() ? EnvironmentVariable("COVEY_ADDRESS") : given;
  if (!address.empty()) {
    const absl::StatusOr<Address> parsed = ParseAddress(address, kDefaultHeadPort);
    return parsed.ok() ? parsed->ToString() : std::string(address);
  }
  for (const internal::HeadRecord& head : RunningHeads()) {
    if (!head.is_private()) return head.address();
  }
  return "";
}

}  // namespace covey
