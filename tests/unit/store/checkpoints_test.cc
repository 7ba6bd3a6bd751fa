#include <map>

#include "head/store/file_pages.h"
#include "head/store/uploads.h"
#include "tests/unit/store/fixture.h"

namespace covey::head {
namespace {

using ::testing::Pair;
using Tree = std::map<std::string, std::string>;

class Checkpoints : public Folder {
 protected:
  // Sends the files in small pieces.
  absl::Status Upload(UploadKind kind, const std::string& path, const Tree& files,
                      const absl::Status& wanted = absl::OkStatus(), size_t cut = SIZE_MAX) {
    const Scratch source;
    for (const auto& [name, contents] : files) source.Write(name, contents);
    std::string archive;
    const auto keep = [&](absl::string_view piece) {
      absl::StrAppend(&archive, piece);
      return absl::OkStatus();
    };
    COVEY_RETURN_IF_ERROR(PackArchive(source.path(), *ListTree(source.path(), kCheckpointLimits),
                                      keep, Compression::kNone));
    size_t sent = 0;
    const auto next = [&]() -> absl::StatusOr<absl::string_view> {
      if (sent >= cut) return absl::CancelledError("the link broke");
      const absl::string_view piece = absl::string_view(archive).substr(sent, 100);
      sent += piece.size();
      return piece;
    };
    return StoreUpload(next, kind, scratch_.path(), path, [&] { return wanted; });
  }

  // A folder's contents are "/".
  absl::StatusOr<Tree> Fetch(const std::string& path) const {
    Tree tree;
    v1::ReadFilesRequest request;
    request.set_path(path);
    do {
      COVEY_ASSIGN_OR_RETURN(const auto page, ReadFilePage(scratch_.path(), request));
      EXPECT_LT(page.ByteSizeLong(), 3 * kPageBytes);
      for (const auto& piece : page.pieces()) {
        EXPECT_EQ(piece.offset(), tree[piece.path()].size());
        tree[piece.path()] += piece.is_folder() ? "/" : piece.data();
      }
      request.set_cursor(page.cursor());
    } while (!request.cursor().empty());
    return tree;
  }
};

TEST_F(Checkpoints, OneArrivesWholeOrNotAtAll) {
  const std::string path = "checkpoints/.incoming/9.1";
  const Tree files = {{"a", "1"}, {"b", std::string(5000, 'x')}};
  EXPECT_EQ(Upload(UploadKind::kCheckpoint, path, files, absl::OkStatus(), 2000),
            absl::CancelledError("the link broke"));
  EXPECT_TRUE(
      absl::IsNotFound(Upload(UploadKind::kCheckpoint, path, files, absl::NotFoundError(""))));
  EXPECT_FALSE(Has(path));
  EXPECT_TRUE(fs::is_empty(UploadsPath(scratch_.path())));

  ASSERT_TRUE(Upload(UploadKind::kCheckpoint, path, files).ok());
  ASSERT_TRUE(Upload(UploadKind::kCheckpoint, path, files).ok());
  EXPECT_EQ(*Fetch(path), files);
  ASSERT_TRUE(Upload(UploadKind::kCheckpoint, "checkpoints/.incoming/9.2", {}).ok());
  EXPECT_THAT(*Fetch("checkpoints/.incoming/9.2"), IsEmpty());

  Reopen();
  EXPECT_TRUE(Has(path));
  End();
  EXPECT_FALSE(Has("checkpoints"));
}

TEST_F(Checkpoints, ACloneSharesItsDonorsFilesAndOutlivesThem) {
  scratch_.Write("checkpoints/.incoming/9.1/deep/weights", "w");
  scratch_.Write("checkpoints/2/a/stale", "s");
  const char* write = R"(placements { from: "checkpoints/.incoming/9.1" to: "checkpoints/1/a" }
                         placements { from: "checkpoints/1/a" to: "checkpoints/2/a" copy: true })";
  Apply(write);
  Apply(write);
  EXPECT_FALSE(Has("checkpoints/.incoming/9.1"));
  EXPECT_EQ(fs::hard_link_count(scratch_.path() / "checkpoints/1/a/deep/weights"), 2);

