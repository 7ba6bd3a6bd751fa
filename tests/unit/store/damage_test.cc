#include <fcntl.h>
#include <unistd.h>

#include "head/store/seal.h"
#include "head/store/store.h"
#include "head/store/wal_scan.h"
#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

internal::ExperimentWrite Scored(int id) {
  return Proto<internal::ExperimentWrite>(absl::StrCat(
      "trials { finish_order: ", id, " trial { id: ", id, " state: SUCCEEDED attempts: 1",
      " metrics { key: 'y' value: ", id, ".5 } } }", "journal { trial: ", id,
      " attempt: 1 first_line: 1 reports { metrics { name: 'y' value: ", id, ".5 } } }"));
}

TEST(Seal, ShowsAnyChangedBitAndAnotherContext) {
  const std::string sealed = Seal("a record", "key");
  EXPECT_EQ(Unseal(sealed, "key"), "a record");
  EXPECT_EQ(Unseal(sealed, "kez"), std::nullopt);
  for (size_t bit = 0; bit < 8 * sealed.size(); ++bit) {
    std::string changed = sealed;
    changed[bit / 8] ^= 1 << (bit % 8);
    EXPECT_EQ(Unseal(changed, "key"), std::nullopt) << bit;
  }
}

TEST(Seal, IsTheStandardCrc32OfTheContextAndTheRecord) {
  EXPECT_EQ(Seal("56789", "1234"), "\xfd\x7f\x26\x39\xf4\xcb" + std::string("56789"));
  EXPECT_EQ(Seal({}, "123456789"), "\xfd\x7f\x26\x39\xf4\xcb");
}

TEST(Seal, MeansNothingToAReleaseThatDoesNotKnowIt) {
  internal::TrialRecord record;
  ASSERT_TRUE(record.ParseFromString(Seal(Scored(1).trials(0).SerializeAsString())));
  EXPECT_EQ(record.finish_order(), 1);
  record.set_finish_order(2);
  const std::string rewritten = record.SerializeAsString();
  EXPECT_EQ(Unseal(rewritten), rewritten);
}

// All that a user can read of its trials.
absl::StatusOr<std::string> ReadWhole(const fs::path& folder) {
  COVEY_ASSIGN_OR_RETURN(ExperimentReader reader, ExperimentReader::Open(folder));
  COVEY_ASSIGN_OR_RETURN(const v1::ExperimentStatus status, reader.Status());
  COVEY_ASSIGN_OR_RETURN(const internal::ExperimentRecord record, reader.Record());
  COVEY_ASSIGN_OR_RETURN(const std::vector<v1::Trial> trials, reader.Trials(1, 1000));
  std::string text = status.counts().SerializeAsString() + record.experiment().command().shell();
  for (const v1::Trial& trial : trials) {
    absl::StrAppend(&text, trial.SerializeAsString());
    v1::ListReportsRequest request;
    request.set_trial(trial.id());
    COVEY_ASSIGN_OR_RETURN(const v1::ListReportsResponse page, reader.Reports(request));
    for (const v1::Report& report : page.reports()) {
      for (const v1::Metric& metric : report.metrics()) absl::StrAppend(&text, metric.value());
    }
  }
  return text;
}

TEST_F(Folder, AChangedByteIsAnErrorOrChangesNoResult) {
  for (int id = 1; id <= 3; ++id) ASSERT_TRUE(writer_->Apply(Scored(id)).ok());
  Apply("progress { state: RUNNING }");
  writer_.reset();
  const std::string whole = File("experiment.db");
  const ScratchInMemory in_memory;
  const Scratch copy;
  const Fd file = *OpenFile(copy.Write("experiment.db", whole), O_WRONLY);
  const std::string right = *ReadWhole(copy.path());
  int errors = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    // Most of the file is unused.
    if (whole.find_first_not_of('\0', at) > at + 2) continue;
    const char changed = whole[at] ^ (1 << (at % 8));
    ASSERT_EQ(pwrite(file.get(), &changed, 1, at), 1);
    const absl::StatusOr<std::string> read = ReadWhole(copy.path());
    EXPECT_EQ(read.value_or(right), right) << at;
    errors += read.ok() ? 0 : 1;
    ASSERT_EQ(pwrite(file.get(), &whole[at], 1, at), 1);
  }
  EXPECT_GT(errors, 300);
}

TEST_F(Folder, ALogThatLostCommitsIsToldFromOneThatWasCutShort) {
  const size_t before = File("experiment.db-wal").size();
  for (int id = 1; id <= 3; ++id) ASSERT_TRUE(writer_->Apply(Scored(id)).ok());
  const std::string whole = File("experiment.db-wal");
  const ScratchInMemory in_memory;
  const auto has_lost = [](absl::string_view log) {
    const Scratch copy;
    return ScanWal(copy.Write("wal", log))->has_lost_commits;
  };
  EXPECT_EQ(ScanWal(writer_->wal_path())->format, 2);
  for (size_t size = 0; size <= whole.size(); size += 131) {
    EXPECT_FALSE(has_lost(whole.substr(0, size))) << size;
  }
  for (size_t at = 0; at < before + 2000; at += at < 64 ? 1 : 131) {
    std::string changed = whole;
    changed[at] ^= 1;
    EXPECT_TRUE(has_lost(changed)) << at;
  }
}

TEST(Store, ARowThatHasChangedIsDamage) {
  const Scratch scratch;
  const auto batch = Proto<internal::StoreBatch>("rows { key: 'actor' record: 'seven' }");
  ASSERT_TRUE(Store::Open(scratch.path())->Apply(batch).ok());
  std::string bytes = Contents(scratch.path() / "head.db");
  scratch.Write("head.db", bytes.replace(bytes.find("seven"), 5, "eight"));
  ClusterOptions options;
  EXPECT_THAT(Store::Open(scratch.path())->Load(options).ToString(),
              HasSubstr("head.db is damaged: a record is not as it was written. Restore it"));
}

TEST(Store, ACommitThatWasCutAtAnyByteLosesOnlyItself) {
  const Scratch scratch;
  Store store = *Store::Open(scratch.path());
  ASSERT_TRUE(store.Apply(Proto<internal::StoreBatch>("rows { key: 'k' record: 'old' }")).ok());
  const size_t acknowledged = fs::file_size(scratch.path() / "head.db-wal");
  ASSERT_TRUE(store.Apply(Proto<internal::StoreBatch>("rows { key: 'k' record: 'new' }")).ok());
  const std::string database = Contents(scratch.path() / "head.db");
  const std::string whole = Contents(scratch.path() / "head.db-wal");
  ASSERT_GT(whole.size(), acknowledged);
  const ScratchInMemory in_memory;
  const Scratch crashed;
  for (size_t size = acknowledged; size <= whole.size(); ++size) {
    crashed.Write("head.db", database);
    crashed.Write("head.db-wal", whole.substr(0, size));
    ClusterOptions options;
    ASSERT_EQ(Store::Open(crashed.path())->Load(options), absl::OkStatus());
    ASSERT_EQ(options.rows.at(0).record(), size == whole.size() ? "new" : "old") << size;
  }
}

}  // namespace
}  // namespace covey::head
