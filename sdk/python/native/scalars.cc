#include "sdk/python/native/scalars.h"

namespace covey::python {
namespace {

py::object AttributeOrNull(py::handle object, const char* name) {
  return object ? StealOrNull(PyObject_GetAttrString(object.ptr(), name)) : py::object();
}

// NumPy's dates and spans of time give ints as their items.
bool IsTime(py::handle array) {
  const py::object kind = AttributeOrNull(AttributeOrNull(array, "dtype"), "kind");
  return kind && (kind.equal(py::str("m")) || kind.equal(py::str("M")));
}

std::optional<Number> Converted(py::handle object, bool is_faithful) {
  const PyNumberMethods* methods = Py_TYPE(object.ptr())->tp_as_number;
  if (methods == nullptr || methods->nb_float == nullptr) return std::nullopt;
  py::object value = PyLong_Check(object.ptr()) ? StealOrNull(PyNumber_Long(object.ptr()))
                                                : StealOrNull(PyNumber_Float(object.ptr()));
  if (!value) return std::nullopt;
  return Number{std::move(value), is_faithful};
}

bool IsBuiltInNumber(py::handle object) {
  return PyFloat_Check(object.ptr()) || PyLong_CheckExact(object.ptr()) ||
         PyBool_Check(object.ptr());
}

}  // namespace

py::object StealOrNull(PyObject* object) {
  if (object != nullptr || PyErr_ExceptionMatches(PyExc_Exception) == 0) return Steal(object);
  PyErr_Clear();
  return {};
}

absl::string_view Utf8Of(py::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw py::error_already_set();
  return {bytes, static_cast<size_t>(size)};
}

py::object Interned(absl::string_view name) {
  PyObject* text = py::str(name.data(), name.size()).release().ptr();
  PyUnicode_InternInPlace(&text);
  return Steal(text);
}

std::optional<Extent> ExtentOf(py::handle object) {
  const py::object shape = AttributeOrNull(object, "shape");
  const py::object sizes = shape ? StealOrNull(PySequence_Tuple(shape.ptr())) : py::object();
  if (!sizes) return std::nullopt;
  Extent extent;
  for (const py::handle size : sizes) {
    if (!PyLong_Check(size.ptr())) return std::nullopt;
    ++extent.dimensions;
    extent.elements *= size.cast<double>();
  }
  return extent;
}

std::optional<Number> AsNumber(py::handle object) {
  if (IsBuiltInNumber(object)) return Number{py::reinterpret_borrow<py::object>(object)};
  const std::optional<Extent> extent = ExtentOf(object);
  if (!extent) return Converted(object, /*is_faithful=*/false);
  if (extent->elements != 1) return std::nullopt;
  const bool is_scalar = extent->dimensions == 0;
  py::object item = StealOrNull(PyObject_CallMethod(object.ptr(), "item", nullptr));
  if (!item) return Converted(object, is_scalar);
  if (!IsBuiltInNumber(item)) return Converted(item, /*is_faithful=*/false);
  if (PyLong_CheckExact(item.ptr()) && IsTime(object)) return std::nullopt;
  return Number{std::move(item), is_scalar};
}

}  // namespace covey::python
