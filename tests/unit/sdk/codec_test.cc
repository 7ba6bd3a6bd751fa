#include <array>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include <absl/strings/str_join.h>
#include <covey/covey.h>
#include <gmock/gmock.h>
#include <google/protobuf/duration.pb.h>

namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

enum class Colour : uint8_t { kRed, kGreen };

struct Point {
  float x;
  float y;
  bool operator==(const Point&) const = default;
};

struct Nothing {
  bool operator==(const Nothing&) const = default;
};

struct Tree {
  std::string label;
  std::optional<Point> place;
  std::array<bool, 2> flags;
  std::vector<Tree> children;
  bool operator==(const Tree&) const = default;
};

// Its codec writes a temporary, and it has no default constructor.
class Ramp {
 public:
  explicit Ramp(size_t length) : length_(length) {}
  std::vector<int> Steps() const {
    std::vector<int> steps(length_);
    std::iota(steps.begin(), steps.end(), 0);
    return steps;
  }

 private:
  size_t length_;
};

}  // namespace

template <>
struct covey::Codec<Ramp> {
  static void Write(Writer& writer, const Ramp& ramp) { writer.Write(ramp.Steps()); }
  static Ramp Read(Reader& reader) {
    const auto steps = reader.Read<std::vector<int>>();
    Ramp ramp(steps.size());
    if (steps != ramp.Steps()) reader.Fail("the steps are uneven");
    return ramp;
  }
};

