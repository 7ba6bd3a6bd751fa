// The commands of `covey serve`.

#include "cli/view/applications.h"

#include <unistd.h>

#include <cstdlib>
#include <functional>

#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/reports.h"
#include "common/installation.h"
#include "common/process.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// Has Python import the package that was built with this program, and that package run this
// program.
void OfferOwnPackage() {
  const fs::path program = OwnProgram();
  if (program.empty()) return;
  setenv("COVEY_BINARY", program.c_str(), 1);
  const fs::path folder = program.parent_path().parent_path() / "python";
  std::error_code error;
  if (!fs::exists(folder / "covey/__init__.py", error)) return;
  const absl::string_view others = EnvironmentVariable("PYTHONPATH");
  setenv("PYTHONPATH", absl::StrCat(folder.native(), others.empty() ? "" : ":", others).c_str(), 1);
}

absl::StatusOr<Reports<v1::ServeStatus>> AskForApplications(const Options& options) {
  return AskClusters<v1::ServeStatus>(options.head, std::mem_fn(&Client::DescribeServing));
}

// The clusters that have the application, each with no other. NOT_FOUND if there are none.
absl::StatusOr<Reports<v1::ServeStatus>> AskForApplication(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(Reports<v1::ServeStatus> reports, AskForApplications(options));
  std::vector<std::string> names;
  Reports<v1::ServeStatus> found;
  for (Report<v1::ServeStatus>& report : reports) {
    auto applications = std::move(*report.answer.mutable_applications());
    report.answer.clear_applications();
    for (v1::ApplicationStatus& application : applications) {
      names.push_back(application.name());
      if (application.name() == options.name) report.answer.add_applications()->Swap(&application);
    }
    if (!report.answer.applications().empty()) found.push_back(std::move(report));
  }
  if (!found.empty()) return found;
  return absl::NotFoundError(absl::StrCat(
      "there is no application \"", options.name, "\"",
      reports.empty() ? ", since no cluster is running" : DidYouMean(options.name, names)));
}

std::string FormatServingNow(const v1::ServeStatus& status) {
  return FormatServing(status, absl::LocalTimeZone());
}

}  // namespace

absl::StatusOr<int> RunApplication(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const std::string address, StandingAddress(options.head));
  std::vector<std::string> words = {PreferOwnEnvironment(options.python), "-m", "covey.serve",
                                    options.name};
  words.insert(words.end(), options.arguments.begin(), options.arguments.end());
  words.insert(words.end(), options.passed_on.begin(), options.passed_on.end());
  words.push_back("--address=" + (address.empty() ? "local" : address));

  OfferOwnPackage();
  execvp(words.front().c_str(), ExecList(words).data());
  return absl::InvalidArgumentError(absl::StrCat(
      ErrnoError("cannot run " + words.front()).message(), "; name your Python with --python"));
}

absl::StatusOr<int> ShowApplications(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const Reports<v1::ServeStatus> reports, options.name.empty()
                                                                     ? AskForApplications(options)
                                                                     : AskForApplication(options));
  if (reports.empty()) Say("no cluster is running");
  if (options.json) {
    Print(ServingJson(reports.empty() ? v1::ServeStatus() : reports.back().answer));
  } else if (reports.size() == 1) {
    Print(FormatServingNow(reports.front().answer));
  } else {
    PrintWithTitles(reports, FormatServingNow);
  }
  return kExitDone;
}

absl::StatusOr<int> DeleteApplication(const Options& options) {
  COVEY_ASSIGN_OR_RETURN(const Reports<v1::ServeStatus> reports, AskForApplication(options));
  if (reports.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("several private clusters have an application \"", options.name,
                     "\"; end the program that runs the one that is to go"));
  }
  COVEY_RETURN_IF_ERROR(reports.front().connection.client().DeleteApplication(options.name));
  return kExitDone;
}

}  // namespace covey::cli
