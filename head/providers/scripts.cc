#include "head/providers/scripts.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/resources.h"
#include "common/text.h"

namespace covey::head {
namespace {

// In each of these, tracing goes off in case the set-up turned it on.
constexpr absl::string_view kJobScript = R"sh(#!/bin/bash
set -e
@SETUP@
{ set +x; } 2>/dev/null
COVEY_TOKEN=$(cat @JOIN@)
export COVEY_TOKEN
exec @WORKER@
)sh";

// A cloud may run its scripts with no HOME.
constexpr absl::string_view kFindPidFile =
    R"sh(export HOME="${HOME:-$(getent passwd "$(id -u)" | cut -d: -f6)}"
covey_pid_file=${COVEY_HOME:-$HOME/.covey}/launches/@NAME@.pid)sh";

// The shell may be reading the script from its standard input. As a function, it has all been read
// before the set-up could read any. Once it has joined, the worker has only its own log.
constexpr absl::string_view kStartScript = R"sh(#!/bin/bash
set -e
@FIND@
(umask 077 && mkdir -p "${covey_pid_file%/*}")
covey_start() {
@SETUP@
{ set +x; } 2>/dev/null
export COVEY_TOKEN=@JOIN@
{
  setsid @WORKER@ 2>&1 &
  echo $! >"$covey_pid_file"
} | {
  while IFS= read -r line; do
    printf '%s\n' "$line" >&2
    case $line in *'joined as '*) exit 0 ;; esac
  done
  exit 1
}
}
covey_start </dev/null
)sh";

// The process id counts only while it is still that of this launch's worker.
constexpr absl::string_view kStopScript = R"sh(#!/bin/bash
@FIND@
pid=$(cat "$covey_pid_file" 2>/dev/null) || exit 0
runs() { tr '\0' '\n' 2>/dev/null <"/proc/$pid/cmdline" | grep -qxF -e @NAME@; }
signal() {
  runs && kill -s "$1" "$pid"
  tenths=0
  while runs && [ $((tenths += 1)) -le 300 ]; do sleep 0.1; done
}
signal TERM
signal KILL
if runs; then
  echo "the worker, process $pid, does not end" >&2
  exit 1
fi
rm -f "$covey_pid_file"
)sh";

// The worker finds its CPUs, GPUs and memory by itself, so a node that lacks some is noticed.
std::string WorkerLine(const AutoscalerPlan& plan, const LaunchKey& launch,
                       const std::string& address) {
  const Recipe& recipe = plan.recipes.at(launch.type);
  const bool is_job = plan.settings.provider == kSlurmProvider;
  std::string line = recipe.worker.empty() ? "covey worker" : recipe.worker;
  const auto add = [&](absl::string_view option, const std::string& value) {
    absl::StrAppend(&line, " ", option, " ", ShellQuote(value));
  };
  const auto add_time = [&](absl::string_view option, Duration time) {
    add(option, absl::StrCat(ToMillis(time), "ms"));
  };
  add("--head", address);
  add("--launch", launch.name);
  add_time("--head-timeout", plan.head_timeout);
  // In a job, it asks Slurm.
  if (recipe.time_limit && !is_job) add_time("--time-limit", *recipe.time_limit);
  if (recipe.drain_time) add_time("--drain-time", *recipe.drain_time);
  for (const auto& [name, amount] : recipe.resources.entries()) {
    if (name == kCpu || name == kGpu || name == kMemory) continue;
    add("--resource", absl::StrCat(name, "=", FormatNumber(ToPublicAmount(name, amount))));
  }
  return line;
}

std::string FindPidFile(const LaunchKey& launch) {
  return absl::StrReplaceAll(kFindPidFile, {{"@NAME@", ShellQuote(launch.name)}});
}

}  // namespace

std::string JobScript(const AutoscalerPlan& plan, const LaunchKey& launch,
                      const std::string& address, const fs::path& join_file) {
  return absl::StrReplaceAll(kJobScript, {{"@SETUP@", plan.recipes.at(launch.type).setup},
                                          {"@JOIN@", ShellQuote(join_file.native())},
                                          {"@WORKER@", WorkerLine(plan, launch, address)}});
}

std::string StartScript(const AutoscalerPlan& plan, const LaunchKey& launch,
                        const Invitation& invitation) {
  return absl::StrReplaceAll(kStartScript,
                             {{"@FIND@", FindPidFile(launch)},
                              {"@SETUP@", plan.recipes.at(launch.type).setup},
                              {"@JOIN@", ShellQuote(invitation.join_string)},
                              {"@WORKER@", WorkerLine(plan, launch, invitation.address)}});
}

std::string StopScript(const LaunchKey& launch) {
  return absl::StrReplaceAll(
      kStopScript, {{"@FIND@", FindPidFile(launch)}, {"@NAME@", ShellQuote(launch.name)}});
}

}  // namespace covey::head
