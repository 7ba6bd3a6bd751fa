// Python's numbers and strings, and those of NumPy and its like, as C++ sees them.

#pragma once

#include <optional>

#include "sdk/python/native/bridge.h"

namespace covey::python {

// A str's bytes, good for as long as it is. Raises if it has a surrogate.
absl::string_view Utf8Of(py::handle text);

// For a name that many dicts share.
py::object Interned(absl::string_view name);

// How many elements it has, if it has a `shape`, as an array or a tensor does.
struct Extent {
  size_t dimensions = 0;
  double elements = 1;
};
std::optional<Extent> ExtentOf(py::handle object);

struct Number {
  // A bool, an int or a float.
  py::object value;

  // That will do in place of the object, as it does for a NumPy scalar, but not for an enum.
  bool is_faithful = true;
};
std::optional<Number> AsNumber(py::handle object);

// Takes over a new reference from the C API. For null it drops the error, unless that is one such
// as KeyboardInterrupt, which it raises.
py::object StealOrNull(PyObject* object);

}  // namespace covey::python
