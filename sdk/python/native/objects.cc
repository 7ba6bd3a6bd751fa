// Storing objects, waiting for them and reading them.

#include <pybind11/stl.h>

#include <condition_variable>
#include <mutex>

#include <absl/strings/str_cat.h>

#include "common/id_tables.h"
#include "common/text.h"
#include "sdk/python/native/values.h"

namespace covey::python {
namespace {

using Timeout = std::optional<double>;

py::object Put(py::handle value, py::handle subject, bool is_code) {
  const auto client = CurrentClient();
  const Encoded encoded(value, subject);
  const auto form = is_code ? internal::Value::CODE : internal::Value::DATA;
  return NewObjectRef(
      Take(Writing(encoded.is_large(), [&] { return client->Put(encoded.payload(), form); })));
}

py::object PutFiles(const py::buffer& archive) {
  const auto client = CurrentClient();
  const py::buffer_info memory = archive.request();
  const client::Payload payload = {
      .pieces = {{static_cast<const char*>(memory.ptr), static_cast<size_t>(memory.size)}}};
  return NewObjectRef(Take(Unlocking([&] { return client->Put(payload, internal::Value::CODE); })));
}

std::optional<client::Contents> FirstFailure(client::Client& client,
                                             absl::Span<const client::Ref> refs) {
  for (const client::Ref& ref : refs) {
    auto contents = client.Peek(ref);
    if (contents && contents->value->has_failure()) return contents;
  }
  return std::nullopt;
}

py::object DecodeResult(const client::Contents& contents, bool is_response) {
  const internal::Failure& failure = contents.value->failure();
  if (is_response && failure.kind() == internal::Failure::CANCELLED) {
    Raise("REQUEST_CANCELLED", failure.message());
  }
  return Decode(contents);
}

void CheckTimeout(const absl::Status& status, Timeout timeout_s) {
  if (!absl::IsDeadlineExceeded(status)) return;
  Raise("TIMEOUT", absl::StrCat("get timed out after ", FormatNumber(timeout_s.value_or(0)),
                                " s; the work goes on"));
}

// Raises a failure that comes long before the rest, which may be waiting for what failed.
void AwaitAll(client::Client& client, absl::Span<const client::Ref> refs, client::Patience patience,
              Timeout timeout_s, bool has_response) {
  if (refs.size() > 1) {
    patience.interrupted = [&, signalled = std::move(patience.interrupted)] {
      return FirstFailure(client, refs) || signalled();
    };
  }
  const absl::Status status = Unlocking([&] { return client.Wait(refs, refs.size(), patience); });
  if (status.ok()) return;
  if (const auto failure = FirstFailure(client, refs)) DecodeResult(*failure, has_response);
  CheckTimeout(status, timeout_s);
  Check(status);
}

std::vector<client::Contents> Read(client::Client& client, absl::Span<const client::Ref> refs,
                                   const client::Patience& patience, Timeout timeout_s) {
  auto contents = Unlocking([&] { return client.Read(refs, patience); });
  CheckTimeout(contents.status(), timeout_s);
  return Take(std::move(contents));
}

client::Contents ReadOne(py::handle object, Timeout timeout_s) {
  const auto client = CurrentClient();
  const client::Ref& ref = RefOf(object);
  if (auto contents = client->Peek(ref)) return *std::move(contents);
  return std::move(Read(*client, {&ref, 1}, Patiently(timeout_s), timeout_s).front());
}

py::object GetAll(const py::list& objects, Timeout timeout_s) {
  py::list values;
  if (objects.empty()) return values;
  const auto client = CurrentClient();
  std::vector<client::Ref> refs;
  refs.reserve(objects.size());
  bool has_response = false;
  for (const py::handle given : objects) {
    has_response = has_response || IsResponse(given);
    const py::object object = WithoutResponse(given);
    if (!IsObjectRef(object)) {
      throw py::type_error(absl::StrCat("get takes a list of ObjectRefs, but item ", refs.size(),
                                        " is of type ", Py_TYPE(object.ptr())->tp_name));
    }
    refs.push_back(RefOf(object));
  }
  absl::Span<const client::Ref> rest(refs);
  const auto take_those_at_hand = [&] {
    for (; !rest.empty(); rest.remove_prefix(1)) {
      const auto contents = client->Peek(rest.front());
      if (!contents) break;
      values.append(DecodeResult(*contents, has_response));
    }
    return rest.empty();
  };
  if (take_those_at_hand()) return values;
  const client::Patience patience = Patiently(timeout_s);
  AwaitAll(*client, rest, patience, timeout_s, has_response);
  if (take_those_at_hand()) return values;
  for (client::Contents& contents : Read(*client, rest, patience, timeout_s)) {
    // Each is let go as soon as it is decoded.
    values.append(DecodeResult(std::exchange(contents, {}), has_response));
  }
  return values;
}

py::object Get(py::handle objects, Timeout timeout_s) {
  if (IsObjectRef(objects)) return Decode(ReadOne(objects, timeout_s));
  if (IsResponse(objects)) return DecodeResult(ReadOne(WithoutResponse(objects), timeout_s), true);
  if (py::isinstance<py::list>(objects)) return GetAll(objects.cast<py::list>(), timeout_s);
  // A generator is its own value.
  if (py::hasattr(objects, "_link")) return py::reinterpret_borrow<py::object>(objects);
  throw py::value_error(absl::StrCat("get takes an ObjectRef or a list of them, not ",
                                     Py_TYPE(objects.ptr())->tp_name));
}

// For a generator, what is ready once its next item is.
client::Ref AwaitedRef(py::handle object) {
  if (IsObjectRef(object) || IsResponse(object)) return RefOf(WithoutResponse(object));
  if (py::hasattr(object, "_link")) return RefOf(object.attr("_link"));
  throw py::type_error(absl::StrCat("wait takes a list of ObjectRefs and generators, but one is of",
                                    " type ", Py_TYPE(object.ptr())->tp_name));
}

py::tuple Wait(const py::list& given, size_t needed, Timeout timeout_s) {
  const auto client = CurrentClient();
  // Another thread may change the list during the wait.
  const py::tuple objects(given);
  std::vector<client::Ref> refs;
  refs.reserve(objects.size());
  IdSet seen;
  seen.reserve(objects.size());
  for (const py::handle object : objects) {
    if (!seen.insert(refs.emplace_back(AwaitedRef(object)).id()).second) {
      throw py::value_error("wait takes a list of unique references, but one is there twice");
    }
  }
  const absl::Status status =
      Unlocking([&] { return client->Wait(refs, needed, Patiently(timeout_s)); });
  if (!absl::IsDeadlineExceeded(status)) Check(status);
  py::list ready;
  py::list rest;
  for (size_t i = 0; i < refs.size(); ++i) {
    (ready.size() < needed && client->IsReady(refs[i]) ? ready : rest).append(objects[i]);
  }
  return py::make_tuple(ready, rest);
}

py::tuple FollowLink(py::handle link) {
  const client::Contents contents = ReadOne(link, std::nullopt);
  const internal::Value& value = *contents.value;
  if (value.has_failure()) return py::make_tuple(link, py::none());
  if (value.form() != internal::Value::STREAM_LINK || value.contained_size() != 2) {
    return py::make_tuple(py::none(), py::none());
  }
  const auto client = CurrentClient();
  return py::make_tuple(NewObjectRef(client->Hold(ObjectId::Of(value.contained(0)))),
                        NewObjectRef(client->Hold(ObjectId::Of(value.contained(1)))));
}

// Carries news from the client's threads, which must never wait for the interpreter lock, to a
// Python thread.
class ReadyQueue {
 public:
  void Watch(py::handle object, uint64_t token) {
    CurrentClient()->WhenReady(RefOf(object), [shared = shared_, token] {
      const std::lock_guard lock(shared->mutex);
      shared->tokens.push_back(token);
      shared->changed.notify_one();
    });
  }

