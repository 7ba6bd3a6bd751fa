#include "sdk/python/native/values.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

namespace covey::python {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kIdSize = 16;
constexpr int kPickleProtocol = 5;

// Past this many objects, making a cloudpickle pickler is a small part of the work.
constexpr int kMostPlainObjects = 256;

// Where the references go that this thread pickles. Null outside Covey.
thread_local std::vector<client::Ref>* contained = nullptr;

class Collecting {
 public:
  explicit Collecting(std::vector<client::Ref>* refs) : outer_(std::exchange(contained, refs)) {}
  Collecting(const Collecting&) = delete;
  ~Collecting() { contained = outer_; }

 private:
  std::vector<client::Ref>* outer_;
};

// A plain C type: one is made for every call, and a pybind11 class costs several times as much.
struct ObjectRef {
  PyObject base;
  ObjectId id;

  // 0, with no `ref`, for one that was unpickled outside any session.
  uint32_t session;

  // Known only where the call was made.
  bool is_from_actor;
  client::Ref ref;
};

PyTypeObject* object_ref_type = nullptr;

// Null until covey.serve has been imported.
PyTypeObject* response_type = nullptr;

ObjectRef& Unwrap(py::handle object) { return *reinterpret_cast<ObjectRef*>(object.ptr()); }

py::object Wrap(ObjectId id, client::Ref ref) {
  py::object object = Steal(PyType_GenericAlloc(object_ref_type, 0));
  ObjectRef& self = Unwrap(object);
  self.id = id;
  self.session = ref && CurrentSession() != nullptr ? CurrentSession()->number : 0;
  new (&self.ref) client::Ref(std::move(ref));
  return object;
}

PyObject* New(PyTypeObject* /*type*/, PyObject* args, PyObject* /*kwargs*/) {
  PyObject* binary = nullptr;
  if (PyArg_ParseTuple(args, "S:ObjectRef", &binary) == 0) return nullptr;
  const Py_ssize_t size = PyBytes_GET_SIZE(binary);
  if (size != kIdSize) return PyErr_Format(PyExc_ValueError, "an id has 16 bytes, not %zd", size);
  std::array<uint64_t, 2> words;
  std::memcpy(words.data(), PyBytes_AS_STRING(binary), kIdSize);
  const ObjectId id = {NodeId{be64toh(words[0])}, be64toh(words[1])};
  const Session* session = CurrentSession();
  try {
    return Wrap(id, session == nullptr ? client::Ref() : session->client->Hold(id)).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  }
}

void Destroy(PyObject* object) {
  Unwrap(object).ref.~Ref();
  PyObject_Free(object);
  Py_DECREF(object_ref_type);
}

Py_hash_t Hash(PyObject* object) {
  const ObjectId id = Unwrap(object).id;
  return static_cast<Py_hash_t>((Raw(id.node) + id.serial) & PY_SSIZE_T_MAX);
}

PyObject* Compare(PyObject* left, PyObject* right, int operation) {
  if (!IsObjectRef(right)) Py_RETURN_NOTIMPLEMENTED;
  Py_RETURN_RICHCOMPARE(Unwrap(left).id, Unwrap(right).id, operation);
}

ObjectId IdOf(py::handle object) {
  if (!IsObjectRef(object)) throw py::type_error("expected an ObjectRef");
  return Unwrap(object).id;
}

py::tuple Reduce(py::handle object) {
  const ObjectId id = IdOf(object);
  Session* session = CurrentSession();
  if (contained != nullptr) {
    contained->push_back(RefOf(object));
  } else if (session != nullptr && session->number == Unwrap(object).session) {
    session->escaped.try_emplace(id, Unwrap(object).ref);
  }
  return py::make_tuple(py::type::handle_of(object), py::make_tuple(ToBytes(id)));
}

py::object MakeObjectRefType() {
  static std::array methods = {
      PyMethodDef{"__class_getitem__", Py_GenericAlias, METH_O | METH_CLASS, nullptr},
      PyMethodDef{}};
  std::array slots = {
      PyType_Slot{Py_tp_doc, const_cast<char*>("A value that is stored, or yet to be computed.")},
      PyType_Slot{Py_tp_new, reinterpret_cast<void*>(New)},
      PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(Destroy)},
      PyType_Slot{Py_tp_hash, reinterpret_cast<void*>(Hash)},
      PyType_Slot{Py_tp_richcompare, reinterpret_cast<void*>(Compare)},
      PyType_Slot{Py_tp_methods, methods.data()},
      PyType_Slot{}};
  PyType_Spec spec = {"covey.ObjectRef", sizeof(ObjectRef), 0, Py_TPFLAGS_DEFAULT, slots.data()};
  py::object type = Steal(PyType_FromSpec(&spec));
  const auto method = [&](const char* name, auto function) {
    type.attr(name) = py::cpp_function(function, py::name(name), py::is_method(type));
  };
  method("hex", [](py::handle self) { return IdOf(self).Hex(); });
  method("binary", [](py::handle self) { return ToBytes(IdOf(self)); });
  method("future", [](py::handle self) { return hooks().future_of(self); });
  method("__await__", [](py::handle self) {
    static py::handle resolve;
    if (!resolve) resolve = py::getattr(py::module_::import("covey._futures"), "resolve").release();
    return resolve(self).attr("__await__")();
  });
  method("__repr__", [](py::handle self) { return "ObjectRef(" + IdOf(self).Hex() + ")"; });
  method("__reduce__", Reduce);
  method("__copy__", [](py::handle self) { return self; });
  method("__deepcopy__", [](py::handle self, py::handle /*memo*/) { return self; });
  return type;
}

