#pragma once

#include <string>

#include <absl/container/flat_hash_set.h>

#include "covey/v1/experiments.pb.h"
#include "head/rpc/shell.h"

namespace covey::head {

// Finds, starts and stops experiments, between the core and their folders. Each method waits, and
// is the call of the same name in covey.v1.Experiments. Used on the shell's loop.
class Lifecycle {
 public:
  explicit Lifecycle(Shell& shell) : shell_(shell) {}

  absl::StatusOr<ExperimentKey> Find(const std::string& name);

  // From the core if it runs here, else from its folder.
  absl::StatusOr<v1::ExperimentStatus> Status(const ExperimentKey& key);

  // As HeldFolders::Read. It sees all that the core has decided so far, if the disk allows.
  template <typename Work>
  auto Read(const ExperimentKey& key, Work work) {
    shell_.Settle(key.folder);
    auto result = shell_.folders().Read(key.folder, work);
    NoteDamage(key, StatusOf(result));
    return result;
  }

  // `program` is null unless the experiment runs a function.
  absl::StatusOr<v1::ExperimentStatus> Submit(v1::SubmitRequest& request,
                                              const internal::TrialProgram* program);
  absl::StatusOr<v1::ExperimentStatus> Resume(const v1::ResumeRequest& request,
                                              const internal::TrialProgram* program);

  absl::StatusOr<v1::ExperimentStatus> Stop(const v1::StopRequest& request);

 private:
  static absl::Status StatusOf(const absl::Status& status) { return status; }
  template <typename Value>
  static absl::Status StatusOf(const absl::StatusOr<Value>& result) {
    return result.status();
  }

  void NoteDamage(const ExperimentKey& key, const absl::Status& status);

  // Waits until no other call holds `claim`, and holds it until the result is destroyed. A call
  // that is sent again may overlap its first try.
  [[nodiscard]] auto Claim(std::string claim);

  absl::StatusOr<v1::ExperimentStatus> Run(const ExperimentKey& key, ExperimentWriter writer,
                                           ExperimentState state,
                                           const std::string& idempotency_key);

  Shell& shell_;
  absl::flat_hash_set<std::string> claims_;
  Condition released_;
};

}  // namespace covey::head
