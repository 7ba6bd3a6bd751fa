// Which head a command talks to. Making a Connection starts threads.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/client/client.h"
#include "cli/commands/private_cluster.h"
#include "common/status.h"
#include "covey/internal/store.pb.h"

namespace covey::cli {

// Whether the user named a head, with --head (`given`) or COVEY_ADDRESS.
bool HeadIsNamed(const std::string& given);

// As FindHeadAddress, but INVALID_ARGUMENT for what is not an address.
absl::StatusOr<std::string> StandingAddress(const std::string& given);

class Connection {
 public:
  // The standing head at `address`, from StandingAddress(given). Fails unless it answers.
  static absl::StatusOr<Connection> ToStanding(const std::string& address,
                                               const std::string& given);

  // One of RunningHeads.
  static absl::StatusOr<Connection> ToListed(const internal::HeadRecord& head);

  // A private cluster that ends with the connection.
  static absl::StatusOr<Connection> ToOwn(std::unique_ptr<PrivateCluster> cluster);

  // A head with no worker, which reads the home folder's experiments.
  static absl::StatusOr<Connection> ToReader();

  Client& client() const { return *client_; }
  bool is_private() const { return kind_ == Kind::kOwn || kind_ == Kind::kOthers; }

  bool is_anothers() const { return kind_ == Kind::kOthers; }

  // "a private cluster", "the head at 127.0.0.1:7450".
  std::string Describe() const;

  // Call after UNAVAILABLE, before trying again. Follows a standing head to its new address, and
  // replaces another's private cluster, once that has ended, with a reader. An error is final.
  absl::Status Recover();

  // The user is waiting to leave.
  void Hurry();

 private:
  enum class Kind { kNamed, kStanding, kOthers, kOwn };

  explicit Connection(Kind kind);
  Connection(Kind kind, Endpoint endpoint);

  Kind kind_;
  std::unique_ptr<PrivateCluster> own_;
  std::unique_ptr<Client> client_;
};

// NAME as the API wants it: an experiment's folder by its absolute path, all else as it is.
std::string ApiName(const std::string& name);

struct FoundExperiment {
  Connection connection;
  v1::ExperimentStatus status;
};

// At the head on this host that is running it. `name` is from ApiName.
std::optional<FoundExperiment> FindRunning(const std::string& name);

// Asks the named head alone, if there is one. Otherwise the first that knows it of: the head that
// is running it, the standing head, a reader.
absl::StatusOr<FoundExperiment> FindExperiment(const std::string& name, const std::string& given);

// The same, for a long read. Another's private cluster may end in the middle of it, so a reader
// takes its place.
absl::StatusOr<FoundExperiment> FindToRead(const std::string& name, const std::string& given);

}  // namespace covey::cli
