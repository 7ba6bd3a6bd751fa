// The commands of `covey`. Each is called while the process has one thread, and returns the exit
// status, or an error for main to print.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/files/load.h"
#include "cli/view/results.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/resources.h"
#include "common/status.h"

namespace covey::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadUsage = 2;
inline constexpr int kExitInterrupted = 130;

// What the command line said. Each command has options for only some of it.
struct Options {
  std::string head;

  // An experiment, and one of its trials.
  std::string name;
  std::optional<int64_t> trial;

  // Where `name` is an actor's.
  std::string name_space;

  std::string file;
  RunFlags run;

  // For `python -m covey.serve`: the interpreter, each KEY=VALUE, and its own options.
  std::string python = "python3";
  std::vector<std::string> arguments;
  std::vector<std::string> passed_on;

  // What a worker or a private cluster offers, in place of what the machine has.
  ResourceMap offer;
  int64_t store_bytes = 0;
  std::string memory_limit;
  bool no_worker = false;

  // The daemon ends when its standard input closes.
  bool temporary = false;

  std::optional<Address> listen;
  std::optional<Address> advertise;
  std::string state_dir;
  std::string tls_certificate;
  std::string tls_key;
  std::string work_dir;
  std::string log_dir;
  std::optional<Duration> node_timeout;
  std::string autoscaler_file;

  // For a worker.
  std::string launch;
  std::optional<Duration> time_limit;
  std::optional<Duration> drain_time;
  std::optional<Duration> head_timeout;

  // For the dashboard.
  std::optional<int> port;
  bool no_open = false;

  ResultsFormat format = ResultsFormat::kTable;
  bool json = false;
  bool all = false;
  bool detach = false;
  bool follow = false;
  bool force = false;
  bool retry_failed = false;
  bool restart_failed = false;
};

// `options`, with "NAME:TRIAL" taken apart. Only a folder can have a ":" in its name.
Options SplitTrial(Options options);

using Command = absl::StatusOr<int>(const Options& options);

// In daemons.cc.
Command ServeHead, ServeWorker;

// In upkeep.cc.
Command Drain, RotateToken;

// In private_cluster.cc.
Command ServePrivateCluster, ServeDriver;

// In control.cc.
Command Run, Watch, Stop;

// In resume.cc.
Command Resume;

// In inspect.cc.
Command ShowResults, ShowLogs, ShowList;

// In dashboard.cc.
Command ShowDashboard, WriteReport;

// In running.cc.
Command ShowResources, ShowStatus, ShowActors, ShowWhy, Kill;

// In applications.cc.
Command RunApplication, ShowApplications, DeleteApplication;

}  // namespace covey::cli
