#include "common/program.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/exit.h"
#include "common/process.h"
#include "common/text.h"

namespace covey {
namespace {

// Unlike a pipe, it never makes its writer wait, and has an end even if a daemon keeps it open.
absl::StatusOr<Fd> MakeMemoryFile(absl::string_view content = "") {
  Fd file(memfd_create("covey", MFD_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot make a file in memory");
  COVEY_RETURN_IF_ERROR(WriteAll(file.get(), content));
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

size_t SizeOf(const Fd& file) {
  struct stat facts{};
  return fstat(file.get(), &facts) == 0 ? facts.st_size : 0;
}

// It leaves the offset alone, which the program may share.
std::string ReadEnd(const Fd& file, size_t most) {
  const size_t size = SizeOf(file);
  std::string text(std::min(size, most), '\0');
  const ssize_t count = pread(file.get(), text.data(), text.size(), size - text.size());
  text.resize(std::max<ssize_t>(count, 0));
  return text;
}

absl::StatusOr<pid_t> StartProgram(ProgramCall call, const Fd& output, const Fd& errors) {
  COVEY_ASSIGN_OR_RETURN(const Fd input, MakeMemoryFile(call.input));
  return Spawn(call.args.front().c_str(), call.args,
               {.descriptors = {{STDIN_FILENO, input.get()},
                                {STDOUT_FILENO, output.get()},
                                {STDERR_FILENO, errors.get()}},
                .environment = std::move(call.environment),
                .own_session = true});
}

}  // namespace

absl::StatusOr<std::string> RunProgram(ProgramCall call, Duration limit,
                                       const std::atomic<bool>& abandoned) {
  constexpr Duration kLongestPause = std::chrono::milliseconds(50);
  if (abandoned) return absl::CancelledError("was not run");
  COVEY_ASSIGN_OR_RETURN(const Fd output, MakeMemoryFile());
  COVEY_ASSIGN_OR_RETURN(const Fd errors, MakeMemoryFile());
  const absl::StatusOr<pid_t> pid = StartProgram(std::move(call), output, errors);
  if (!pid.ok()) return WithContext(pid.status(), "cannot be run");

  const Instant began = Clock::now();
  int wait_status = 0;
  std::string ending;
  for (bool ended = false; !ended;) {
    const Duration age = Clock::now() - began;
    std::this_thread::sleep_for(
        std::clamp<Duration>(age / 8, std::chrono::milliseconds(1), kLongestPause));
    ended = waitpid(*pid, &wait_status, WNOHANG) != 0;
    if (SizeOf(output) + SizeOf(errors) > kMostProgramOutput) {
      ending = "printed more than " + FormatBytes(kMostProgramOutput);
    } else if (!ended && (age > limit || abandoned)) {
      ending = "had not ended after " + FormatDuration(std::min(age, limit));
    }
    if (!ended && !ending.empty()) kill(-*pid, SIGKILL);
  }
  if (ending.empty() && wait_status == 0) return ReadEnd(output, kMostProgramOutput);
  if (ending.empty()) ending = DescribeExit(ExitOf(wait_status));
  return absl::UnknownError(ending + LastWordsIn(SizeOf(errors) > 0 ? errors : output));
}

std::string LastWordsIn(const Fd& file) {
  constexpr size_t kMostBytes = 600;
  constexpr size_t kMostLines = 3;
  std::string text = ReadEnd(file, kMostBytes);
  // What is left of a word could be part of a secret, which no caller would know to hide.
  if (text.size() == kMostBytes) text.replace(0, text.find_first_of(" \n"), "...");
  std::vector<absl::string_view> lines;
  for (const absl::string_view line :
       absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
    lines.push_back(absl::StripAsciiWhitespace(line));
  }
  if (lines.size() > kMostLines) lines.erase(lines.begin(), lines.end() - kMostLines);
  std::string words = ToUtf8(absl::StrJoin(lines, "; "));
  std::ranges::replace_if(words, absl::ascii_iscntrl, ' ');
  return words.empty() ? "" : ": " + words;
}

}  // namespace covey
