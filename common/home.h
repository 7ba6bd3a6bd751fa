// COVEY_HOME: where the daemons and commands of one user on one host find each other.
//
//   token             the standing head's token; its join string, once it listens beyond loopback
//   .keys/            that head's keys and join string, unless it has --state-dir
//   heads/ID          one record for each running head, locked by it
//   workers/ID        the same for each worker that drivers may use
//   head.db           the standing head's state, unless it has --state-dir
//   experiments/      NAME/RUN folders, of that head and of private clusters
//   work/             workers' working directories

#pragma once

#include "common/file.h"

namespace covey {

// $COVEY_HOME, else ~/.covey, as an absolute path. It may not exist yet.
fs::path HomeFolder();

}  // namespace covey
