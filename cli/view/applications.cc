#include "cli/view/applications.h"

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "cli/view/json.h"
#include "common/text.h"
#include "common/view/layout.h"

namespace covey::cli {
namespace {

constexpr size_t kWidestDeployment = 40;
constexpr int kMostReplicaLines = 20;

// "deploy failed".
template <typename Status>
std::string StateWords(const Status& status) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(Status::State_Name(status.state())),
                             {{"_", " "}});
}

// "SUBJECT: REASON" as a line, with the rest of a traceback indented below it.
std::string Explained(absl::string_view subject, absl::string_view reason) {
  const std::string lines = PrintableLines(absl::StripTrailingAsciiWhitespace(reason));
  return absl::StrCat(Printable(subject), lines.empty() ? "" : ": ",
                      absl::StrReplaceAll(lines, {{"\n", "\n  "}}), "\n");
}

// To two or three digits, which is all that is known.
std::string FormatLatency(double millis) {
  if (millis >= 1000) return absl::StrFormat("%.1f s", millis / 1000);
  return absl::StrFormat("%.*f ms", millis >= 10 ? 0 : millis >= 1 ? 1 : 2, millis);
}

std::string ReadyOfGoal(const v1::DeploymentStatus& deployment) {
  return absl::StrCat(std::ranges::count(deployment.replicas(), v1::ReplicaStatus::RUNNING,
                                         &v1::ReplicaStatus::state),
                      "/", deployment.target_replicas());
}

Row DeploymentRow(const v1::DeploymentStatus& deployment) {
  Row row = {Fit(deployment.name(), kWidestDeployment), StateWords(deployment),
             ReadyOfGoal(deployment), absl::StrCat(deployment.queued()),
             absl::StrCat(deployment.ongoing())};
  const v1::DeploymentStatus::Latency& latency = deployment.latency();
  for (const double millis : {latency.p50_ms(), latency.p90_ms(), latency.p99_ms()}) {
    row.push_back(deployment.has_latency() ? FormatLatency(millis) : "-");
  }
  const v1::RequestCounts& counts = deployment.counts();
  for (const int64_t count : {counts.answered(), counts.failed(), counts.refused(),
                              counts.expired(), counts.cancelled()}) {
    row.push_back(absl::StrCat(count));
  }
  return row;
}

// A line for each that is not running.
std::string ExplainReplicas(const v1::DeploymentStatus& deployment) {
  std::string text;
  int count = 0;
  for (const v1::ReplicaStatus& replica : deployment.replicas()) {
    if (replica.state() == v1::ReplicaStatus::RUNNING || ++count > kMostReplicaLines) continue;
    // The reason for a wait is a whole sentence, with the replica as its subject.
    if (absl::StartsWith(replica.reason(), absl::StrCat("replica ", replica.name(), " "))) {
      text += Explained(replica.reason(), "");
      continue;
    }
    text += Explained(absl::StrCat("replica ", replica.name(), " is ", StateWords(replica),
                                   replica.node().empty() ? "" : " on ", replica.node()),
                      replica.reason());
  }
  if (count > kMostReplicaLines) {
    absl::StrAppend(&text, "and so on, for ", Plural(count - kMostReplicaLines, "more replica"),
                    " of ", Printable(deployment.name()), "\n");
  }
  return text;
}

std::string Headline(const v1::ApplicationStatus& application) {
  const std::string& prefix = application.route_prefix();
  const bool has_failed = application.state() == v1::ApplicationStatus::DEPLOY_FAILED;
  return Explained(
      absl::StrCat("application ", application.name(), prefix.empty() ? ", with no route," : " at ",
                   prefix, has_failed ? " failed to deploy" : " is " + StateWords(application)),
      application.reason());
}

std::string FormatApplication(const v1::ApplicationStatus& application, absl::TimeZone zone) {
  std::vector<Row> rows = {{"deployment", "state", "replicas", "queued", "ongoing", "p50", "p90",
                            "p99", "answered", "failed", "refused", "expired", "cancelled"}};
  std::string reasons;
  for (const v1::DeploymentStatus& deployment : application.deployments()) {
    rows.push_back(DeploymentRow(deployment));
    if (!deployment.last_change().empty()) {
      const absl::Time time = absl::UnixEpoch() + absl::Seconds(deployment.changed_at());
      reasons += Explained(
          absl::StrCat(deployment.name(), ", ", absl::FormatTime("%Y-%m-%d %H:%M:%S", time, zone)),
          deployment.last_change());
    }
    reasons += ExplainReplicas(deployment);
  }
  if (application.deployments().empty()) return Headline(application);
  return absl::StrCat(Headline(application), "\n", FormatTable(rows), reasons.empty() ? "" : "\n",
                      reasons);
}

std::string FormatListeners(const v1::ServeStatus& status) {
  std::string text;
  for (const v1::ServeStatus::Listener& listener : status.listeners()) {
    text += listener.address().empty()
                ? Explained(listener.node() + " does not listen for HTTP", listener.error())
                : Explained(listener.node() + " listens on http://" + listener.address(), "");
  }
  return text.empty() ? "no worker listens for HTTP\n" : text;
}

}  // namespace

std::string FormatServing(const v1::ServeStatus& status, absl::TimeZone zone) {
  std::string text;
  if (status.applications().empty()) {
    text = "there are no applications; deploy one with `covey serve run`\n";
    if (!status.has_http()) return text;
  }
  for (const v1::ApplicationStatus& application : status.applications()) {
    absl::StrAppend(&text, FormatApplication(application, zone), "\n");
  }
  return text + FormatListeners(status);
}

std::string ServingJson(const v1::ServeStatus& status) { return MessageJson(status) + "\n"; }

std::string WhyServing(const v1::ServeStatus& status, const std::string& name) {
  std::string text;
  for (const v1::ApplicationStatus& application : status.applications()) {
    std::string lines;
    for (const v1::DeploymentStatus& deployment : application.deployments()) {
      if (application.name() != name && deployment.name() != name) continue;
      lines += Explained(absl::StrCat("deployment ", deployment.name(), " has ",
                                      ReadyOfGoal(deployment), " replicas"),
                         deployment.last_change());
      lines += ExplainReplicas(deployment);
    }
    if (application.name() == name || !lines.empty()) text += Headline(application) + lines;
  }
  return text;
}

}  // namespace covey::cli
