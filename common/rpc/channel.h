// The client's side of gRPC, for workers and the command line alike.

#pragma once

#include <memory>
#include <string>

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "common/clock.h"
#include "common/rpc/trust.h"
#include "common/status.h"

namespace covey {

// The largest message in either direction: a whole snapshot, and room to spare.
inline constexpr int kLargestMessage = 384 << 20;

// Files travel in pieces of this size.
inline constexpr size_t kTransferChunk = 1 << 20;

// How long gRPC itself lets the other end leave data unacknowledged.
inline constexpr Duration kUsualPatience = std::chrono::seconds(20);

// A channel with a connection of its own. It uses no proxy, and reconnects within a second.
// It is plaintext to loopback, and otherwise TLS to a server that `trust` knows.
// It gives up a connection to another host that has acknowledged nothing for `patience`.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const Trust& trust,
                                           Duration patience = kUsualPatience);

// Has the call present `token`, which may be a join string.
void Authorize(grpc::ClientContext& context, const std::string& token);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

// Sets up gRPC for this process: it logs nothing of its own unless GRPC_VERBOSITY is set, and is
// never torn down. Call it before any other use of gRPC. It starts threads.
void StartGrpc();

}  // namespace covey
