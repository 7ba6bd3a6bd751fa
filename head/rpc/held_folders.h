#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/loop.h"
#include "common/thread_pool.h"
#include "head/store/experiment_reader.h"

namespace covey::head {

// The folders that this head holds, from the start of their experiments until they are closed, and
// the way to read any folder. Used on one loop.
class HeldFolders {
 public:
  explicit HeldFolders(ThreadPool& pool) : pool_(pool) {}

  void Add(const std::string& folder, int64_t journal_end);
  void OnJournaled(const std::string& folder, int entries);

  // Waits until no Read has it open, and keeps it open for no later one. Call it before Remove.
  void CloseReaders(const std::string& folder);
  void Remove(const std::string& folder) { held_.erase(folder); }

  bool Has(const std::string& folder) const { return held_.contains(folder); }
  std::set<std::string> All() const;

  // The last entry that is committed to the journal of a folder that is held.
  int64_t JournalEnd(const std::string& folder) const { return held_.at(folder).journal_end; }

  // Tells how the upload of a checkpoint ended. One that found no room is tried again and again.
  void OnCheckpoint(const std::string& folder, const absl::Status& status);

  // Why a checkpoint waits, or "".
  std::string CheckpointWait(const std::string& folder) const;

  // Calls `work(ExperimentReader&)` on the pool, and returns its Status or StatusOr. A folder that
  // is held stays open for the next call, since opening takes longer than most reads.
  template <typename Work>
  auto Read(const std::string& folder, Work work) {
    using Result = std::invoke_result_t<Work, ExperimentReader&>;
    std::optional<Result> result;
    absl::Status opened = Use(folder, [&](ExperimentReader& reader) { result = work(reader); });
    return result ? *std::move(result) : Result(std::move(opened));
  }

 private:
  struct Held {
    int64_t journal_end = 0;
    std::string checkpoint_wait;
    Instant checkpoint_refused;
    bool closing = false;

    // One Read at a time has it. Any other opens the folder for itself.
    bool reading = false;
    std::optional<ExperimentReader> reader;
  };

  absl::Status Use(const std::string& folder, absl::FunctionRef<void(ExperimentReader&)> work);

  ThreadPool& pool_;
  std::map<std::string, Held> held_;
  Condition read_;
};

}  // namespace covey::head
