#include "covey/wire.h"

#include <cstring>
#include <new>

#include <absl/strings/str_cat.h>

#include "covey/codec.h"
#include "sdk/cpp/client/client.h"
#include "sdk/cpp/covey/session.h"
#include "sdk/cpp/covey/turns.h"

namespace covey::inline sdk {
namespace {

// An array of this size is aligned, and is worth borrowing.
constexpr size_t kLargeArray = 4096;
constexpr size_t kAlignment = 64;

size_t Padding(size_t position, size_t array_size) {
  return array_size < kLargeArray ? 0 : (kAlignment - position % kAlignment) % kAlignment;
}

}  // namespace

void Writer::Fail(absl::string_view reason) {
  status_.Update(absl::InvalidArgumentError(absl::StrCat("cannot encode a value: ", reason)));
}

void Reader::Fail(absl::string_view reason) {
  if (!ok()) return;
  status_ = absl::DataLossError(absl::StrCat(
      "cannot decode a value: ", reason,
      "; check that its Codec reads what it writes, and that both programs agree on its type"));
}

absl::Status Reader::Finish() {
  if (position_ != bytes_.size()) Fail("it has more bytes than its type does");
  return status_;
}

namespace detail {

Handle::Handle() : Handle(client::Ref()) {}

Handle::Handle(client::Ref ref) : generation_(Session::Generation()) {
  static_assert(sizeof(ref) == sizeof(ref_) && alignof(client::Ref) == alignof(void*));
  new (ref_) client::Ref(std::move(ref));
}

Handle::Handle(absl::Status error) : Handle() { error_ = std::move(error); }

Handle::Handle(const Handle& other) : error_(other.error_), generation_(other.generation_) {
  new (ref_) client::Ref(other.ref());
}

Handle::Handle(Handle&& other) noexcept
    : error_(std::exchange(other.error_, {})), generation_(other.generation_) {
  new (ref_) client::Ref(std::move(other.mutable_ref()));
}

Handle& Handle::operator=(Handle other) noexcept {
  mutable_ref() = std::move(other.mutable_ref());
  error_ = std::move(other.error_);
  generation_ = other.generation_;
  return *this;
}

Handle::~Handle() { std::destroy_at(&mutable_ref()); }

absl::Status Handle::status() const {
  if (!error_.ok()) return error_;
  if (!ref()) return absl::InvalidArgumentError("this Ref or Actor refers to nothing");
  if (generation_ == Session::Generation()) return absl::OkStatus();
  return absl::FailedPreconditionError("this Ref or Actor is from before Shutdown; make it again");
}

const client::Ref& Handle::ref() const {
  return *std::launder(reinterpret_cast<const client::Ref*>(ref_));
}

client::Ref& Handle::mutable_ref() { return *std::launder(reinterpret_cast<client::Ref*>(ref_)); }

bool Handle::operator==(const Handle& other) const {
  if (ref() && other.ref()) return ref().id() == other.ref().id();
  return status() == other.status();
}

absl::string_view Wire::Take(Reader& reader, size_t size) {
  if (size > reader.bytes_.size() - reader.position_) reader.Fail("it ends too soon");
  if (!reader.ok()) return {};
  const absl::string_view bytes = reader.bytes_.substr(reader.position_, size);
  reader.position_ += size;
  return bytes;
}

void Wire::ReadBytes(Reader& reader, void* data, size_t size) {
  const absl::string_view bytes = Take(reader, size);
  if (bytes.empty()) {
    std::memset(data, 0, size);
  } else {
    std::memcpy(data, bytes.data(), size);
  }
}

void Wire::WriteCount(Writer& writer, uint64_t count) { writer.Write(count); }

size_t Wire::ReadCount(Reader& reader) {
  const auto count = reader.Read<uint64_t>();
  if (count > reader.bytes_.size() - reader.position_) reader.Fail("it ends too soon");
  return reader.ok() ? count : 0;
}

void Wire::WriteArray(Writer& writer, const void* data, size_t size) {
  WriteCount(writer, size);
  if (size == 0) return;
  writer.buffer_.append(Padding(writer.buffer_.size() + writer.borrowed_size_, size), '\0');
  // Where calls take turns, another could change the array while this one waits for room.
  if (size < kLargeArray || !writer.can_borrow_ || Turns::Current()) {
    return WriteBytes(writer, data, size);
  }
  writer.loans_.push_back({writer.buffer_.size(), {static_cast<const char*>(data), size}});
  writer.borrowed_size_ += size;
}

absl::string_view Wire::ReadArray(Reader& reader, size_t element_size) {
  const size_t size = ReadCount(reader);
  if (size % element_size != 0) reader.Fail("an array ends within an element");
  Take(reader, Padding(reader.position_, size));
  return Take(reader, size);
}

void Wire::WriteHandle(Writer& writer, const Handle& handle) {
  const absl::Status status = handle.status();
  writer.Write(status.code());
  if (!status.ok()) return writer.Write(std::string(status.message()));
  writer.Write(handle.ref().id());
  writer.handles_.push_back(handle);
}

Handle Wire::ReadHandle(Reader& reader) {
  if (const auto code = reader.Read<absl::StatusCode>(); code != absl::StatusCode::kOk) {
    return Handle(absl::Status(code, reader.Read<std::string>()));
  }
  const auto id = reader.Read<ObjectId>();
  if (!reader.client_) reader.Fail("it has a reference, but comes from no cluster");
  return reader.ok() ? Handle(reader.client_->Hold(id)) : Handle();
}

std::vector<absl::string_view> Wire::Pieces(const Writer& writer) {
  const absl::string_view buffer = writer.buffer_;
  std::vector<absl::string_view> pieces;
  size_t done = 0;
  for (const Writer::Loan& loan : writer.loans_) {
    pieces.push_back(buffer.substr(done, loan.position - done));
    pieces.push_back(loan.bytes);
    done = loan.position;
  }
  if (done < buffer.size()) pieces.push_back(buffer.substr(done));
  return pieces;
}

}  // namespace detail
}  // namespace covey::inline sdk
