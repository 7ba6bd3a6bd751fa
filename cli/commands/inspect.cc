// The commands that read experiments.

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "cli/commands/listing.h"
#include "cli/commands/print_results.h"
#include "cli/view/cluster.h"
#include "cli/view/log_labels.h"

namespace covey::cli {
namespace {

// Every head that knows of experiments here. Of two that know the same one, the later knows better.
absl::StatusOr<std::vector<v1::ListResponse>> ListEverywhere(const std::string& given) {
  std::vector<v1::ListResponse> lists;
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(given));
  if (!HeadIsNamed(given)) {
    COVEY_ASSIGN_OR_RETURN(const Connection reader, Connection::ToReader());
    COVEY_ASSIGN_OR_RETURN(lists.emplace_back(), reader.client().List(false));
  }
  if (!address.empty()) {
    COVEY_ASSIGN_OR_RETURN(const Connection standing, Connection::ToStanding(address, given));
    COVEY_ASSIGN_OR_RETURN(lists.emplace_back(), standing.client().List(false));
  }
  if (!HeadIsNamed(given)) COVEY_RETURN_IF_ERROR(AddRunning(lists));
  return lists;
}

}  // namespace

Options SplitTrial(Options options) {
  const size_t colon = options.name.rfind(':');
  int64_t trial = 0;
  std::error_code ignored;
  if (!options.trial && colon != std::string::npos && !fs::exists(options.name, ignored) &&
      absl::SimpleAtoi(options.name.substr(colon + 1), &trial)) {
    options.trial = trial;
    options.name.resize(colon);
  }
  return options;
}

absl::StatusOr<int> ShowResults(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const FoundExperiment found, FindExperiment(options.name, options.head));
  const ResultsFormat format = options.json ? ResultsFormat::kJson : options.format;
  COVEY_RETURN_IF_ERROR(PrintResults(found.connection, found.status, format));
  if (!found.status.notice().empty()) Say(found.status.notice());
  return kExitDone;
}

absl::StatusOr<int> ShowLogs(const Options& options) {
  const Options target = SplitTrial(options);
  COVEY_ASSIGN_OR_RETURN(const FoundExperiment found, FindToRead(target.name, target.head));
  v1::ReadLogsRequest request;
  request.set_name(found.status.folder());
  request.set_follow(target.follow);
  if (target.trial) request.set_trial(*target.trial);

  LogLabeller labeller;
  int32_t attempt = 1;
  const absl::Status status =
      found.connection.client().ReadLogs(request, [&](const v1::LogChunk& chunk) {
        if (target.trial && std::exchange(attempt, chunk.attempt()) != chunk.attempt()) {
          Say(absl::StrCat("--- attempt ", attempt, " ---"));
        }
        target.trial ? Print(chunk.data()) : PrintText(labeller.Add(chunk));
        if (target.follow) FlushResults().IgnoreError();  // It is still an error when main flushes.
      });
  Print(labeller.Finish());
  COVEY_RETURN_IF_ERROR(status);
  return kExitDone;
}

absl::StatusOr<int> ShowList(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const std::vector<v1::ListResponse> lists, ListEverywhere(options.head));
  const std::vector<v1::ExperimentStatus> experiments = MergeLists(lists);
  if (experiments.empty()) {
    Say("there are no experiments yet; start one with `covey run`");
  } else {
    Print(FormatExperiments(experiments, absl::LocalTimeZone()));
  }
  return kExitDone;
}

}  // namespace covey::cli
