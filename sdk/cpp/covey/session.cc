#include "sdk/cpp/covey/session.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/resources.h"
#include "common/text.h"
#include "covey/covey.h"
#include "sdk/cpp/client/output.h"
#include "sdk/cpp/client/template_process.h"
#include "sdk/cpp/covey/executor.h"
#include "sdk/cpp/covey/live_view.h"
#include "sdk/cpp/covey/turns.h"

namespace covey::inline sdk {
namespace {

struct Process {
  // Held throughout Init and Shutdown.
  std::mutex changing;
  bool is_driver = false;
  std::thread printer;

  std::mutex mutex;
  std::shared_ptr<Session> session;

  // A fork has none of its parent's threads, so it must not take a lock that one may have held.
  std::atomic<bool> is_active = false;
  std::atomic<bool> is_fork = false;

  std::atomic<uint32_t> shutdowns = 0;
};

// Never destroyed, since other threads may go on using it while the process exits.
Process& ThisProcess() {
  static auto* const kProcess = new Process;
  return *kProcess;
}

absl::Status ForkError() {
  return absl::FailedPreconditionError(
      "Covey cannot be used in the child of a fork; start a task or an actor instead");
}

void SetSession(std::shared_ptr<Session> session) {
  static std::once_flag hooked;
  std::call_once(hooked, [] {
    pthread_atfork(nullptr, nullptr,
                   [] { ThisProcess().is_fork = ThisProcess().is_active.load(); });
    std::atexit(Shutdown);
  });
  Process& process = ThisProcess();
  const std::lock_guard lock(process.mutex);
  process.is_active = session != nullptr;
  process.session.swap(session);
}

void PrintOutput(client::Client& client) {
  for (std::vector<internal::Output> outputs; !(outputs = client.TakeOutput()).empty();) {
    for (const internal::Output& output : outputs) {
      PrintAboveView(client::IsForErrorStream(output) ? stderr : stdout,
                     client::FormatOutput(output));
    }
  }
}

[[noreturn]] void ServeCalls() {
  TakeDriversName();
  absl::StatusOr<std::shared_ptr<client::Client>> client =
      client::Client::Adopt(client::ServeAsTemplate(fork));
  if (!client.ok()) {
    std::fprintf(stderr, "covey: %s\n", std::string(client.status().message()).c_str());
    std::_Exit(1);
  }
  const auto session = std::make_shared<Session>(*std::move(client));
  SetSession(session);
  RunCalls(*session);
  // Static destructors belong to the end of main, which this process has never reached.
  std::fflush(nullptr);
  std::_Exit(0);
}

absl::StatusOr<ResourceMap> CustomResources(const Amounts& custom) {
  ResourceMap resources;
  for (const auto& [name, amount] : custom) {
    if (absl::EqualsIgnoreCase(name, kCpu) || absl::EqualsIgnoreCase(name, kGpu) ||
        absl::EqualsIgnoreCase(name, kMemory)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "\"", name, "\" cannot be among the resources; it has an option of its own"));
    }
    resources[name] = amount;
  }
  return resources;
}

absl::StatusOr<client::ClusterChoice> ToChoice(const InitOptions& options, const char* program) {
  client::ClusterChoice choice = {.address = options.address,
                                  .store_bytes = options.object_store_memory,
                                  .program = CoveyProgram(program)};
  COVEY_ASSIGN_OR_RETURN(choice.resources, CustomResources(options.resources));
  if (options.cpus) choice.resources[std::string(kCpu)] = *options.cpus;
  if (options.gpus) choice.resources[std::string(kGpu)] = *options.gpus;
  return choice;
}

absl::StatusOr<internal::Job> ToJob(const InitOptions& options) {
  internal::Job job;
  job.set_name(ProgramName());
  job.set_pid(getpid());
  job.set_name_space(ToUtf8(options.name_space));
  job.set_wants_output(options.forward_output);
  if (const std::optional<absl::Duration>& timeout = options.placement_timeout) {
    if (*timeout < absl::ZeroDuration()) {
      return absl::InvalidArgumentError("placement_timeout must not be negative");
    }
    job.set_placement_timeout_ms(absl::ToInt64Milliseconds(std::min(*timeout, kCentury)));
  }
  return job;
}

absl::StatusOr<v1::ClusterStatus> AskForResources() {
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, Session::Current());
  internal::Control request;
  request.set_resources(true);
  COVEY_ASSIGN_OR_RETURN(const client::Client::Answer answer,
                         session->client().Ask(request, PatienceFor(absl::InfiniteDuration())));
  return answer.reply.status();
}

}  // namespace

