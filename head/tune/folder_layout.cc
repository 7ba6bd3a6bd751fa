#include "head/tune/folder_layout.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::head {
namespace {

std::string AttemptName(int64_t trial, int attempt) {
  return attempt == 1 ? absl::StrCat(trial) : absl::StrCat(trial, ".", attempt);
}

}  // namespace

std::string LogPath(int64_t trial, int attempt) {
  return absl::StrCat("logs/", AttemptName(trial, attempt), ".log");
}

std::string FilesPath(int64_t trial, int attempt) {
  return absl::StrCat("files/", AttemptName(trial, attempt));
}

void Locate(const std::string& folder, v1::Trial& trial) {
  if (trial.error().log().empty()) return;
  trial.mutable_error()->set_log(absl::StrCat(ToUtf8(folder), "/", trial.error().log()));
}

void Locate(const ExperimentKey& key, v1::ExperimentStatus& status) {
  status.set_id(ToUtf8(key.id));
  status.set_folder(ToUtf8(key.folder));
  for (v1::FailureGroup& group : *status.mutable_failures()) {
    Locate(key.folder, *group.mutable_first());
  }
}

}  // namespace covey::head
