#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/status.h"
#include "sdk/cpp/client/client.h"

namespace covey::inline sdk {

// How a worker starts this program.
struct Program {
  internal::Environment environment;

  // An object whose value is `environment`. Each task and constructor has it as its code, so that
  // the process that runs one can start others like itself.
  client::Ref code;

  // If it is shipped.
  client::Ref executable;
};

// Makes a Program when the first call needs one. Any thread may use it.
class Programs {
 public:
  // For a driver. On a private cluster, workers run its executable where it is.
  Programs(client::Client& client, std::vector<std::string> args);

  // For a process that runs calls, which learns from them.
  explicit Programs(client::Client& client) : client_(client) {}
  void Inherit(ObjectId code);

  // What is `detached` may start after the driver has gone, so it is always shipped.
  absl::StatusOr<std::shared_ptr<const Program>> Get(bool detached);

 private:
  using Slot = std::shared_ptr<const Program>;

  absl::StatusOr<Slot> Fill(Slot& slot, absl::FunctionRef<absl::StatusOr<Program>()> make);

  absl::StatusOr<Program> MakeUsual();
  absl::StatusOr<Program> Fetch(client::Ref code);
  absl::StatusOr<Program> Ship(internal::Environment environment);
  absl::StatusOr<Program> Publish(Program program);

  client::Client& client_;
  internal::Environment own_;
  bool is_private_ = false;

  // Never held during a wait, when another fiber of the same thread could ask for it.
  std::mutex mutex_;
  client::Ref inherited_;
  Slot usual_;
  Slot shipped_;
};

// A hash of this process's executable, as it was when it started.
absl::StatusOr<uint64_t> ProgramHash();

// The file name of this process's executable, as it was started.
std::string ProgramName();

// In a template: takes the driver's name, in place of the "exe" that it may have been started as.
void TakeDriversName();

// $COVEY_BINARY, else `usual` if it is there, else the one on PATH.
std::string CoveyProgram(const char* usual);

}  // namespace covey::inline sdk