absl::Status Init(int argc, char** argv, const InitOptions& options, const char* covey_program) {
  if (client::IsTemplate()) ServeCalls();
  Process& process = ThisProcess();
  if (process.is_fork) return ForkError();
  if (argc < 1) return absl::InvalidArgumentError("give Init the argc and argv of main");
  const std::lock_guard lock(process.changing);
  if (process.is_active) {
    return absl::FailedPreconditionError("Init has been called already; call Shutdown first");
  }
  COVEY_ASSIGN_OR_RETURN(const client::ClusterChoice choice, ToChoice(options, covey_program));
  COVEY_ASSIGN_OR_RETURN(const internal::Job job, ToJob(options));
  COVEY_ASSIGN_OR_RETURN(std::shared_ptr<client::Client> client,
                         client::Client::Join(choice, job, {}));
  SetSession(std::make_shared<Session>(client, std::vector<std::string>(argv, argv + argc)));
  process.is_driver = true;
  process.printer = std::thread([client = std::move(client)] { PrintOutput(*client); });
  return absl::OkStatus();
}

void Shutdown() {
  Process& process = ThisProcess();
  if (process.is_fork) return;
  const std::lock_guard lock(process.changing);
  if (!std::exchange(process.is_driver, false)) return;
  (*Session::Current())->client().Close();
  process.printer.join();
  SetSession(nullptr);
  ++process.shutdowns;
}

absl::StatusOr<Amounts> ClusterResources() {
  COVEY_ASSIGN_OR_RETURN(const v1::ClusterStatus status, AskForResources());
  return Amounts(status.cluster().begin(), status.cluster().end());
}

absl::StatusOr<Amounts> AvailableResources() {
  COVEY_ASSIGN_OR_RETURN(const v1::ClusterStatus status, AskForResources());
  return Amounts(status.available().begin(), status.available().end());
}

absl::StatusOr<std::shared_ptr<Session>> Session::Current() {
  Process& process = ThisProcess();
  if (process.is_fork) return ForkError();
  const std::lock_guard lock(process.mutex);
  if (process.session) return process.session;
  return absl::FailedPreconditionError(
      "there is no cluster; call covey::Init at the start of main");
}

uint32_t Session::Generation() { return ThisProcess().shutdowns; }

absl::StatusOr<Session::Profile> Session::ProfileFor(const TaskOptions& options) {
  Request request(options.cpus, options.gpus, options.memory, options.resources);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = profiles_.find(request); found != profiles_.end()) return found->second;
  }
  internal::Profile profile;
  COVEY_ASSIGN_OR_RETURN(*profile.mutable_shape()->mutable_amounts(),
                         ToAmounts(options.cpus, options.gpus, options.memory, options.resources));
  COVEY_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program,
                         programs_.Get(/*detached=*/false));
  *profile.mutable_environment() = program->environment;
  // Only the end of a process gives back all of a GPU's memory.
  profile.set_max_calls(options.gpus > 0 ? 1 : 0);
  COVEY_ASSIGN_OR_RETURN(const uint32_t number, client_->Define(profile));
  const std::lock_guard lock(mutex_);
  return profiles_.emplace(std::move(request), Profile{number, program->code.id()}).first->second;
}

absl::StatusOr<internal::Amounts> ToAmounts(double cpus, double gpus, int64_t memory,
                                            const Amounts& custom) {
  COVEY_ASSIGN_OR_RETURN(ResourceMap map, CustomResources(custom));
  map[std::string(kCpu)] = cpus;
  map[std::string(kGpu)] = gpus;
  map[std::string(kMemory)] = static_cast<double>(memory);
  COVEY_ASSIGN_OR_RETURN(const Resources resources, Resources::FromMap(map));
  return resources.ToProto();
}

absl::StatusOr<client::Payload> ToPayload(const Writer& writer) {
  COVEY_RETURN_IF_ERROR(writer.status());
  client::Payload payload = {.pieces = detail::Wire::Pieces(writer)};
  for (const detail::Handle& handle : detail::Wire::Handles(writer)) {
    payload.contained.push_back(handle.ref());
  }
  return payload;
}

Instant DeadlineAfter(absl::Duration timeout) {
  if (timeout > kCentury) return kNever;
  return Clock::now() + absl::ToChronoNanoseconds(std::max(timeout, absl::ZeroDuration()));
}

client::Patience PatienceFor(absl::Duration timeout) {
  client::Patience patience = {.deadline = DeadlineAfter(timeout)};
  if (CurrentCall() != ObjectId()) patience.interrupted = CallIsCancelled;
  return patience;
}

}  // namespace covey::inline sdk
