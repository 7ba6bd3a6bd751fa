#include "cli/commands/listing.h"

#include <map>

#include "cli/commands/connection.h"
#include "common/discovery.h"

namespace covey::cli {

absl::Status AddRunning(std::vector<v1::ListResponse>& lists) {
  for (const internal::HeadRecord& head : RunningHeads()) {
    COVEY_ASSIGN_OR_RETURN(const Connection connection, Connection::ToListed(head));
    lists.push_back(connection.client().List(true).value_or(v1::ListResponse()));
  }
  return absl::OkStatus();
}

std::vector<v1::ExperimentStatus> MergeLists(const std::vector<v1::ListResponse>& lists) {
  std::map<std::pair<absl::Time, std::string>, const v1::ExperimentStatus*> by_age;
  for (const v1::ListResponse& list : lists) {
    for (const v1::ExperimentStatus& status : list.experiments()) {
      by_age[{FromProto(status.submit_time()), status.id()}] = &status;
    }
  }
  std::vector<v1::ExperimentStatus> experiments;
  experiments.reserve(by_age.size());
  for (const auto& [key, status] : by_age) experiments.push_back(*status);
  return experiments;
}

}  // namespace covey::cli
