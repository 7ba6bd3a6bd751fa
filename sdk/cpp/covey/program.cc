#include "sdk/cpp/covey/program.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include <absl/strings/str_cat.h>

#include "common/file.h"
#include "common/process.h"
#include "common/text.h"
#include "sdk/cpp/covey/registry.h"

namespace covey::inline sdk {
namespace {

constexpr char kNameVariable[] = "COVEY_PROGRAM_NAME";
constexpr size_t kLargestExecutable = size_t{4} << 30;

absl::StatusOr<std::string> ReadExecutable() {
  absl::StatusOr<std::string> bytes = ReadFile("/proc/self/exe", kLargestExecutable);
  COVEY_RETURN_IF_ERROR(WithContext(bytes.status(), "cannot send this program to the workers"));
  return bytes;
}

}  // namespace

Programs::Programs(client::Client& client, std::vector<std::string> args)
    : client_(client), is_private_(client.access()->is_private()) {
  // This path is the file that is running, even once it has been deleted or built again.
  args.at(0) = absl::StrCat("/proc/", getpid(), "/exe");
  internal::Program& program = *own_.mutable_program();
  for (const std::string& arg : args) program.add_args(ToUtf8(arg));
  program.add_env(absl::StrCat(kNameVariable, "=", ProgramName()));
  std::error_code ignored;
  program.set_directory(ToUtf8(fs::current_path(ignored).native()));
}

void Programs::Inherit(ObjectId code) {
  const std::lock_guard lock(mutex_);
  if (!inherited_) inherited_ = client_.Hold(code);
}

absl::StatusOr<std::shared_ptr<const Program>> Programs::Get(bool detached) {
  COVEY_ASSIGN_OR_RETURN(Slot usual, Fill(usual_, [this] { return MakeUsual(); }));
  if (!detached || usual->executable) return usual;
  return Fill(shipped_, [&] { return Ship(usual->environment); });
}

absl::StatusOr<Programs::Slot> Programs::Fill(Slot& slot,
                                              absl::FunctionRef<absl::StatusOr<Program>()> make) {
  std::unique_lock lock(mutex_);
  if (slot) return slot;
  lock.unlock();
  COVEY_ASSIGN_OR_RETURN(Program program, make());
  lock.lock();
  if (!slot) slot = std::make_shared<const Program>(std::move(program));
  return slot;
}

absl::StatusOr<Program> Programs::MakeUsual() {
  if (own_.has_program()) return is_private_ ? Publish({.environment = own_}) : Ship(own_);
  std::unique_lock lock(mutex_);
  client::Ref code = inherited_;
  lock.unlock();
  if (!code) return absl::FailedPreconditionError("this process has not been given a call yet");
  return Fetch(std::move(code));
}

absl::StatusOr<Program> Programs::Fetch(client::Ref code) {
  COVEY_ASSIGN_OR_RETURN(const std::vector<client::Contents> read, client_.Read({&code, 1}, {}));
  const client::Contents& contents = read.front();
  if (contents.value->has_failure()) return client::ToStatus(contents.value->failure());
  Program program = {.code = std::move(code)};
  if (!program.environment.ParseFromArray(contents.bytes.data(), contents.bytes.size())) {
    return absl::DataLossError("the description of this program is damaged");
  }
  for (const auto& attachment : program.environment.attachments()) {
    program.executable = client_.Hold(ObjectId::Of(attachment.object()));
  }
  return program;
}

absl::StatusOr<Program> Programs::Ship(internal::Environment environment) {
  COVEY_ASSIGN_OR_RETURN(const std::string bytes, ReadExecutable());
  COVEY_ASSIGN_OR_RETURN(client::Ref executable,
                         client_.Put({.pieces = {bytes}}, internal::Value::CODE));
  internal::Environment::Attachment& attachment = *environment.add_attachments();
  executable.id().WriteTo(attachment.mutable_object());
  attachment.set_name("program");
  attachment.set_form(internal::Environment::Attachment::EXECUTABLE);
  return Publish({.environment = std::move(environment), .executable = std::move(executable)});
}

absl::StatusOr<Program> Programs::Publish(Program program) {
  const std::string bytes = program.environment.SerializeAsString();
  client::Payload payload = {.pieces = {bytes}};
  if (program.executable) payload.contained.push_back(program.executable);
  COVEY_ASSIGN_OR_RETURN(program.code, client_.Put(payload, internal::Value::CODE));
  return program;
}

absl::StatusOr<uint64_t> ProgramHash() {
  static std::atomic<uint64_t> hash = 0;
  if (hash == 0) {
    COVEY_ASSIGN_OR_RETURN(const std::string bytes, ReadExecutable());
    hash = StableHash(bytes);
  }
  return hash.load();
}

std::string ProgramName() { return ToUtf8(program_invocation_short_name); }

void TakeDriversName() {
  prctl(PR_SET_NAME, std::string(EnvironmentVariable(kNameVariable)).c_str());
}

std::string CoveyProgram(const char* usual) {
  if (const absl::string_view given = EnvironmentVariable("COVEY_BINARY"); !given.empty()) {
    return std::string(given);
  }
  return access(usual, X_OK) == 0 ? usual : "covey";
}

}  // namespace covey::inline sdk