  Apply("removals: 'checkpoints/1/a' removals: 'never/there'");
  End();
  EXPECT_THAT(*Fetch("checkpoints"),
              ElementsAre(Pair("1", "/"), Pair("2", "/"), Pair("2/a", "/"), Pair("2/a/deep", "/"),
                          Pair("2/a/deep/weights", "w")));
}

TEST_F(Checkpoints, ASourceThatWasDeletedBreaksNothing) {
  Apply("placements { from: 'gone' to: 'checkpoints/2/a' copy: true } trials { trial { id: 1 } }");
  EXPECT_FALSE(Has("checkpoints/2/a"));
  EXPECT_EQ(Reader().Trials(1, 1)->size(), 1);
}

TEST_F(Checkpoints, ALateRemovalNeverTakesWhatHasReplacedItsCheckpoint) {
  for (int round = 0; round < 20; ++round) {
    scratch_.Write("new/weights", absl::StrCat(round));
    Apply("removals: 'kept'");
    Apply("placements { from: 'new' to: 'kept' }");
  }
  End();
  EXPECT_EQ(File("kept/weights"), "19");
}

TEST_F(Checkpoints, ADamagedPathDeletesNothing) {
  scratch_.Write("a/b", "b");
  Apply("removals: '' removals: 'a/..' removals: '.'");
  EXPECT_TRUE(absl::IsDataLoss(
      writer_->Apply(Proto<internal::ExperimentWrite>("placements { from: 'a' to: '' }"))));
  End();
  EXPECT_EQ(File("a/b"), "b");
}

TEST_F(Checkpoints, AFunctionsFilesJoinItsFolderAndReplaceNoneOfOurs) {
  scratch_.Write("t/result.json", "ours");
  scratch_.Write("t/checkpoint_000000/w", "ours");
  ASSERT_TRUE(Upload(UploadKind::kFilesOfFunction, "t", {{"plots/1", "a"}, {"plots/2", "a"}}).ok());
  ASSERT_TRUE(Upload(UploadKind::kFilesOfFunction, "t",
                     {{"plots/2", "b"},
                      {"plots/error.txt", "b"},
                      {"result.json", "b"},
                      {"checkpoint_000000/w", "b"},
                      {"checkpoint_best.pt", "b"}})
                  .ok());
  EXPECT_EQ(*Fetch("t"), (Tree{{"checkpoint_000000", "/"},
                               {"checkpoint_000000/w", "ours"},
                               {"checkpoint_best.pt", "b"},
                               {"own.checkpoint_000000", "/"},
                               {"own.checkpoint_000000/w", "b"},
                               {"own.result.json", "b"},
                               {"plots", "/"},
                               {"plots/1", "a"},
                               {"plots/2", "b"},
                               {"plots/error.txt", "b"},
                               {"result.json", "ours"}}));
}

TEST_F(Checkpoints, FilesAreReadInPages) {
  Tree tree = {
      {"empty", ""}, {"sub", "/"}, {"sub/exact", std::string(kPageBytes, 'e')}, {"z", "/"}};
  for (int i = 0; i < 500'000; ++i) absl::StrAppend(&tree["sub/large"], i);
  tree["z/last"] = "l";
  for (const auto& [name, contents] : tree) {
    if (contents != "/") scratch_.Write("c/" + name, contents);
  }
  EXPECT_TRUE(*Fetch("c") == tree);
  EXPECT_TRUE(*Fetch(scratch_.path() / "c/") == tree);
  EXPECT_TRUE(*Fetch("c/sub/large") == (Tree{{"", tree["sub/large"]}}));
}

TEST_F(Checkpoints, NothingOutsideTheFolderIsRead) {
  const Scratch outside;
  outside.Write("other", "o");
  scratch_.Write("c/file", "f");
  fs::create_directory_symlink(outside.path(), scratch_.path() / "c/link");
  EXPECT_THAT(*Fetch(""), ElementsAre(Pair("c", "/"), Pair("c/file", "f"), Pair("lock", ""),
                                      Pair("logs", "/")));
  for (const fs::path& path : std::vector<fs::path>{"c/link", "c/link/other", "..", "c/../..",
                                                    outside.path(), "experiment.db"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Fetch(path).status())) << path;
  }
  EXPECT_TRUE(absl::IsNotFound(Fetch("c/none").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(
      ReadFilePage(scratch_.path(), Proto<v1::ReadFilesRequest>("cursor: '0/../x'")).status()));
}

}  // namespace
}  // namespace covey::head
