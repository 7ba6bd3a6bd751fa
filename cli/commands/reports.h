// Asking whichever clusters run now: the standing one, or else every private one.

#pragma once

#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/connection.h"
#include "cli/commands/console.h"
#include "common/discovery.h"
#include "common/view/layout.h"

namespace covey::cli {

template <typename Answer>
struct Report {
  std::string title;
  Connection connection;
  Answer answer;
};

template <typename Answer>
using Reports = std::vector<Report<Answer>>;

// Oldest first. `given` is the option --head.
template <typename Answer>
absl::StatusOr<Reports<Answer>> AskClusters(
    const std::string& given, absl::FunctionRef<absl::StatusOr<Answer>(Client&)> ask) {
  Reports<Answer> reports;
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(given));
  if (!address.empty()) {
    COVEY_ASSIGN_OR_RETURN(Connection connection, Connection::ToStanding(address, given));
    COVEY_ASSIGN_OR_RETURN(Answer answer, ask(connection.client()));
    reports.push_back({"cluster at " + address, std::move(connection), std::move(answer)});
    return reports;
  }
  for (const internal::HeadRecord& head : RunningHeads()) {
    COVEY_ASSIGN_OR_RETURN(Connection connection, Connection::ToListed(head));
    // One that does not answer has just ended.
    if (absl::StatusOr<Answer> answer = ask(connection.client()); answer.ok()) {
      reports.push_back(
          {"private cluster at " + head.address(), std::move(connection), *std::move(answer)});
    }
  }
  return reports;
}

template <typename Answer>
void PrintWithTitles(const Reports<Answer>& reports, std::string (*format)(const Answer&)) {
  for (const Report<Answer>& report : reports) {
    Print(absl::StrCat(&report == &reports.front() ? "" : "\n", Printable(report.title), "\n\n",
                       format(report.answer)));
  }
}

}  // namespace covey::cli
