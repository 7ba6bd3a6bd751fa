#include "head/tune/folder_layout.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <re2/re2.h>

#include "common/text.h"

namespace covey::head {
namespace {

std::string AttemptName(int64_t trial, int attempt) {
  return attempt == 1 ? absl::StrCat(trial) : absl::StrCat(trial, ".", attempt);
}

void MakeAbsolute(const std::string& folder, std::string& path) {
  if (!path.empty()) path = absl::StrCat(ToUtf8(folder), "/", path);
}

}  // namespace

std::string LogPath(int64_t trial, int attempt) {
  return absl::StrCat("logs/", AttemptName(trial, attempt), ".log");
}

std::string FilesPath(const v1::Trial& trial) {
  if (!trial.folder().empty()) return trial.folder();
  return absl::StrCat("files/", AttemptName(trial.id(), trial.attempts()));
}

std::string IncomingPath(LeaseId lease, int upload) {
  return absl::StrCat(kIncomingPath, "/", Raw(lease), ".", upload);
}

std::string CheckpointPath(const v1::Trial& trial, int index) {
  const std::string folder =
      trial.folder().empty() ? absl::StrCat("checkpoints/", trial.id()) : trial.folder();
  return absl::StrFormat("%s/checkpoint_%06d", folder, index);
}

absl::Status CheckTrialFolder(const std::string& name) {
  static const LazyRE2 kFit = {R"([^/.\x00][^/\x00]{0,229})", RE2::Latin1};
  static const LazyRE2 kTaken = {
      R"(logs|files|checkpoints|lock|snapshot\.tar|experiment\.db.*|tuner.*\.pkl.*|run-\d+)"};
  const std::string folder = "its folder " + JsonQuote(name);
  if (!RE2::FullMatch(name, *kFit)) {
    return absl::InvalidArgumentError(
        folder + " must be a name of up to 230 bytes, with no \"/\" and no leading \".\"");
  }
  if (!RE2::FullMatch(name, *kTaken)) return absl::OkStatus();
  return absl::InvalidArgumentError(folder + " has a name that the experiment needs itself");
}

void Locate(const std::string& folder, v1::Report& report) {
  MakeAbsolute(folder, *report.mutable_checkpoint());
}

void Locate(const std::string& folder, v1::Trial& trial) {
  MakeAbsolute(folder, *trial.mutable_folder());
  if (trial.has_error()) MakeAbsolute(folder, *trial.mutable_error()->mutable_log());
  if (trial.has_checkpoint()) Locate(folder, *trial.mutable_checkpoint());
  if (trial.has_last_report()) Locate(folder, *trial.mutable_last_report());
}

void Locate(const ExperimentKey& key, v1::ExperimentStatus& status) {
  status.set_id(ToUtf8(key.id));
  status.set_folder(ToUtf8(key.folder));
  if (status.has_best()) Locate(key.folder, *status.mutable_best());
  for (v1::Trial& trial : *status.mutable_running()) Locate(key.folder, trial);
  for (v1::FailureGroup& group : *status.mutable_failures()) {
    Locate(key.folder, *group.mutable_first());
  }
}

}  // namespace covey::head
