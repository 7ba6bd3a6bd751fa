// Where things are in an experiment's folder. Paths are stored relative to it, so that the folder
// can be moved.

#pragma once

#include <cstdint>
#include <string>

#include "common/ids.h"
#include "common/status.h"
#include "covey/v1/trial.pb.h"

namespace covey::head {

// What an experiment is called, and where it is.
struct ExperimentKey {
  std::string id;
  std::string folder;
};

// "logs/7.log" for the first attempt of trial 7, "logs/7.2.log" for its second.
std::string LogPath(int64_t trial, int attempt);

// For the files of the latest attempt: "files/7", "files/7.2", or a function's trial's folder,
// where they join what is there.
std::string FilesPath(const v1::Trial& trial);

// Where a checkpoint lies from when it has arrived until its report is stored. All are in
// kIncomingPath, which may be deleted whenever no trial runs.
inline constexpr const char* kIncomingPath = "checkpoints/.incoming";
std::string IncomingPath(LeaseId lease, int upload);

// "checkpoints/7/checkpoint_000000" for the first of a command's trial 7. A function's are in its
// trial's folder.
std::string CheckpointPath(const v1::Trial& trial, int index);

// Whether a function's trial can have a folder of this name, beside all else that is there.
absl::Status CheckTrialFolder(const std::string& name);

// Makes the paths in a stored message absolute.
void Locate(const std::string& folder, v1::Report& report);
void Locate(const std::string& folder, v1::Trial& trial);
void Locate(const ExperimentKey& key, v1::ExperimentStatus& status);

}  // namespace covey::head
