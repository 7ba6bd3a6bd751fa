// The commands that change a standing cluster while it runs.

#include <string>

#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "common/home.h"
#include "common/join_string.h"
#include "common/secrets.h"
#include "common/text.h"

namespace covey::cli {

absl::StatusOr<int> Drain(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(options.head));
  if (address.empty()) {
    return absl::NotFoundError(
        absl::StrCat("there is no node ", JsonQuote(options.name),
                     ", since no standing head runs here; name one with --head"));
  }
  COVEY_ASSIGN_OR_RETURN(const Connection connection,
                         Connection::ToStanding(address, options.head));
  COVEY_ASSIGN_OR_RETURN(v1::Node node, connection.client().Drain(options.name, /*wait=*/false));
  if (node.state() != v1::Node::LOST) {
    Say(absl::StrCat(node.name(), " is shutting down; its trials have their grace period"));
    if (options.detach) return kExitDone;
    COVEY_ASSIGN_OR_RETURN(node, connection.client().Drain(node.id(), /*wait=*/true));
  }
  Say(absl::StrCat(node.name(), " has left the cluster: ", node.state_reason()));
  return kExitDone;
}

absl::StatusOr<int> RotateToken(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(options.head));
  if (address.empty()) {
    return absl::NotFoundError("no standing head is running here; name one with --head");
  }
  COVEY_ASSIGN_OR_RETURN(const Connection head, Connection::ToStanding(address, options.head));
  const std::string former = JoinString::Parse(head.client().endpoint().token).token;
  COVEY_ASSIGN_OR_RETURN(const v1::RotateTokenResponse rotated, head.client().RotateToken());
  Say("the old token is refused from now on, and connected workers have the new one\n  " +
      ShowJoinString(rotated.join_string(), rotated.file() + " on the head's host"));
  if (rotated.late_workers() > 0) {
    Say(absl::StrCat("workers that have not confirmed it: ", rotated.late_workers(),
                     "; if they are lost, start them again with the new join string"));
  }
  COVEY_ASSIGN_OR_RETURN(const bool stored,
                         ReplaceStoredToken(former, JoinString::Parse(rotated.join_string())));
  if (stored) Say("it is in " + (HomeFolder() / "token").native() + " too");
  return kExitDone;
}

}  // namespace covey::cli
