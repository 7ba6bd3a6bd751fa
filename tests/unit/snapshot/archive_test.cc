#include "common/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <clocale>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/scratch.h"

namespace covey {
namespace {

using testing::HasSubstr;

struct Item {
  std::string path;
  std::string contents;
  mode_t mode = S_IFREG | 0644;
  const char* symlink = nullptr;
  const char* hardlink = nullptr;
};

// A plain pax archive, as another client might send.
std::string Tar(const std::vector<Item>& items) {
  std::string bytes(1 << 20, '\0');
  size_t size = 0;
  std::setlocale(LC_CTYPE, "C.UTF-8");
  archive* writer = archive_write_new();
  archive_write_set_format_pax(writer);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &size);
  for (const Item& item : items) {
    archive_entry* header = archive_entry_new();
    archive_entry_set_pathname(header, item.path.c_str());
    archive_entry_set_mode(header, item.symlink ? S_IFLNK | 0777 : item.mode);
    archive_entry_set_size(header, item.contents.size());
    if (item.symlink) archive_entry_set_symlink(header, item.symlink);
    if (item.hardlink) archive_entry_set_hardlink(header, item.hardlink);
    EXPECT_EQ(archive_write_header(writer, header), ARCHIVE_OK);
    archive_write_data(writer, item.contents.data(), item.contents.size());
    archive_entry_free(header);
  }
  archive_write_free(writer);
  std::setlocale(LC_CTYPE, "C");
  return bytes.substr(0, size);
}

struct stat Stat(const fs::path& path) {
  struct stat info{};
  EXPECT_EQ(lstat(path.c_str(), &info), 0) << path;
  return info;
}

class Archive : public testing::Test {
 protected:
  std::string Pack(const std::vector<std::string>& paths) {
    const fs::path file = scratch_.path() / "packed";
    const Fd fd = *OpenFile(file, O_WRONLY | O_CREAT);
    EXPECT_EQ(PackArchive(scratch_.path() / "in", paths, fd.get()), absl::OkStatus());
    return Contents(file);
  }

  // The refusal, or "". Checking and unpacking must agree.
  std::string Unpack(const std::string& bytes, ArchiveLimits limits = kSnapshotLimits) {
    const absl::Status status = UnpackArchive(scratch_.Write("archive", bytes), out_, limits);
    EXPECT_EQ(CheckArchive(bytes, limits).code(), status.code()) << status;
    EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
    return std::string(status.message());
  }

