#include "worker/process/spawner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/check.h"
#include "common/installation.h"
#include "common/process.h"
#include "common/text.h"

namespace covey::worker {
namespace {

constexpr int kFailedStatus = 127;
constexpr const char* kShell = "/bin/sh";
constexpr const char* kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

constexpr const char* kOwnOomScore = "/proc/self/oom_score_adj";

// When the kernel must kill, it weighs a program as if that had so many more thousandths of the
// memory. That outweighs a worker with a full store, but not a stranger that has most of the host.
std::string ProgramOomScore() {
  constexpr int kHandicap = 400;
  constexpr int kHighest = 1000;
  int own = 0;
  if (!absl::SimpleAtoi(ReadFile(kOwnOomScore, 64).value_or(""), &own)) own = 0;
  return absl::StrCat(std::min(own + kHandicap, kHighest));
}

template <typename... Parts>
absl::Status ProgramError(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::string Resolve(const std::string& directory, const std::string& path) {
  return path.starts_with('/') ? path : absl::StrCat(directory, "/", path);
}

const char* Where(const std::string& path) {
  return path.starts_with('/') ? " on the worker" : " in the trial's directory";
}

bool HasNul(const std::string& text) { return absl::StrContains(text, '\0'); }

absl::Status CheckProgram(const internal::Program& program) {
  if (program.args().empty()) return ProgramError("the command is empty");
  if (std::ranges::any_of(program.args(), HasNul) || std::ranges::any_of(program.env(), HasNul) ||
      HasNul(program.directory())) {
    return ProgramError("the command holds a NUL character, which no program can be given");
  }
  return absl::OkStatus();
}

// As a shell would. A file that is not executable is the last resort, so that the error names it.
absl::StatusOr<std::string> FindProgram(const std::string& name, const std::string& directory,
                                        const std::vector<const char*>& environment) {
  if (absl::StrContains(name, '/')) return name;
  absl::string_view path = kDefaultPath;
  for (absl::string_view variable : environment) {
    if (absl::ConsumePrefix(&variable, "PATH=")) path = variable;
  }
  const auto is_file = [&](const std::string& file) {
    struct stat info{};
    return stat(Resolve(directory, file).c_str(), &info) == 0 && S_ISREG(info.st_mode);
  };
  std::string last_resort;
  for (const absl::string_view folder : absl::StrSplit(path, ':')) {
    std::string file = absl::StrCat(folder.empty() ? "." : folder, "/", name);
    if (!is_file(file)) continue;
    if (access(Resolve(directory, file).c_str(), X_OK) == 0) return file;
    if (last_resort.empty()) last_resort = file;
  }
  if (!last_resort.empty()) return last_resort;
  return ProgramError("there is no program ", JsonQuote(ToUtf8(name)), " on the worker's PATH",
                      is_file(name) ? "; for the file of that name here, write ./" + name : "");
}

std::string ChooseProgram(const internal::StartTree& start, const std::string& directory,
                          const std::vector<const char*>& environment) {
  const std::string& name = start.program().args(0);
  if (start.fallback_program().empty()) return name;
  const absl::StatusOr<std::string> file = FindProgram(name, directory, environment);
  const bool exists = file.ok() && access(Resolve(directory, *file).c_str(), F_OK) == 0;
  return exists ? name : PreferOwnEnvironment(start.fallback_program());
}

// Why the kernel would not run an executable file.
absl::Status ExplainInterpreter(const Child& child, int error) {
  const absl::StatusOr<Fd> fd =
      OpenFile(Resolve(child.directory, child.file), O_RDONLY | O_NONBLOCK);
  const std::string start = fd.ok() ? ReadUpTo(fd->get(), 256).value_or("") : "";
  absl::string_view line = *absl::StrSplit(start, '\n').begin();
  if (!absl::ConsumePrefix(&line, "#!")) {
    return ProgramError(child.file,
                        " needs a loader that this worker lacks; build it for this system");
  }
  if (absl::EndsWith(line, "\r")) {
    return ProgramError(child.file,
                        " has Windows line endings, which spoil its #! line; run dos2unix ",
                        ShellQuote(child.file));
  }
  const absl::string_view interpreter =
      *absl::StrSplit(absl::StripAsciiWhitespace(line), absl::ByAnyChar(" \t")).begin();
  return ProgramError(child.file, " names the interpreter ", JsonQuote(ToUtf8(interpreter)),
                      " in its #! line, which ",
                      error == EACCES ? "is not executable" : "is not on the worker");
}

absl::Status ExplainExec(const Child& child, int error) {
  if (error == E2BIG) {
    return ProgramError("the command and its environment are too long; pass long values in a file");
  }
  if (error != ENOENT && error != ENOTDIR && error != EACCES) {
    return ProgramError("cannot run ", child.file, ": ", std::strerror(error));
  }
  const std::string path = Resolve(child.directory, child.file);
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) {
    if (errno == EACCES) return ProgramError("the worker's user may not reach ", child.file);
    return ProgramError("there is no file ", child.file, Where(child.file));
  }
  if (S_ISDIR(info.st_mode)) return ProgramError(child.file, " is a folder, not a program");
  if (access(path.c_str(), X_OK) == 0) return ExplainInterpreter(child, error);
  if (info.st_mode & S_IXUSR) {
    return ProgramError("the worker may not run ", child.file,
                        "; check its permissions, and that its disk is not mounted noexec");
  }
  return ProgramError(child.file, " is not executable; run chmod +x ", ShellQuote(child.file));
}

absl::Status ExplainDirectory(const Child& child, int error) {
  const std::string& given = child.directory_as_given;
  if (given.empty()) {
    return absl::InternalError(absl::StrCat("cannot enter the working directory ", child.directory,
                                            ": ", std::strerror(error)));
  }
  if (error == ENOENT) {
    return ProgramError("there is no directory ", given, Where(given));
  }
  return ProgramError("cannot enter the directory ", given, ": ", std::strerror(error));
}

}  // namespace

// All that the child needs, made beforehand: between vfork and exec it may not allocate.
struct Spawner::Plan {
  const char* file;
  const char* directory;
  std::vector<const char*> args;
  std::vector<const char*> shell_args;  // For a script with no #! line.
  std::vector<const char*> environment;
  int output;
  int template_socket;
  uint64_t mark;
};

Spawner::Spawner(rlimit descriptor_limit)
    : descriptor_limit_(descriptor_limit), oom_score_(ProgramOomScore()) {
  environment_ = OwnEnvironment({"COVEY_TOKEN=", absl::StrCat(kMetricsVariable, "="),
                                 absl::StrCat(kCheckpointVariable, "=")});
  absl::StatusOr<Pipe> failures = MakePipe(O_NONBLOCK);
  COVEY_CHECK(failures.ok());
  failures_in_ = std::move(failures->reader);
  failures_out_ = std::move(failures->writer);
}

absl::StatusOr<pid_t> Spawner::Start(const internal::StartTree& start, std::vector<Fd> descriptors,
                                     uint64_t mark) {
  const internal::Program& program = start.program();
  COVEY_RETURN_IF_ERROR(CheckProgram(program));

  Child child = {.directory = start.working_directory(), .directory_as_given = program.directory()};
  if (!program.directory().empty()) child.directory = Resolve(child.directory, program.directory());
  const std::string pwd = "PWD=" + child.directory;
  Plan plan = {.directory = child.directory.c_str(),
               .environment = Environment(program, pwd),
               .output = descriptors[0].get(),
               .template_socket = descriptors.size() > 1 ? descriptors[1].get() : -1,
               .mark = mark};
  const std::string name = ChooseProgram(start, child.directory, plan.environment);
  COVEY_ASSIGN_OR_RETURN(child.file, FindProgram(name, child.directory, plan.environment));
  plan.environment.push_back(nullptr);
  plan.file = child.file.c_str();
  for (const std::string& arg : program.args()) plan.args.push_back(arg.c_str());
  plan.args[0] = name.c_str();
  plan.args.push_back(nullptr);
  plan.shell_args = {kShell, plan.file};
  plan.shell_args.insert(plan.shell_args.end(), plan.args.begin() + 1, plan.args.end());

  const pid_t pid = Fork(plan);
  if (pid < 0) return ErrnoError("the worker cannot make a process");
  children_[pid] = std::move(child);
  return pid;
}

absl::Status Spawner::CheckRan(pid_t pid, int wait_status) {
  const Child child = std::move(children_.extract(pid).mapped());
  // A child may be killed between writing its failure and exiting.
  if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) != kFailedStatus) return absl::OkStatus();
  for (Failure failure{}; read(failures_in_.get(), &failure, sizeof(failure)) > 0;) {
    failures_[failure.pid] = failure;
  }
  const auto found = failures_.extract(pid);
  if (!found) return absl::OkStatus();
  const int error = found.mapped().error;
  if (error == ENOMEM || error == EAGAIN || error == EMFILE || error == ENFILE || error == EIO) {
    return absl::ErrnoToStatus(error, "the worker cannot run " + child.file);
  }
  return found.mapped().entered_directory ? ExplainExec(child, error)
                                          : ExplainDirectory(child, error);
}

