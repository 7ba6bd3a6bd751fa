#include "head/providers/slurm.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "common/home.h"
#include "common/installation.h"
#include "common/process.h"
#include "common/program.h"
#include "common/secrets.h"
#include "common/text.h"
#include "head/providers/scripts.h"
#include "head/providers/slurm_text.h"

namespace covey::head {
namespace {

constexpr Duration kLongestSlurmCall = std::chrono::minutes(2);

bool IsOnPath(const char* program) {
  const std::vector<std::string> folders = absl::StrSplit(EnvironmentVariable("PATH"), ':');
  return std::ranges::any_of(folders, [&](const fs::path& folder) {
    return access((folder / program).c_str(), X_OK) == 0;
  });
}

// Slurm records a job's environment, so the token stays out. So does all that would filter the
// queue, or tell a job of the allocation in which the head itself may run.
ProgramCall SlurmCall(std::vector<std::string> args, std::string input) {
  ProgramCall call = {.args = std::move(args),
                      .input = std::move(input),
                      .environment = OwnEnvironment({"COVEY_TOKEN=", "SQUEUE_", "SCANCEL_",
                                                     "SBATCH_WAIT=", "SBATCH_ARRAY_INX=",
                                                     "SBATCH_ERROR=", "CUDA_VISIBLE_DEVICES="})};
  if (EnvironmentVariable("SLURM_JOB_ID").empty()) return call;
  std::erase_if(call.environment, [](const std::string& set) {
    return set.starts_with("SLURM_") && !set.starts_with("SLURM_CONF") &&
           !set.starts_with("SLURM_CLUSTERS=") && !set.starts_with("SLURM_JWT=");
  });
  return call;
}

class SlurmProvider final : public Provider {
 public:
  SlurmProvider(AutoscalerPlan plan, fs::path folder)
      : plan_(std::move(plan)), folder_(std::move(folder)) {
    for (auto& [type, recipe] : plan_.recipes) {
      if (recipe.worker.empty()) recipe.worker = ShellQuote(OwnProgram().native()) + " worker";
    }
  }

  absl::StatusOr<std::string> Start(const LaunchKey& launch,
                                    const Invitation& invitation) override {
    COVEY_ASSIGN_OR_RETURN(const fs::path join_file, StoreJoinString(invitation));
    // Slurm would make it readable by others.
    COVEY_RETURN_IF_ERROR(WriteFile(OutputOf(launch), "", 0600));
    const std::string pattern = absl::StrReplaceAll(OutputOf(launch).native(), {{"%", "%%"}});
    COVEY_ASSIGN_OR_RETURN(const std::string output,
                           Run(SbatchCommand(plan_.recipes.at(launch.type), launch.name, pattern),
                               JobScript(plan_, launch, invitation.address, join_file)));
    return ParseJobId(output);
  }

  // By name, since an id may be unknown, or by now another job's.
  absl::Status Stop(const LaunchKey& launch, const Invitation&) override {
    COVEY_RETURN_IF_ERROR(
        Run({"scancel", absl::StrCat("--user=", getuid()), "--name=" + launch.name}).status());
    std::error_code ignored;
    if (fs::is_empty(OutputOf(launch), ignored)) {
      fs::remove(OutputOf(launch), ignored);
    } else {
      fs::rename(OutputOf(launch), folder_ / absl::StrCat("last-", launch.type, ".log"), ignored);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Survey> Look(const std::vector<LaunchKey>& launches,
                              const Invitation& invitation) override {
    // The token may be rotated while a job waits.
    COVEY_RETURN_IF_ERROR(StoreJoinString(invitation).status());
    COVEY_ASSIGN_OR_RETURN(const std::string output, Run(SqueueCommand()));
    COVEY_ASSIGN_OR_RETURN(Survey jobs, ParseQueue(output));
    Survey survey;
    for (const LaunchKey& launch : launches) {
      Sighting& job = survey[launch.name] = jobs[launch.name];
      if (job.state != Sighting::State::kGone) continue;
      if (job.reason.empty()) job.reason = "Slurm has no job named " + launch.name;
      if (const absl::StatusOr<Fd> file = OpenFile(OutputOf(launch), O_RDONLY); file.ok()) {
        job.reason += LastWordsIn(*file);
      }
    }
    return survey;
  }

  // The controller is shared with all of the cluster's users.
  size_t most_calls() const override { return 4; }

 private:
  fs::path OutputOf(const LaunchKey& launch) const { return folder_ / (launch.name + ".log"); }

  // Several heads may share the folder.
  absl::StatusOr<fs::path> StoreJoinString(const Invitation& invitation) const {
    const std::string pin = JoinString::Parse(invitation.join_string).pin;
    fs::path file = JoinFile(folder_).concat("-" + pin.substr(0, 12));
    COVEY_RETURN_IF_ERROR(MakeFolders(file.parent_path()));
    COVEY_RETURN_IF_ERROR(StoreSecret(file, invitation.join_string + "\n"));
    return file;
  }

  absl::StatusOr<std::string> Run(const std::vector<std::string>& args,
                                  std::string input = "") const {
    absl::StatusOr<std::string> output =
        RunProgram(SlurmCall(args, std::move(input)), kLongestSlurmCall, abandoned());
    if (output.ok()) return output;
    const std::string& program = args.front();
    const std::string ending =
        absl::StrReplaceAll(output.status().message(), {{program + ": error: ", ""}});
    return absl::Status(output.status().code(), absl::StrCat(program, " ", ending));
  }

  AutoscalerPlan plan_;
  const fs::path folder_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Provider>> OpenSlurm(const AutoscalerPlan& plan) {
  for (const char* program : {"sbatch", "squeue", "scancel"}) {
    if (IsOnPath(program)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the autoscaler needs Slurm's ", program,
                     ", which is not on PATH; start the head on a host that can submit jobs"));
  }
  std::error_code ignored;
  fs::path folder = plan.shared_folder.empty() ? HomeFolder() / "slurm"
                                               : fs::absolute(plan.shared_folder, ignored);
  if (absl::StrContains(folder.native(), '\\')) {
    return absl::InvalidArgumentError(
        absl::StrCat("Slurm cannot write to ", folder.native(),
                     ", which has a backslash; set \"shared_folder\""));
  }
  COVEY_RETURN_IF_ERROR(
      WithContext(MakeFolders(folder), "the autoscaler cannot use its \"shared_folder\""));
  return std::make_unique<SlurmProvider>(plan, std::move(folder));
}

}  // namespace covey::head
