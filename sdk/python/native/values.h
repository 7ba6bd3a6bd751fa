// References and values as Python objects.
//
// A value is a pickle of protocol 5 and its out-of-band buffers:
//
//   uint32 count, uint64 pickle size, count x uint64 buffer size, the pickle, the buffers
//
// Each buffer starts at a multiple of 64, and is read in place. No bytes at all stand for None.

#pragma once

#include <string>
#include <vector>

#include "common/protocol.h"
#include "sdk/python/native/bridge.h"

namespace covey::python {

py::object NewObjectRef(client::Ref ref, bool is_from_actor = false);
bool IsObjectRef(py::handle object);
bool IsFromActor(py::handle object);

// A deployment's response stands for the ObjectRef of its result, which the second gives. It gives
// any other object back as it is.
bool IsResponse(py::handle object);
py::object WithoutResponse(py::handle object);

// Raises unless `object` is an ObjectRef that the current session can use.
const client::Ref& RefOf(py::handle object);

// 16 bytes, whose hexadecimal form is ObjectId::Hex.
py::bytes ToBytes(ObjectId id);

// Raises unless it has 32 digits.
ObjectId FromHex(const std::string& hex);

// A value that is ready to be written. It borrows the value's large buffers.
class Encoded {
 public:
  // `subject` says what the value is, should it turn out that it cannot be pickled.
  Encoded(py::handle value, py::handle subject);
  Encoded(const Encoded&) = delete;

  const client::Payload& payload() const { return payload_; }

  // Whether writing it may wait for room, and copies much.
  bool is_large() const { return size_ > kLargestInlineValue; }

 private:
  void Assemble(const py::list& pickle, const py::list& buffers);
  absl::string_view Borrow(py::handle buffer);
  void Add(absl::string_view piece);

  std::string header_;
  std::vector<py::object> borrowed_;
  client::Payload payload_;
  size_t size_ = 0;
};

// Runs `write`, and lets other threads run meanwhile only if that takes a while.
template <typename Write>
auto Writing(bool is_large, Write write) {
  return is_large ? Unlocking(write) : write();
}

// The value, or raises its failure.
py::object Decode(const client::Contents& contents);

}  // namespace covey::python
