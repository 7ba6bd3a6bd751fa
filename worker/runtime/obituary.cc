#include "worker/runtime/obituary.h"

#include <csignal>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/exit.h"
#include "common/text.h"

namespace covey::worker {
namespace {

using internal::Exit;
using internal::Failure;

std::string Indented(const std::string& lines) {
  return "\n  " + absl::StrReplaceAll(lines, {{"\n", "\n  "}});
}

// Reading on from the name of the process.
std::string Cause(const HostedLease& lease, const Executor& executor, const Exit& exit) {
  if (!exit.error().empty()) {
    return (exit.cause() == Exit::NOT_STARTED ? "could not start: " : "was lost: ") + exit.error();
  }
  if (lease.stillbirth)
    return "failed in its constructor:\n" + lease.stillbirth->failure().message();
  if (lease.leaving) return "exited on purpose";
  if (!executor.offence.empty()) return executor.offence;
  if (lease.stopped && lease.is_replica()) {
    return "was stopped: its graceful_shutdown_timeout_s ran out, it was killed, or its node shut "
           "down";
  }
  if (lease.stopped)
    return "was stopped, by a kill, the end of its owner or the shutdown of its node";
  std::string cause = DescribeExit(exit);
  if (lease.hosting.has_actor() && lease.constructing) {
    cause += " in its constructor";
  } else if (lease.hosting.has_actor() && !lease.calls.empty()) {
    cause += " while running " + lease.RunningName();
  }
  if (exit.signal() == SIGKILL) cause += " (the kernel does that when memory runs out)";
  return cause;
}

}  // namespace

Obituary WriteObituary(const HostedLease& lease, const Executor& executor, Exit exit,
                       const std::string& node, const std::string& last_output) {
  const internal::ActorSpec& actor = lease.hosting.actor();
  std::string text = "its process";
  if (lease.hosting.has_actor()) {
    text = absl::StrCat("actor ", actor.constructor().name(),
                        actor.name().empty() ? "" : " " + JsonQuote(actor.name()));
  }
  absl::StrAppend(&text, " on ", node.empty() ? "its node" : node);
  if (executor.pid != 0) absl::StrAppend(&text, " (pid ", executor.pid, ")");
  absl::StrAppend(&text, " ", Cause(lease, executor, exit));
  const bool explained = lease.stillbirth || lease.leaving || lease.stopped;
  if (!explained && !last_output.empty()) text += "; its last output:" + Indented(last_output);

  if (exit.cause() == Exit::STOPPED && !lease.stopped) exit.set_cause(Exit::FINISHED);
  if (exit.cause() == Exit::FINISHED && executor.out_of_memory && exit.signal() == SIGKILL) {
    exit.set_out_of_memory(true);
    exit.set_error(executor.offence);
  }
  // The next one would do no better.
  const bool failed_by_itself =
      exit.status() != 0 || (exit.signal() != 0 && exit.signal() != SIGKILL);
  if (exit.cause() == Exit::FINISHED && executor.pid == 0 &&
      (failed_by_itself || !executor.offence.empty())) {
    exit.set_cause(Exit::NOT_STARTED);
    exit.set_error(text);
  }
  if (!lease.hosting.has_actor() || (exit.cause() == Exit::NODE_FAULT && executor.pid == 0)) {
    const auto kind = exit.out_of_memory() ? Failure::OUT_OF_MEMORY : Failure::WORKER_CRASHED;
    return {FailedValue(kind, text), exit};
  }

  exit.set_is_final(lease.stillbirth || lease.leaving || exit.cause() == Exit::NOT_STARTED);
  const bool may_restart = !exit.is_final() && lease.hosting.may_restart();
  internal::Value why =
      FailedValue(may_restart ? Failure::ACTOR_UNAVAILABLE : Failure::ACTOR_DIED, text);
  // Nothing holds what an exception refers to, once its process has gone.
  if (lease.stillbirth && lease.stillbirth->contained().empty())
    why.set_data(lease.stillbirth->data());
  exit.set_death(why.SerializeAsString());
  return {std::move(why), std::move(exit)};
}

}  // namespace covey::worker
