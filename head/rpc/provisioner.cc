#include "head/rpc/provisioner.h"

#include <utility>

#include <absl/strings/str_replace.h>

#include "common/join_string.h"
#include "common/secrets.h"
#include "common/text.h"

namespace covey::head {
namespace {

absl::Status CutShort() { return absl::CancelledError("the head was stopped while starting it"); }

// Users' commands may print anything that they were given.
std::string Blanked(absl::string_view text, const std::string& join_string) {
  return ToUtf8(absl::StrReplaceAll(
      text, {{join_string, "(token)"}, {JoinString::Parse(join_string).token, "(token)"}}));
}

void Blank(absl::Status& status, const std::string& join_string) {
  status = absl::Status(status.code(), Blanked(status.message(), join_string));
}

template <typename Value>
void Blank(absl::StatusOr<Value>& answer, const std::string& join_string) {
  if (answer.ok()) return;
  answer = absl::Status(answer.status().code(), Blanked(answer.status().message(), join_string));
}

}  // namespace

Provisioner::Provisioner(std::unique_ptr<Provider> provider, fs::path join_file,
                         std::function<Core&()> change)
    : provider_(std::move(provider)),
      join_file_(std::move(join_file)),
      change_(std::move(change)) {}

template <typename Call>
auto Provisioner::Ask(ThreadPool& threads, Call call) -> decltype(call(Invitation())) {
  if (closed_) return CutShort();
  return threads.Run([&]() -> decltype(call(Invitation())) {
    COVEY_ASSIGN_OR_RETURN(const std::string join_string, ReadJoinFile(join_file_));
    auto answer = call(Invitation{address_, join_string});
    Blank(answer, join_string);
    return answer;
  });
}

void Provisioner::CarryOut(ProviderCalls calls) {
  if (closed_) {
    for (const LaunchKey& launch : calls.starts) change_().OnStarted(launch.name, CutShort());
    return;
  }
  for (LaunchKey& key : calls.starts) {
    fibers_.Spawn([this, launch = std::move(key)] {
      absl::StatusOr<std::string> handle =
          Ask(starters_, [&](const Invitation& given) { return provider_->Start(launch, given); });
      if (closed_ && !handle.ok()) handle = CutShort();
      change_().OnStarted(launch.name, handle);
    });
  }
  for (LaunchKey& key : calls.stops) {
    fibers_.Spawn([this, launch = std::move(key)] {
      const absl::Status status =
          Ask(stoppers_, [&](const Invitation& given) { return provider_->Stop(launch, given); });
      if (status.ok() || !closed_) change_().OnStopped(launch.name, status);
    });
  }
  if (calls.survey.empty()) return;
  fibers_.Spawn([this, launches = std::move(calls.survey)] {
    const absl::StatusOr<Survey> survey =
        Ask(surveyor_, [&](const Invitation& given) -> absl::StatusOr<Survey> {
          COVEY_ASSIGN_OR_RETURN(Survey seen, provider_->Look(launches, given));
          for (auto& [name, job] : seen) job.reason = Blanked(job.reason, given.join_string);
          return seen;
        });
    if (!closed_) change_().OnSurvey(survey);
  });
}

void Provisioner::Close() {
  closed_ = true;
  provider_->Abandon();
  fibers_.Join();
}

}  // namespace covey::head
