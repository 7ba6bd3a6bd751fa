// The commands about what runs now, on the standing cluster or else on every private one.

#include <algorithm>
#include <functional>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/reports.h"
#include "cli/view/actors.h"
#include "cli/view/cluster.h"
#include "common/text.h"
#include "common/view/layout.h"

namespace covey::cli {
namespace {

absl::StatusOr<Reports<v1::ListActorsResponse>> ListActors(const std::string& given, bool all) {
  return AskClusters<v1::ListActorsResponse>(
      given, [&](Client& client) { return client.ListActors(all); });
}

absl::StatusOr<v1::ClusterStatus> WouldBeCluster() {
  Say("no cluster is running; a private one, as `covey run` starts, would have:");
  COVEY_ASSIGN_OR_RETURN(std::unique_ptr<PrivateCluster> cluster,
                         PrivateCluster::Start(ResourceMap()));
  COVEY_ASSIGN_OR_RETURN(const Connection connection, Connection::ToOwn(std::move(cluster)));
  COVEY_ASSIGN_OR_RETURN(v1::ClusterStatus status, connection.client().Status());
  status.clear_nodes();
  return status;
}

using ClusterFormat = std::string(const v1::ClusterStatus&);

absl::StatusOr<int> ShowClusters(const Options& options, ClusterFormat as_text,
                                 ClusterFormat as_json) {
  COVEY_ASSIGN_OR_RETURN(const auto reports, AskClusters<v1::ClusterStatus>(
                                                 options.head, std::mem_fn(&Client::Status)));
  if (reports.empty()) {
    COVEY_ASSIGN_OR_RETURN(const v1::ClusterStatus status, WouldBeCluster());
    Print(options.json ? as_json(status) : FormatResourceTable(status));
  } else if (options.json) {
    Print(as_json(reports.back().answer));
  } else {
    PrintWithTitles(reports, as_text);
  }
  return kExitDone;
}

absl::StatusOr<Work> FetchWork(Client& client) {
  Work work;
  COVEY_ASSIGN_OR_RETURN(work.status, client.Status());
  COVEY_ASSIGN_OR_RETURN(work.actors, client.ListActors(true));
  COVEY_ASSIGN_OR_RETURN(work.serving, client.DescribeServing());
  return work;
}

absl::StatusOr<std::string> WhyExperiment(const Options& options) {
  const Options target = SplitTrial(options);
  COVEY_ASSIGN_OR_RETURN(const FoundExperiment found, FindExperiment(target.name, target.head));
  COVEY_ASSIGN_OR_RETURN(const std::string reason,
                         found.connection.client().Why(found.status.folder(), target.trial));
  return PrintableLines(reason) + "\n";
}

bool HasActor(const v1::ListActorsResponse& list, const Options& options) {
  return std::ranges::any_of(list.actors(), [&](const v1::Actor& actor) {
    return absl::EqualsIgnoreCase(actor.id(), options.name) ||
           (actor.name() == options.name && actor.state() != v1::Actor::DEAD &&
            (options.name_space.empty() || actor.name_space() == options.name_space));
  });
}

}  // namespace

absl::StatusOr<int> ShowResources(const Options& options) {
  return ShowClusters(options, FormatResourceTable, ResourcesJson);
}

absl::StatusOr<int> ShowStatus(const Options& options) {
  return ShowClusters(options, FormatClusterStatus, ClusterStatusJson);
}

absl::StatusOr<int> ShowActors(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const auto reports, ListActors(options.head, options.all));
  if (reports.empty()) Say("no cluster is running");
  if (options.json) {
    Print(ActorsJson(reports.empty() ? v1::ListActorsResponse() : reports.back().answer));
  } else if (reports.size() == 1) {
    Print(FormatActors(reports.front().answer));
  } else {
    PrintWithTitles(reports, FormatActors);
  }
  return kExitDone;
}

// One name may be an experiment's and a task's, say. Then both are answered for.
absl::StatusOr<int> ShowWhy(const Options& options) {
  Reports<Work> reports;
  if (!options.trial) {
    COVEY_ASSIGN_OR_RETURN(reports, AskClusters<Work>(options.head, FetchWork));
  }
  std::string text;
  std::string suggestion;
  for (const Report<Work>& report : reports) {
    text += report.answer.Why(options.name);
    if (suggestion.empty()) suggestion = DidYouMean(options.name, report.answer.Names());
  }
  const absl::StatusOr<std::string> experiment = WhyExperiment(options);
  if (absl::IsNotFound(experiment.status()) && text.empty() && !reports.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "there is no job, actor or task \"", options.name, "\"",
        suggestion.empty() ? absl::StrCat(", and ", experiment.status().message()) : suggestion));
  }
  if (text.empty()) COVEY_RETURN_IF_ERROR(experiment.status());
  Print(text + experiment.value_or(""));
  return kExitDone;
}

absl::StatusOr<int> Kill(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const auto reports, ListActors(options.head, true));
  if (reports.empty()) {
    return absl::NotFoundError(
        absl::StrCat("there is no actor \"", options.name, "\", since no cluster is running"));
  }
  const auto has_it = [&](const auto& report) { return HasActor(report.answer, options); };
  if (std::ranges::count_if(reports, has_it) > 1) {
    return absl::InvalidArgumentError(absl::StrCat("several private clusters have an actor \"",
                                                   options.name,
                                                   "\"; give its id, which `covey actors` shows"));
  }
  // If none has it, the newest says what is wrong.
  const auto found = std::ranges::find_if(reports, has_it);
  const Connection& connection = (found == reports.end() ? reports.back() : *found).connection;
  COVEY_RETURN_IF_ERROR(connection.client().KillActor(options.name, options.name_space));
  return kExitDone;
}

}  // namespace covey::cli