namespace covey {
namespace {

template <typename T>
std::string Encode(const T& value) {
  Writer writer;
  writer.WriteMember(value);
  return absl::StrJoin(detail::Wire::Pieces(writer), "");
}

template <typename T>
absl::StatusOr<T> Decode(absl::string_view bytes) {
  Reader reader(bytes);
  T value = reader.Read<T>();
  if (absl::Status status = reader.Finish(); !status.ok()) return status;
  return value;
}

template <typename T>
bool Survives(const T& value) {
  return Decode<T>(Encode(value)).value() == value;
}

Tree SampleTree() {
  return {"root", Point{1, 2}, {true, false}, {{"leaf", std::nullopt, {false, true}, {}}}};
}

TEST(Codec, BuiltInTypesComeBackAsTheyWere) {
  EXPECT_TRUE(Survives(int64_t{-1} << 60));
  EXPECT_TRUE(Survives(Colour::kGreen));
  EXPECT_TRUE(Survives(std::string("a\0b", 3)));
  EXPECT_TRUE(Survives(std::vector<bool>{true, false, true}));
  EXPECT_TRUE(Survives(std::vector<std::string>{"", "a", std::string(5000, 'x'), "b"}));
  EXPECT_TRUE(Survives(std::map<std::string, std::vector<double>>{{"a", {0.5}}, {"b", {}}}));
  EXPECT_TRUE(Survives(std::unordered_map<int, std::set<int>>{{1, {2, 3}}, {4, {}}}));
  EXPECT_TRUE(Survives(std::optional<std::optional<int>>(std::in_place)));
  EXPECT_TRUE(Survives(std::tuple(1, std::pair('c', 2.5), std::string("three"))));
  EXPECT_TRUE(Survives(std::array<std::string, 2>{"a", "b"}));
  EXPECT_TRUE(Survives(std::vector<Nothing>(3)));
  EXPECT_TRUE(Survives(SampleTree()));
}

TEST(Codec, AProtobufMessageComesBackAsItWas) {
  google::protobuf::Duration duration;
  duration.set_seconds(7);
  EXPECT_EQ(Decode<google::protobuf::Duration>(Encode(duration))->seconds(), 7);
  EXPECT_THAT(Decode<google::protobuf::Duration>(Encode(std::string("\xff"))).status().message(),
              HasSubstr("does not parse"));
}

TEST(Codec, ALargeVectorOfPlainStructsIsNotCopiedWhileItIsWritten) {
  const std::pair<char, std::vector<Point>> value('a', std::vector<Point>(1000, {1, 2}));
  Writer writer;
  writer.WriteMember(value);
  const std::vector<absl::string_view> pieces = detail::Wire::Pieces(writer);

  ASSERT_EQ(pieces.size(), 2);
  EXPECT_EQ(pieces[0].size(), 64);
  EXPECT_EQ(static_cast<const void*>(pieces[1].data()), value.second.data());
  EXPECT_TRUE(Survives(value));
}

TEST(Codec, ACodecOfOnesOwnMayWriteATemporary) {
  const std::vector<Ramp> ramps = {Ramp(5000), Ramp(3)};
  const absl::StatusOr<std::vector<Ramp>> read = Decode<std::vector<Ramp>>(Encode(ramps));

  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_EQ(read->at(0).Steps().size(), 5000);
  EXPECT_THAT(read->at(1).Steps(), ElementsAre(0, 1, 2));
  EXPECT_THAT(Decode<Ramp>(Encode(std::vector{0, 2})).status().message(), HasSubstr("uneven"));
}

TEST(Codec, AViewReadsAVectorInPlaceAndKeepsItsBytesAlive) {
  const std::vector<int> numbers = Ramp(5000).Steps();
  auto bytes = std::make_shared<std::string>(Encode(numbers));
  const std::weak_ptr<std::string> alive = bytes;
  const void* const first = bytes->data() + 64;

  View<int> view = Reader(*bytes, bytes).Read<View<int>>();
  bytes.reset();
  EXPECT_EQ(view.data(), first);
  EXPECT_THAT(std::vector(view.begin(), view.end()), ElementsAreArray(numbers));
  view = {};
  EXPECT_TRUE(alive.expired());
}

TEST(Codec, AViewCopiesWhatIsNotAligned) {
  const auto bytes = std::make_shared<std::string>(Encode(std::pair('a', std::vector{1.5, 2.5})));
  const View<double> view = Reader(*bytes, bytes).Read<std::pair<char, View<double>>>().second;
  bytes->assign(bytes->size(), 'x');
  EXPECT_THAT(std::vector(view.begin(), view.end()), ElementsAre(1.5, 2.5));
}

TEST(Codec, BytesThatAreCutShortOrLeftOverAreAnError) {
  const std::string bytes = Encode(SampleTree());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(absl::IsDataLoss(Decode<Tree>(bytes.substr(0, size)).status())) << size;
  }
  EXPECT_THAT(Decode<Tree>(bytes + "x").status().message(), HasSubstr("more bytes"));
}

TEST(Codec, DamagedBytesGiveAnErrorOrAnotherValue) {
  const std::string bytes = Encode(SampleTree());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] = static_cast<char>(~damaged[i]);
    const absl::StatusOr<Tree> tree = Decode<Tree>(damaged);
    EXPECT_TRUE(tree.ok() ? *tree != SampleTree() : absl::IsDataLoss(tree.status())) << i;
  }
}

TEST(Codec, BytesOfAnotherTypeAreAnError) {
  EXPECT_FALSE(Decode<std::vector<std::string>>(Encode(~uint64_t{0})).ok());
  EXPECT_FALSE(Decode<std::vector<double>>(Encode(std::string("abc"))).ok());
  EXPECT_FALSE(Decode<bool>(Encode('x')).ok());
  EXPECT_FALSE(Decode<Ref<int>>(Encode(std::array<int, 5>{})).ok());
}

template <typename T>
T Twice(T value) {
  return value + value;
}

struct Counter {
  int Add(int n) { return total += n; }
  int total = 0;
};

TEST(Calls, BeforeInitARefCarriesTheErrorEvenInsideAnotherValue) {
  const Ref<int> ref = covey::Run<Twice<int>>(1);
  EXPECT_EQ(Get(ref).status(),
            absl::FailedPreconditionError(
                "Twice<int>: there is no cluster; call covey::Init at the start of main"));
  EXPECT_EQ(Get(Decode<Ref<int>>(Encode(ref)).value()).status(), Get(ref).status());
  EXPECT_THAT(Get(Spawn<Counter>().Call<&Counter::Add>(1)).status().message(),
              HasSubstr("Add: Counter: there is no cluster"));
  EXPECT_TRUE(absl::IsInvalidArgument(Get(Ref<int>()).status()));
}

}  // namespace
}  // namespace covey
