// What a Codec writes to and reads from. Include <covey/covey.h> rather than this.
//
// Numbers are in the machine's own byte order, as the same executable runs on every node.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include "covey/ref.h"

namespace covey::inline sdk {

template <typename T>
struct Codec;

namespace detail {
struct Wire;
}  // namespace detail

class Writer {
 public:
  template <typename T>
  void Write(const T& value) {
    const bool could_borrow = std::exchange(can_borrow_, false);
    Codec<T>::Write(*this, value);
    can_borrow_ = could_borrow;
  }

  // The same, for a part of the value that the codec was given, and never for a temporary. Its
  // large arrays then go straight to shared memory, with no copy in between.
  template <typename T>
  void WriteMember(const T& member) {
    Codec<T>::Write(*this, member);
  }

  // The value cannot be sent. The first reason stands.
  void Fail(absl::string_view reason);

  const absl::Status& status() const { return status_; }

 private:
  friend struct detail::Wire;

  // Bytes that belong before `position` in the buffer.
  struct Loan {
    size_t position;
    absl::string_view bytes;
  };

  std::string buffer_;
  std::vector<Loan> loans_;
  size_t borrowed_size_ = 0;
  bool can_borrow_ = true;
  std::vector<detail::Handle> handles_;
  absl::Status status_;
};

// Once it has failed it reads zeros and empty containers, and the value is thrown away. So a codec
// need not check each step.
class Reader {
 public:
  // With a `keeper`, which keeps the bytes alive, a View need not copy them. References are held
  // through `client`.
  explicit Reader(absl::string_view bytes, std::shared_ptr<const void> keeper = nullptr,
                  client::Client* client = nullptr)
      : bytes_(bytes), keeper_(std::move(keeper)), client_(client) {}

  template <typename T>
  T Read() {
    return Codec<T>::Read(*this);
  }

  // The bytes make no sense. The first reason stands.
  void Fail(absl::string_view reason);

  bool ok() const { return status_.ok(); }

  // DATA_LOSS if it has failed, or if bytes are left over.
  absl::Status Finish();

 private:
  friend struct detail::Wire;

  absl::string_view bytes_;
  size_t position_ = 0;
  std::shared_ptr<const void> keeper_;
  client::Client* client_;
  absl::Status status_;
};

namespace detail {

// The steps of which the built-in codecs are made.
struct Wire {
  static void WriteBytes(Writer& writer, const void* data, size_t size) {
    writer.buffer_.append(static_cast<const char*>(data), size);
  }
  static void ReadBytes(Reader& reader, void* data, size_t size);

  // A count of things that follow, each of which takes at least a byte.
  static void WriteCount(Writer& writer, uint64_t count);
  static size_t ReadCount(Reader& reader);

  // A size, and that many bytes. Large arrays start at a multiple of 64.
  static void WriteArray(Writer& writer, const void* data, size_t size);
  static absl::string_view ReadArray(Reader& reader, size_t element_size);

  static void WriteHandle(Writer& writer, const Handle& handle);
  static Handle ReadHandle(Reader& reader);

  // All that has been written, and what it refers to.
  static std::vector<absl::string_view> Pieces(const Writer& writer);
  static const std::vector<Handle>& Handles(const Writer& writer) { return writer.handles_; }

  static const std::shared_ptr<const void>& Keeper(const Reader& reader) { return reader.keeper_; }

 private:
  static absl::string_view Take(Reader& reader, size_t size);
};

}  // namespace detail
}  // namespace covey::inline sdk
