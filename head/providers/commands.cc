#include "head/providers/commands.h"

#include <utility>

#include <absl/strings/str_cat.h>

#include "common/program.h"
#include "common/text.h"
#include "head/providers/scripts.h"

namespace covey::head {
namespace {

class CommandsProvider final : public Provider {
 public:
  explicit CommandsProvider(AutoscalerPlan plan) : plan_(std::move(plan)) {}

  absl::StatusOr<std::string> Start(const LaunchKey& launch,
                                    const Invitation& invitation) override {
    const Recipe& recipe = plan_.recipes.at(launch.type);
    std::string host = recipe.hosts.empty() ? "" : recipe.hosts.at(launch.index);
    ProgramCall call = recipe.start.Render(launch, host, invitation.address);
    call.input = StartScript(plan_, launch, invitation);
    call.environment.push_back("COVEY_TOKEN=" + invitation.join_string);
    COVEY_RETURN_IF_ERROR(Run("start", host, std::move(call)));
    return host;
  }

  absl::Status Stop(const LaunchKey& launch, const Invitation& invitation) override {
    const auto found = plan_.recipes.find(launch.type);
    if (found == plan_.recipes.end()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the autoscaler file no longer says how to stop a node of type ",
                       JsonQuote(launch.type), "; put that type back, with max: 0"));
    }
    const Recipe& recipe = found->second;
    // The list may have been edited since.
    std::string host = launch.handle;
    if (host.empty() && launch.index < std::ssize(recipe.hosts)) host = recipe.hosts[launch.index];
    if (host.empty() && !recipe.hosts.empty()) return absl::OkStatus();
    ProgramCall call = recipe.stop.Render(launch, host, invitation.address);
    call.input = StopScript(launch);
    return Run("stop", host, std::move(call));
  }

  absl::StatusOr<Survey> Look(const std::vector<LaunchKey>&, const Invitation&) override {
    return absl::UnimplementedError("commands cannot tell what has become of a node");
  }

  // A cloud's client may wait for minutes.
  size_t most_calls() const override { return 64; }

 private:
  absl::Status Run(absl::string_view which, const std::string& host, ProgramCall call) const {
    absl::Status status =
        RunProgram(std::move(call), plan_.settings.launch_timeout, abandoned()).status();
    if (status.ok()) return status;
    return {status.code(), absl::StrCat("the ", which, " command ",
                                        host.empty() ? "" : "for " + host + " ", status.message())};
  }

  const AutoscalerPlan plan_;
};

}  // namespace

std::unique_ptr<Provider> OpenCommands(const AutoscalerPlan& plan) {
  return std::make_unique<CommandsProvider>(plan);
}

}  // namespace covey::head
