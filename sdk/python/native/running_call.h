// A call that this process has been given. See calls.cc for the form of its arguments.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sdk/python/native/bridge.h"

namespace covey::python {

class RunningCall {
 public:
  // The session takes note of its assignment.
  explicit RunningCall(client::Incoming incoming);

  const internal::Call& call() const { return call_; }
  ObjectId id() const { return ObjectId::Of(call_.id()); }

  // Whether Inputs may have to wait, unless Fetch has done that.
  bool MustFetch() const;
  void Fetch() { fetched_ = Inputs(); }

  // See Client::ReadInputs.
  std::vector<client::Contents> Inputs();
  py::tuple Arguments();

  void Finish(py::handle value);
  void FinishWithAll(const py::list& values);

  // For a constructor.
  void FinishEmpty() { Send({client::Payload()}, false); }

  void Yield(py::handle value) const;

  // Does nothing if the call has ended.
  void Fail(const std::string& kind_name, const py::bytes& message, py::handle details, bool retry);

  // For whatever has ended it.
  void MarkFinished();
  bool is_finished() const { return is_finished_; }

 private:
  void Send(absl::Span<const client::Payload> results, bool is_large);

  internal::Call call_;
  std::optional<std::vector<client::Contents>> fetched_;
  bool is_finished_ = false;
};

// From now on cancellations are noted, and then `tell` is called, on any thread.
void NoteCancellations(std::function<void()> tell);

// Has `callback` called on the event loop's thread, and takes over the reference to it. Any thread
// may call this, with no interpreter lock, once the process has a Poller.
void PostToLoop(PyObject* callback);

void BindPoller(py::module_& module);
void BindReplica(py::module_& module, py::class_<RunningCall>& call);

}  // namespace covey::python
