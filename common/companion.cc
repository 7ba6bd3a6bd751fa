#include "common/companion.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>

#include <absl/strings/str_cat.h>

#include "common/process.h"
#include "common/text.h"

namespace covey {

absl::StatusOr<Companion> Companion::Start(const std::string& program,
                                           std::vector<std::string> words,
                                           const ResourceMap& offer) {
  words.insert(words.begin(), "covey");
  for (const auto& [name, amount] : offer) {
    words.push_back(absl::StrCat("--resource=", name, "=", FormatNumber(amount)));
  }
  COVEY_ASSIGN_OR_RETURN(Pipe lifeline, MakePipe());
  COVEY_ASSIGN_OR_RETURN(Pipe report, MakePipe());
  const absl::StatusOr<pid_t> pid = Spawn(
      program.c_str(), std::move(words),
      {.descriptors = {{STDIN_FILENO, lifeline.reader.get()}, {STDOUT_FILENO, report.writer.get()}},
       .own_session = true});
  COVEY_RETURN_IF_ERROR(WithContext(pid.status(), "cannot run " + program));
  return Companion(*pid, std::move(lifeline.writer), std::move(report.reader));
}

Companion::Companion(pid_t pid, Fd lifeline, Fd report)
    : pid_(pid), lifeline_(std::move(lifeline)), report_(std::move(report)) {}

Companion::~Companion() {
  if (!lifeline_.valid()) return;
  lifeline_ = Fd();
  if (WaitForEnd(patience_)) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

void Companion::Abandon() {
  lifeline_ = Fd();
  report_ = Fd();
}

// A report is a status code in one byte, then the record or the error's message. It is short enough
// for a pipe to pass it in one piece.
void ReportToParent(const absl::StatusOr<internal::HeadRecord>& report) {
  std::string bytes(1, static_cast<char>(report.status().code()));
  bytes += report.ok() ? report->SerializeAsString() : std::string(report.status().message());
  WriteAll(STDOUT_FILENO, bytes.substr(0, PIPE_BUF)).IgnoreError();  // The parent has gone.
}

absl::StatusOr<internal::HeadRecord> Companion::WaitUntilReady() {
  std::array<char, PIPE_BUF> bytes{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(report_.get(), bytes.data(), bytes.size()));
  if (count <= 0) return absl::InternalError("the covey program ended as it started");
  const std::string body(bytes.data() + 1, count - 1);
  if (bytes[0] != 0) return absl::Status(static_cast<absl::StatusCode>(bytes[0]), body);
  internal::HeadRecord record;
  if (record.ParseFromString(body)) return record;
  return absl::InternalError("the covey program's answer makes no sense");
}

// The pipe hangs up when the last process that holds it has exited.
bool Companion::WaitForEnd(Duration limit) const {
  pollfd hangup = {.fd = report_.get()};
  return TEMP_FAILURE_RETRY(poll(&hangup, 1, ToMillis(limit))) > 0;
}

}  // namespace covey
