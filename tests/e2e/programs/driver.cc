// Usage: driver STORY [ADDRESS]
//
// Short stories of a driver, for what has to be watched from outside.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <map>

#include <covey/covey.h>

#include "tests/e2e/programs/tally.h"

namespace {

using ::covey::Get;

absl::Status Speak() {
  std::printf("to stdout\n");
  std::cerr << "to stderr\n";
  return absl::OkStatus();
}

void SpeakAndDie() {
  std::printf("last words");
  raise(SIGKILL);
}

int Depth(int levels) { return levels == 0 ? 0 : 1 + Get(covey::Run<Depth>(levels - 1)).value(); }

int Print() {
  const bool spoke = Get(covey::Run<Speak>()).ok();
  const bool died = !Get(covey::Run<SpeakAndDie>({.max_retries = 0, .name = "doomed"})).ok();
  return spoke && died ? 0 : 1;
}

int Nest() {
  std::cout << Get(covey::Run<Depth>(3)).value() << "\n";
  return 0;
}

int DeleteItselfAndNest() {
  std::filesystem::remove(std::filesystem::read_symlink("/proc/self/exe"));
  return Nest();
}

int LeaveTally() {
  covey::Actor<Tally>::Export<&Tally::Add>();
  const covey::ActorOptions options = {
      .name = "tally", .name_space = "shared", .detached = true, .max_restarts = 1};
  return covey::Spawn<Tally>(options).status().ok() ? 0 : 1;
}

int Stay() {
  std::cerr << "has " << covey::ClusterResources()->at("CPU") << " CPUs\n";
  return pause();
}

}  // namespace

int main(int argc, char** argv) {
  const covey::InitOptions options = {.address = argc > 2 ? argv[2] : ""};
  const auto init = [&] {
    const absl::Status status = covey::Init(argc, argv, options);
    if (!status.ok()) std::cerr << status << "\n";
    return status.ok();
  };
  if (!init()) return 1;
  const std::string story = argv[1];
  if (story == "again") {
    const covey::Ref<int> old = covey::Put(1);
    covey::Shutdown();
    if (!init()) return 1;
    std::cout << Get(covey::Run<Depth>(old)).status().message() << "\n";
    return Nest();
  }
  const std::map<std::string, int (*)()> stories = {{"print", Print},
                                                    {"nest", Nest},
                                                    {"delete", DeleteItselfAndNest},
                                                    {"tally", LeaveTally},
                                                    {"stay", Stay}};
  return stories.at(story)();
}
