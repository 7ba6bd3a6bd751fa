#include "common/rpc/channel.h"

#include <cstdlib>

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>

#include "common/address.h"
#include "common/join_string.h"
#include "common/rpc/certificates.h"
#include "common/text.h"

namespace covey {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const Trust& trust,
                                           Duration patience) {
  // To connect to, a wildcard means loopback.
  const absl::StatusOr<Address> parsed = ParseAddress(address, 0);
  const bool is_local = parsed.ok() && (parsed->IsLoopback() || parsed->IsWildcard());
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestMessage);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Error messages travel as metadata, and may list many faults.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);
  // A head whose host has vanished closes nothing. One that is only stalled is called again.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  // This is the socket's TCP_USER_TIMEOUT too.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, ToMillis(is_local ? kUsualPatience : patience));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!is_local && !trust.authority.empty()) arguments.SetSslTargetNameOverride(kWorkerName);
  // Without the scheme, a host named "unix" would be taken for one.
  return grpc::CreateCustomChannel(
      "dns:///" + address, is_local ? grpc::InsecureChannelCredentials() : TlsCredentials(trust),
      arguments);
}

void Authorize(grpc::ClientContext& context, const std::string& token) {
  context.AddMetadata("authorization", "Bearer " + JoinString::Parse(token).token);
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), ToUtf8(status.message())};
}

void StartGrpc() {
  if (!std::getenv("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args*) {});
  // Debian builds Abseil with lock-order tracking on, which gRPC would pay for at every message.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc_init();
}

}  // namespace covey
