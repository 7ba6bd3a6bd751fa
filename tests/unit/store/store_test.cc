#include "head/store/store.h"

#include "covey/internal/runtime_store.pb.h"
#include "head/store/catalog.h"
#include "head/store/log_reader.h"
#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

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

TEST_F(Folder, ShowsItsEndOnlyOnceItIsCompleteOrItsHeadIsGone) {
  Apply("progress { state: SUCCEEDED } final_status { state: SUCCEEDED name: 'final' }");
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::STOPPING);
  ASSERT_TRUE(writer_->Finish().ok());
  EXPECT_EQ(Reader().Status()->name(), "final");

  Reopen();
  Apply("progress { state: RUNNING }");
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::RUNNING);
  Apply("progress { state: FAILED } final_status { state: FAILED }");
  writer_.reset();
  EXPECT_EQ(Reader().Status()->state(), v1::ExperimentStatus::FAILED);
}

TEST_F(Folder, AResumeCanChangeItsRecord) {
  Apply("record { experiment { name: 'other' } trials_of_earlier_spaces: 3 }");
  EXPECT_EQ(Reader().Record()->trials_of_earlier_spaces(), 3);
}

TEST_F(Folder, LargeTrialsComeInShortPages) {
  internal::ExperimentWrite write;
  for (int id = 1; id <= 3; ++id) {
    write.MergeFrom(Succeeded(id));
    write.mutable_trials(id - 1)->mutable_trial()->set_payload(std::string(600'000, 'x'));
  }
  ASSERT_TRUE(writer_->Apply(write).ok());
  EXPECT_EQ(Reader().Trials(1, 1000)->size(), 2);
  EXPECT_EQ(Reader().Trials(3, 1000)->size(), 1);
}

TEST(Creating, LeavesAUsersFolderAsItWasIfItFails) {
  const Scratch scratch;
  scratch.Write("snapshot.tar", "mine");
  EXPECT_THAT(ExperimentWriter::Create(scratch.path(), Record(), "code").status().ToString(),
              HasSubstr("snapshot.tar"));
  EXPECT_EQ(Contents(scratch.path() / "snapshot.tar"), "mine");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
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

  const ScratchInMemory in_memory;
  for (size_t size = acknowledged; size <= whole.size(); ++size) {
    const Scratch crashed;
    crashed.Write("experiment.db", database);
    crashed.Write("experiment.db-wal", whole.substr(0, size));
    const absl::StatusOr<ExperimentState> state =
        ExperimentWriter::Open(crashed.path())->Load(ExperimentState::Purpose::kToGoOn);
    ASSERT_TRUE(state.ok()) << state.status();
    ASSERT_EQ(state->tally.succeeded(), size == whole.size() ? 2 : 1) << size;
  }
}

TEST_F(Folder, ANewerFormatIsRefusedUntouched) {
  writer_.reset();
  const fs::path path = scratch_.path() / "experiment.db";
  ASSERT_TRUE(OpenExperiment(scratch_.path(), Database::Mode::kWrite)
                  ->Run("PRAGMA user_version = 99")
                  .ok());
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
  ASSERT_TRUE(Store::Open(scratch.path())->Load(options).ok());
  ASSERT_EQ(options.nodes.size(), 1);
  EXPECT_EQ(options.nodes[0].number(), 1);
  EXPECT_EQ(options.last_node_number, 2);
}

TEST(Store, ABatchThatIsTriedAgainJournalsNothingTwice) {
  const Scratch first;
  const Scratch second;
  Store store = *Store::Open(std::nullopt);
  internal::StoreBatch batch;
  for (const fs::path& folder : {first.path(), second.path()}) {
    ASSERT_TRUE(store.Activate(folder, *ExperimentWriter::Create(folder, Record(), "")).ok());
    *batch.add_experiments() = Printed(1, 1, 0, "y=1");
    batch.mutable_experiments()->rbegin()->set_folder(folder);
    *batch.mutable_experiments()->rbegin()->add_journal() =
        Proto<internal::ExperimentWrite::Entry>("trial: 1 attempt: 1 first_line: 1 reports {}");
  }
  fs::create_symlink("/dev/full", second.path() / "logs/1.log");
  EXPECT_TRUE(absl::IsResourceExhausted(store.Apply(batch)));
  fs::remove(second.path() / "logs/1.log");
  ASSERT_TRUE(store.Apply(batch).ok());
  EXPECT_EQ(AllReports(first.path(), 1).size(), 1);
  EXPECT_EQ(AllReports(second.path(), 1).size(), 1);
}

// "KEY=RECORD" for each row.
std::vector<std::string> RowsOf(Store& store) {
  ClusterOptions options;
  EXPECT_TRUE(store.Load(options).ok());
  std::vector<std::string> rows;
  rows.reserve(options.rows.size());
  for (const auto& row : options.rows) rows.push_back(row.key() + "=" + row.record());
  return rows;
}

TEST(Store, KeepsTheLastRecordOfEachRowAndLeavesItsSyncForLater) {
  const Scratch scratch;
  const auto batch = Proto<internal::StoreBatch>(R"(
      rows { key: "b\0\377" record: "1" } rows { key: "b" record: "2" } rows { key: "a" record: "3" }
      rows { key: "gone" record: "4" } rows { key: "gone" } rows { key: "b" record: "5" })");
  {
    Store store = *Store::Open(scratch.path());
    ASSERT_TRUE(store.Apply(batch).ok());
    ASSERT_TRUE(store.Apply(batch).ok());
    EXPECT_THAT(store.TakeUnsynced(), ElementsAre((scratch.path() / "head.db-wal").native()));
    EXPECT_THAT(store.TakeUnsynced(), IsEmpty());
  }
  Store store = *Store::Open(scratch.path());
  EXPECT_THAT(RowsOf(store), ElementsAre("a=3", "b=5", std::string("b\0\377=1", 5)));
}

TEST(Store, TakesUpAFolderOfFormat1AndThenStoresRows) {
  const Scratch scratch;
  UnpackSample("format-1.tar.gz", scratch.path());
  {
    Store store = *Store::Open(scratch.path());
    EXPECT_THAT(RowsOf(store), IsEmpty());
    ASSERT_TRUE(store.Apply(Proto<internal::StoreBatch>("rows { key: 'k' record: 'r' }")).ok());
  }
  Store store = *Store::Open(scratch.path());
  EXPECT_THAT(RowsOf(store), ElementsAre("k=r"));
  ClusterOptions options;
  ASSERT_TRUE(store.Load(options).ok());
  EXPECT_EQ(options.last_node_number, 1);
}

// The sample has one node, and a detached actor that waits for a GPU, with its class as an object.
TEST(Store, TakesUpAFolderOfFormat2) {
  const Scratch scratch;
  UnpackSample("format-2.tar.gz", scratch.path());
  ClusterOptions options;
  ASSERT_TRUE(Store::Open(scratch.path())->Load(options).ok());
  ASSERT_EQ(options.nodes.size(), 1);
  EXPECT_EQ(options.nodes[0].info().host(), "lab");
  ASSERT_EQ(options.rows.size(), 2);
  internal::RuntimeRecord record;
  ASSERT_TRUE(record.ParseFromString(options.rows[0].record()));
  EXPECT_EQ(record.actor().spec().name(), "parameters");
  ASSERT_TRUE(record.ParseFromString(options.rows[1].record()));
  EXPECT_EQ(record.object().value().data(), "class");
}

int64_t FormatOf(const fs::path& path) {
  int64_t format = 0;
  const absl::Status status = Database::Open(path, Database::Mode::kRead, {"", "", ""})
                                  ->Query("PRAGMA user_version", {}, [&](const Row& row) {
                                    format = row.Int(0);
                                    return absl::OkStatus();
                                  });
  EXPECT_TRUE(status.ok());
  return format;
}

TEST(Store, MarksAFolderOfFormat2SoThatAHeadThatKnowsNoApplicationsRefusesIt) {
  const Scratch scratch;
  UnpackSample("format-2.tar.gz", scratch.path());
  EXPECT_EQ(FormatOf(scratch.path() / "head.db"), 2);
  ASSERT_TRUE(Store::Open(scratch.path()).ok());
  EXPECT_EQ(FormatOf(scratch.path() / "head.db"), 3);
}

TEST(Database, OnlyAWriterMigratesAndAllAtOnceOrNotAtAll) {
  const Scratch scratch;
  const fs::path path = scratch.path() / "test.db";
  const char* first = "CREATE TABLE one (x)";
  const char* second = "CREATE TABLE two (x)";
  ASSERT_TRUE(Database::Open(path, Database::Mode::kCreate, {first}).ok());

  EXPECT_TRUE(Database::Open(path, Database::Mode::kRead, {first, second}).ok());
  EXPECT_FALSE(Database::Open(path, Database::Mode::kWrite, {first, second, "nonsense"}).ok());
  EXPECT_EQ(FormatOf(path), 1);

  EXPECT_TRUE(Database::Open(path, Database::Mode::kWrite, {first, second})
                  ->Run("INSERT INTO two VALUES (1)")
                  .ok());
  EXPECT_EQ(FormatOf(path), 2);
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

TEST(Catalog, AChosenFolderIsUsedAsItIsAndLaterRunsGoBelowIt) {
  const Scratch scratch;
  const fs::path folder = fs::canonical(scratch.Write("mine/notes", "n")).parent_path();
  const Catalog catalog(fs::canonical(scratch.path()) / "experiments");
  EXPECT_EQ(catalog.NewRunIn(folder / "")->id, folder);
  EXPECT_EQ(LastRunIn(folder), folder);
  for (int run = 2; run <= 10; ++run) {
    const ExperimentKey key = *catalog.NewRunIn(folder);
    ASSERT_EQ(key.folder, folder / absl::StrCat("run-", run));
    ASSERT_TRUE(WriteFile(DatabasePath(key.folder), "").ok());
  }
  EXPECT_EQ(LastRunIn(folder), folder / "run-10");

  fs::remove(DatabasePath(folder));
  EXPECT_EQ(catalog.NewRunIn(folder)->folder, folder / "run-11");
  EXPECT_EQ(catalog.NewRunIn(folder / "a/b")->folder, folder / "a/b");
  EXPECT_TRUE(absl::IsInvalidArgument(catalog.NewRunIn("relative").status()));
  EXPECT_FALSE(catalog.NewRunIn(folder / "notes").ok());
  EXPECT_EQ(Contents(folder / "notes"), "n");
}

}  // namespace
}  // namespace covey::head
