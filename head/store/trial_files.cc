#include "head/store/trial_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/value.h"
#include "head/store/experiment_folder.h"
#include "head/store/journal.h"
#include "head/store/result_lines.h"

namespace covey::head {
namespace {

constexpr const char* kParamsName = "params.json";
constexpr const char* kResultName = "result.json";
constexpr const char* kProgressName = "progress.csv";
constexpr const char* kErrorName = "error.txt";

// Long enough for short trials to share a turn, and to end before their files are begun.
constexpr auto kTurnInterval = std::chrono::milliseconds(20);
constexpr auto kUnfinishedInterval = std::chrono::seconds(1);

// An open read keeps SQLite from starting its log afresh, so none lasts long.
constexpr size_t kTrialsPerRead = 64;

std::string ErrorReport(const v1::Trial& trial) {
  const absl::string_view output = absl::StripTrailingAsciiWhitespace(trial.error().last_output());
  return absl::StrCat("trial ", trial.id(), " ", trial.error().message(), "\n", output,
                      output.empty() ? "" : "\n");
}

// Brings trials' files up to date, and remembers how far it has come with those that may run on.
class Scribe {
 public:
  explicit Scribe(fs::path folder) : folder_(std::move(folder)) {}

  // Gives `failed` each trial that it could not write. The next try starts afresh.
  void Update(absl::Span<const int64_t> ids,
              absl::FunctionRef<void(int64_t id, const absl::Status& why)> failed) {
    const auto fail = [&](int64_t id, const absl::Status& why) {
      written_.erase(id);
      failed(id, why);
    };
    const auto update_all = [&] {
      for (const int64_t id : ids) {
        if (const absl::Status status = UpdateTrial(id); !status.ok()) fail(id, status);
      }
      return absl::OkStatus();
    };
    absl::Status status = Open();
    if (status.ok()) status = database_->Transaction(update_all);
    if (status.ok()) return;
    for (const int64_t id : ids) fail(id, status);
  }

 private:
  struct Written {
    bool has_folder = false;
    bool may_have_error = false;
    bool has_lines = false;
    int64_t last_entry = 0;
    std::string params;
    ResultLines lines;
  };

  absl::Status Open() {
    if (database_) return absl::OkStatus();
    COVEY_ASSIGN_OR_RETURN(root_, OpenFile(folder_, O_PATH | O_DIRECTORY));
    COVEY_ASSIGN_OR_RETURN(database_, OpenExperiment(folder_, Database::Mode::kRead));
    return absl::OkStatus();
  }

  absl::Status UpdateTrial(int64_t id) {
    record_.Clear();
    int64_t last_entry = 0;
    COVEY_RETURN_IF_ERROR(database_->Query("SELECT record, last_entry FROM trials WHERE id = ?",
                                           {id}, [&](const Row& row) {
                                             last_entry = row.Int(1);
                                             return row.Parse(0, record_);
                                           }));
    const v1::Trial& trial = record_.trial();
    const bool finished = record_.finish_order() > 0;
    // Until then a client may still give it another folder.
    const bool has_begun = trial.attempts() > 0 || finished || trial.has_error();
    if (!has_begun || !LeadsDown(trial.folder())) return absl::OkStatus();

    Written& written = written_[id];
    if (!std::exchange(written.has_folder, true)) {
      written.may_have_error = mkdirat(root_.get(), trial.folder().c_str(), 0700) != 0;
      if (written.may_have_error && errno != EEXIST) return CannotWrite(trial.folder());
    }
    COVEY_RETURN_IF_ERROR(WriteResults(last_entry, written));
    COVEY_RETURN_IF_ERROR(WriteParams(written));
    if (trial.has_error()) {
      COVEY_RETURN_IF_ERROR(Write(kErrorName, O_TRUNC, ErrorReport(trial)));
    } else if (written.may_have_error) {
      unlinkat(root_.get(), PathOf(kErrorName).c_str(), 0);
    }
    written.may_have_error = trial.has_error();
    if (finished) written_.erase(id);
    return absl::OkStatus();
  }

  absl::Status WriteResults(int64_t last_entry, Written& written) {
    COVEY_RETURN_IF_ERROR(AppendResults(last_entry, written));
    if (!written.lines.widened()) return absl::OkStatus();
    written.lines.Restart();
    written.has_lines = false;
    written.last_entry = 0;
    return AppendResults(last_entry, written);
  }

  absl::Status AppendResults(int64_t last_entry, Written& written) {
    COVEY_ASSIGN_OR_RETURN(const std::vector<ChainLink> chain,
                           ReadChain(*database_, written.last_entry, last_entry));
    written.last_entry = last_entry;
    json_.clear();
    csv_.clear();
    for (const ChainLink& link : chain) {
      COVEY_RETURN_IF_ERROR(ReadEntry(*database_, link.id, entry_));
      for (const v1::Report& report : entry_.reports()) {
        COVEY_RETURN_IF_ERROR(AddReport(report, written));
      }
    }
    return Flush(written);
  }

  absl::Status AddReport(const v1::Report& report, Written& written) {
    if (!report.only_checkpoint()) {
      if (json_.size() + csv_.size() > kPageBytes) COVEY_RETURN_IF_ERROR(Flush(written));
      written.lines.Add(report, json_, csv_);
      return absl::OkStatus();
    }
    constexpr size_t kOld = ResultLines::kEnd.size();
    const std::string end = written.lines.NewEnd(report);
    if (json_.empty())
      return written.has_lines ? Write(kResultName, 0, end, kOld) : absl::OkStatus();
    json_.replace(json_.size() - kOld, kOld, end);
    return absl::OkStatus();
  }

