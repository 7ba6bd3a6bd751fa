// References to objects. Include <covey/covey.h> rather than this.

#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <absl/status/status.h>

namespace covey::client {
class Client;
class Ref;
}  // namespace covey::client

// The inline namespace keeps these names apart, for the linker, from those of Covey's own code.
namespace covey::inline sdk {
namespace detail {

// A hold on an object or an actor, or else the error that came instead of one.
class Handle {
 public:
  Handle();
  explicit Handle(client::Ref ref);
  explicit Handle(absl::Status error);
  Handle(const Handle& other);
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle other) noexcept;
  ~Handle();

  // OK if it holds something, and there has been no Shutdown since.
  absl::Status status() const;

  const client::Ref& ref() const;

  bool operator==(const Handle& other) const;

 private:
  client::Ref& mutable_ref();

  // A client::Ref, whose header would bring Protobuf with it.
  alignas(void*) std::byte ref_[2 * sizeof(void*)];
  absl::Status error_;

  // Of the session that it is from.
  uint32_t generation_;
};

}  // namespace detail

// A value of type T somewhere in the cluster, which may not have been computed yet. It is kept for
// as long as any process has a Ref to it. Cheap to copy, and any thread may use it.
template <typename T>
class Ref {
 public:
  // Refers to nothing.
  Ref() = default;

  bool operator==(const Ref&) const = default;

  // For Covey's own templates.
  explicit Ref(detail::Handle handle) : handle_(std::move(handle)) {}
  const detail::Handle& handle() const { return handle_; }

 private:
  detail::Handle handle_;
};

}  // namespace covey::inline sdk
