// The commands of `covey`. Each is called while the process has one thread, and returns the exit
// status, or an error for main to print.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

  std::string file;
  RunFlags run;

  // What a worker or a private cluster offers, in place of what the machine has.
  ResourceMap offer;
  bool no_worker = false;

  std::optional<Address> listen;
  std::optional<Address> advertise;
  std::string state_dir;
  std::string work_dir;
  std::optional<Duration> node_timeout;

  ResultsFormat format = ResultsFormat::kTable;
  bool json = false;
  bool detach = false;
  bool follow = false;
  bool force = false;
};

using Command = absl::StatusOr<int>(const Options& options);

// In daemons.cc.
Command ServeHead, ServeWorker, ServePrivateCluster;

// In control.cc.
Command Run, Resume, Watch, Stop;

// In inspect.cc.
Command ShowResources, ShowStatus, ShowWhy, ShowResults, ShowLogs, ShowList;

}  // namespace covey::cli