  absl::Status Flush(Written& written) {
    // What lacks a column is about to be written again.
    if (!json_.empty() && !written.lines.widened()) {
      const int mode = std::exchange(written.has_lines, true) ? O_APPEND : O_TRUNC;
      COVEY_RETURN_IF_ERROR(Write(kResultName, mode, json_));
      COVEY_RETURN_IF_ERROR(Write(kProgressName, mode, csv_));
    }
    json_.clear();
    csv_.clear();
    return absl::OkStatus();
  }

  absl::Status WriteParams(Written& written) const {
    const std::string& config = written.lines.config();
    std::string params = (config.empty() ? PointJson(record_.trial().parameters()) : config) + "\n";
    if (params == written.params) return absl::OkStatus();
    written.params = std::move(params);
    return Write(kParamsName, O_TRUNC, written.params);
  }

  // These are of the trial in `record_`.
  std::string PathOf(const char* name) const {
    return absl::StrCat(record_.trial().folder(), "/", name);
  }

  // `back` is how many of the file's last bytes to write over.
  absl::Status Write(const char* name, int mode, absl::string_view text, off_t back = 0) const {
    const std::string path = PathOf(name);
    const Fd file(openat(root_.get(), path.c_str(),
                         O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | mode, 0666));
    if (!file.valid() || (back > 0 && lseek(file.get(), -back, SEEK_END) < 0)) {
      return CannotWrite(path);
    }
    const absl::Status status = WriteAll(file.get(), text);
    return status.ok() ? status : WithContext(status, (folder_ / path).native());
  }

  absl::Status CannotWrite(const std::string& path) const {
    const int error = errno;
    return absl::ErrnoToStatus(error, "cannot write " + (folder_ / path).native());
  }

  const fs::path folder_;
  Fd root_;
  std::optional<Database> database_;
  absl::flat_hash_map<int64_t, Written> written_;

  // The trial that is being written, and its lines that are not in its files yet.
  internal::TrialRecord record_;
  JournalEntry entry_;
  std::string json_;
  std::string csv_;
};

}  // namespace

bool IsOursInTrialFolder(absl::string_view name) {
  constexpr size_t kLeastDigits = 6;
  if (absl::ConsumePrefix(&name, "checkpoint_")) {
    return name.size() >= kLeastDigits && std::ranges::all_of(name, absl::ascii_isdigit);
  }
  return name == kParamsName || name == kResultName || name == kProgressName || name == kErrorName;
}

TrialFiles::~TrialFiles() { End(Phase::kQuitting); }

void TrialFiles::OnCommit(const internal::ExperimentWrite& write) {
  std::unique_lock lock(mutex_);
  const bool was_idle = finished_.empty() && unfinished_.empty();
  for (const JournalEntry& entry : write.journal()) unfinished_.insert(entry.trial());
  for (const internal::TrialRecord& record : write.trials()) {
    const int64_t id = record.trial().id();
    if (record.finish_order() > 0) {
      unfinished_.erase(id);
      finished_.insert(id);
    } else {
      unfinished_.insert(id);
    }
  }
  lock.unlock();
  if (was_idle) Wake();
}

void TrialFiles::RewriteUpTo(int64_t last_trial) {
  {
    const std::lock_guard lock(mutex_);
    for (int64_t id = 1; id <= last_trial; ++id) finished_.insert(finished_.end(), id);
  }
  Wake();
}

absl::Status TrialFiles::Finish() {
  End(Phase::kFinishing);
  return status_;
}

void TrialFiles::Wake() {
  changed_.notify_one();
  if (!thread_.joinable()) thread_ = std::thread([this] { Serve(); });
}

void TrialFiles::End(Phase phase) {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    phase_ = phase;
  }
  changed_.notify_one();
  thread_.join();
}

void TrialFiles::Serve() {
  Scribe scribe(folder_);
  const auto failed = [this](int64_t id, const absl::Status& why) {
    const std::lock_guard lock(mutex_);
    if (MayPass(why) && phase_ == Phase::kRunning) {
      unfinished_.insert(id);
    } else {
      status_.Update(why);
    }
  };
  for (std::vector<int64_t> ids = AwaitTurn(); !ids.empty(); ids = AwaitTurn()) {
    for (size_t first = 0; first < ids.size() && !IsQuitting(); first += kTrialsPerRead) {
      scribe.Update(absl::MakeConstSpan(ids).subspan(first, kTrialsPerRead), failed);
    }
  }
}

std::vector<int64_t> TrialFiles::AwaitTurn() {
  const auto is_ending = [this] { return phase_ != Phase::kRunning; };
  std::unique_lock lock(mutex_);
  do {
    changed_.wait(lock, [&] { return is_ending() || !finished_.empty() || !unfinished_.empty(); });
    changed_.wait_for(lock, kTurnInterval, is_ending);
    if (phase_ == Phase::kQuitting) return {};
    const auto now = std::chrono::steady_clock::now();
    if (is_ending() || now >= unfinished_due_) {
      unfinished_due_ = now + kUnfinishedInterval;
      finished_.merge(unfinished_);
      unfinished_.clear();
    }
  } while (finished_.empty() && !is_ending());
  std::vector<int64_t> ids(finished_.begin(), finished_.end());
  finished_.clear();
  return ids;
}

bool TrialFiles::IsQuitting() {
  const std::lock_guard lock(mutex_);
  return phase_ == Phase::kQuitting;
}

}  // namespace covey::head
