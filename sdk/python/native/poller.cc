// How the event loop of an async actor or of a replica waits: see covey/_event_loop.py.

#include "sdk/cpp/client/poller.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "sdk/cpp/client/replica.h"
#include "sdk/python/native/running_call.h"
#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

// What the client's threads, which must never wait for the interpreter lock, leave for the loop.
struct LoopMail {
  client::Poller* poller = nullptr;
  std::atomic<bool> has_cancellations = false;
  std::mutex mutex;
  std::vector<PyObject*> callbacks;
};

// Never destroyed, since those threads may use it while the process exits.
LoopMail& loop_mail() {
  static auto* const mail = new LoopMail;
  return *mail;
}

class LoopPoller {
 public:
  LoopPoller(int descriptor, py::object on_cancel, py::object on_stop)
      : poller_(*python::Take(CurrentClient()->StartPolling(descriptor))),
        replica_(CurrentSession()->replica),
        on_cancel_(std::move(on_cancel)),
        on_stop_(std::move(on_stop)) {
    loop_mail().poller = &poller_;
    NoteCancellations([] {
      loop_mail().has_cancellations = true;
      loop_mail().poller->Ring();
    });
  }

  std::pair<bool, size_t> Wait(std::optional<double> timeout_s, size_t room) {
    if (CurrentSession() == nullptr) Raise("NO_SESSION", "");
    if (room > 0 && poller_.waiting_calls() > 0) timeout_s = 0;
    const Instant deadline = Patiently(timeout_s).deadline;
    if (replica_ != nullptr) replica_->Rest();
    const bool readable = Unlocking([&] { return poller_.Wait(deadline); });
    if (replica_ != nullptr) replica_->Turn({});
    Deliver();
    return {readable, std::min(room, poller_.waiting_calls())};
  }

  std::optional<RunningCall> Take() {
    std::optional<client::Incoming> incoming = poller_.Take();
    if (!incoming) return std::nullopt;
    if (replica_ != nullptr) replica_->Turn(ObjectId::Of(incoming->call.id()));
    return RunningCall(*std::move(incoming));
  }

 private:
  void Deliver() {
    LoopMail& mail = loop_mail();
    if (mail.has_cancellations.exchange(false)) on_cancel_();
    if (on_stop_ && poller_.is_stopped()) std::exchange(on_stop_, py::object())();
    std::unique_lock lock(mail.mutex);
    const std::vector<PyObject*> callbacks = std::exchange(mail.callbacks, {});
    lock.unlock();
    for (PyObject* callback : callbacks) Steal(callback)();
  }

  client::Poller& poller_;
  client::Replica* const replica_;
  py::object on_cancel_;

  // Null once it has been called.
  py::object on_stop_;
};

}  // namespace

void PostToLoop(PyObject* callback) {
  LoopMail& mail = loop_mail();
  std::unique_lock lock(mail.mutex);
  mail.callbacks.push_back(callback);
  lock.unlock();
  mail.poller->Ring();
}

void BindPoller(py::module_& module) {
  py::class_<LoopPoller>(module, "Poller", py::module_local())
      .def(py::init<int, py::object, py::object>())
      .def("wait", &LoopPoller::Wait)
      .def("take", &LoopPoller::Take)
      .def("when_ready", [](LoopPoller& /*self*/, py::handle object, py::object callback) {
        const client::Ref& ref = RefOf(object);
        CurrentClient()->WhenReady(ref, [owned = callback.release()] { PostToLoop(owned.ptr()); });
      });
}

}  // namespace covey::python
