#include "head/store/store.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "head/spec/experiment_check.h"
#include "head/store/catalog.h"
#include "head/store/log_reader.h"
#include "tests/support/proto.h"
#include "tests/support/scratch.h"

namespace covey::head {
namespace {

using ::testing::HasSubstr;

internal::ExperimentRecord Record() {
  internal::ExperimentRecord record;
  *record.mutable_experiment() = CompleteExperiment(Proto<v1::Experiment>(R"(
      command { shell: "echo y={x}" } objective { maximize: "y" }
      parameters { name: "x" range { integer: true min: 1 max: 9 } })"),
                                                    1);
  return record;
}

internal::ExperimentWrite Succeeded(int id) {
  return Proto<internal::ExperimentWrite>(
      absl::StrCat("trials { finish_order: ", id, " trial { id: ", id,
                   " state: SUCCEEDED attempts: 1", " metrics { key: 'y' value: ", id, " } } }"));
}

internal::ExperimentWrite Printed(int id, int attempt, int offset, const std::string& text) {
  return Proto<internal::ExperimentWrite>(absl::StrCat(
      "trials { trial { id: ", id, " state: RUNNING attempts: ", attempt, " } }",
      "logs { trial: ", id, " attempt: ", attempt, " offset: ", offset, " data: '", text, "' }"));
}

class Folder : public ::testing::Test {
 protected:
  ExperimentReader Reader() const { return *ExperimentReader::Open(scratch_.path()); }

  Scratch scratch_;
  std::optional<ExperimentWriter> writer_ =
      *ExperimentWriter::Create(scratch_.path(), Record(), "");
};

TEST_F(Folder, HasOneWriterAtATime) {
  EXPECT_THAT(ExperimentWriter::Open(scratch_.path()).status().ToString(),
              HasSubstr("another head"));
  writer_.reset();
  EXPECT_TRUE(ExperimentWriter::Open(scratch_.path()).ok());
}

TEST_F(Folder, IsCurrentWhileItRunsAndStoppedOnceItsHeadIsGone) {
  ASSERT_TRUE(writer_->Apply(Succeeded(1)).ok());
  ASSERT_TRUE(writer_->Apply(Printed(2, 1, 0, "hello")).ok());
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::RUNNING);
  EXPECT_EQ(Reader().Status()->best().id(), 1);
  EXPECT_EQ(Reader().Trials(2, 1)->at(0).state(), v1::Trial::RUNNING);

  writer_.reset();
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::STOPPED);
  EXPECT_EQ(Reader().Status()->counts().pending(), 1);
  EXPECT_EQ(Reader().Trials(2, 1)->at(0).state(), v1::Trial::PENDING);
}

TEST_F(Folder, AWriteIsSafeToRepeat) {
  for (const auto& write :
       {Printed(1, 1, 0, "ab"), Printed(1, 1, 2, "cd"), Printed(1, 1, 2, "cd")}) {
    ASSERT_TRUE(writer_->Apply(write).ok());
  }
  EXPECT_EQ(Contents(scratch_.path() / "logs/1.log"), "abcd");
}

TEST_F(Folder, ACommitThatWasCutShortLosesOnlyItself) {
  const fs::path journal = scratch_.path() / "experiment.db-wal";
  ASSERT_TRUE(writer_->Apply(Succeeded(1)).ok());
  const size_t acknowledged = fs::file_size(journal);
  ASSERT_TRUE(writer_->Apply(Succeeded(2)).ok());
  const std::string database = Contents(scratch_.path() / "experiment.db");
  const std::string whole = Contents(journal);
  ASSERT_GT(whole.size(), acknowledged);

  // Every byte of the frame's header and of its end, and some of the page between.
  for (size_t size = acknowledged; size <= whole.size();
       size += size < acknowledged + 32 || size + 128 > whole.size() ? 1 : 97) {
    const Scratch crashed;
    crashed.Write("experiment.db", database);
    crashed.Write("experiment.db-wal", whole.substr(0, size));
    const absl::StatusOr<ExperimentState> state = ExperimentWriter::Open(crashed.path())->Load();
    ASSERT_TRUE(state.ok()) << state.status();
    ASSERT_EQ(state->tally.succeeded(), size == whole.size() ? 2 : 1) << size;
  }
}

