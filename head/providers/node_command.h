#pragma once

#include <string>

#include "common/program.h"
#include "common/status.h"
#include "covey/v1/experiment.pb.h"
#include "head/autoscale/provider.h"
#include "head/spec/compiled_command.h"

namespace covey::head {

// The user's command that starts or stops a node. Its placeholders are {name}, {type}, {index},
// {host} and {head}. As in a trial's command, their values never become part of a shell line.
class NodeCommand {
 public:
  // Refuses an unknown placeholder, and {host} unless there are hosts.
  static absl::StatusOr<NodeCommand> Compile(const v1::Command& command, bool has_hosts);

  // With this process's environment, but for its token.
  ProgramCall Render(const LaunchKey& launch, const std::string& host,
                     const std::string& head) const;

 private:
  CompiledCommand compiled_;
};

}  // namespace covey::head
