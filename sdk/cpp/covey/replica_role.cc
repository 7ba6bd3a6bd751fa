#include "sdk/cpp/covey/replica_role.h"

#include <cstdio>

#include <absl/strings/str_cat.h>

#include "sdk/cpp/client/quiet_thread.h"
#include "sdk/cpp/client/replica.h"
#include "sdk/cpp/covey/registry.h"
#include "sdk/cpp/covey/responder.h"
#include "sdk/cpp/covey/running.h"

namespace covey::inline sdk {
namespace {

using ChoreKind = client::Replica::Chore::Kind;

std::string ChoreError(const absl::Status& status) { return status.ok() ? "" : MessageOf(status); }

}  // namespace

ReplicaRole::~ReplicaRole() {
  if (checks_.joinable()) checks_.join();
  if (configs_.joinable()) configs_.join();
}

absl::Status ReplicaRole::Start(void* instance, const std::type_info& its_class) {
  instance_ = instance;
  hooks_ = FindHooks(its_class);
  if (!hooks_) {
    return absl::UnimplementedError(
        "the program does not deploy this class when it starts; link with the library that does, "
        "rather than loading that later");
  }
  COVEY_RETURN_IF_ERROR(Reconfigure(replica_.brief().options().user_config()));
  COVEY_RETURN_IF_ERROR(Check());
  if (hooks_->check) {
    COVEY_ASSIGN_OR_RETURN(checks_, client::StartQuietThread([this] { RunChecks(); }));
  } else {
    replica_.PassChecks();
  }
  COVEY_ASSIGN_OR_RETURN(configs_, client::StartQuietThread([this] { TakeConfigs(); }));
  return absl::OkStatus();
}

std::optional<client::Incoming> ReplicaRole::NextRequest() {
  const client::Patience patience = {.interrupted = [this] { return has_new_config_.load(); }};
  do {
    if (has_new_config_) {
      const absl::Status status = Reconfigure(new_config_);
      has_new_config_ = false;
      replica_.EndChore(ChoreKind::kReconfigure, ChoreError(status));
    }
    if (std::optional<client::Incoming> next = client_.NextCall(patience)) return next;
  } while (has_new_config_);
  return std::nullopt;
}

absl::Status ReplicaRole::AnswerHttp(const internal::Call& call, absl::string_view body) {
  if (!hooks_->answer) {
    return absl::UnimplementedError(
        "the class that this replica was built from has no HandleHttp; deploy a new version");
  }
  const ObjectId id = ObjectId::Of(call.id());
  const serve::Request request = ToRequest(call.http(), body);
  HttpResponder responder(replica_, id);
  replica_.Run(id);
  COVEY_RETURN_IF_ERROR(Guarded([&] { return hooks_->answer(instance_, request, responder); }));
  return responder.End();
}

absl::Status ReplicaRole::Check() {
  if (!hooks_->check) return absl::OkStatus();
  return WithContext(Guarded([&] { return hooks_->check(instance_); }), "CheckHealth");
}

absl::Status ReplicaRole::Reconfigure(const std::string& json) {
  if (json.empty()) return absl::OkStatus();
  if (!hooks_->reconfigure) {
    return absl::UnimplementedError(
        "the class that this replica was built from has no Reconfigure; deploy a new version");
  }
  return WithContext(Guarded([&] { return hooks_->reconfigure(instance_, json); }), "Reconfigure");
}

void ReplicaRole::RunChecks() {
  while (replica_.NextChore(ChoreKind::kCheck)) {
    replica_.EndChore(ChoreKind::kCheck, ChoreError(Check()));
  }
}

void ReplicaRole::TakeConfigs() {
  while (auto chore = replica_.NextChore(ChoreKind::kReconfigure)) {
    new_config_ = std::move(chore->user_config);
    has_new_config_ = true;
  }
}

internal::Failure::Kind ReportHttpError(const internal::HttpRequest& request,
                                        const absl::Status& error) {
  using internal::Failure;
  const Failure::Kind kind = client::FailureOf(error).value_or(Failure::RAISED);
  // A line for each request that another deployment refuses would add to the overload.
  if (kind == Failure::BACK_PRESSURE) return kind;
  const std::string line = absl::StrCat(request.method(), " ", request.path(),
                                        " failed: ", absl::StatusCodeToString(error.code()), ": ",
                                        MessageOf(error), "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
  const bool passes_on = kind == Failure::DEPLOYMENT_UNAVAILABLE || kind == Failure::EXPIRED;
  return passes_on ? kind : Failure::RAISED;
}

}  // namespace covey::inline sdk
