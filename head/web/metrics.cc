#include "head/web/metrics.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "common/file.h"

namespace covey::head {
namespace {

const int64_t kStartSeconds = std::time(nullptr);

// Calls `use` for each state of an enum but the unspecified one, so that a count of 0 is told too.
void ForEachState(const google::protobuf::EnumDescriptor* states,
                  absl::FunctionRef<void(int state, const std::string& name)> use) {
  for (int i = 1; i < states->value_count(); ++i) {
    use(states->value(i)->number(), absl::AsciiStrToLower(states->value(i)->name()));
  }
}

template <typename Items, typename Test>
double CountOf(const Items& items, Test test) {
  return static_cast<double>(std::count_if(items.begin(), items.end(), test));
}

void ExposeOwners(const v1::ClusterStatus& cluster, Exposition& out) {
  std::vector<const v1::Owner*> owners;
  for (const v1::Owner& top : cluster.owners()) owners.push_back(&top);
  for (size_t i = 0; i < owners.size(); ++i) {
    for (const v1::Owner& child : owners[i]->children()) owners.push_back(&child);
  }
  const auto count = [&](absl::FunctionRef<bool(const v1::Owner&)> counts) {
    for (const char* kind :
         {"experiment", "trial", "job", "actor", "tasks", "group", "application", "deployment"}) {
      out.Add(CountOf(owners, [&](auto* owner) { return owner->kind() == kind && counts(*owner); }),
              {{"kind", kind}});
    }
  };
  out.Gauge("covey_owners", "What is in the tree of who holds what.");
  count([](const v1::Owner& /*any*/) { return true; });
  out.Gauge("covey_owners_waiting", "Of those, the ones that do not get what they ask for.");
  count([](const v1::Owner& owner) { return !owner.wait_reason().empty(); });
}

void ExposeAutoscaler(const v1::AutoscalerStatus& autoscaler, Exposition& out) {
  using Launch = v1::AutoscalerStatus::Launch;
  out.Gauge("covey_autoscaler_launches", "Nodes that the autoscaler has asked for.");
  for (const auto& type : autoscaler.types()) {
    ForEachState(Launch::State_descriptor(), [&](int state, const std::string& name) {
      const auto counts = [&](const Launch& launch) {
        return launch.type() == type.name() && launch.state() == state;
      };
      out.Add(CountOf(autoscaler.launches(), counts), {{"type", type.name()}, {"state", name}});
    });
  }
  out.Gauge("covey_autoscaler_failures", "Launches that have failed in a row.");
  for (const auto& type : autoscaler.types()) out.Add(type.failures(), {{"type", type.name()}});
  out.Gauge("covey_autoscaler_provider_failing", "1 while the provider cannot be asked.");
  out.Add(autoscaler.error().empty() ? 0 : 1);
}

}  // namespace

void ExposeCluster(const v1::ClusterStatus& cluster, Exposition& out) {
  out.Gauge("covey_build_info", "The head's release.");
  out.Add(1, {{"version", COVEY_VERSION}});
  out.Gauge("covey_nodes", "Live nodes, and those lost in the last hour.");
  ForEachState(v1::Node::State_descriptor(), [&](int state, const std::string& name) {
    out.Add(CountOf(cluster.nodes(), [&](const v1::Node& node) { return node.state() == state; }),
            {{"state", name}});
  });
  out.Gauge("covey_resources", "What the live nodes offer. Memory is in bytes.");
  for (const auto& [name, amount] : cluster.cluster()) out.Add(amount, {{"resource", name}});
  out.Gauge("covey_resources_available", "What they offer less what is leased.");
  for (const auto& [name, amount] : cluster.available()) out.Add(amount, {{"resource", name}});
  ExposeOwners(cluster, out);
  out.Gauge("covey_storage_failing", "1 while the head cannot write to its disk.");
  out.Add(cluster.storage_error().empty() ? 0 : 1);
  out.Gauge("covey_damaged_experiments", "Experiments whose folders were found unreadable.");
  out.Add(cluster.damaged_size());
  if (cluster.has_autoscaler()) ExposeAutoscaler(cluster.autoscaler(), out);
}

void ExposeExperiments(const v1::ListResponse& running, Exposition& out) {
  out.Gauge("covey_trials", "The trials of the experiments that are running.");
  for (const v1::ExperimentStatus& status : running.experiments()) {
    const v1::TrialCounts& counts = status.counts();
    for (const auto& [state, count] :
         {std::pair("pending", counts.pending()), std::pair("running", counts.running()),
          std::pair("paused", counts.paused()), std::pair("succeeded", counts.succeeded()),
          std::pair("stopped", counts.stopped()), std::pair("failed", counts.failed())}) {
      out.Add(static_cast<double>(count), {{"experiment", status.name()}, {"state", state}});
    }
  }
  out.Gauge("covey_trials_planned", "How many trials they will have, if they have an end.");
  for (const v1::ExperimentStatus& status : running.experiments()) {
    if (!status.counts().has_planned()) continue;
    out.Add(static_cast<double>(status.counts().planned()), {{"experiment", status.name()}});
  }
}

void ExposeServing(const v1::ServeStatus& serving, Exposition& out) {
  using Deployment = v1::DeploymentStatus;
  const v1::ApplicationStatus* application = nullptr;
  const auto each = [&](absl::FunctionRef<void(const Deployment&)> use) {
    for (const v1::ApplicationStatus& next : serving.applications()) {
      application = &next;
      for (const Deployment& deployment : next.deployments()) use(deployment);
    }
  };
  const auto add = [&](const Deployment& of, double value) {
    out.Add(value, {{"application", application->name()}, {"deployment", of.name()}});
  };
  const auto add_by = [&](const Deployment& of, const char* label, absl::string_view name,
                          double value) {
    out.Add(value,
            {{"application", application->name()}, {"deployment", of.name()}, {label, name}});
  };

  out.Gauge("covey_serve_replicas", "A deployment's replicas.");
  each([&](const Deployment& of) {
    ForEachState(v1::ReplicaStatus::State_descriptor(), [&](int state, const std::string& name) {
      const auto counts = [&](const auto& replica) { return replica.state() == state; };
      add_by(of, "state", name, CountOf(of.replicas(), counts));
    });
  });
  out.Gauge("covey_serve_target_replicas", "How many it should have.");
  each([&](const Deployment& of) { add(of, of.target_replicas()); });
  out.Gauge("covey_serve_queued_requests", "Requests that wait for a replica.");
  each([&](const Deployment& of) { add(of, static_cast<double>(of.queued())); });
  out.Gauge("covey_serve_ongoing_requests", "Requests that have a replica.");
  each([&](const Deployment& of) { add(of, static_cast<double>(of.ongoing())); });
  out.Counter("covey_serve_requests_total", "Requests that have ended.");
  each([&](const Deployment& of) {
    const v1::RequestCounts& counts = of.counts();
    for (const auto& [outcome, count] :
         {std::pair("answered", counts.answered()), std::pair("failed", counts.failed()),
          std::pair("refused", counts.refused()), std::pair("expired", counts.expired()),
          std::pair("cancelled", counts.cancelled())}) {
      add_by(of, "outcome", outcome, static_cast<double>(count));
    }
  });
  out.Gauge("covey_serve_latency_seconds", "Of the requests that ended in the last minute.");
  each([&](const Deployment& of) {
    if (!of.has_latency()) return;
    add_by(of, "percentile", "50", of.latency().p50_ms() / 1000);
    add_by(of, "percentile", "90", of.latency().p90_ms() / 1000);
    add_by(of, "percentile", "99", of.latency().p99_ms() / 1000);
  });
}

void ExposeProcess(Exposition& out) {
  out.Gauge("process_start_time_seconds", "When the head started, since 1970.");
  out.Add(static_cast<double>(kStartSeconds));
  out.Counter("process_cpu_seconds_total", "The head's processor time.");
  out.Add(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);

  const std::vector<std::string> pages =
      absl::StrSplit(ReadFile("/proc/self/statm", 4096).value_or(""), ' ');
  out.Gauge("process_resident_memory_bytes", "The head's resident memory.");
  if (double resident = 0; pages.size() > 1 && absl::SimpleAtod(pages[1], &resident)) {
    out.Add(resident * getpagesize());
  }

  out.Gauge("process_open_fds", "The head's open files and connections.");
  std::error_code error;
  for (fs::directory_iterator fd("/proc/self/fd", error), end; fd != end; fd.increment(error)) {
    out.Add(1);
  }
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  out.Gauge("process_max_fds", "Its limit of those.");
  out.Add(static_cast<double>(limit.rlim_cur));
}

}  // namespace covey::head
