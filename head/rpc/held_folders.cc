#include "head/rpc/held_folders.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "common/text.h"

namespace covey::head {
namespace {

// A checkpoint that has not been sent again for this long has gone with its trial.
constexpr Duration kLongestUploadPause = std::chrono::minutes(1);

}  // namespace

void HeldFolders::Add(const std::string& folder, int64_t journal_end) {
  held_[folder].journal_end = journal_end;
}

void HeldFolders::OnJournaled(const std::string& folder, int entries) {
  held_.at(folder).journal_end += entries;
}

void HeldFolders::OnCheckpoint(const std::string& folder, const absl::Status& status) {
  const auto found = held_.find(folder);
  if (found == held_.end()) return;
  Held& held = found->second;
  if (!absl::IsResourceExhausted(status)) return held.checkpoint_wait.clear();
  const bool is_new = CheckpointWait(folder).empty();
  held.checkpoint_refused = Clock::now();
  held.checkpoint_wait =
      ToUtf8(absl::StrCat("a trial waits, since the head cannot store a checkpoint in ", folder,
                          ": ", status.message()));
  if (is_new) spdlog::warn("{}", held.checkpoint_wait);
}

std::string HeldFolders::CheckpointWait(const std::string& folder) const {
  const auto found = held_.find(folder);
  if (found == held_.end()) return "";
  const Held& held = found->second;
  return Clock::now() - held.checkpoint_refused < kLongestUploadPause ? held.checkpoint_wait : "";
}

void HeldFolders::CloseReaders(const std::string& folder) {
  Held& held = held_.at(folder);
  held.closing = true;
  while (held.reading) read_.Wait();
  if (held.reader) pool_.Run([&] { held.reader.reset(); });
}

std::set<std::string> HeldFolders::All() const {
  std::set<std::string> folders;
  for (const auto& [folder, held] : held_) folders.insert(folder);
  return folders;
}

absl::Status HeldFolders::Use(const std::string& folder,
                              absl::FunctionRef<void(ExperimentReader&)> work) {
  const auto use = [&](std::optional<ExperimentReader>& reader) -> absl::Status {
    if (!reader) {
      COVEY_ASSIGN_OR_RETURN(reader, ExperimentReader::Open(folder));
    }
    work(*reader);
    return absl::OkStatus();
  };
  const auto found = held_.find(folder);
  if (found == held_.end() || found->second.closing || found->second.reading) {
    return pool_.Run([&] {
      std::optional<ExperimentReader> reader;
      return use(reader);
    });
  }
  Held& held = found->second;
  held.reading = true;
  absl::Status status = pool_.Run([&] { return use(held.reader); });
  held.reading = false;
  read_.NotifyAll();
  return status;
}

}  // namespace covey::head
