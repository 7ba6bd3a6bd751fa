// The commands that show experiments in a browser.

#include <csignal>
#include <memory>
#include <optional>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/home_source.h"
#include "cli/commands/serving.h"
#include "cli/web/browser.h"
#include "cli/web/fetch.h"
#include "cli/web/relay.h"
#include "common/home.h"
#include "common/secrets.h"
#include "common/text.h"
#include "common/url.h"
#include "head/web/web_server.h"

namespace covey::cli {
namespace {

using TicketSource = absl::FunctionRef<absl::StatusOr<std::string>()>;

// The browser gets a ticket of its own, so the printed link stays good.
absl::Status OfferLink(const Options& options, const Address& server, const std::string& experiment,
                       TicketSource new_ticket) {
  COVEY_ASSIGN_OR_RETURN(const std::string printed, new_ticket());
  if (!options.no_open && HasDesktop()) {
    COVEY_ASSIGN_OR_RETURN(const std::string opened, new_ticket());
    const absl::Status status = OpenInBrowser(DashboardLink(server, opened, experiment));
    if (!status.ok()) Say(absl::StrCat("cannot open a browser: ", status.message()));
  }
  Print(DashboardLink(server, printed, experiment) + "\n");
  COVEY_RETURN_IF_ERROR(FlushResults());
  Say("this link signs one browser in, within 5 min");
  if (!HasDesktop()) {
    Say(absl::StrCat("for a browser on another machine, first run there: ssh -N -L ", server.port,
                     ":", server.ToString(), " ", HostName()));
  }
  return absl::OkStatus();
}

absl::Status ShowHead(const Options& options, const Endpoint& endpoint,
                      const std::string& experiment, const StopRequests& stop) {
  COVEY_ASSIGN_OR_RETURN(Address head, ParseAddress(endpoint.address, kDefaultHeadPort));
  if (head.IsWildcard()) head.host = kLoopback;
  const auto new_ticket = [&] { return FetchTicket(head, endpoint.token); };
  if (head.IsLoopback() && !options.port) return OfferLink(options, head, experiment, new_ticket);

  COVEY_ASSIGN_OR_RETURN(
      const std::unique_ptr<Relay> relay,
      Relay::Open(options.port.value_or(0), head, JoinString::Parse(endpoint.token).pin,
                  [](const absl::Status& trouble) { Say(trouble.message()); }));
  COVEY_RETURN_IF_ERROR(OfferLink(options, relay->address(), experiment, new_ticket));
  Say(absl::StrCat("relaying to the head at ", head.ToString(), " until Ctrl-C"));
  stop.Wait();
  return absl::OkStatus();
}

absl::Status ShowHome(const Options& options, const std::string& experiment,
                      const StopRequests& stop) {
  COVEY_ASSIGN_OR_RETURN(Connection reader, Connection::ToReader());
  HomeSource source(std::move(reader));
  // Nobody is told this token, so a ticket is the only way in.
  const auto server = head::WebServer::Create(source, std::make_shared<Keyring>(RandomKey()));
  COVEY_ASSIGN_OR_RETURN(const Address address, server->ListenOnLoopback(options.port.value_or(0)));
  COVEY_RETURN_IF_ERROR(OfferLink(options, address, experiment, [&] {
    return absl::StatusOr<std::string>(server->NewTicket());
  }));
  Say(absl::StrCat("showing the experiments in ", HomeFolder().native(), " until Ctrl-C"));
  stop.Wait();
  return absl::OkStatus();
}

struct DashboardTarget {
  // Nothing unless it is a standing head's to show.
  std::optional<Endpoint> head;
  std::string experiment;
};

absl::StatusOr<DashboardTarget> FindDashboardTarget(const Options& options) {
  if (!options.name.empty()) {
    COVEY_ASSIGN_OR_RETURN(const FoundExperiment found, FindExperiment(options.name, options.head));
    if (found.connection.is_private()) return DashboardTarget{.experiment = found.status.id()};
    return DashboardTarget{found.connection.client().endpoint(), found.status.id()};
  }
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(options.head));
  if (address.empty()) return DashboardTarget();
  COVEY_ASSIGN_OR_RETURN(const Connection head, Connection::ToStanding(address, options.head));
  return DashboardTarget{head.client().endpoint()};
}

}  // namespace

absl::StatusOr<int> ShowDashboard(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const StopRequests stop, StopRequests::Catch(/*has_lifeline=*/false));
  COVEY_ASSIGN_OR_RETURN(const DashboardTarget target, FindDashboardTarget(options));
  COVEY_RETURN_IF_ERROR(target.head ? ShowHead(options, *target.head, target.experiment, stop)
                                    : ShowHome(options, target.experiment, stop));
  return kExitDone;
}

absl::StatusOr<int> WriteReport(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const FoundExperiment found, FindToRead(options.name, options.head));
  const Endpoint endpoint = found.connection.client().endpoint();
  COVEY_ASSIGN_OR_RETURN(const Address head, ParseAddress(endpoint.address, kDefaultHeadPort));
  const auto usual = std::signal(SIGPIPE, SIG_IGN);
  COVEY_ASSIGN_OR_RETURN(
      const std::string html,
      Fetch(head, endpoint.token, "GET", "/api/report?name=" + WithEscapes(found.status.folder())));
  std::signal(SIGPIPE, usual);
  if (options.file == "-") {
    Print(html);
    return kExitDone;
  }
  const fs::path file = options.file.empty() ? fs::path(found.status.name() + ".html").filename()
                                             : fs::path(options.file);
  COVEY_RETURN_IF_ERROR(WithContext(WriteFile(file, html), "cannot write the report"));
  Say(absl::StrCat("wrote the report of ", found.status.id(), " to ", file.native(), " (",
                   FormatBytes(static_cast<double>(html.size())), ")"));
  return kExitDone;
}

}  // namespace covey::cli