  std::vector<uint64_t> Take() {
    return Unlocking([&] {
      std::unique_lock lock(shared_->mutex);
      shared_->changed.wait(lock, [&] { return !shared_->tokens.empty(); });
      return std::exchange(shared_->tokens, {});
    });
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<uint64_t> tokens;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace

void BindObjects(py::module_& module) {
  module.def("put", Put);
  module.def("put_files", PutFiles);
  module.def("get", Get);
  module.def("get_with_size", [](py::handle object) {
    const client::Contents contents = ReadOne(object, std::nullopt);
    return py::make_tuple(Decode(contents), contents.bytes.size());
  });
  module.def("wait", Wait);
  module.def("is_at_hand",
             [](py::handle object) { return CurrentClient()->Peek(RefOf(object)).has_value(); });
  module.def("follow_link", FollowLink);
  module.def("cancel", [](py::handle object, bool force, bool recursive) {
    if (force && IsFromActor(object)) {
      throw py::value_error("force=True cannot cancel a call to an actor; use kill to end it");
    }
    Check(CurrentClient()->Cancel(RefOf(object), force, recursive));
  });
  py::class_<ReadyQueue>(module, "ReadyQueue", py::module_local())
      .def(py::init())
      .def("watch", &ReadyQueue::Watch)
      .def("take", &ReadyQueue::Take);
}

}  // namespace covey::python
