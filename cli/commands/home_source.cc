#include "cli/commands/home_source.h"

#include <optional>
#include <ranges>
#include <vector>

#include <absl/strings/str_cat.h>

#include "cli/commands/listing.h"
#include "common/discovery.h"
#include "common/text.h"

namespace covey::cli {

template <typename Ask>
auto HomeSource::AskNewest(Ask ask) {
  return pool_.Run([&] {
    const std::vector<internal::HeadRecord> heads = RunningHeads();
    for (const internal::HeadRecord& head : std::views::reverse(heads)) {
      const absl::StatusOr<Connection> connection = Connection::ToListed(head);
      if (!connection.ok()) continue;
      if (auto answer = ask(connection->client()); answer.ok()) return answer;
    }
    return ask(reader_.client());
  });
}

template <typename Ask>
auto HomeSource::AskRunner(const std::string& name, Ask ask) {
  return pool_.Run([&] {
    if (const std::optional<FoundExperiment> running = FindRunning(name)) {
      if (auto answer = ask(running->connection.client()); answer.ok()) return answer;
    }
    return ask(reader_.client());
  });
}

absl::StatusOr<v1::ClusterStatus> HomeSource::DescribeCluster() {
  return AskNewest([](Client& client) { return client.Status(); });
}

absl::StatusOr<v1::ServeStatus> HomeSource::DescribeServing() {
  return AskNewest([](Client& client) { return client.DescribeServing(); });
}

absl::StatusOr<v1::ListResponse> HomeSource::List(const v1::ListRequest& request) {
  return pool_.Run([&]() -> absl::StatusOr<v1::ListResponse> {
    std::vector<v1::ListResponse> lists(1);
    COVEY_ASSIGN_OR_RETURN(lists.front(), reader_.client().List(request.active_only()));
    COVEY_RETURN_IF_ERROR(AddRunning(lists));
    const std::vector<v1::ExperimentStatus> all = MergeLists(lists);
    v1::ListResponse merged;
    merged.mutable_experiments()->Assign(all.begin(), all.end());
    return merged;
  });
}

absl::StatusOr<v1::GetResponse> HomeSource::Get(const v1::GetRequest& request) {
  return AskRunner(request.name(), [&](Client& client) { return client.Get(request.name()); });
}

absl::StatusOr<v1::WhyResponse> HomeSource::Why(const v1::WhyRequest& request) {
  const auto trial = request.has_trial() ? std::optional(request.trial()) : std::nullopt;
  const auto ask = [&](Client& client) { return client.Why(request.name(), trial); };
  v1::WhyResponse response;
  COVEY_ASSIGN_OR_RETURN(*response.mutable_reason(), AskRunner(request.name(), ask));
  return response;
}

absl::StatusOr<v1::ExperimentStatus> HomeSource::Stop(const v1::StopRequest& request) {
  return AskRunner(request.name(),
                   [&](Client& client) { return client.Stop(request.name(), request.force()); });
}

absl::StatusOr<v1::ExperimentStatus> HomeSource::Resume(const v1::ResumeRequest& request) {
  const char* option = request.failed() == v1::ResumeRequest::GO_ON ? " --retry-failed" : "";
  if (request.failed() == v1::ResumeRequest::START_AGAIN) option = " --restart-failed";
  return absl::FailedPreconditionError(
      absl::StrCat("no standing head is there to run it; resume it in a terminal, and this page "
                   "will follow: covey resume ",
                   ShellQuote(request.name()), option));
}

absl::StatusOr<std::string> HomeSource::FolderOf(const std::string& name) {
  COVEY_ASSIGN_OR_RETURN(const v1::GetResponse found,
                         AskRunner(name, [&](Client& client) { return client.Get(name); }));
  return found.status().folder();
}

}  // namespace covey::cli
