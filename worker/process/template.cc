#include "worker/process/template.h"

#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstring>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/process.h"
#include "common/text.h"
#include "common/trees/process_trees.h"
#include "worker/process/folders.h"

namespace covey::worker {
namespace {

using internal::Exit;
using Attachment = internal::Environment::Attachment;

constexpr size_t kLastOutputBytes = 4096;
constexpr absl::string_view kUnwanted = "the template is no longer wanted";

bool IsPlainName(const std::string& name) {
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
         !absl::StrContains(name, '/') && !absl::StrContains(name, '\0');
}

absl::Status CheckEnvironment(const internal::Environment& environment) {
  if (environment.program().args().empty()) {
    return absl::InvalidArgumentError("the environment names no program");
  }
  absl::flat_hash_set<absl::string_view> names;
  for (const Attachment& attachment : environment.attachments()) {
    if (IsPlainName(attachment.name()) && names.insert(attachment.name()).second) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("files cannot be attached as ", JsonQuote(attachment.name()),
                     "; each attachment needs a plain file name of its own"));
  }
  return absl::OkStatus();
}

// Blocks.
bool CanEnter(const std::string& directory) {
  return directory.starts_with('/') && access((directory + "/").c_str(), X_OK) == 0;
}

// Links `paths`, which are where the attachments are, into `folder`. Blocks.
absl::StatusOr<internal::StartTree> LayOut(const internal::Environment& environment,
                                           const std::vector<fs::path>& paths,
                                           const fs::path& folder) {
  const fs::path files = folder / "files";
  const fs::path empty = folder / "work";
  COVEY_RETURN_IF_ERROR(MakeFolders(files));
  COVEY_RETURN_IF_ERROR(MakeFolders(empty));

  internal::StartTree start;
  internal::Program& program = *start.mutable_program() = environment.program();
  start.set_working_directory(CanEnter(program.directory()) ? program.directory() : empty.native());
  start.set_fallback_program(environment.fallback_program());
  program.clear_directory();
  program.add_env("COVEY_FILES=" + files.native());
  for (int i = 0; i < environment.attachments_size(); ++i) {
    const Attachment& attachment = environment.attachments(i);
    const fs::path link = files / attachment.name();
    if (symlink(paths[i].c_str(), link.c_str()) != 0) {
      return WithContext(ErrnoError("cannot make a link"), link.native());
    }
    if (attachment.form() == Attachment::WORKING_DIRECTORY) start.set_working_directory(paths[i]);
    if (attachment.form() == Attachment::EXECUTABLE) program.set_args(0, link);
  }
  return start;
}

}  // namespace

Template::Template(Services services, JobId job, internal::Environment environment, fs::path folder)
    : services_(services),
      job_(job),
      environment_(std::move(environment)),
      folder_(std::move(folder)) {}

absl::Status Template::Start() {
  COVEY_ASSIGN_OR_RETURN(internal::StartTree start, Prepare());
  COVEY_RETURN_IF_ERROR(Launch(std::move(start)));
  if (forks_->AwaitReady()) {
    output_->Drain();
    last_output_.clear();
    return absl::OkStatus();
  }
  KillAndWait();
  if (exit_->cause() == Exit::NODE_FAULT) return absl::UnavailableError(exit_->error());
  if (exit_->cause() == Exit::NOT_STARTED) return absl::InvalidArgumentError(exit_->error());
  return absl::InvalidArgumentError(absl::StrCat(environment_.program().args(0), " ",
                                                 DescribeEnd(" before it was ready to run calls")));
}

void Template::Finish() {
  KillAndWait();
  if (exit_->cause() == Exit::NODE_FAULT) return forks_->EndAll(*exit_);
  // Not the node's fault, which would be tried again without limit: user code can be the cause.
  Exit exit;
  exit.set_signal(SIGKILL);
  exit.set_error(
      ToUtf8("it died with the template that it was forked from, which " + DescribeEnd("")));
  forks_->EndAll(exit);
}

void Template::RemoveFiles() {
  services_.disk.Run([this] { RemoveTree(folder_).IgnoreError(); });
  for (; !taken_.empty(); taken_.pop_back()) {
    services_.attachments.Return(job_, environment_.attachments(taken_.size() - 1));
  }
}

void Template::Kill() {
  killed_ = true;
  services_.launcher.Kill(tree_);
}

absl::StatusOr<internal::StartTree> Template::Prepare() {
  COVEY_RETURN_IF_ERROR(CheckEnvironment(environment_));
  for (const Attachment& attachment : environment_.attachments()) {
    if (killed_) return absl::CancelledError(kUnwanted);
    absl::StatusOr<fs::path> path = services_.attachments.Take(job_, attachment);
    if (!path.ok()) return WithContext(path.status(), "cannot get " + attachment.name());
    taken_.push_back(*std::move(path));
  }
  return services_.disk.Run([this] { return LayOut(environment_, taken_, folder_); });
}

absl::Status Template::Launch(internal::StartTree start) {
  if (killed_) return absl::CancelledError(kUnwanted);
  COVEY_ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  COVEY_ASSIGN_OR_RETURN(SocketPair sockets, MakeSocketPair());
  struct stat socket{};
  fstat(sockets.theirs.get(), &socket);
  start.mutable_program()->add_env(absl::StrCat(kTemplateVariable, "=", socket.st_ino));

  forks_.emplace(std::move(sockets.ours));
  output_.emplace(
      services_.output, std::move(pipe.reader), [] { return true; },
      [this](absl::string_view bytes) { KeepOutput(bytes); });
  const auto on_exit = [this](Exit exit) {
    exit_ = std::move(exit);
    exited_.Notify();
    forks_->HangUp();  // In case its end of the socket has found its way out of the tree.
  };
  std::array descriptors = {std::move(pipe.writer), std::move(sockets.theirs)};
  COVEY_ASSIGN_OR_RETURN(
      tree_, services_.launcher.Start(std::move(start), std::move(descriptors), on_exit));
  return absl::OkStatus();
}

void Template::KeepOutput(absl::string_view bytes) {
  absl::StrAppend(&last_output_, bytes);
  if (last_output_.size() > kLastOutputBytes) {
    last_output_.erase(0, last_output_.size() - kLastOutputBytes);
  }
}

// A process whose socket closed as it exited keeps its own status.
void Template::KillAndWait() {
  Kill();
  while (!exit_) exited_.Wait();
  output_->Drain();
}

std::string Template::DescribeEnd(absl::string_view when) const {
  const int signal = exit_->signal();
  const absl::string_view printed = absl::StripTrailingAsciiWhitespace(last_output_);
  return absl::StrCat(
      signal == 0 ? absl::StrCat("exited with status ", exit_->status())
                  : absl::StrCat("was ended by signal ", signal, " (", strsignal(signal), ")"),
      when, printed.empty() ? "" : "; its last output was:\n", printed);
}

}  // namespace covey::worker
