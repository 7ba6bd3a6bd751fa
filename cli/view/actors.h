// Actors, and why they or their tasks wait, as whole texts.

#pragma once

#include <string>
#include <vector>

#include "covey/v1/actors.pb.h"
#include "covey/v1/cluster.pb.h"
#include "covey/v1/serve.pb.h"

namespace covey::cli {

// One row for each actor.
std::string FormatActors(const v1::ListActorsResponse& list);
std::string ActorsJson(const v1::ListActorsResponse& list);

// The jobs, actors, tasks, placement groups and applications of one cluster.
struct Work {
  v1::ClusterStatus status;

  // With the dead ones.
  v1::ListActorsResponse actors;

  v1::ServeStatus serving;

  // Why those that have this name, class or id wait, or what they own does; else what they hold;
  // else how they ended. Empty if there are none.
  std::string Why(const std::string& name) const;

  // The names and classes that Why knows, each once.
  std::vector<std::string> Names() const;
};

}  // namespace covey::cli
