#include "head/rpc/access_service.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "common/secrets.h"
#include "common/text.h"
#include "common/thread_pool.h"

namespace covey::head {
namespace {

constexpr Duration kLongestConfirmation = std::chrono::seconds(5);

}  // namespace

AccessService::Holder::~Holder() {
  service_.holders_.erase(this);
  service_.confirmed_.Notify();
}

std::optional<internal::HeadMessage> AccessService::Holder::Before(
    const internal::HeadMessage& message) {
  if (welcome_ || !message.has_welcome()) return std::nullopt;
  if (rotations_ != service_.rotations_) {
    outlet_.close();  // The token with which it came may no longer count.
    return std::nullopt;
  }
  welcome_ = true;
  service_.holders_.insert(this);
  internal::HeadMessage first = service_.TokensMessage();
  if (service_.keys_) {
    const Identity& authority = service_.keys_->authority();
    const Identity identity = service_.keys_->issuer().IssueWithNewKey({kWorkerName});
    first.mutable_credentials()->set_key(identity.key);
    first.mutable_credentials()->set_certificate(identity.certificates);
    first.mutable_credentials()->set_authority(authority.certificates);
  }
  return first;
}

bool AccessService::Holder::Take(const internal::WorkerMessage& message) {
  if (message.credentials_taken() == 0) return false;
  confirmed_ = message.credentials_taken();
  service_.confirmed_.Notify();
  return true;
}

absl::Status AccessService::Open(const DaemonOptions& options) {
  if (!options.has_keys) {
    keyring_->SetTokens({.current = JoinString::Parse(options.token).token});
    return absl::OkStatus();
  }
  COVEY_ASSIGN_OR_RETURN(keys_, Keys::Open(options));
  keyring_->SetTokens({.current = keys_->join().token});
  keyring_->SetIdentity(keys_->identity());
  return absl::OkStatus();
}

void AccessService::HandleOn(Server& server) {
  server.Handle(*this, &AccessService::RequestRotateToken,
                [this](google::protobuf::Empty&) { return OnRotate(); });
}

absl::StatusOr<v1::RotateTokenResponse> AccessService::OnRotate() {
  if (!keys_) {
    return absl::FailedPreconditionError(
        "a private cluster's token ends with it; only that of `covey head` can be rotated");
  }
  if (std::exchange(rotating_, true)) {
    return absl::AbortedError("the token is being rotated already; wait for that to end");
  }
  spdlog::info("the token is being rotated");
  const std::string former = keys_->join().token;
  const std::string token = RandomKey();
  Announce({.current = former, .spare = token});
  const absl::Status stored = ThreadPool(1).Run([&] { return keys_->ReplaceToken(token); });
  if (stored.ok()) {
    Announce({.current = token, .spare = former});
    ++rotations_;
  }
  v1::RotateTokenResponse response;
  response.set_late_workers(Announce({.current = keys_->join().token}));
  rotating_ = false;
  COVEY_RETURN_IF_ERROR(WithContext(stored, "the token is unchanged"));
  spdlog::info("the token was rotated; the join string is in {}", keys_->join_file().native());
  response.set_join_string(keys_->join().ToString());
  response.set_file(ToUtf8(keys_->join_file().native()));
  return response;
}

int AccessService::Announce(Keyring::Tokens tokens) {
  keyring_->SetTokens(std::move(tokens));
  ++serial_;
  for (Holder* holder : holders_) {
    holder->outlet_.messages.push_back(TokensMessage());
    holder->outlet_.filled.Notify();
  }
  const Instant deadline = Clock::now() + kLongestConfirmation;
  while (CountLate() > 0 && confirmed_.Wait(deadline)) continue;
  return CountLate();
}

// A live node with no link counts too, as after a restart: with the old token it can still return.
int AccessService::CountLate() const {
  const auto unconfirmed = std::ranges::count_if(
      holders_, [this](const Holder* each) { return each->confirmed_ != serial_; });
  const auto live =
      std::ranges::count_if(shell_.core().cluster().members().nodes(),
                            [](const auto& entry) { return !entry.second.lost_reason; });
  return static_cast<int>(unconfirmed + std::max<int64_t>(live - std::ssize(holders_), 0));
}

internal::HeadMessage AccessService::TokensMessage() const {
  const Keyring::Tokens tokens = keyring_->tokens();
  internal::HeadMessage message;
  message.mutable_credentials()->set_serial(serial_);
  message.mutable_credentials()->set_token(tokens.current);
  message.mutable_credentials()->set_spare_token(tokens.spare);
  return message;
}

}  // namespace covey::head