// Whether the standard pickler does for `object` all that cloudpickle would, with no large copy.
bool IsPlain(PyObject* object, int& budget) {
  if (--budget < 0) return false;
  const PyTypeObject* type = Py_TYPE(object);
  if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyUnicode_Type ||
      type == &PyBool_Type || object == Py_None || type == object_ref_type) {
    return true;
  }
  if (type == &PyBytes_Type) return std::cmp_less(PyBytes_GET_SIZE(object), kLargestInlineValue);
  if (type == &PyTuple_Type || type == &PyList_Type) {
    const absl::Span<PyObject*> items(PySequence_Fast_ITEMS(object), Py_SIZE(object));
    return std::ranges::all_of(items, [&](PyObject* item) { return IsPlain(item, budget); });
  }
  if (type != &PyDict_Type) return false;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value) != 0;) {
    if (!IsPlain(key, budget) || !IsPlain(value, budget)) return false;
  }
  return true;
}

size_t Padding(size_t offset) { return -offset % kAlignment; }

template <typename Number>
void Append(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

absl::string_view Consume(absl::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) Raise("SYSTEM", "this value was not written by Covey's Python package");
  const absl::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

template <typename Number>
Number ConsumeNumber(absl::string_view& bytes) {
  Number number;
  std::memcpy(&number, Consume(bytes, sizeof number).data(), sizeof number);
  return number;
}

// One buffer of a value. What views it keeps it, and so keeps the value pinned.
struct Pinned {
  absl::string_view bytes;
  std::shared_ptr<const void> keeper;
};

// A value that came in a message is neither aligned nor sure to last, so its buffers are copied.
Pinned Pin(absl::string_view bytes, const client::Contents& contents) {
  if (contents.keeper != nullptr && reinterpret_cast<uintptr_t>(bytes.data()) % kAlignment == 0) {
    return {bytes, contents.keeper};
  }
  constexpr std::align_val_t kAligned{kAlignment};
  std::shared_ptr<void> copy(operator new(bytes.size(), kAligned),
                             [](void* memory) { operator delete(memory, kAligned); });
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return {{static_cast<const char*>(copy.get()), bytes.size()}, std::move(copy)};
}

py::object Unpickle(const client::Contents& contents) {
  absl::string_view rest = contents.bytes;
  if (rest.empty()) return py::none();
  const auto count = ConsumeNumber<uint32_t>(rest);
  const auto pickle_size = ConsumeNumber<uint64_t>(rest);
  absl::string_view sizes = Consume(rest, count * sizeof(uint64_t));
  const absl::string_view pickle = Consume(rest, pickle_size);
  const py::memoryview view = py::memoryview::from_memory(pickle.data(), pickle.size());
  if (count == 0) return Steal(PyObject_CallOneArg(hooks().loads.ptr(), view.ptr()));

  py::list buffers;
  while (!sizes.empty()) {
    Consume(rest, Padding(contents.bytes.size() - rest.size()));
    const absl::string_view bytes = Consume(rest, ConsumeNumber<uint64_t>(sizes));
    buffers.append(py::memoryview(py::cast(Pin(bytes, contents))));
  }
  return hooks().loads(view, py::arg("buffers") = buffers);
}

// None if there is none, or if this process cannot load it: the failure's message says enough.
py::object ExceptionIn(const client::Contents& contents) {
  try {
    return Unpickle(contents);
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return py::none();
  }
}

}  // namespace

py::object NewObjectRef(client::Ref ref, bool is_from_actor) {
  const ObjectId id = ref.id();
  py::object object = Wrap(id, std::move(ref));
  Unwrap(object).is_from_actor = is_from_actor;
  return object;
}

bool IsFromActor(py::handle object) { return IsObjectRef(object) && Unwrap(object).is_from_actor; }

bool IsObjectRef(py::handle object) { return Py_IS_TYPE(object.ptr(), object_ref_type); }

