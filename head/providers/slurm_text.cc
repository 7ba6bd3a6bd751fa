#include "head/providers/slurm_text.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/exit.h"
#include "common/resources.h"
#include "common/text.h"
#include "common/time_limit.h"

namespace covey::head {
namespace {

struct TakenOption {
  absl::string_view names;
  absl::string_view advice;
};

constexpr auto kTakenOptions = std::to_array<TakenOption>({
    {"--time -t --time-min", "use the key \"time_limit\""},
    {"--signal", "use the key \"drain_time\""},
    {"--job-name -J", "the head finds its jobs by their names"},
    {"--output -o --error -e", "a job's output goes to the \"shared_folder\""},
    {"--nodes -N --ntasks -n --ntasks-per-node --array -a", "a job is one worker; use \"max\""},
    {"--clusters -M", "set SLURM_CLUSTERS for the head, so that squeue and scancel follow"},
    {"--wait -W --wrap --test-only --requeue --quiet -Q", "the head could not follow such a job"},
});

// Whether `option` is one of the space-separated `names`, with or without a value.
bool IsOneOf(absl::string_view option, absl::string_view names) {
  const absl::string_view name =
      option.substr(0, absl::StartsWith(option, "--") ? option.find('=') : 2);
  return absl::StrContains(absl::StrCat(" ", names, " "), absl::StrCat(" ", name, " "));
}

// Slurm accepts some jobs that only an administrator could let start.
bool IsHopeless(absl::string_view reason) {
  return reason == "PartitionTimeLimit" || reason == "PartitionConfig" ||
         reason == "BadConstraints" || reason == "InvalidAccount" || reason == "InvalidQOS" ||
         reason == "DependencyNeverSatisfied" || absl::StrContains(reason, "PerJob");
}

Sighting ReadJob(const std::string& id, const std::string& state, int wait_status,
                 const std::string& reason) {
  const auto sighting = [&](Sighting::State seen, const std::string& clause) {
    return Sighting{seen, id, ToUtf8(absl::StrCat("Slurm job ", id, " ", clause))};
  };
  const std::string why = reason == "None" ? "" : absl::StrCat(" (", reason, ")");
  if (state == "PENDING" && IsHopeless(reason)) {
    return sighting(Sighting::State::kGone, "can never start" + why);
  }
  if (state == "RUNNING") return sighting(Sighting::State::kRunning, "is running");
  if (state == "CANCELLED") return sighting(Sighting::State::kGone, "was cancelled");
  if (state == "FAILED" || state == "COMPLETED") {
    return sighting(
        Sighting::State::kGone,
        reason == "JobLaunchFailure"
            ? "could not be launched, perhaps as its node cannot write to the \"shared_folder\""
            : DescribeExit(ExitOf(wait_status)));
  }
  for (const char* end :
       {"BOOT_FAIL", "DEADLINE", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}) {
    if (state == end) return sighting(Sighting::State::kGone, "ended with " + state);
  }
  // Such as one whose node is being powered up, or one that will soon say how it ended.
  return sighting(Sighting::State::kWaiting,
                  absl::StrCat("is ", absl::AsciiStrToLower(state), why));
}

}  // namespace

absl::Status CheckSbatchOption(absl::string_view option) {
  const bool is_several = option.find(' ') < option.find('=') || absl::StrContains(option, " -");
  if (!absl::StartsWith(option, "-") || option.size() < 2 || option == "--" || is_several) {
    return absl::InvalidArgumentError(
        absl::StrCat("write each option as one word, such as --qos=long, not ", JsonQuote(option)));
  }
  for (const TakenOption& taken : kTakenOptions) {
    if (!IsOneOf(option, taken.names)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(JsonQuote(option), " cannot be given here: ", taken.advice));
  }
  return absl::OkStatus();
}

std::vector<std::string> SbatchCommand(const Recipe& recipe, const std::string& name,
                                       const std::string& output_file) {
  // Slurm may signal a minute early, so the worker's own clock is to come first. The signal is for
  // a job whose end has moved, or could not be told.
  const Duration drain_time =
      recipe.drain_time.value_or(DefaultDrainTime(recipe.time_limit.value_or(Duration::max())));
  const auto warning = std::chrono::ceil<std::chrono::seconds>(drain_time / 2);
  std::vector<std::string> args = {"sbatch",
                                   "--parsable",
                                   "--job-name=" + name,
                                   "--output=" + output_file,
                                   "--open-mode=append",
                                   "--nodes=1",
                                   "--ntasks=1",
                                   "--no-requeue",
                                   absl::StrCat("--signal=B:USR1@", warning.count())};
  if (!recipe.partition.empty()) args.push_back("--partition=" + recipe.partition);
  if (!recipe.account.empty()) args.push_back("--account=" + recipe.account);
  if (recipe.time_limit) {
    const auto minutes = std::chrono::ceil<std::chrono::minutes>(*recipe.time_limit);
    args.push_back(absl::StrCat("--time=", minutes.count()));
  }
  // Unless the user asks for it in another way, which sbatch might refuse beside this one.
  const auto ask = [&](absl::string_view resource, int64_t unit, absl::string_view option,
                       absl::string_view rivals) {
    const int64_t count = (recipe.resources.Get(resource) + unit - 1) / unit;
    const auto is_rival = [&](const std::string& given) { return IsOneOf(given, rivals); };
    if (count > 0 && std::ranges::none_of(recipe.sbatch_options, is_rival)) {
      args.push_back(absl::StrCat(option, count));
    }
  };
  ask(kCpu, kWhole, "--cpus-per-task=", "--cpus-per-task -c --cpus-per-gpu");
  ask(kGpu, kWhole, "--gres=gpu:", "--gres --gpus -G --gpus-per-node --gpus-per-task");
  ask(kMemory, 1 << 20, "--mem=", "--mem --mem-per-cpu --mem-per-gpu");
  args.insert(args.end(), recipe.sbatch_options.begin(), recipe.sbatch_options.end());
  return args;
}

absl::StatusOr<std::string> ParseJobId(absl::string_view output) {
  // A site's own sbatch may print more before it.
  const absl::string_view text = absl::StripAsciiWhitespace(output);
  const absl::string_view line = text.substr(text.rfind('\n') + 1);
  const absl::string_view id = line.substr(0, line.find(';'));
  if (!id.empty() && std::ranges::all_of(id, absl::ascii_isdigit)) return std::string(id);
  return absl::UnknownError("sbatch gave no job id, but " + JsonQuote(ToUtf8(line.substr(0, 200))));
}

std::vector<std::string> SqueueCommand() {
  return {"squeue",     "--me",         "--all",
          "--noheader", "--states=all", "--Format=JobID:0|,State:0|,exit_code:0|,Reason:0|,Name:0"};
}

absl::StatusOr<Survey> ParseQueue(absl::string_view output) {
  Survey jobs;
  absl::string_view stray;
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits('|', 4));
    if (fields.size() < 5) {
      if (!line.empty() && !absl::StartsWith(line, "CLUSTER: ")) stray = line;
      continue;
    }
    int wait_status = 0;
    if (!absl::SimpleAtoi(fields[2], &wait_status)) wait_status = 0;
    jobs[fields[4]] = ReadJob(fields[0], fields[1], wait_status, fields[3]);
  }
  // To take it for an empty queue would give up every job.
  if (jobs.empty() && !stray.empty()) {
    return absl::UnknownError("squeue gave no list of jobs, but " +
                              JsonQuote(ToUtf8(stray.substr(0, 200))));
  }
  return jobs;
}

}  // namespace covey::head