std::vector<const char*> Spawner::Environment(const internal::Program& program,
                                              const std::string& pwd) const {
  absl::flat_hash_map<absl::string_view, const char*> added;
  const auto name = [](absl::string_view variable) {
    return variable.substr(0, variable.find('='));
  };
  for (const std::string& variable : program.env()) added[name(variable)] = variable.c_str();
  added["PWD"] = pwd.c_str();

  std::vector<const char*> variables;
  variables.reserve(environment_.size() + added.size() + 1);
  for (const std::string& variable : environment_) {
    if (!added.contains(name(variable))) variables.push_back(variable.c_str());
  }
  for (const auto& entry : added) variables.push_back(entry.second);
  return variables;
}

// posix_spawn cannot set what Become sets, and fork would copy page tables for every trial.
pid_t Spawner::Fork(const Plan& plan) const {
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) Become(plan);
  return pid;
}

void Spawner::Become(const Plan& plan) const {
  LeadTree(plan.mark);
  if (const int score = open(kOwnOomScore, O_WRONLY | O_CLOEXEC); score >= 0) {
    std::ignore = write(score, oom_score_.data(), oom_score_.size());
  }
  dup2(plan.output, STDOUT_FILENO);
  dup2(plan.output, STDERR_FILENO);
  if (plan.template_socket >= 0) dup2(plan.template_socket, kTemplateSocket);
  setrlimit(RLIMIT_NOFILE, &descriptor_limit_);

  const auto execute = [&](const char* file, const std::vector<const char*>& args) {
    execve(file, const_cast<char**>(args.data()), const_cast<char**>(plan.environment.data()));
  };
  Failure failure{};
  failure.entered_directory = chdir(plan.directory) == 0;
  if (failure.entered_directory) {
    execute(plan.file, plan.args);
    if (errno == ENOEXEC) execute(kShell, plan.shell_args);
  }
  failure.error = errno;
  failure.pid = getpid();
  std::ignore = write(failures_out_.get(), &failure, sizeof(failure));
  _exit(kFailedStatus);
}

}  // namespace covey::worker
