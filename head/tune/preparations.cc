#include "head/tune/preparations.h"

#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/text.h"
#include "head/spec/experiment_check.h"
#include "head/tune/folder_layout.h"

namespace covey::head {
namespace {

constexpr size_t kLargestPreparation = 17 << 20;
constexpr size_t kLargestPayload = 16 << 20;
constexpr size_t kLongestName = 1000;

}  // namespace

Preparations::Preparations(const ExperimentState& state) : spec_(state.spec()) {
  if (!spec_.client().prepares()) return;
  state.ForEachTrial(
      [&](const internal::TrialRecord& record) { folders_.insert(record.trial().folder()); });
}

absl::Status Preparations::Check(const v1::Preparation& preparation) const {
  if (preparation.exhausted()) return absl::OkStatus();
  if (preparation.payload().size() > kLargestPayload ||
      preparation.ByteSizeLong() > kLargestPreparation) {
    return absl::InvalidArgumentError(absl::StrCat("it is over ", FormatBytes(kLargestPayload)));
  }
  if (preparation.name().size() > kLongestName) {
    return absl::InvalidArgumentError(
        absl::StrCat("its name is over ", kLongestName, " bytes long"));
  }
  if (!preparation.folder().empty()) COVEY_RETURN_IF_ERROR(CheckTrialFolder(preparation.folder()));
  if (preparation.has_resources()) {
    const int bundles = preparation.children().bundles_size();
    if (bundles > (spec_.has_function() ? kMostBundles : 0)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "only a function can reserve bundles for its children, and at most ", kMostBundles));
    }
    COVEY_RETURN_IF_ERROR(Needs::From(preparation.resources(), preparation.children()).status());
  }
  const bool needs_parameters = spec_.search() == "client" && preparation.attempts() == 0;
  return preparation.has_parameters() || needs_parameters
             ? CheckPreparedPoint(spec_, preparation.parameters())
             : absl::OkStatus();
}

void Preparations::Apply(const v1::Preparation& preparation, internal::TrialRecord& record) {
  v1::Trial& trial = *record.mutable_trial();
  if (preparation.has_parameters()) {
    *trial.mutable_parameters() = preparation.parameters();
  } else if (record.has_clone()) {
    *trial.mutable_parameters() = record.clone().parameters();
  }
  trial.set_payload(preparation.payload());
  if (preparation.has_resources()) {
    const Needs needs =
        Needs::From(preparation.resources(), preparation.children()).value_or(Needs());
    record.clear_bundles();
    for (const Resources& bundle : needs.bundles) *record.add_bundles() = bundle.ToProto();
    record.set_strategy(needs.strategy);
  }
  if (record.has_clone() || !spec_.has_function()) return;
  if (!preparation.name().empty()) trial.set_name(preparation.name());
  if (!preparation.folder().empty()) trial.set_folder(preparation.folder());
  // Two trials in one folder would replace each other's checkpoints.
  while (!folders_.insert(trial.folder()).second) {
    absl::StrAppend(trial.mutable_folder(), "_", trial.id());
  }
}

}  // namespace covey::head
