#include "cli/commands/connection.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/address.h"
#include "common/discovery.h"
#include "common/process.h"
#include "common/secrets.h"

namespace covey::cli {
namespace {

absl::StatusOr<Endpoint> StandingEndpoint(const std::string& address) {
  const absl::StatusOr<std::string> token = FindToken();
  if (!token.ok() && !absl::IsNotFound(token.status())) return token.status();
  return Endpoint{address, token.value_or(""), /*token_is_found=*/true};
}

bool IsListed(const Endpoint& endpoint) {
  return std::ranges::any_of(RunningHeads(), [&](const internal::HeadRecord& head) {
    return head.token() == endpoint.token;
  });
}

// The listed head that is running `name`. Of several, the one with the newest run.
std::optional<Connection> FindRunner(const std::string& name) {
  std::optional<Connection> runner;
  absl::Time newest = absl::InfinitePast();
  for (const internal::HeadRecord& head : RunningHeads()) {
    absl::StatusOr<Connection> connection = Connection::ToListed(head);
    if (!connection.ok()) continue;
    const v1::ListResponse active = connection->client().List(true).value_or(v1::ListResponse());
    const absl::Time before = newest;
    for (const v1::ExperimentStatus& status : active.experiments()) {
      std::error_code ignored;
      if (name == status.name() || name == status.id() ||
          fs::equivalent(name, status.folder(), ignored)) {
        newest = std::max(newest, FromProto(status.submit_time()));
      }
    }
    if (newest > before) runner = *std::move(connection);
  }
  return runner;
}

absl::StatusOr<FoundExperiment> Ask(absl::StatusOr<Connection> connection,
                                    const std::string& name) {
  COVEY_RETURN_IF_ERROR(connection.status());
  COVEY_ASSIGN_OR_RETURN(const v1::GetResponse response, connection->client().Get(name));
  return FoundExperiment{*std::move(connection), response.status()};
}

}  // namespace

bool HeadIsNamed(const std::string& given) {
  return !given.empty() || !EnvironmentVariable("COVEY_ADDRESS").empty();
}

absl::StatusOr<std::string> StandingAddress(const std::string& given) {
  std::string address = FindHeadAddress(given);
  if (address.empty()) return address;
  COVEY_RETURN_IF_ERROR(WithContext(ParseAddress(address, kDefaultHeadPort).status(),
                                    given.empty() ? "COVEY_ADDRESS" : "--head"));
  return address;
}

Connection::Connection(Kind kind) : kind_(kind), client_(std::make_unique<Client>()) {}

Connection::Connection(Kind kind, Endpoint endpoint) : Connection(kind) {
  client_->Connect(std::move(endpoint));
}

absl::StatusOr<Connection> Connection::ToStanding(const std::string& address,
                                                  const std::string& given) {
  COVEY_ASSIGN_OR_RETURN(Endpoint endpoint, StandingEndpoint(address));
  Connection connection(HeadIsNamed(given) ? Kind::kNamed : Kind::kStanding, std::move(endpoint));
  // Other calls may rightly take long, so their deadlines would not fail fast.
  COVEY_RETURN_IF_ERROR(connection.client().Status().status());
  return connection;
}

absl::StatusOr<Connection> Connection::ToListed(const internal::HeadRecord& head) {
  if (head.is_private()) return Connection(Kind::kOthers, {head.address(), head.token()});
  COVEY_ASSIGN_OR_RETURN(Endpoint endpoint, StandingEndpoint(head.address()));
  return Connection(Kind::kStanding, std::move(endpoint));
}

absl::StatusOr<Connection> Connection::ToOwn(std::unique_ptr<PrivateCluster> cluster) {
  // gRPC starts here while the cluster starts there.
  Connection connection(Kind::kOwn);
  COVEY_ASSIGN_OR_RETURN(const internal::HeadRecord head, cluster->WaitUntilReady());
  connection.client().Connect({head.address(), head.token()});
  connection.own_ = std::move(cluster);
  return connection;
}

absl::StatusOr<Connection> Connection::ToReader() {
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<PrivateCluster> reader,
                         PrivateCluster::Start(std::nullopt));
  return ToOwn(std::move(reader));
}

std::string Connection::Describe() const {
  return is_private() ? "a private cluster" : "the head at " + client_->endpoint().address;
}

absl::Status Connection::Recover() {
  const Endpoint endpoint = client_->endpoint();
  if (kind_ == Kind::kOwn && own_->HasEnded()) {
    return absl::InternalError("the private cluster has died");
  }
  if (kind_ == Kind::kOthers && !IsListed(endpoint)) {
    COVEY_ASSIGN_OR_RETURN(Connection reader, ToReader());
    client_->Connect(reader.client().endpoint());
    own_ = std::move(reader.own_);
    kind_ = Kind::kOwn;
  }
  if (!is_private()) {
    // A new channel even to the same address: one that no call is using is slow to connect again.
    const std::string address = kind_ == Kind::kStanding ? FindHeadAddress("") : "";
    client_->Connect(
        {address.empty() ? endpoint.address : address, endpoint.token, endpoint.token_is_found});
  }
  return absl::OkStatus();
}

void Connection::Hurry() {
  if (own_) own_->Hurry();
}

std::string ApiName(const std::string& name) {
  std::error_code ignored;
  if (!fs::exists(fs::path(name) / "experiment.db", ignored)) return name;
  return fs::canonical(name, ignored);
}

std::optional<FoundExperiment> FindRunning(const std::string& name) {
  std::optional<Connection> runner = FindRunner(name);
  if (!runner) return std::nullopt;
  // A private cluster may end at any moment.
  absl::StatusOr<FoundExperiment> found = Ask(*std::move(runner), name);
  return found.ok() ? std::optional(*std::move(found)) : std::nullopt;
}

absl::StatusOr<FoundExperiment> FindExperiment(const std::string& name, const std::string& given) {
  const std::string api_name = ApiName(name);
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(given));
  if (HeadIsNamed(given)) return Ask(Connection::ToStanding(address, given), api_name);

  if (std::optional<FoundExperiment> running = FindRunning(api_name)) return *std::move(running);
  absl::Status unknown;
  if (!address.empty()) {
    auto found = Ask(Connection::ToStanding(address, given), api_name);
    if (!absl::IsNotFound(found.status())) return found;
    unknown = found.status();
  }
  auto found = Ask(Connection::ToReader(), api_name);
  if (absl::IsNotFound(found.status()) && !unknown.ok()) return unknown;
  return found;
}

absl::StatusOr<FoundExperiment> FindToRead(const std::string& name, const std::string& given) {
  absl::StatusOr<FoundExperiment> found = FindExperiment(name, given);
  if (!found.ok() || !found->connection.is_anothers()) return found;
  return Ask(Connection::ToReader(), found->status.folder());
}

}  // namespace covey::cli