bool IsResponse(py::handle object) { return Py_IS_TYPE(object.ptr(), response_type); }

py::object WithoutResponse(py::handle object) {
  if (IsResponse(object)) return object.attr("_ref");
  return py::reinterpret_borrow<py::object>(object);
}

const client::Ref& RefOf(py::handle object) {
  const ObjectId id = IdOf(object);
  const Session* session = CurrentSession();
  if (session == nullptr) Raise("NO_SESSION", "");
  ObjectRef& self = Unwrap(object);
  if (self.session == 0) {
    self.ref = session->client->Hold(id);
    self.session = session->number;
  }
  if (self.session != session->number) {
    Raise("OWNER_DIED", "this reference or actor handle is from before the last covey.shutdown()");
  }
  return self.ref;
}

py::bytes ToBytes(ObjectId id) {
  const std::array<uint64_t, 2> words = {htobe64(Raw(id.node)), htobe64(id.serial)};
  return {reinterpret_cast<const char*>(words.data()), kIdSize};
}

ObjectId FromHex(const std::string& hex) {
  const std::optional<ObjectId> id = ObjectId::FromHex(hex);
  if (!id) throw py::value_error("\"" + hex + "\" is not an id of 32 hexadecimal digits");
  return *id;
}

Encoded::Encoded(py::handle value, py::handle subject) {
  const Collecting collecting(&payload_.contained);
  if (int budget = kMostPlainObjects; !IsPlain(value.ptr(), budget)) {
    const py::tuple parts = hooks().pickle_value(value, subject);
    Assemble(parts[0], parts[1]);
    return;
  }
  const py::int_ protocol(kPickleProtocol);
  const std::array args = {value.ptr(), protocol.ptr()};
  py::object pickle =
      Steal(PyObject_Vectorcall(hooks().dumps.ptr(), args.data(), args.size(), nullptr));
  const absl::string_view bytes(PyBytes_AS_STRING(pickle.ptr()), PyBytes_GET_SIZE(pickle.ptr()));
  borrowed_.push_back(std::move(pickle));
  Append<uint32_t>(header_, 0);
  Append<uint64_t>(header_, bytes.size());
  payload_.pieces = {header_, bytes};
  size_ = header_.size() + bytes.size();
}

void Encoded::Assemble(const py::list& pickle, const py::list& buffers) {
  static constexpr std::array<char, kAlignment> kZeros = {};
  // The header has its final size and place before its numbers are known.
  const size_t header_size = sizeof(uint32_t) + (1 + buffers.size()) * sizeof(uint64_t);
  header_.reserve(header_size);
  Add({header_.data(), header_size});
  Append<uint32_t>(header_, buffers.size());
  for (const py::handle chunk : pickle) Add(Borrow(chunk));
  Append<uint64_t>(header_, size_ - header_size);
  for (const py::handle buffer : buffers) {
    const absl::string_view bytes = Borrow(buffer);
    Append<uint64_t>(header_, bytes.size());
    Add({kZeros.data(), Padding(size_)});
    Add(bytes);
  }
}

absl::string_view Encoded::Borrow(py::handle buffer) {
  const py::object& view = borrowed_.emplace_back(Steal(PyMemoryView_FromObject(buffer.ptr())));
  // The pickler has refused any that is not contiguous.
  const Py_buffer* memory = PyMemoryView_GET_BUFFER(view.ptr());
  return {static_cast<const char*>(memory->buf), static_cast<size_t>(memory->len)};
}

void Encoded::Add(absl::string_view piece) {
  if (!piece.empty()) payload_.pieces.push_back(piece);
  size_ += piece.size();
}

py::object Decode(const client::Contents& contents) {
  // What a __setstate__ pickles is no part of a value that this thread is in the midst of writing.
  const Collecting collecting(nullptr);
  if (!contents.value->has_failure()) return Unpickle(contents);
  const internal::Failure& failure = contents.value->failure();
  Raise(internal::Failure::Kind_Name(failure.kind()), failure.message(), ExceptionIn(contents));
}

void BindValues(py::module_& module) {
  py::object type = MakeObjectRefType();
  module.attr("ObjectRef") = type;
  object_ref_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  py::class_<Pinned>(module, "Pinned", py::buffer_protocol(), py::module_local())
      .def_buffer([](const Pinned& pinned) {
        return py::buffer_info(reinterpret_cast<const uint8_t*>(pinned.bytes.data()),
                               pinned.bytes.size());
      });
  module.def("set_response_type", [](py::type response) {
    response_type = reinterpret_cast<PyTypeObject*>(response.release().ptr());
  });
  module.def("is_encoding", [] { return contained != nullptr; });
}

}  // namespace covey::python
