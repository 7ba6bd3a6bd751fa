// An experiment's folder, for the tests of the store.

#pragma once

#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/text.h"
#include "head/spec/experiment_check.h"
#include "head/store/experiment_reader.h"
#include "head/store/experiment_writer.h"
#include "tests/support/proto.h"
#include "tests/support/scratch.h"

namespace covey::head {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

inline internal::ExperimentRecord Record(
    const std::string& runs = "command { shell: 'echo {x}' }") {
  internal::ExperimentRecord record;
  *record.mutable_experiment() = CompleteExperiment(Proto<v1::Experiment>(runs + R"(
      objective { maximize: "y" }
      parameters { name: "x" range { integer: true min: 1 max: 9 } })"),
                                                    1);
  return record;
}

inline constexpr const char* kEnd = "progress { state: STOPPED } final_status { state: STOPPED }";

inline void UnpackSample(const std::string& name, const fs::path& folder) {
  const fs::path archive = fs::path(COVEY_SAMPLES) / name;
  ASSERT_EQ(std::system(absl::StrCat("tar -xzf ", ShellQuote(archive.native()), " -C ",
                                     ShellQuote(folder.native()))
                            .c_str()),
            0);
}

// While it exists, each new Scratch is in memory if it can be: for tests that sync a thousand
// times.
class ScratchInMemory {
 public:
  ScratchInMemory() {
    if (access("/dev/shm", W_OK) == 0) setenv("TMPDIR", "/dev/shm", 1);
  }
  ~ScratchInMemory() { setenv("TMPDIR", before_.c_str(), 1); }

 private:
  const fs::path before_ = fs::temp_directory_path();
};

// Over all pages.
inline std::vector<v1::Report> AllReports(const fs::path& folder, int64_t trial) {
  std::vector<v1::Report> reports;
  v1::ListReportsRequest request;
  request.set_trial(trial);
  do {
    const absl::StatusOr<v1::ListReportsResponse> page =
        ExperimentReader::Open(folder)->Reports(request);
    EXPECT_EQ(page.status(), absl::OkStatus());
    if (!page.ok()) break;
    EXPECT_LT(page->ByteSizeLong(), 4 << 20);
    reports.insert(reports.end(), page->reports().begin(), page->reports().end());
    request.set_cursor(page->cursor());
  } while (!request.cursor().empty());
  return reports;
}

class Folder : public ::testing::Test {
 protected:
  explicit Folder(const internal::ExperimentRecord& record = Record())
      : writer_(*ExperimentWriter::Create(scratch_.path(), record, "")) {}

  ExperimentReader Reader() const { return *ExperimentReader::Open(scratch_.path()); }
  std::string File(const std::string& path) const { return Contents(scratch_.path() / path); }
  bool Has(const std::string& path) const { return fs::exists(scratch_.path() / path); }

  void Apply(const std::string& write) {
    ASSERT_EQ(writer_->Apply(Proto<internal::ExperimentWrite>(write)), absl::OkStatus());
  }

  void End() {
    Apply(kEnd);
    ASSERT_EQ(writer_->Finish(), absl::OkStatus());
  }

  // As the next head does.
  void Reopen() {
    writer_.reset();
    writer_ = *ExperimentWriter::Open(scratch_.path());
  }

  Scratch scratch_;
  std::optional<ExperimentWriter> writer_;
};

}  // namespace covey::head
