#include "cli/commands/catalog.h"

#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "cli/commands/completion.h"
#include "common/companion.h"
#include "common/file.h"
#include "common/home.h"
#include "common/process.h"
#include "common/text.h"

namespace covey::cli {
namespace {

void DeclareHeadOption(Syntax& syntax, Options& options) {
  syntax.Text("--head", "ADDRESS", "The head (default: $COVEY_ADDRESS, else this host's)",
              options.head);
}

// Completion must not wait for a head, so it knows only those in the home folder.
std::vector<std::string> ExperimentNames() {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(HomeFolder() / "experiments", ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(name);
  }
  return names;
}

void DeclareName(Syntax& syntax, Options& options) {
  syntax.Required("NAME", "An experiment's name (its latest run), id or folder", options.name);
  syntax.Suggest("NAME", ExperimentNames);
  DeclareHeadOption(syntax, options);
}

void DeclareTrial(Syntax& syntax, Options& options, const std::string& help) {
  syntax.Add("TRIAL", "", help, [&trial = options.trial](const std::string& value) {
    const bool valid = absl::SimpleAtoi(value, &trial.emplace()) && *trial > 0;
    return valid ? absl::OkStatus() : Expected("a trial's number", value);
  });
}

void DeclareStoreSize(Syntax& syntax, Options& options) {
  syntax.Add("--object-store-memory", "SIZE", "Shared memory for objects (default: 30% of memory)",
             [&bytes = options.store_bytes](const std::string& value) {
               COVEY_ASSIGN_OR_RETURN(bytes, ParseBytes(value));
               return bytes > 0 ? absl::OkStatus() : Expected("a size above 0", value);
             });
}

void DeclareTime(Syntax& syntax, const std::string& name, const std::string& help,
                 std::optional<Duration>& time) {
  syntax.Add(name, "TIME", help, [&time](const std::string& value) {
    COVEY_ASSIGN_OR_RETURN(time, ParseDuration(value));
    return *time > Duration{} ? absl::OkStatus() : Expected("a time above 0", value);
  });
}

// It is for programs that start clusters for their tests.
void DeclareTemporary(Syntax& syntax, Options& options) {
  syntax.HiddenFlag("--temporary", options.temporary);
}

// What `run` and `resume` share.
void DeclareLaunch(Syntax& syntax, Options& options) {
  DeclareHeadOption(syntax, options);
  syntax.Amount("--cpus", "CPUs for the private cluster (default: this machine's)", kCpu);
  syntax.Amount("--gpus", "GPUs for the private cluster (default: this machine's)", kGpu);
  syntax.Flag("--detach", "Print the id and return; needs a standing head", options.detach);
  syntax.Add("-p,--parameter", "NAME=VALUES",
             "A list (lr=0.1,0.01) or a range (depth=1..8); repeatable",
             [&run = options.run](const std::string& value) {
               run.parameters.push_back(value);
               return absl::OkStatus();
             });
  syntax.Add("--map-path", "FROM=TO", "Point a path in a Katib file's image at a local one",
             [&run = options.run](const std::string& value) {
               COVEY_ASSIGN_OR_RETURN(const auto pair, SplitPair(value, "FROM=TO"));
               // Not every shell expands a ~ after the =.
               std::string to = pair.second;
               if (to == "~" || to.starts_with("~/"))
                 to.replace(0, 1, std::string(EnvironmentVariable("HOME")));
               std::error_code ignored;
               run.path_maps.emplace_back(pair.first, fs::absolute(to, ignored).lexically_normal());
               return absl::OkStatus();
             });
  syntax.Setting("maximize", "METRIC", "Rank trials by this metric, highest first; repeatable");
  syntax.Setting("minimize", "METRIC", "Rank trials by this metric, lowest first; repeatable");
  syntax.Setting("goal", "NUMBER", "End as soon as a trial is this good");
  syntax.Setting("search", "METHOD",
                 "grid, random, sobol, tpe, cmaes, gp or auto; then any ,KEY=VALUE");
  syntax.Setting("early-stopping", "METHOD", "asha, hyperband, median or pbt; then any ,KEY=VALUE");
  syntax.Setting("stop", "METRIC=N", "End a trial once it reports this much; repeatable");
  syntax.Setting("trials", "N", "How many points to run in all (default: the whole grid)");
  syntax.Setting("time-budget", "TIME", "The limit for the whole experiment, such as 2h");
  syntax.Setting("parallel", "N", "The most trials at once (default: as many as fit)");
  syntax.Setting("resource", "NAME=N", "What each trial holds, such as gpu=0.5; repeatable");
  syntax.Setting("env", "NAME=VALUE", "An environment variable for trials; repeatable");
  syntax.Setting("timeout", "TIME", "The limit for one attempt, such as 10m");
  syntax.Setting("grace", "TIME", "The time from SIGTERM to SIGKILL (default: 5s)");
  syntax.Setting("retries", "N", "How often a failed trial runs again (default: 0)");
  syntax.Setting("failure-limit", "N", "Give up once this many trials have failed");
  syntax.Setting("placement-timeout", "TIME", "How long to wait for a large enough worker");
  syntax.Setting("seed", "N", "Seed the search");
}

void DeclareRun(Syntax& syntax, Options& options) {
  syntax.Text("FILE", "", "A Covey or a Katib file; or give -p and a command after --",
              options.file);
  syntax.Setting("name", "NAME", "What to call the experiment");
  DeclareLaunch(syntax, options);
  syntax.Setting("include", "PATH", "Ship this though it is hidden or ignored; repeatable");
  syntax.Setting("exclude", "PATH", "Leave this out of the snapshot; repeatable");
}

void DeclareResume(Syntax& syntax, Options& options) {
  syntax.Required("NAME", "An experiment's name (its latest run), id or folder; or FILE alone",
                  options.name);
  syntax.Suggest("NAME", ExperimentNames);
  syntax.Text("FILE", "", "Its edited file; only the points that this adds will run", options.file);
  syntax.Flag("--retry-failed", "Run failed trials again, from their checkpoints",
              options.retry_failed);
  syntax.Flag("--restart-failed", "Run failed trials again, from the beginning",
              options.restart_failed);
  DeclareLaunch(syntax, options);
}

void DeclareStop(Syntax& syntax, Options& options) {
  DeclareName(syntax, options);
  syntax.Flag("--force", "Kill trials at once, with no grace period", options.force);
}

void DeclareResults(Syntax& syntax, Options& options) {
  DeclareName(syntax, options);
  syntax.Flag("--json", "The same as --format json", options.json);
  syntax.Add("--format", "FORMAT", "table (best first; the default), json or csv",
             [&format = options.format](const std::string& value) {
               const std::map<std::string, ResultsFormat> formats = {
                   {"table", ResultsFormat::kTable},
                   {"json", ResultsFormat::kJson},
                   {"csv", ResultsFormat::kCsv}};
               const auto named = formats.find(absl::AsciiStrToLower(value));
               if (named == formats.end()) return Expected("table, json or csv", value);
               format = named->second;
               return absl::OkStatus();
             });
  syntax.Suggest("--format", [] { return std::vector<std::string>{"table", "json", "csv"}; });
}

void DeclareLogs(Syntax& syntax, Options& options) {
  DeclareName(syntax, options);
  DeclareTrial(syntax, options, "A trial's number (default: all, each line labelled)");
  syntax.Flag("-f,--follow", "Go on printing until the trial or experiment ends", options.follow);
}

void DeclareWhy(Syntax& syntax, Options& options) {
  syntax.Required("NAME", "An experiment, application or deployment; an actor, task or job",
                  options.name);
  syntax.Suggest("NAME", ExperimentNames);
  DeclareHeadOption(syntax, options);
  DeclareTrial(syntax, options, "A trial's number (default: the whole experiment)");
}

void DeclareReport(Syntax& syntax, Options& options) {
  DeclareHeadOption(syntax, options);
  syntax.Flag("--json", "Print JSON", options.json);
}

void DeclareDashboard(Syntax& syntax, Options& options) {
  syntax.Text("NAME", "", "An experiment to begin with", options.name);
  syntax.Suggest("NAME", ExperimentNames);
  DeclareHeadOption(syntax, options);
  syntax.Add("--port", "PORT", "Serve it here (default: a local head's own port, else a free one)",
             [&port = options.port](const std::string& value) {
               const bool valid =
                   absl::SimpleAtoi(value, &port.emplace()) && *port >= 0 && *port <= UINT16_MAX;
               return valid ? absl::OkStatus() : Expected("a port from 0 to 65535", value);
             });
  syntax.Flag("--no-open", "Only print the link", options.no_open);
}

void DeclareHtmlReport(Syntax& syntax, Options& options) {
  DeclareName(syntax, options);
  syntax.Text("-o,--output", "FILE", "Where to write it, or - (default: NAME.html)", options.file);
}

void DeclareActors(Syntax& syntax, Options& options) {
  DeclareReport(syntax, options);
  syntax.Flag("--all", "Also the latest that have ended", options.all);
}

void DeclareKill(Syntax& syntax, Options& options) {
  syntax.Required("ACTOR", "An actor's name or id", options.name);
  DeclareHeadOption(syntax, options);
  syntax.Text("--namespace", "NAME", "Needed if several have an actor of that name",
              options.name_space);
}

void DeclareServeRun(Syntax& syntax, Options& options) {
  syntax.Required("IMPORT_PATH",
                  "MODULE:NAME of a bound deployment, or of a function that makes one",
                  options.name);
  syntax.Pairs("KEY=VALUE, for the dict that such a function gets", options.arguments);
  DeclareHeadOption(syntax, options);
  syntax.Text("--python", "PROGRAM", "The Python to import it with (default: python3)",
              options.python);
  syntax.PassedOn("--name", "NAME", "What to call it; it replaces its namesake (default: default)");
  syntax.PassedOn("--route-prefix", "PATH", "The requests that it takes (default: /)");
  syntax.PassedOn("--no-route", "", "Take no HTTP requests, only calls through handles");
  syntax.PassedOn("--app-dir", "DIR", "Where to find the module (default: the current folder)");
  syntax.PassedOn("--working-dir", "DIR", "A folder to import from and to ship to the replicas");
  syntax.PassedOn("--host", "HOST", "Where workers listen for HTTP (default: 127.0.0.1)");
  syntax.PassedOn("--port", "PORT", "Default: 8000; 0 picks a free one");
  syntax.PassedOn("--request-timeout-s", "N", "Answer 408 after this many seconds");
  syntax.PassedOn("--http-json", "JSON", "Any of the HTTP options, as an object");
  syntax.PassedOn("--non-blocking", "", "Return once it runs; needs a standing head");
  syntax.PassedOn("--cpus", "N", "CPUs for the private cluster (default: this machine's)");
  syntax.PassedOn("--gpus", "N", "GPUs for the private cluster (default: this machine's)");
}

void DeclareServeStatus(Syntax& syntax, Options& options) {
  syntax.Text("NAME", "", "An application (default: all)", options.name);
  DeclareReport(syntax, options);
}

void DeclareServeDelete(Syntax& syntax, Options& options) {
  syntax.Required("NAME", "An application", options.name);
  DeclareHeadOption(syntax, options);
}

void DeclareHead(Syntax& syntax, Options& options) {
  DeclareTemporary(syntax, options);
  syntax.HostAndPort("--listen", "Default: 127.0.0.1:7450; port 0 picks a free one",
                     kDefaultHeadPort, options.listen);
  syntax.Text("--state-dir", "DIR", "Where experiments are kept (default: $COVEY_HOME)",
              options.state_dir);
  syntax.Text("--log-dir", "DIR", "Where its log is kept, or off (default: logs in --state-dir)",
              options.log_dir);
  syntax.Text("--tls-cert", "FILE", "Your own certificate and its chain (default: it makes one)",
              options.tls_certificate);
  syntax.Text("--tls-key", "FILE", "The key of --tls-cert", options.tls_key);
  DeclareTime(syntax, "--node-timeout", "A worker silent for this long is lost (default: 10s)",
              options.node_timeout);
  syntax.Text("--autoscaler", "FILE", "Get nodes from Slurm, or by commands, as work needs them",
              options.autoscaler_file);
}

void DeclareWorker(Syntax& syntax, Options& options) {
  DeclareHeadOption(syntax, options);
  syntax.Amount("--cpus", "CPUs to offer (default: all that it may use)", kCpu);
  syntax.Amount("--gpus", "GPUs to offer (default: all that it may use)", kGpu);
  syntax.Amount("--memory", "Memory to offer, such as 16GiB", kMemory);
  syntax.Text("--memory-limit", "SIZE",
              "The most that it and its work may use, or off (default: all there is)",
              options.memory_limit);
  syntax.CustomResources();
  DeclareStoreSize(syntax, options);
  DeclareTemporary(syntax, options);
  syntax.HostAndPort("--listen", "Its one port (default: a free one)", 0, options.listen);
  syntax.HostAndPort("--advertise", "Where others reach that port, if it is forwarded", 0,
                     options.advertise);
  syntax.Text("--work-dir", "DIR", "Where trials run (default: $COVEY_HOME/work)",
              options.work_dir);
  DeclareTime(syntax, "--time-limit", "Be gone within this time (default: its Slurm job's)",
              options.time_limit);
  DeclareTime(syntax, "--drain-time", "How long before that limit it drains (default: up to 2m)",
              options.drain_time);
  DeclareTime(syntax, "--head-timeout", "End after this long with no head (default: wait)",
              options.head_timeout);
  syntax.Text("--launch", "NAME", "The autoscaler's name for it; set by the autoscaler",
              options.launch);
  syntax.Text("--log-dir", "DIR", "Where its log is kept, or off (default: $COVEY_HOME/logs)",
              options.log_dir);
}

void DeclareDrain(Syntax& syntax, Options& options) {
  syntax.Required("NODE", "A node's name, id or host", options.name);
  DeclareHeadOption(syntax, options);
  syntax.Flag("--no-wait", "Return once it has begun, not when it has gone", options.detach);
}

void DeclarePrivateCluster(Syntax& syntax, Options& options) {
  syntax.Amount("--cpus", "CPUs to offer", kCpu);
  syntax.Amount("--gpus", "GPUs to offer", kGpu);
  syntax.CustomResources();
  syntax.Flag("--no-worker", "Only read experiments", options.no_worker);
}

void DeclareDriver(Syntax& syntax, Options& options) {
  syntax.Text("--head", "ADDRESS", "A head's address, auto, local or own-worker", options.head);
  syntax.CustomResources();
  DeclareStoreSize(syntax, options);
}

constexpr CommandEntry kCommands[] = {
    {"run", Run, DeclareRun, "Experiments", "Run an experiment and watch it",
     "covey run sweep.yaml\n"
     "covey run -p lr=0.1,0.01 -p depth=1..8 --maximize accuracy -- python3 train.py {lr} {depth}"},
    {"watch", Watch, DeclareName, "Experiments", "Show an experiment's progress until it ends",
     "covey watch svm"},
    {"stop", Stop, DeclareStop, "Experiments", "Stop an experiment, so that it can be resumed",
     "covey stop svm"},
    {"resume", Resume, DeclareResume, "Experiments",
     "Go on with an experiment, retry its failures or extend it",
     "covey resume svm\ncovey resume svm --retry-failed\ncovey resume svm --trials 200\n"
     "covey resume svm -p depth=1..12\ncovey resume sweep.yaml"},
    {"results", ShowResults, DeclareResults, "Experiments",
     "Print each trial's parameters and metrics",
     "covey results svm\ncovey results svm/2 --format csv > svm.csv"},
    {"logs", ShowLogs, DeclareLogs, "Experiments", "Print what trials have printed",
     "covey logs svm 4\ncovey logs svm --follow"},
    {"why", ShowWhy, DeclareWhy, "Experiments", "Say why a trial, an actor or a task waits",
     "covey why svm\ncovey why svm 9\ncovey why Learner"},
    {"list", ShowList, DeclareHeadOption, "Experiments", "List experiments, oldest first",
     "covey list"},
    {"dashboard", ShowDashboard, DeclareDashboard, "Experiments",
     "Open the cluster and its experiments in a browser",
     "covey dashboard\ncovey dashboard svm --head lab1:7450"},
    {"report", WriteReport, DeclareHtmlReport, "Experiments",
     "Write an experiment's table and charts as one HTML file",
     "covey report svm\ncovey report svm/2 -o results.html"},
    {"serve run", RunApplication, DeclareServeRun, "Serving",
     "Deploy a Python application, and serve it until Ctrl-C",
     "covey serve run model:app\n"
     "covey serve run model:build size=large --name large --route-prefix /large --non-blocking"},
    {"serve status", ShowApplications, DeclareServeStatus, "Serving",
     "Show replicas, queues, latencies and the last changes",
     "covey serve status\ncovey serve status large --json"},
    {"serve delete", DeleteApplication, DeclareServeDelete, "Serving",
     "Remove an application, once its requests are finished", "covey serve delete large"},
    {"head", ServeHead, DeclareHead, "Clusters", "Run a cluster's head, in the foreground",
     "covey head\ncovey head --listen 0.0.0.0:7450"},
    {"worker", ServeWorker, DeclareWorker, "Clusters",
     "Offer this machine to a cluster, in the foreground",
     "covey worker\nCOVEY_TOKEN=... covey worker --head lab1:7450 --cpus 8 --resource licence=2"},
    {"drain", Drain, DeclareDrain, "Clusters", "Have a worker hand its work on, and exit",
     "covey drain n2"},
    {"status", ShowStatus, DeclareReport, "Clusters", "Show the nodes, and who holds what",
     "covey status"},
    {"actors", ShowActors, DeclareActors, "Clusters", "List actors, oldest first",
     "covey actors\ncovey actors --all --json"},
    {"kill", Kill, DeclareKill, "Clusters", "End an actor and all that it owns",
     "covey kill parameters\ncovey kill parameters --namespace training"},
    {"resources", ShowResources, DeclareReport, "Clusters",
     "Show what the cluster has, and what is free", "covey resources --json"},
    {"rotate-token", RotateToken, DeclareHeadOption, "Clusters",
     "Replace the token, while all work goes on", "covey rotate-token"},
    {"completion", PrintCompletionScript, DeclareCompletion, "Set-up",
     "Print the script with which a shell completes commands",
     "covey completion bash > ~/.covey.bash    # then source it in ~/.bashrc"},
    {kPrivateClusterCommand, ServePrivateCluster, DeclarePrivateCluster, "",
     "Run a head and a worker until standard input closes", "covey private-cluster --cpus 2"},
    {kDriverCommand, ServeDriver, DeclareDriver, "",
     "Find a worker for a driver, or run one until standard input closes",
     "covey for-driver --head auto"},
};

}  // namespace

std::span<const CommandEntry> Commands() { return kCommands; }

}  // namespace covey::cli