TEST_F(Folder, ANewerFormatIsRefusedUntouched) {
  writer_.reset();
  const fs::path path = scratch_.path() / "experiment.db";
  ASSERT_TRUE(
      Database::Open(path, Database::Mode::kWrite, {1, ""})->Run("PRAGMA user_version = 99").ok());
  const std::string before = Contents(path);
  EXPECT_THAT(ExperimentWriter::Open(scratch_.path()).status().ToString(),
              HasSubstr("a later release"));
  EXPECT_EQ(Contents(path), before);
}

TEST_F(Folder, DamageIsAnErrorThatNamesTheFile) {
  writer_.reset();
  scratch_.Write("experiment.db", std::string(8192, 'x'));
  const absl::Status status = ExperimentReader::Open(scratch_.path()).status();
  EXPECT_TRUE(absl::IsDataLoss(status));
  EXPECT_THAT(status.ToString(), HasSubstr("experiment.db"));
}

TEST_F(Folder, LogsCanBeFollowedAcrossAttempts) {
  ExperimentReader experiment = Reader();
  LogReader logs(experiment, 1);
  const auto news = [&] {
    std::string text;
    for (auto chunks = *logs.Read(); !chunks.empty(); chunks = *logs.Read()) {
      for (const v1::LogChunk& chunk : chunks)
        absl::StrAppend(&text, chunk.attempt(), ":", chunk.data(), " ");
    }
    return text;
  };
  EXPECT_EQ(news(), "");
  ASSERT_TRUE(writer_->Apply(Printed(1, 1, 0, "a")).ok());
  EXPECT_EQ(news(), "1:a ");
  ASSERT_TRUE(writer_->Apply(Printed(1, 1, 1, "b")).ok());
  ASSERT_TRUE(writer_->Apply(Printed(1, 2, 0, "c")).ok());
  EXPECT_EQ(news(), "1:b 2:c ");
  EXPECT_FALSE(logs.AtEnd());
  ASSERT_TRUE(writer_->Apply(Succeeded(1)).ok());
  EXPECT_EQ(news(), "");
  EXPECT_TRUE(logs.AtEnd());
}

TEST(Store, RemembersLiveNodesAndNeverReusesANumber) {
  const Scratch scratch;
  {
    Store store = *Store::Open(scratch.path());
    EXPECT_THAT(Store::Open(scratch.path()).status().ToString(), HasSubstr("another head"));
    ASSERT_TRUE(store
                    .Apply(Proto<internal::StoreBatch>(
                        "nodes { node { number: 1 } } nodes { node { number: 2 } } nodes { node { "
                        "number: 2 } lost: true }"))
                    .ok());
  }
  ClusterOptions options;
  ASSERT_TRUE(Store::Open(scratch.path())->LoadNodes(options).ok());
  ASSERT_EQ(options.nodes.size(), 1);
  EXPECT_EQ(options.nodes[0].number(), 1);
  EXPECT_EQ(options.last_node_number, 2);
}

TEST(Catalog, FindsByNameIdOrFolderAndNothingOutside) {
  const Scratch scratch;
  const Catalog catalog(fs::canonical(scratch.path()) / "experiments");
  for (int run = 1; run <= 10; ++run) {
    ASSERT_TRUE(WriteFile(catalog.NewRun("svm")->folder + "/experiment.db", "").ok());
  }
  scratch.Write("1/experiment.db", "");
  EXPECT_EQ(catalog.Find("svm")->id, "svm/10");
  EXPECT_EQ(catalog.Find(catalog.Find("svm/2")->folder)->id, "svm/2");
  EXPECT_EQ(catalog.Find("smv").status().message(),
            R"(there is no experiment "smv"; did you mean "svm"?)");
  EXPECT_FALSE(catalog.Find("../1").ok());
  EXPECT_EQ(catalog.All().size(), 10);
}

}  // namespace
}  // namespace covey::head
