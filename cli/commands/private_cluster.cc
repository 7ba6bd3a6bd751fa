#include "cli/commands/private_cluster.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <vector>

#include <absl/strings/str_cat.h>

#include "common/process.h"
#include "common/text.h"

namespace covey::cli {

absl::StatusOr<std::unique_ptr<PrivateCluster>> PrivateCluster::Start(
    const std::optional<ResourceMap>& offer) {
  std::vector<std::string> words = {"covey", kPrivateClusterCommand};
  if (!offer) words.emplace_back("--no-worker");
  for (const auto& [name, amount] : offer.value_or(ResourceMap())) {
    words.push_back(absl::StrCat("--resource=", name, "=", FormatNumber(amount)));
  }
  COVEY_ASSIGN_OR_RETURN(Pipe lifeline, MakePipe());
  COVEY_ASSIGN_OR_RETURN(Pipe report, MakePipe());
  const absl::StatusOr<pid_t> pid = Spawn(
      "/proc/self/exe", std::move(words),
      {.descriptors = {{STDIN_FILENO, lifeline.reader.get()}, {STDOUT_FILENO, report.writer.get()}},
       .own_session = true});
  COVEY_RETURN_IF_ERROR(WithContext(pid.status(), "cannot start a private cluster"));
  return std::unique_ptr<PrivateCluster>(
      new PrivateCluster(*pid, std::move(lifeline.writer), std::move(report.reader)));
}

PrivateCluster::PrivateCluster(pid_t pid, Fd lifeline, Fd report)
    : pid_(pid), lifeline_(std::move(lifeline)), report_(std::move(report)) {}

PrivateCluster::~PrivateCluster() {
  lifeline_ = Fd();
  if (WaitForEnd(patience_)) waitpid(pid_, nullptr, 0);
}

// A report is a status code in one byte, then the record or the error's message. It is short enough
// for a pipe to pass it in one piece.
void ReportToParent(const absl::StatusOr<internal::HeadRecord>& report) {
  std::string bytes(1, static_cast<char>(report.status().code()));
  bytes += report.ok() ? report->SerializeAsString() : std::string(report.status().message());
  WriteAll(STDOUT_FILENO, bytes.substr(0, PIPE_BUF)).IgnoreError();  // The parent has gone.
}

absl::StatusOr<internal::HeadRecord> PrivateCluster::WaitUntilReady() {
  std::array<char, PIPE_BUF> bytes{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(report_.get(), bytes.data(), bytes.size()));
  if (count <= 0) return absl::InternalError("the private cluster died as it started");
  const std::string body(bytes.data() + 1, count - 1);
  internal::HeadRecord record;
  if (bytes[0] == 0 && record.ParseFromString(body)) return record;
  // Of the child's errors, only an offer that it refuses is the user's mistake.
  const std::string message = "cannot start a private cluster: " + body;
  return static_cast<absl::StatusCode>(bytes[0]) == absl::StatusCode::kInvalidArgument
             ? absl::InvalidArgumentError(message)
             : absl::InternalError(message);
}

bool PrivateCluster::HasEnded() const { return WaitForEnd({}); }

// The pipe hangs up when the last process that holds it has exited.
bool PrivateCluster::WaitForEnd(Duration limit) const {
  pollfd hangup = {.fd = report_.get()};
  return TEMP_FAILURE_RETRY(poll(&hangup, 1, ToMillis(limit))) > 0;
}

}  // namespace covey::cli