  Scratch scratch_;
  const fs::path out_ = scratch_.path() / "out";
};

TEST_F(Archive, KeepsContentsModesTimesAndLinks) {
  const fs::path script = scratch_.Write("in/bin/run", "echo hi", 0750);
  const std::array<timespec, 2> times = {{{.tv_sec = 1234567}, {.tv_sec = 1234567}}};
  utimensat(AT_FDCWD, script.c_str(), times.data(), 0);
  scratch_.Write("in/large", std::string(300'000, 'x'));
  fs::create_symlink("bin/run", scratch_.path() / "in/link");
  fs::create_directory(scratch_.path() / "in/empty");

  EXPECT_EQ(Unpack(Pack({"bin/run", "large", "link", "empty"})), "");
  EXPECT_EQ(Contents(out_ / "bin/run"), "echo hi");
  EXPECT_EQ(Stat(out_ / "bin/run").st_mode, S_IFREG | 0750);
  EXPECT_EQ(Stat(out_ / "bin/run").st_mtime, 1234567);
  EXPECT_EQ(Contents(out_ / "large"), std::string(300'000, 'x'));
  EXPECT_EQ(fs::read_symlink(out_ / "link"), "bin/run");
  EXPECT_TRUE(fs::is_directory(out_ / "empty"));
}

TEST_F(Archive, GoesToAStreamUncompressedAndThroughLinksIfAsked) {
  const fs::path in = scratch_.Write("in/large", std::string(300'000, 'x')).parent_path();
  fs::create_symlink("large", in / "link");
  EXPECT_FALSE(ListTree(in, {.bytes = 299'999, .entries = 2}).ok());
  EXPECT_FALSE(ListTree(in, {.bytes = 300'000, .entries = 1}).ok());
  const std::vector<std::string> paths = *ListTree(in, {.bytes = 300'000, .entries = 2});

  std::string bytes;
  const auto keep = [&](absl::string_view piece) {
    bytes.append(piece.data(), piece.size());
    return absl::OkStatus();
  };
  ASSERT_TRUE(PackArchive(in, paths, keep, Compression::kNone, Links::kFollow).ok());
  EXPECT_GT(bytes.size(), 600'000);
  EXPECT_EQ(Unpack(bytes), "");
  EXPECT_TRUE(S_ISREG(Stat(out_ / "link").st_mode));
  EXPECT_EQ(Contents(out_ / "link"), Contents(in / "large"));

  const auto refuse = [](absl::string_view /*piece*/) { return absl::AbortedError("no more"); };
  EXPECT_EQ(PackArchive(in, paths, refuse, Compression::kNone), absl::AbortedError("no more"));
}

TEST_F(Archive, NamesAreBytesInAnyLocale) {
  const std::vector<std::string> names = {"données/模型.txt", "e\xcc\x81", "latin\xe9",
                                          std::string(200, 'n') + "/" + std::string(200, 'm')};
  for (const std::string& name : names) scratch_.Write("in/" + name, name);
  for (const char* locale : {"C.UTF-8", "C"}) {
    ASSERT_NE(std::setlocale(LC_CTYPE, locale), nullptr);
    fs::remove_all(out_);
    EXPECT_EQ(Unpack(Pack(names)), "");
    for (const std::string& name : names) EXPECT_EQ(Contents(out_ / name), name);
  }
}

TEST_F(Archive, TakesWhatOtherTarsWrite) {
  EXPECT_EQ(Unpack(Tar({{.path = "./", .mode = S_IFDIR | 0755},
                        {"./a/模型", "old"},
                        {"./a/模型", "new"},
                        {.path = "same", .hardlink = "./a/模型"},
                        {"tool", "", S_IFREG | S_ISUID | S_ISGID | 0755}})),
            "");
  EXPECT_EQ(Contents(out_ / "a/模型"), "new");
  EXPECT_EQ(Contents(out_ / "same"), "new");
  EXPECT_EQ(Stat(out_ / "tool").st_mode, S_IFREG | 0755);
  EXPECT_EQ(Unpack(Pack({})), "");
}

TEST_F(Archive, RefusesWhatReachesOutside) {
  const std::string outside = scratch_.Write("outside", "safe");
  EXPECT_THAT(Unpack(Tar({{outside, "x"}})), HasSubstr("absolute path"));
  EXPECT_THAT(Unpack(Tar({{"a/../../outside", "x"}})), HasSubstr("reaches outside"));
  EXPECT_THAT(Unpack(Tar({{.path = "up", .symlink = ".."}, {"up/outside", "x"}})),
              HasSubstr("through a link"));
  EXPECT_THAT(Unpack(Tar({{.path = "h", .hardlink = "../outside"}})), HasSubstr("hard link"));
  EXPECT_THAT(
      Unpack(Tar({{.path = "up", .symlink = ".."}, {.path = "h", .hardlink = "up/outside"}})),
      HasSubstr("hard link"));
  EXPECT_THAT(Unpack(Tar({{.path = "null", .mode = S_IFCHR | 0666}})), HasSubstr("not a file"));
  EXPECT_EQ(Unpack(Tar({{.path = "f", .symlink = "../outside"}, {"f", "x"}})), "");
  EXPECT_EQ(Contents(outside), "safe");
}

TEST_F(Archive, FollowsNoLinkThatAnEarlierArchiveLeft) {
  ASSERT_EQ(Unpack(Tar({{.path = "up", .symlink = ".."}})), "");
  const fs::path second = scratch_.Write("second", Tar({{"up/outside", "x"}}));
  EXPECT_FALSE(UnpackArchive(second, out_, kSnapshotLimits).ok());
  EXPECT_FALSE(fs::exists(scratch_.path() / "outside"));
}

TEST_F(Archive, CountsImpliedFoldersAndHardLinksAgainstTheLimits) {
  const ArchiveLimits limits = {.bytes = 10, .entries = 3};
  EXPECT_EQ(Unpack(Tar({{"a/b", "12345"}, {"c", "12345"}}), limits), "");
  EXPECT_THAT(Unpack(Tar({{"c", "12345678901"}}), limits), HasSubstr("limit of 10 B"));
  EXPECT_THAT(Unpack(Tar({{"c", "123456"}, {.path = "d", .hardlink = "c"}}), limits),
              HasSubstr("limit of 10 B"));
  EXPECT_THAT(Unpack(Tar({{"w/x/y/z", ""}}), limits), HasSubstr("limit of 3"));
}

TEST_F(Archive, RefusesDamage) {
  scratch_.Write("in/a", std::string(5000, 'a'));
  const std::string packed = Pack({"a"});
  EXPECT_THAT(Unpack(packed.substr(0, packed.size() - 5)), HasSubstr("not a whole tar"));
  EXPECT_THAT(Unpack(Tar({{"a", std::string(5000, 'a')}}).substr(0, 3000)),
              HasSubstr("not a whole tar"));
  EXPECT_THAT(Unpack("just some text"), HasSubstr("not a whole tar"));
}

}  // namespace
}  // namespace covey
