// Where things are in an experiment's folder. Paths are stored relative to it, so that the folder
// can be moved.

#pragma once

#include <cstdint>
#include <string>

#include "covey/v1/trial.pb.h"

namespace covey::head {

// What an experiment is called, and where it is.
struct ExperimentKey {
  std::string id;
  std::string folder;
};

// "logs/7.log" for the first attempt of trial 7, "logs/7.2.log" for its second.
std::string LogPath(int64_t trial, int attempt);

// "files/7", "files/7.2".
std::string FilesPath(int64_t trial, int attempt);

// Makes the paths in a stored message absolute.
void Locate(const std::string& folder, v1::Trial& trial);
void Locate(const ExperimentKey& key, v1::ExperimentStatus& status);

}  // namespace covey::head
