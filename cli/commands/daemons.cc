// The commands that serve a standing cluster: a head, and a worker.

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/serving.h"
#include "common/home.h"
#include "common/object_id.h"
#include "common/process.h"
#include "common/rpc/channel.h"
#include "head/rpc/daemon.h"

namespace covey::cli {
namespace {

fs::path FolderOr(const std::string& given, const fs::path& usual) {
  std::error_code ignored;
  return given.empty() ? usual
                       : (fs::absolute(given, ignored) / "").lexically_normal().parent_path();
}

std::string HowToJoin(const Address& listen, const fs::path& state_dir) {
  const std::string address =
      Address{listen.IsWildcard() ? HostName() : listen.host, listen.port}.ToString();
  const std::string token = EnvironmentVariable("COVEY_TOKEN").empty()
                                ? "in " + (HomeFolder() / "token").native()
                                : "that of COVEY_TOKEN";
  std::string text = absl::StrCat(
      "the head listens on ", listen.ToString(), " and keeps its state in ", state_dir.native(),
      "\n  add a worker:  covey worker --head ", address,
      "\n  run a sweep:   covey run FILE --head ", address, "\n  the token is ", token, "; ");
  if (listen.IsLoopback()) {
    return absl::StrCat(text, "other users need it as COVEY_TOKEN\n  only this host can connect; ",
                        "to let others in, use --listen 0.0.0.0:", listen.port);
  }
  return absl::StrCat(text, "other hosts need it as COVEY_TOKEN\n  traffic is not encrypted, ",
                      "and the token lets anyone run commands: use a network that you trust");
}

// The one line that a temporary daemon prints.
void SayReady(const std::string& line) {
  Print(line + "\n");
  FlushResults().IgnoreError();  // Whoever started it has gone, and its lifeline will say so.
}

absl::StatusOr<worker::HeadContact> FindHead(const std::string& given) {
  std::string address = FindHeadAddress(given);
  if (address.empty()) address = Address{kLoopback, kDefaultHeadPort}.ToString();
  COVEY_ASSIGN_OR_RETURN(std::string token, FindToken());
  return worker::HeadContact{std::move(address), std::move(token)};
}

// A worker that cannot be listed is still of use: drivers then start workers of their own.
std::optional<Listing> List(const worker::Daemon& worker, const std::string& head_address) {
  internal::HeadRecord record = RecordOf(head_address);
  record.set_socket(worker.socket_name());
  absl::StatusOr<Listing> listing = Listing::Publish(record);
  if (listing.ok()) return *std::move(listing);
  spdlog::warn("drivers on this host will not find this worker: {}",
               std::string(listing.status().message()));
  return std::nullopt;
}

}  // namespace

absl::StatusOr<int> ServeHead(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const StopRequests stop, StopRequests::Catch(options.temporary));
  head::DaemonOptions settings = {.listen = options.listen.value_or(
                                      Address{kLoopback, options.temporary ? 0 : kDefaultHeadPort}),
                                  .state_dir = FolderOr(options.state_dir, HomeFolder())};
  settings.node_timeout = options.node_timeout.value_or(settings.node_timeout);
  COVEY_ASSIGN_OR_RETURN(settings.token, FindOrMakeToken());
  const Logging logging(/*errors_only=*/options.temporary);
  StartGrpc();
  COVEY_ASSIGN_OR_RETURN(const std::unique_ptr<head::Daemon> head, head::Daemon::Start(settings));

  const Address listen = {settings.listen.host, head->port()};
  const Address local = {listen.IsWildcard() ? kLoopback : listen.host, listen.port};
  internal::HeadRecord record = RecordOf(local.ToString());
  if (options.temporary) {
    // Listed like a private one, it is never taken for the user's standing head.
    record.set_is_private(true);
    record.set_token(settings.token);
  }
  COVEY_ASSIGN_OR_RETURN(const Listing listing, Listing::Publish(record));
  if (options.temporary) {
    SayReady(record.address());
  } else {
    Say(HowToJoin(listen, settings.state_dir));
  }

  stop.Wait();
  spdlog::info("shutting down; trials run on, for the next head on this state to take up");
  return kExitDone;
}

absl::StatusOr<int> ServeWorker(const Options& options) {
  COVEY_RETURN_IF_ERROR(StandingAddress(options.head).status());
  COVEY_ASSIGN_OR_RETURN(const StopRequests stop, StopRequests::Catch(options.temporary));
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<worker::Runner> runner,
                         worker::Runner::Create(FolderOr(options.work_dir, HomeFolder() / "work")));
  const Logging logging(/*errors_only=*/options.temporary);
  StartGrpc();
  COVEY_ASSIGN_OR_RETURN(
      const std::unique_ptr<worker::Daemon> worker,
      worker::Daemon::Start({.find_head = [given = options.head] { return FindHead(given); },
                             .resources = options.offer,
                             .listen = options.listen,
                             .advertise = options.advertise,
                             .store_bytes = options.store_bytes},
                            std::move(runner)));
  std::optional<Listing> listing;
  FiberGroup fibers;
  fibers.Spawn([&] {
    const absl::StatusOr<std::string> address = worker->WaitUntilJoined(kNever);
    if (!address.ok()) return;
    listing = List(*worker, *address);
    if (options.temporary) SayReady(Hex(Raw(worker->id())));
  });
  COVEY_RETURN_IF_ERROR(stop.Supervise(*worker, [&] {
    listing.reset();
    if (options.temporary) {
      LeaveAtOnce(*worker);
    } else {
      worker->Drain();
    }
  }));
  return kExitDone;
}

}  // namespace covey::cli
