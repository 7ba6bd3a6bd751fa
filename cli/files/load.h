// Turns what the user wrote into an Experiment. An error is INVALID_ARGUMENT, with one line for
// each fault, as in `sweep.yaml:6: unknown key "paralel"; did you mean "parallel"?`.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/string_view.h>

#include "common/status.h"
#include "covey/v1/experiment.pb.h"

namespace covey::cli {

inline constexpr size_t kLargestExperimentFile = 16 << 20;

struct LoadedExperiment {
  // Passes CheckExperiment.
  v1::Experiment experiment;

  // For the snapshot.
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  // Whole lines, to print once on standard error.
  std::vector<std::string> notices;
};

// What `covey run` was given besides a file. With a file, these replace what it says.
struct RunFlags {
  // "lr=0.1,0.01", "depth=1..8".
  std::vector<std::string> parameters;

  // The words after "--".
  std::vector<std::string> command;

  // Options as typed and in order, by name without the dashes: those that stand for a file's keys,
  // such as "trials" and "early-stopping", and maximize, minimize, goal and resource.
  std::vector<std::pair<std::string, std::string>> options;

  // From --map-path: a path in a Katib file's image, and the absolute local path that replaces it.
  std::vector<std::pair<std::string, std::string>> path_maps;
};

// A Covey or a Katib file. `path` is for messages and the default name. Does no I/O.
absl::StatusOr<LoadedExperiment> LoadFile(const std::string& path, absl::string_view bytes,
                                          const RunFlags& flags);

// An experiment given wholly on the command line.
absl::StatusOr<LoadedExperiment> LoadFlags(const RunFlags& flags);

// An experiment that a head has stored, with what `flags` replace. If it ran its whole grid, it
// runs all of the new one.
absl::StatusOr<LoadedExperiment> LoadChanges(const v1::Experiment& stored, const RunFlags& flags);

// The value of --trials, if that is a whole number.
std::optional<int64_t> TrialsFlag(const RunFlags& flags);

}  // namespace covey::cli
